"""Reducing planes and masks by area averaging."""

import cv2
import numpy as np

from common.types import Array, Shape

MIN_ROW_REDUCTION = 4  # from this ratio on, a matrix product averages rows faster than OpenCV


def downsample(image: Array, factor: int) -> Array:
    """Average each `factor` x `factor` block."""
    if factor == 1:
        return image
    # OpenCV vectorizes a factor of 2 alone. Halving `uint8` twice would round twice.
    is_divisible = image.shape[0] % factor == image.shape[1] % factor == 0
    if factor % 4 == 0 and is_divisible and image.dtype == np.float32:
        return downsample(downsample(image, 2), factor // 2)
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def resize_by_area(plane: Array, width: int, height: int) -> Array:
    """Reduce a plane as `cv2.INTER_AREA` does, which is slow unless the ratio is an integer."""
    step = len(plane) / height
    if step >= MIN_ROW_REDUCTION and not step.is_integer() and plane.dtype == np.float32:
        starts = step * np.arange(height)[:, None]
        rows = starts.astype(np.intp) + np.arange(int(step) + 2)
        lengths = (np.minimum(rows + 1, starts + step) - np.maximum(rows, starts)).clip(0)
        weights = (lengths / step).astype(np.float32)
        plane = (weights[:, None] @ plane.take(rows, axis=0, mode="clip"))[:, 0]
    return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)


def resize_mask(mask: Array, shape: Shape) -> Array:
    """Resize a boolean mask without losing a thin line."""
    if mask.shape == shape:
        return mask
    return cv2.resize(mask * np.uint8(255), shape[::-1], interpolation=cv2.INTER_AREA) > 16
