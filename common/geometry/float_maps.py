"""Warping a map of measurements in which some pixels are unmeasured."""

import numpy as np

from common.geometry.transform import Transform
from common.types import Array

MAX_INTERPOLATED_VALUE = np.finfo(np.float32).max  # resampling is in float32


def warp_float_map(transform: Transform, pixels: Array) -> Array:
    """Interpolate between finite values only, so that a NaN region neither grows nor shrinks.

    Where the input has no pixels, the result is NaN if the input holds NaN, and otherwise 0.
    """
    is_finite = np.abs(pixels) <= MAX_INTERPOLATED_VALUE
    if is_finite.all():
        return transform.warp(pixels)
    moved = transform.warp(pixels, labels=True)
    weighted_sum = transform.warp(np.where(is_finite, pixels, 0).astype(np.float32, copy=False))
    weight = transform.warp(is_finite.astype(np.float32))
    np.divide(weighted_sum, weight, out=moved, where=transform.warp(is_finite) & (weight > 0))
    if np.isnan(pixels).any():
        moved[~transform.warp(np.ones(pixels.shape[:2], bool))] = np.nan
    return moved
