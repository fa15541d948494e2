"""Eyelashes: a fringe of parallel strokes that block the light in every channel.

Lengths are in px of an image whose field of view is 352 px wide.
"""

from collections.abc import Callable

import cv2
import numpy as np

from common.preprocessing.arithmetic import compute_length, compute_magnitude
from common.preprocessing.morphology import compute_depth, dilate_mask
from common.types import Array

LASH_KERNEL = np.ones((17, 17), np.uint8)  # wider than a lash
# Removes an angiogram's bright vessels, between which the retina would be a dark stroke.
BRIGHT_VESSEL_KERNEL = np.ones((4, 4), np.uint8)
MIN_CONTRAST = 0.3  # the fraction of the light that a lash blocks; vessels block less red light
MIN_GRAY_CONTRAST = 0.6  # in a gray image with dark vessels, which block up to about half
DARK_OFFSET = 0.15  # of the mean brightness: keeps the contrast of dark noise low
RIM_WIDTH = 3  # px that the aperture's own edge affects
MIN_LENGTH = 18  # px: the fovea and most hemorrhages are smaller
GROUP_RADIUS = 8  # px: half the largest gap between the lashes of one fringe
MAX_ROOT_DEPTH = 24  # px from the rim
WINDOW_SIZE = 49  # px: the window in which parallel strokes are counted
# Strokes across that whole window: for a fringe at the rim, and for one anywhere.
MIN_ROOTED_COUNT, MIN_COUNT = 1.2, 2.2
MIN_FRINGE_AREA = 175  # px²
MIN_ALIGNMENT = 0.45  # of a fringe's edges, from 0 to 1: pigment and hemorrhages have none
# A fringe's median over the field's: the gaps between an angiogram's wide vessels are near 1.
MAX_BRIGHTNESS_RATIO = 0.6


def detect_lashes(
    red: Array, green: Array, mask: Array, has_dark_vessels: Callable[[], bool]
) -> Array:
    """Return a `uint8` mask of the lashes in an image whose field has a mean of 1."""
    lashes = np.zeros_like(mask)
    contrast = _compute_dark_contrast(red)
    if cv2.countNonZero(mask & (contrast > MIN_CONTRAST).view(np.uint8)) < MIN_FRINGE_AREA:
        return lashes
    # The gaps between choroidal vessels are dark in red alone.
    contrast, depth = np.minimum(contrast, _compute_dark_contrast(green)), compute_depth(mask)
    is_dark = _remove_short_strokes((contrast > MIN_CONTRAST) & (depth > RIM_WIDTH))
    edges = _compute_edge_orientation(is_dark)
    # The edges of strokes that cross cancel in the first count.
    parallel_counts = compute_magnitude(_count_strokes(edges))
    total_counts = _count_strokes(compute_magnitude(edges))
    _, groups = cv2.connectedComponents(dilate_mask(is_dark.view(np.uint8), GROUP_RADIUS))
    for label in np.unique(groups[(parallel_counts > MIN_ROOTED_COUNT) & is_dark]):
        group = groups == label
        strokes = group & is_dark
        if strokes.sum() < MIN_FRINGE_AREA:
            continue
        if np.median(green[strokes]) > MAX_BRIGHTNESS_RATIO * np.median(green[mask > 0]):
            continue
        is_dense = parallel_counts[group].max() > MIN_COUNT
        alignment = parallel_counts[strokes].sum() / total_counts[strokes].sum()
        if alignment < MIN_ALIGNMENT or not (is_dense or depth[strokes].min() < MAX_ROOT_DEPTH):
            continue
        is_opaque = np.percentile(contrast[strokes], 75) > MIN_GRAY_CONTRAST
        if (is_dense and is_opaque) or not has_dark_vessels():
            lashes |= strokes
    return dilate_mask(lashes, 1)


def remove_lashes(plane: Array, lashes: Array) -> Array:
    """Replace the lashes in `plane` by the brightness between them."""
    closed = cv2.morphologyEx(plane, cv2.MORPH_CLOSE, LASH_KERNEL)
    return np.where(dilate_mask(lashes, 2) > 0, closed, plane)


def _compute_dark_contrast(plane: Array) -> Array:
    opened = cv2.morphologyEx(plane, cv2.MORPH_OPEN, BRIGHT_VESSEL_KERNEL)
    background = cv2.morphologyEx(opened, cv2.MORPH_CLOSE, LASH_KERNEL)
    contrast = np.subtract(background, opened, out=opened)
    background += DARK_OFFSET
    return np.divide(contrast, background, out=contrast)


def _remove_short_strokes(is_dark: Array) -> Array:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_dark.view(np.uint8))
    lengths = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    return is_dark & (lengths >= MIN_LENGTH)[labels]


def _compute_edge_orientation(mask: Array) -> Array:
    """Return the mask's edges as `(h, w, 2)` vectors of their length, at twice their angle."""
    smoothed = cv2.GaussianBlur(mask.astype(np.float32), None, 1)
    dx, dy = (cv2.Sobel(smoothed, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    length = compute_length(dx, dy) + 1e-6
    return cv2.merge([(dx * dx - dy * dy) / length, 2 * dx * dy / length])


def _count_strokes(edge_lengths: Array) -> Array:
    """Convert edge lengths to the number of strokes across each window. A stroke has two edges."""
    return cv2.blur(edge_lengths, (WINDOW_SIZE, WINDOW_SIZE)) * (WINDOW_SIZE / 2)
