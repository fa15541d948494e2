"""Pixel coordinates under scaling, and the sizes that all packages share."""

import numpy as np

from common.types import Array, Shape

INPUT_SIZE_MULTIPLE = 32  # px: the networks downsample by 2 up to five times
# px between the nodes of a working transform, and between the networks' finest outputs
CELL_SIZE = 8
MIN_PLANAR_SIZE = 2000  # coordinates from which it is faster to process x and y apart
MAX_SIDE = 2**15 - 2  # px: the largest side that OpenCV can resample


def rescale_points(points: Array, scale: float | Array) -> Array:
    """Return `points` in an image that is scaled by `scale`, a scalar or `(sx, sy)`."""
    if np.ndim(scale) == 0 or np.size(points) < MIN_PLANAR_SIZE:
        return (points + 0.5) * scale - 0.5
    # NumPy broadcasts slowly along a last axis of length 2.
    axes = zip(np.unstack(points, axis=-1), np.asarray(scale), strict=True)
    return np.stack([(values + 0.5) * factor - 0.5 for values, factor in axes], axis=-1)


def compute_scale_factors(source_shape: Shape, target_shape: Shape) -> Array:
    """Return the `(sx, sy)` that resizes an image from `source_shape` to `target_shape`."""
    return np.array([target_shape[1] / source_shape[1], target_shape[0] / source_shape[0]])
