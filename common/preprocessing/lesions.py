"""The contrast of lesions, without vessels and illumination."""

import cv2
import numpy as np

from common.preprocessing.contrast import fill_outside
from common.preprocessing.pyramid import Pyramid
from common.preprocessing.resizing import downsample
from common.types import Array

LESION_DOWNSAMPLE_FACTOR = 4
VESSEL_WINDOW = 5  # downsampled px: a median this wide removes vessels and keeps lesions
ILLUMINATION_WINDOW = 51  # downsampled px: removes lesions and keeps the illumination
LEVELS_PER_LOG_UNIT = 64  # `uint8` levels for each factor of e in brightness


def compute_lesion_contrast(green_pyramid: Pyramid, mask_pyramid: Pyramid) -> Array:
    """Return the downsampled log brightness, without the vessels and the illumination."""
    mask = (mask_pyramid[LESION_DOWNSAMPLE_FACTOR] == 1).astype(np.float32)
    green = fill_outside(green_pyramid[LESION_DOWNSAMPLE_FACTOR], mask)
    levels = (
        (LEVELS_PER_LOG_UNIT * cv2.log(np.maximum(2 * green, 1e-3)) + 128)
        .clip(0, 255)
        .astype(np.uint8)
    )
    background = cv2.medianBlur(levels, VESSEL_WINDOW)
    illumination = cv2.resize(
        cv2.medianBlur(downsample(background, 2), ILLUMINATION_WINDOW // 2), background.shape[::-1]
    )
    return (background.astype(np.float32) - illumination) / LEVELS_PER_LOG_UNIT
