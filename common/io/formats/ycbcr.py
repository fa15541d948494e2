"""Conversion of full-range YCbCr, which DICOM calls YBR, to RGB."""

import cv2
import numpy as np

from common.types import Array

YCBCR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])  # ITU-R BT.601


def convert_ycbcr_to_rgb(pixels: Array, bits: int) -> Array:
    """Convert in the dtype of `pixels`, because floats would take ten times the memory."""
    offset = -YCBCR_TO_RGB[:, 1:].sum(axis=1) * 2 ** (bits - 1)
    native_pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    rgb = cv2.transform(native_pixels, np.column_stack([YCBCR_TO_RGB, offset]))
    return np.minimum(rgb, 2**bits - 1, out=rgb)
