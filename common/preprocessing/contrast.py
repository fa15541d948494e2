"""Blurring and contrast normalization that use only the pixels inside a mask."""

import cv2
import numpy as np

from common.preprocessing.arithmetic import compute_percentile
from common.preprocessing.resizing import resize_by_area
from common.types import Array

BACKGROUND_SIGMA = 8  # working px: wider than the widest vessel
DEVIATION_SIGMA = 20  # working px: spans several vessels
DEVIATION_FLOOR = 0.3  # of the median deviation: limits noise amplification in flat regions
# standard deviations: limits a reflection or text to the weight of a strong vessel
CONTRAST_LIMIT = 4
COARSE_SIGMA = 2  # px: a blur is computed on an image downsampled until sigma is this small


def blur_gaussian(image: Array, sigma: float) -> Array:
    """Blur with a kernel that ends at three sigma, where OpenCV's default ends at four."""
    size = 2 * max(1, round(3 * sigma)) + 1
    return cv2.GaussianBlur(image, (size, size), sigma)


def compute_masked_blur(image: Array, weight: Array, sigma: float) -> Array:
    """Return the Gaussian mean of `image`, weighted by `weight`. It extends beyond the mask."""
    downsample_factor = max(1, int(sigma // COARSE_SIGMA))
    size = [max(1, length // downsample_factor) for length in weight.shape[::-1]]
    weighted_sum, total_weight = (
        cv2.GaussianBlur(resize_by_area(plane, *size), None, sigma / downsample_factor)
        for plane in (image * weight, weight.astype(np.float32, copy=False))
    )
    return cv2.resize(weighted_sum / np.maximum(total_weight, 1e-12), weight.shape[::-1])


def normalize_deviation(detail: Array, mask: Array) -> Array:
    """Divide a zero-mean image by its local standard deviation. The result is 0 outside `mask`."""
    deviation = compute_masked_blur(detail * detail, mask, DEVIATION_SIGMA)
    np.sqrt(deviation, out=deviation)
    inside = deviation[::8, ::8][mask[::8, ::8] > 0]
    floor = DEVIATION_FLOOR * compute_percentile(inside, 50) if inside.size else 0.0
    # The constant is far below one gray level, and suppresses rounding noise in a blank image.
    deviation += floor + 1e-5
    normalized = np.divide(detail, deviation, out=deviation)
    normalized.clip(-CONTRAST_LIMIT, CONTRAST_LIMIT, out=normalized)
    normalized *= mask
    return normalized


def normalize_local_contrast(image: Array, mask: Array) -> Array:
    """Remove the illumination of an image in [0, 1], so that exposure and haze have no effect."""
    background = compute_masked_blur(image, mask, BACKGROUND_SIGMA)
    return normalize_deviation(np.subtract(image, background, out=background), mask)


def compute_local_correlation(ab: Array, aa: Array, bb: Array) -> Array:
    """Return the correlation of zero-mean images a and b from the local means of their products.

    The correlation is 0 where either image is flat.
    """
    return ab / (np.sqrt(aa * bb) + 1e-6)


def fill_outside(image: Array, mask: Array) -> Array:
    """Extrapolate `image` beyond `mask`, so that filters do not respond to the mask's border."""
    sigma = max(mask.shape) / 200
    outside = compute_masked_blur(image, mask, 8 * sigma)
    dilated_mask = cv2.dilate(mask.astype(np.uint8), np.ones((2 * int(2 * sigma) + 1,) * 2))
    outside = np.where(dilated_mask > 0, compute_masked_blur(image, mask, sigma), outside)
    return np.where(mask > 0, image, outside)


def fill_nan(values: Array) -> Array:
    """Replace each NaN by the mean of the values near it."""
    return fill_outside(np.nan_to_num(values), np.isfinite(values).astype(np.float32))


def convert_to_uint8(contrast: Array) -> Array:
    """Convert a normalized image to `uint8`, which OpenCV's detectors and trackers require."""
    return cv2.convertScaleAbs(contrast, alpha=127 / CONTRAST_LIMIT, beta=128)
