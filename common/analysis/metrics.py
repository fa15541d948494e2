"""Overlap and similarity metrics for two images of the same shape."""

import cv2
import numpy as np

from common.types import Array

SSIM_WINDOW = 7  # px
SSIM_CONSTANTS = (0.01**2, 0.03**2)  # for values from 0 to 1


def compute_dice(first: Array, second: Array) -> float:
    """Return the Dice coefficient of two masks (SDRN's equation 13), or 0 if both are empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / max(int(total), 1)


def compute_mse(first: Array, second: Array) -> float:
    return float(np.mean(np.subtract(first, second, dtype=np.float64) ** 2))


def compute_ssim(first: Array, second: Array) -> float:
    """Return the mean SSIM (Wang et al. 2004) of two images in [0, 1], with a uniform window."""
    x, y = first.astype(np.float64), second.astype(np.float64)
    border = SSIM_WINDOW // 2
    mx, my, xx, yy, xy = (
        cv2.blur(plane, (SSIM_WINDOW,) * 2)[border:-border, border:-border]
        for plane in (x, y, x * x, y * y, x * y)
    )
    bessel_correction = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    variances, covariance = (
        bessel_correction * (xx + yy - mx * mx - my * my),
        bessel_correction * (xy - mx * my),
    )
    c1, c2 = SSIM_CONSTANTS
    luminance = (2 * mx * my + c1) / (mx * mx + my * my + c1)
    return float(np.mean(luminance * (2 * covariance + c2) / (variances + c2)))
