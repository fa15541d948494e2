"""Ricci and Perfetti's line operator (2007): the vessel maps on which SDRN's Dice is taken."""

from functools import cache

import cv2
import numpy as np

from common.preprocessing.contrast import fill_outside
from common.types import Array

LINE_LENGTH = 15  # px
ANGLE_COUNT = 12
THRESHOLD = 4.25 / 255  # the optimum on DRIVE


def compute_line_strength(image: Array) -> Array:
    """Return the highest mean along a line of the inverted image, minus the mean of its window."""
    inverted = -image.astype(np.float32)
    line_mean = np.maximum.reduce(
        [cv2.filter2D(inverted, -1, kernel) for kernel in _make_line_kernels()]
    )
    return line_mean - cv2.blur(inverted, (LINE_LENGTH, LINE_LENGTH))


def segment_vessels(image: Array, mask: Array) -> Array:
    """Segment a 0-1 image. It is filled outside `mask`, or the border would be a vessel."""
    return (compute_line_strength(fill_outside(image, mask)) > THRESHOLD) & (mask > 0)


@cache
def _make_line_kernels() -> list[Array]:
    radius = LINE_LENGTH // 2
    kernels = []
    for angle in np.arange(ANGLE_COUNT) * np.pi / ANGLE_COUNT:
        direction = np.array([np.sin(angle), np.cos(angle)])
        offsets = np.outer(np.arange(-radius, radius + 1), direction / np.abs(direction).max())
        kernel = np.zeros((LINE_LENGTH, LINE_LENGTH), np.float32)
        kernel[tuple(np.rint(offsets).astype(int).T + radius)] = 1 / LINE_LENGTH
        kernels.append(kernel)
    return kernels
