"""Evidence against an alignment: clear vessels in each image that the other does not show.

A hair, a grid or glare that two different eyes share can correlate as well as the vessels of two
modalities do. In a true pair, however, one image's clear curves are nearly all in the other.
Lengths are in px at the resolution of the ridge maps.
"""

from typing import NamedTuple

import cv2
import numpy as np

from common.geometry.transform import Transform
from common.preprocessing.arithmetic import compute_magnitude, compute_percentile
from common.preprocessing.contrast import blur_gaussian
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.morphology import erode_mask
from common.preprocessing.resizing import downsample
from common.preprocessing.ridges import (
    RIDGE_DOWNSAMPLE_FACTOR,
    TILE_SIZE,
    VESSEL_KERNEL,
    compute_ridge_orientation,
)
from common.registration.faint_structures import compute_faint_significance
from common.types import Array

BORDER_WIDTH = 5  # px at the edge of the overlap, where the rim is a ridge
LOG_OFFSET = 0.05  # for a mean brightness of 0.5: keeps the logarithm of dark noise smooth
NOISE_SIGMA, RIDGE_SIGMA, COHERENCE_SIGMA = 0.7, 1.2, 1.5
MIN_STRENGTH_RATIO = 4  # a curve's ridge strength over the image's median, which is noise
MIN_CREST_RATIO = 0.55  # of the strongest ridge within 2 px: gives all curves a similar width
MIN_CURVE_LENGTH = 20  # px: speckle and most lesions are shorter
MATCH_WINDOW = (19, 19)  # px along a curve over which the two orientations are compared
MIN_MATCH_COSINE = 0.55  # of twice the angle between the orientations
MIN_GRID_COHERENCE = 0.78  # from 0 to 1: the few vessels of a small field reach 0.7
MIN_CIRCLE_COHERENCE = 0.85  # the same for concentric circles: an arcade in a crop reaches 0.77
# The matched curves that a pair needs, over the offset below and over either image's unmatched dark
# curves. True pairs have at least 0.9 of each.
MIN_MATCHED_RATIOS = (0.4, 0.5)
MAX_BRIGHT_FRACTION = 0.25  # of an inverted image's curves: an early angiogram reaches 0.2
MAX_CURVE_DENSITY = 0.05  # of 3 x 3 tiles: one lesion or one dense mark must not dominate
DENSITY_OFFSET = 0.03  # added to the denominator, so that a few curves contradict little


class CurveComparison(NamedTuple):
    """The fraction of the clear curves without a counterpart, and the z-score of the rest."""

    unmatched_fraction: float
    faint_significance: float


def compare_curves(
    fixed: PreprocessedImage, moving: PreprocessedImage, working: Transform
) -> CurveComparison:
    """Compare the clear curves of two images under `working`, and what lies between them."""
    overlap = downsample(fixed.mask * working.warp(moving.mask), RIDGE_DOWNSAMPLE_FACTOR) > 0.99
    mask = erode_mask(overlap.view(np.uint8), BORDER_WIDTH)
    if not mask.any():
        return CurveComparison(0.0, 0.0)
    # Warping a level that is already reduced would blur the curves of the moving image alone.
    greens = (
        downsample(x, RIDGE_DOWNSAMPLE_FACTOR) for x in (fixed.green, working.warp(moving.green))
    )
    planes = [blur_gaussian(cv2.log(green.clip(0) + LOG_OFFSET), NOISE_SIGMA) for green in greens]
    dark, bright = (
        [_compute_ridges(plane, operation, mask) for plane in planes]
        for operation in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)
    )
    return CurveComparison(
        _compute_unmatched_fraction(dark, bright, mask, fixed.is_inverted and moving.is_inverted),
        compute_faint_significance(planes, (dark, bright), mask),
    )


