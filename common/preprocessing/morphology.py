"""Morphology of `uint8` masks with a disc."""

from functools import reduce

import cv2
import numpy as np

from common.types import Array

MIN_DECOMPOSED_DIAMETER = 15  # px: from here on, a disc's rectangles are faster than the disc


def make_disc_kernel(diameter: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


def erode_mask(mask: Array, radius: int) -> Array:
    """Erode a `uint8` mask by `radius` px. Pixels beyond the image count as outside the mask."""
    disc = make_disc_kernel(2 * radius + 1)
    return cv2.erode(mask, disc, borderType=cv2.BORDER_CONSTANT, borderValue=0)


def dilate_mask(mask: Array, radius: int) -> Array:
    return cv2.dilate(mask, make_disc_kernel(2 * radius + 1))


def open_mask(mask: Array, thickness: int) -> Array:
    """Remove the structures of a `uint8` mask that are thinner than `thickness` px."""
    disc = make_disc_kernel(thickness)
    if thickness < MIN_DECOMPOSED_DIAMETER or thickness % 2 == 0:
        return cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc)
    # A disc is a union of centered rectangles, each of which OpenCV applies separably.
    row_widths = disc.sum(axis=1).tolist()
    rectangles = [
        np.ones((sum(other >= width for other in row_widths), width), np.uint8)
        for width in set(row_widths)
    ]
    eroded = reduce(np.minimum, (cv2.erode(mask, kernel) for kernel in rectangles))
    return reduce(np.maximum, (cv2.dilate(eroded, kernel) for kernel in rectangles))


def close_mask(mask: Array, thickness: int) -> Array:
    """Fill the gaps of a `uint8` mask that are narrower than `thickness` px."""
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, make_disc_kernel(thickness))


def compute_depth(mask: Array) -> Array:
    """Return each pixel's distance from the outside of a `uint8` mask or of the image."""
    return cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
