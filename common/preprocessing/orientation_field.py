"""Ridge orientation fields, which are similar in all modalities that show the same vessels.

A field is `(h, w, 2)` float32: each dark ridge as a complex number at twice its angle, with a
magnitude near 1 whatever its contrast. Lengths are in px of the field's own pyramid level.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from common.preprocessing.contrast import blur_gaussian, compute_masked_blur
from common.preprocessing.morphology import erode_mask
from common.preprocessing.ridges import compute_curvature
from common.types import Array

LEVELS_PER_OCTAVE = 2
RIDGE_SIGMA = 1.0
SMOOTHING_SIGMA = 1.0  # averages out noise and round spots, whose orientations cancel
NORMALIZATION_SIGMA = 10  # spans several vessels
NORMALIZATION_FLOOR = 0.5  # of the global RMS: limits noise amplification in regions with no vessel
MAGNITUDE_LIMIT = 2  # local RMS: a wide vessel must not outweigh many narrow ones
# Removing the local mean removes the direction of the arcades, which all eyes have in common.
LOCAL_MEAN_SIGMA = 4
BORDER_WIDTH = 2  # the ridge filter responds to the mask's border within this distance
MIN_LEVEL_SIZE = 8


class OrientationLevel(NamedTuple):
    """A field, which is 0 outside the float32 `mask`. `scale` is `(sx, sy)` px per working px."""

    vectors: Array
    mask: Array
    scale: Array


@dataclass(frozen=True, eq=False)
class OrientationPyramid:
    """The fields of one working image, each computed on first use."""

    green: Array
    mask: Array
    _levels: dict[int, OrientationLevel] = field(default_factory=dict, repr=False, init=False)

    def get_level(self, downsample_factor: float) -> OrientationLevel:
        """Return the level nearest to `downsample_factor`, at most at the working resolution."""
        index = max(0, round(LEVELS_PER_OCTAVE * np.log2(downsample_factor)))
        if index not in self._levels:
            working_size = np.flip(self.green.shape)
            size = np.rint(working_size / 2 ** (index / LEVELS_PER_OCTAVE)).clip(MIN_LEVEL_SIZE)
            green, coverage = (
                cv2.resize(plane, size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
                for plane in (self.green, self.mask)
            )
            mask = erode_mask((coverage > 0.99).view(np.uint8), BORDER_WIDTH).astype(np.float32)
            vectors = compute_orientation_field(green, mask)
            self._levels[index] = OrientationLevel(vectors, mask, size / working_size)
        return self._levels[index]


def compute_orientation_field(image: Array, mask: Array) -> Array:
    """Return the normalized, zero-mean orientation field of the dark ridges inside `mask`."""
    ridges = compute_curvature(image, RIDGE_SIGMA).select_ridges()
    x, y = (blur_gaussian(plane * mask, SMOOTHING_SIGMA) for plane in ridges)
    energy = x * x + y * y
    # The constant suppresses rounding noise in a blank image.
    floor = NORMALIZATION_FLOOR * float(np.sqrt(energy.sum() / max(mask.sum(), 1))) + 1e-5
    deviation = np.sqrt(compute_masked_blur(energy, mask, NORMALIZATION_SIGMA)) + floor
    gain = 1 / np.sqrt(deviation * deviation + energy / MAGNITUDE_LIMIT**2)
    planes = (x * gain, y * gain)
    return cv2.merge(
        [(plane - compute_masked_blur(plane, mask, LOCAL_MEAN_SIGMA)) * mask for plane in planes]
    )


def rotate_orientations(vectors: Array, angle: float) -> Array:
    """Return the field's values after its ridges are rotated by `angle` radians, from x to y."""
    cosine, sine = np.cos(2 * angle), np.sin(2 * angle)
    return cv2.transform(vectors, np.array([[cosine, -sine], [sine, cosine]]))
