"""A vessel image for display."""

import cv2
import numpy as np

from common.preprocessing.image import PreprocessedImage
from common.types import Array

VESSEL_RANGE = (0.35, 2.0)  # standard deviations of local contrast, from black to white
BACKGROUND_LEVEL = 0.13  # makes the extent of the field of view visible


def compute_vessel_image(image: PreprocessedImage) -> Array:
    """Return the vessels in white on a dark gray field of view."""
    low, high = VESSEL_RANGE
    vessels = (cv2.GaussianBlur(image.normalized_image, None, 0.8) + low) / (low - high)
    return np.clip(vessels, BACKGROUND_LEVEL, 1) * image.mask
