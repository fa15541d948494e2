"""Whether an image has the appearance of a retina."""

import cv2
import numpy as np

from common.preprocessing.arithmetic import compute_length, compute_percentile
from common.preprocessing.contrast import normalize_local_contrast
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.morphology import erode_mask
from common.preprocessing.polarity import MIN_POLARITY, normalize_vessel_polarity
from common.preprocessing.resizing import downsample
from common.preprocessing.ridges import compute_ridge_statistics

MAX_BLANK_DEVIATION = 1e-4  # for a mean of 0.5: far below one gray level of 8 bits
MAX_ORIENTATION_COHERENCE = 0.7  # retinas are below 0.4; text and brickwork exceed 0.75
# A photograph's background is below the first. Leakage, atrophy or the disc can reach the second,
# which therefore applies only where ridges clearly dominate.
MAX_BACKGROUND_GRADIENT = 0.1
MAX_RIDGED_BACKGROUND_GRADIENT = 0.2
MIN_CLEAR_POLARITY = 2 * MIN_POLARITY
# Mean red over mean green: accepts a retina whose exudates have more contrast than its vessels.
MIN_RED_GREEN_RATIO = 1.4


def is_blank(image: PreprocessedImage) -> bool:
    """Test whether the field of view has a single value, apart from rounding errors."""
    _, deviation = cv2.meanStdDev(image.green_pyramid[2], mask=image.ridge_mask.astype(np.uint8))
    return deviation.item() < MAX_BLANK_DEVIATION


def has_retinal_appearance(image: PreprocessedImage) -> bool:
    """Test for ridges or a red color, varied ridge orientations, and a smooth background."""
    if image.ridge_statistics.orientation_coherence >= MAX_ORIENTATION_COHERENCE:
        return False
    image = normalize_vessel_polarity(image)
    gradient = _compute_background_gradient(image)
    red, green, _ = image.mean_color
    if gradient < MAX_BACKGROUND_GRADIENT:
        return red > MIN_RED_GREEN_RATIO * green or _has_ridges(image, MIN_POLARITY)
    return gradient < MAX_RIDGED_BACKGROUND_GRADIENT and _has_ridges(image, MIN_CLEAR_POLARITY)


def _has_ridges(image: PreprocessedImage, min_polarity: float) -> bool:
    """Test whether dark or bright ridges dominate, at the working size or at half of it."""
    if abs(image.ridge_statistics.polarity) > min_polarity:
        return True
    normalized_image = normalize_local_contrast(image.green_pyramid[2], image.ridge_mask)
    statistics = compute_ridge_statistics(downsample(normalized_image, 2), image.mask_pyramid[4])
    return abs(statistics.polarity) > min_polarity


def _compute_background_gradient(image: PreprocessedImage) -> float:
    """Return the 90th percentile of the gradient magnitude after removing the vessels."""
    levels = 200  # for a brightness of 1, which is twice the mean
    background = cv2.medianBlur(cv2.convertScaleAbs(image.green_pyramid[4], alpha=levels), 7)
    gradients = (cv2.Sobel(background, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    inside = erode_mask((image.mask_pyramid[4] == 1).view(np.uint8), 4) > 0
    magnitudes = compute_length(*gradients)[inside] / (4 * levels)
    return compute_percentile(magnitudes, 90) if magnitudes.size else 0.0
