"""Seam weights, exposure compensation and illumination correction for overlapping views.

The functions work on thumbnails in one frame. `images` is float32 `(n, h, w, channels)`, and
`depths` is `(n, h, w)`: each pixel's signed distance inside that view's border. Lengths are in
thumbnail px.
"""

from itertools import combinations

import cv2
import numpy as np

from common.preprocessing.contrast import compute_masked_blur
from common.types import Array

# A fraction of the depth at a seam. It is small, so that a residual cannot duplicate a vessel.
FEATHER_FRACTION = 0.12
MIN_FEATHER_PX = 1.5  # the feather width where two borders cross
DEPTH_SIGMA = 1.5  # px: smooths the aliasing of a rasterized border
SHADOW_DEPTH = 2  # px along the border that are excluded from illumination estimates
ILLUMINATION_SIGMA = 4  # px: wider than a vessel, so that the correction copies no detail
DARK_FRACTION = 0.02  # of the mean brightness: a darker channel takes the others' gain


def compute_signed_distance(mask: Array) -> Array:
    """Return the distance from the edge of a binary `uint8` mask, negative outside it."""
    padded = np.pad(mask, 1)
    inside, outside = (
        cv2.distanceTransform(side, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        for side in (padded, 1 - padded)
    )
    return cv2.GaussianBlur(inside - outside, None, DEPTH_SIGMA)[1:-1, 1:-1]


def compute_seam_weights(depths: Array) -> Array:
    """Return weights that sum to 1 and assign each pixel to the view with the greatest depth."""
    max_depth = depths.max(axis=0)
    weights = np.maximum(
        1 - (max_depth - depths) / np.maximum(FEATHER_FRACTION * max_depth, MIN_FEATHER_PX), 0
    )
    weights *= weights * (3 - 2 * weights)
    return weights / weights.sum(axis=0)


def match_exposure(images: Array, depths: Array, reference_index: int) -> Array:
    """Return `(n, channels)` gains that equalize the overlaps' mean colors; the reference has 1."""
    view_count, channel_count = len(images), images.shape[3]
    valid_mask = (depths > SHADOW_DEPTH).view(np.uint8)
    rows, log_ratios = [np.zeros(view_count)], [np.zeros(channel_count)]
    for pair in combinations(range(view_count), 2):
        overlap = valid_mask[pair[0]] & valid_mask[pair[1]]
        means = np.abs(
            [cv2.mean(images[view_index], overlap)[:channel_count] for view_index in pair]
        )
        if means.any(axis=1).all():
            first, second = np.log(means + DARK_FRACTION * means.mean(axis=1, keepdims=True))
            pair_weight = np.sqrt(np.count_nonzero(overlap))
            rows.append(pair_weight * (np.eye(view_count)[pair[0]] - np.eye(view_count)[pair[1]]))
            log_ratios.append(pair_weight * (second - first))
    log_gains = np.linalg.lstsq(np.array(rows), np.array(log_ratios))[0]
    return np.exp(log_gains - log_gains[reference_index]).astype(np.float32)


def compute_illumination_offsets(images: Array, depths: Array) -> Array:
    """Return smooth offsets from each view to a blend that is feathered across whole overlaps.

    A gain cannot remove vignetting, haze or flare. The offsets spread them out, which hides seams.
    """
    weights = np.maximum(depths - SHADOW_DEPTH, 0) ** 2
    blend = np.einsum("nhw,nhwc->hwc", weights / (weights.sum(axis=0) + 1e-12), images)
    offsets = np.empty_like(images)
    for image, weight, offset in zip(images, weights, offsets, strict=True):
        valid_mask = (weight > 0).astype(np.float32)
        for channel in range(image.shape[2]):
            offset[..., channel] = compute_masked_blur(
                blend[..., channel] - image[..., channel], valid_mask, ILLUMINATION_SIGMA
            )
    return offsets
