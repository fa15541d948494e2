"""Evidence for an alignment that marks cannot give: agreement away from the strong shared ridges.

Two images of one retina also share its faint vessels and its texture. Two eyes behind one hair
share nothing but the hair. Lengths are in px at the resolution of the ridge maps.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from common.preprocessing.arithmetic import compute_magnitude, compute_percentile
from common.preprocessing.morphology import dilate_mask
from common.preprocessing.orientation_field import compute_orientation_field
from common.registration.significance import compute_tile_score
from common.types import Array

MIN_STRONG_RATIO = 5  # a strong ridge's strength over its image's median, which is noise
MARGIN = 4  # px around a strong ridge in which the filters still respond to it


def compute_faint_significance(
    planes: Sequence[Array], ridge_pairs: Sequence[Sequence[Array]], mask: Array
) -> float:
    """Return the z-score of the ridges' agreement, without those that are strong in both images.

    `planes` are the two aligned images, and `mask` is their `uint8` overlap. `ridge_pairs` holds
    the `(h, w, 2)` ridge maps of both images, for dark and for bright ridges.
    """

    def detect_strong_ridges(ridges: Array) -> Array:
        strength = compute_magnitude(ridges)
        return strength > MIN_STRONG_RATIO * compute_percentile(strength[mask > 0], 50)

    is_shared = reduce(
        np.logical_or, (np.logical_and(*map(detect_strong_ridges, pair)) for pair in ridge_pairs)
    )
    weight = (mask > dilate_mask(is_shared.view(np.uint8), MARGIN)).astype(np.float32)
    return compute_tile_score(*(compute_orientation_field(plane, weight) for plane in planes))
