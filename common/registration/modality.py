"""Whether two registered images are of one modality, as blending and subtracting require."""

import cv2
import numpy as np

from common.geometry.transform import Transform
from common.preprocessing.contrast import compute_masked_blur
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.polarity import normalize_vessel_polarity
from common.registration.fitting import convert_to_working_transform
from common.registration.result import RegisteredPair

MAX_GRAY_CHANNEL_RATIO = 1.05  # the brightest channel's mean over the darkest's
# A photograph against autofluorescence gives 0.37 to 0.5, and against a red-free image over 0.7.
MIN_COLOR_GRAY_CORRELATION = 0.6
MIN_GRAY_CORRELATION = 0.45  # lower, because two gray images are likelier to be of one modality
DETAIL_SIGMAS = (1, 30)  # working px: the band between noise and illumination
MIN_ILLUMINATION = 0.01  # for a mean brightness of 0.5


def describe_modality_mismatch(pair: RegisteredPair) -> str | None:
    """Return why the two images are of different modalities, or None if they are of one."""
    fixed, moving = map(normalize_vessel_polarity, (pair.fixed, pair.moving))
    if fixed.is_inverted != moving.is_inverted:
        return "the modalities differ: the vessels are bright in one image and dark in the other"
    is_gray = [_is_gray(image) for image in (fixed, moving)]
    if not any(is_gray):
        return None
    min_correlation = MIN_GRAY_CORRELATION if all(is_gray) else MIN_COLOR_GRAY_CORRELATION
    correlation = _compute_detail_correlation(fixed, moving, pair.result.transform)
    if correlation < min_correlation:
        return (
            "the modalities seem to differ: the aligned images have a correlation of "
            f"{correlation:.2f}, and {min_correlation} is needed"
        )
    return None


def _is_gray(image: PreprocessedImage) -> bool:
    return np.ptp(image.mean_color) <= (MAX_GRAY_CHANNEL_RATIO - 1) * abs(min(image.mean_color))


def _compute_detail_correlation(
    fixed: PreprocessedImage, moving: PreprocessedImage, transform: Transform
) -> float:
    working = convert_to_working_transform(fixed, moving, transform)
    overlap = fixed.mask * (working.warp(moving.mask) > 0.99)
    details = []
    for plane in (fixed.green, working.warp(moving.green)):
        fine, coarse = (compute_masked_blur(plane, overlap, sigma) for sigma in DETAIL_SIGMAS)
        details.append((fine / np.maximum(coarse, MIN_ILLUMINATION) - 1) * overlap)
    return cv2.matchTemplate(*details, cv2.TM_CCORR_NORMED).item()
