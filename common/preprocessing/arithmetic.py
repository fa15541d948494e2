"""Vector lengths and percentiles that are reproducible and fast."""

import cv2
import numpy as np

from common.types import Array


def compute_length(x: Array, y: Array) -> Array:
    """Return each vector's length. The last bit of `cv2.magnitude` varies from call to call."""
    return np.sqrt(x * x + y * y)


def compute_magnitude(vectors: Array) -> Array:
    """Return the length of each of the `(h, w, 2)` vectors."""
    return compute_length(*cv2.split(vectors))


def compute_percentile(values: Array, percent: float) -> float:
    """Return the value of the nearest rank, which is several times faster than `np.percentile`."""
    index = round((values.size - 1) * percent / 100)
    return float(np.partition(values, index, axis=None)[index])