def _compute_unmatched_fraction(
    dark_ridges: list[Array], bright_ridges: list[Array], mask: Array, are_both_inverted: bool
) -> float:
    """Return the fraction of the clear curves without a counterpart, the lower of both images'.

    Bright curves can be unmatched too, because marks can lead to the wrong polarity. They never
    count as matched, because glare is bright. Neither do a square grid or concentric circles. An
    image without vessels contradicts nothing, so the result is 1 if too few curves match.

    Glare can make two images seem to be angiograms. If both are inverted, and one has many
    unmatched bright curves, those are its true vessels, and the higher fraction is returned.
    """
    dark, bright = _match_curves(dark_ridges, mask), _match_curves(bright_ridges, mask)
    offset = DENSITY_OFFSET * cv2.countNonZero(mask) / TILE_SIZE**2
    fractions, bright_fractions, matched_areas = [], [], []
    for ridges, (matched, unmatched), (_, unmatched_bright) in zip(
        dark_ridges, dark, bright, strict=True
    ):
        is_drawn = _is_square_grid(ridges[matched > 0]) or _is_concentric(ridges, matched)
        matched_area = 0 if is_drawn else _sum_capped_density(matched)
        matched_areas.append(matched_area)
        unmatched_area = _sum_capped_density(unmatched + unmatched_bright)
        total_area = unmatched_area + matched_area + offset
        fractions.append(unmatched_area / total_area)
        bright_fractions.append(_sum_capped_density(unmatched_bright) / total_area)
    references = offset, max(_sum_capped_density(unmatched) for _, unmatched in dark)
    if max(matched_areas) < np.multiply(MIN_MATCHED_RATIOS, references).max():
        return 1.0
    if are_both_inverted and max(bright_fractions) > MAX_BRIGHT_FRACTION:
        return max(fractions)
    return min(fractions)


def _compute_ridges(plane: Array, operation: int, mask: Array) -> Array:
    """Return the orientation of the ridges in a top-hat, which has no response to an edge."""
    tophat = cv2.morphologyEx(plane, operation, VESSEL_KERNEL)
    ridges = compute_ridge_orientation(-tophat, RIDGE_SIGMA)
    return blur_gaussian(cv2.copyTo(ridges, mask), COHERENCE_SIGMA)


def _match_curves(ridge_maps: list[Array], mask: Array) -> list[tuple[Array, Array]]:
    """Return the float32 masks of the matched and of the unmatched curves, for both ridge maps."""
    strengths = [compute_magnitude(ridges) for ridges in ridge_maps]
    cosine = cv2.add(*cv2.split(cv2.multiply(*ridge_maps))) / (cv2.multiply(*strengths) + 1e-12)
    masks = []
    for strength in strengths:
        curves = _detect_curves(strength, mask).astype(np.float32)
        unmatched = curves * (cv2.blur((cosine - MIN_MATCH_COSINE) * curves, MATCH_WINDOW) < 0)
        masks.append((curves - unmatched, unmatched))
    return masks


def _detect_curves(strength: Array, mask: Array) -> Array:
    """Return the crests of the long ridges that stand out from the noise."""
    noise = compute_percentile(strength[mask > 0], 50)
    crest = MIN_CREST_RATIO * cv2.dilate(strength, np.ones((5, 5), np.uint8))
    is_ridge = strength > np.maximum(crest, MIN_STRENGTH_RATIO * noise)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_ridge.view(np.uint8))
    lengths = np.hypot(statistics[:, cv2.CC_STAT_WIDTH], statistics[:, cv2.CC_STAT_HEIGHT])
    return is_ridge & (lengths > MIN_CURVE_LENGTH)[labels]


def _is_square_grid(orientations: Array) -> bool:
    """Test whether nearly all of the `(n, 2)` ridge vectors are parallel or perpendicular."""
    phases = np.exp(2j * np.arctan2(orientations[:, 1], orientations[:, 0]))
    return bool(abs(phases.sum()) > MIN_GRID_COHERENCE * len(phases))


def _is_concentric(ridges: Array, curves: Array) -> bool:
    """Test whether the `curves` follow circles around the point at which their normals meet."""
    points, (cosine, sine) = np.argwhere(curves)[:, ::-1], ridges[curves > 0].T
    if not len(points):
        return False
    normal_angles = np.arctan2(sine, cosine) / 2
    tangents = np.column_stack([-np.sin(normal_angles), np.cos(normal_angles)])
    x, y = (points - np.linalg.lstsq(tangents, (tangents * points).sum(axis=1))[0]).T
    return bool(np.cos(2 * (normal_angles - np.arctan2(y, x))).mean() > MIN_CIRCLE_COHERENCE)


def _sum_capped_density(curves: Array) -> float:
    density = cv2.blur(downsample(curves, TILE_SIZE), (3, 3))
    return float(np.minimum(density, MAX_CURVE_DENSITY).sum())
