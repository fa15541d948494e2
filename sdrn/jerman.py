"""Jerman's vessel enhancement (doi:10.1109/TMI.2016.2550102): the images that the loss compares."""

from collections.abc import Sequence

import cv2
import numpy as np

from common.preprocessing.arithmetic import compute_length
from common.types import Array

SIGMAS = (0.5, 1.0, 1.5, 2.0, 2.5)  # px
TAU = 0.75  # lower makes the response more uniform; Jerman gives 0.5 to 1


def enhance_vessels(
    image: Array, mask: Array, *, sigmas: Sequence[float] = SIGMAS, tau: float = TAU
) -> Array:
    """Return the float32 response to dark vessels, from 0 to 1, and 0 outside `mask`."""
    responses = [
        compute_vesselness(compute_principal_curvature(image, sigma) * mask, tau)
        for sigma in sigmas
    ]
    return np.maximum.reduce(responses)


def compute_principal_curvature(image: Array, sigma: float) -> Array:
    """Return λ₂, the eigenvalue of σ²·Hessian of larger magnitude, positive in a dark vessel."""
    smoothed = cv2.GaussianBlur(image.astype(np.float32), None, sigma)
    xx, yy = (cv2.Sobel(smoothed, -1, *order, ksize=1) for order in ((2, 0), (0, 2)))
    xy = cv2.Sobel(smoothed, -1, 1, 1, scale=0.25)
    return sigma**2 * (xx + yy + np.copysign(compute_length(xx - yy, 2 * xy), xx + yy)) / 2


def compute_vesselness(lambda_2: Array, tau: float) -> Array:
    """Return the volume ratio, with λρ = max(λ₂, τ·max λ₂). It reaches 1 where λ₂ ≥ λρ / 2."""
    lambda_rho = tau * float(lambda_2.max())
    if lambda_rho <= 1e-6:  # only rounding error, as in a constant image
        return np.zeros_like(lambda_2)
    ratio = np.clip(lambda_2 / lambda_rho, 0, 0.5)
    return 27 * ratio**2 * (1 - ratio) / (1 + ratio) ** 3
