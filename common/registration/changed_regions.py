"""Detection of retinal change between two images, which must not be estimated as motion."""

import cv2
import numpy as np

from common.geometry.transform import Transform
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.lesions import LESION_DOWNSAMPLE_FACTOR
from common.preprocessing.morphology import dilate_mask
from common.registration.resampling import Resampler
from common.types import Array

# in log brightness: a larger difference is a new, resolved or grown lesion
MIN_LOG_DIFFERENCE = 0.15
MIN_LOG_STEP = 0.15  # across 3 downsampled px: a larger step is a lesion's border
# Multiplies both for an angiogram against a photograph, whose healthy retina differs that much.
CROSS_POLARITY_TOLERANCE = 3
DILATION_RADIUS = 2  # downsampled px around a change in which its edge affects local contrast


def detect_changed_borders(
    fixed: PreprocessedImage, moving: PreprocessedImage, working: Transform
) -> Array:
    """Return a downsampled mask of the fixed frame, true along the borders of lesions that differ.

    The interior of a lesion is not masked, because vessels that show there still mark the retina.
    """
    resample = Resampler.create(working, LESION_DOWNSAMPLE_FACTOR)
    difference = fixed.lesion_contrast - resample(moving.lesion_contrast)
    if fixed.is_inverted != moving.is_inverted:
        difference /= CROSS_POLARITY_TOLERANCE
    step = cv2.morphologyEx(difference, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    is_changed = (np.abs(difference) > MIN_LOG_DIFFERENCE) & (step > MIN_LOG_STEP)
    return dilate_mask(is_changed.view(np.uint8), DILATION_RADIUS) > 0
