"""The difference between two aligned visits, corrected for illumination."""

import cv2
import numpy as np

from common.analysis.illumination import estimate_retinal_change
from common.preprocessing.contrast import compute_masked_blur
from common.preprocessing.image import BORDER_WIDTH_PX
from common.types import Array

ILLUMINATION_SIGMA = 30  # working px: wider than a lesion, narrower than a shadow
NOISE_SIGMA = 1  # working px: removes sensor noise and keeps the finest vessels
# A fraction of the mean brightness. In a darker shadow, noise would be amplified into change.
MIN_ILLUMINATION_FRACTION = 0.1


def compute_relative_change(fixed: Array, moved: Array, overlap: Array, scale: float) -> Array:
    """Return `moved - fixed` in green, as a fraction of the local brightness. NaN if unknown.

    Dividing by the local brightness removes exposure and shading, and one gain then matches the
    contrast, which haze lowers. `scale` is in working px per image px. The result has no detail
    finer than a working pixel, so it is downsampled for a larger image.
    """
    factor = max(1, int(1 / scale))
    size = (overlap.shape[1] // factor, overlap.shape[0] // factor)
    full_coverage = cv2.resize(overlap * np.uint8(255), size, interpolation=cv2.INTER_AREA) == 255
    scale *= factor
    border_distance = cv2.distanceTransform(
        np.pad(full_coverage, 1).view(np.uint8), cv2.DIST_L2, 3
    )[1:-1, 1:-1]
    inside = border_distance > BORDER_WIDTH_PX / scale
    if not inside.any():
        return np.full(inside.shape, np.nan, np.float32)
    fixed_green, moved_green = (_extract_green(image, size) for image in (fixed, moved))
    fixed_log, moved_log = (
        np.log(np.maximum(green, _compute_min_illumination(green, inside)))
        for green in (fixed_green, moved_green)
    )
    fixed_detail, moved_detail = (
        _compute_relative_detail(green, green, inside, scale)
        for green in (fixed_green, moved_green)
    )
    # A change that counted as illumination would draw a band of the opposite sign around itself.
    gain = _compute_contrast_gain(fixed_detail, moved_detail, inside)
    log_change = estimate_retinal_change(moved_log - fixed_log / gain, inside, scale)
    moved_detail = _compute_relative_detail(
        moved_green, moved_green / np.exp(log_change), inside, scale
    )
    change = (
        moved_detail * _compute_contrast_gain(fixed_detail, moved_detail, inside) - fixed_detail
    )
    change[~inside] = np.nan
    return change


def _compute_contrast_gain(fixed_detail: Array, moved_detail: Array, inside: Array) -> float:
    fixed_deviation, moved_deviation = (
        float(np.median(np.abs(detail[inside]))) for detail in (fixed_detail, moved_detail)
    )
    return fixed_deviation / moved_deviation if fixed_deviation and moved_deviation else 1


def _extract_green(image: Array, size: tuple[int, int]) -> Array:
    planes = np.atleast_3d(image)[..., :3]
    green = planes[..., planes.shape[2] // 2].astype(np.float32)
    return np.nan_to_num(cv2.resize(green, size, interpolation=cv2.INTER_AREA))


def _compute_min_illumination(green: Array, inside: Array) -> float:
    return MIN_ILLUMINATION_FRACTION * float(np.abs(green[inside]).mean()) or 1


def _compute_relative_detail(green: Array, background: Array, inside: Array, scale: float) -> Array:
    """Return `green` relative to the local mean of `background`."""
    weight = inside.astype(np.float32)
    illumination = compute_masked_blur(background, weight, ILLUMINATION_SIGMA / scale)
    min_illumination = _compute_min_illumination(green, inside)
    smoothed = cv2.GaussianBlur(green, None, NOISE_SIGMA / scale)
    return (smoothed - illumination) / np.maximum(illumination, min_illumination)
