"""What hides the retina inside the aperture: lashes, eyelids and glare.

Each detector requires signs that a lesion lacks, because an excluded lesion is never measured.
"""

from functools import cache

import cv2
import numpy as np

from common.geometry.field_of_view import FieldOfView
from common.preprocessing.arithmetic import compute_magnitude
from common.preprocessing.eyelids import detect_eyelids
from common.preprocessing.glare import detect_glare
from common.preprocessing.lashes import detect_lashes, remove_lashes
from common.preprocessing.resizing import downsample
from common.preprocessing.ridges import COHERENCE_SIGMA, VESSEL_KERNEL, compute_ridge_orientation
from common.preprocessing.widefield_eyelids import detect_widefield_eyelids
from common.types import Array

ANALYSIS_WIDTH = 352  # px across the field of view
MAX_ANALYSIS_SIDE = 2048  # px: bounds the cost of a small field in a large frame
MAX_LINEAR_RATIO = 2.5  # the largest reduction at which linear interpolation hardly aliases
MAX_GRAY_CHROMA = 0.1  # of the mean brightness: the range of a gray image's channel means
MIN_RED_BLUE_RATIO = 1.4  # of a retina on which white stands out by its color
# An ultra-widefield color image is made with a red and a green laser.
MIN_LASER_GREEN_RATIO, MAX_LASER_BLUE_RATIO = 0.7, 0.2  # green over red, and blue over green
APERTURE_TOLERANCE = 0.05  # of the enclosing circle's radius
MIN_APERTURE_FRACTION = 0.3  # of that circle follows the outline; a rectangle's corners give 0.15
DIRECTIONS = np.exp(1j * np.radians(np.arange(0, 360, 4))).view(float).reshape(-1, 2)


def detect_occlusions(image: Array, field_of_view: FieldOfView) -> Array | None:
    """Return a boolean mask over the whole frame of an `(h, w, 1 or 3)` image, or None if clear."""
    resized = _resize_for_analysis(image, field_of_view.width)
    field_of_view = field_of_view.resize((resized.shape[0], resized.shape[1]))
    mask = field_of_view.make_mask()
    color = np.array(cv2.mean(resized, mask)[: image.shape[2]])
    if color.mean() <= 0:
        return None
    is_gray = bool(np.ptp(color) < MAX_GRAY_CHROMA * color.mean())
    planes = [plane * np.float32(1 / color.mean()) for plane in cv2.split(resized)]
    # The channel order may be RGB or BGR, and red is the brighter end.
    step = 1 if color[0] >= color[-1] else -1
    planes, color = planes[::step], np.broadcast_to(color[::step], 3)
    red, green = planes[0], planes[len(planes) // 2]

    occlusions = detect_lashes(
        red, green, mask, cache(lambda: is_gray and _has_dark_vessels(green, mask))
    )
    if occlusions.any():
        planes = [remove_lashes(plane, occlusions) for plane in planes]
    eyelids = np.zeros_like(mask[::2, ::2])
    # The border of a crop cuts the optic disc and lesions, which then have every sign of an eyelid.
    if _has_round_aperture(field_of_view.outline, mask):
        eyelids = _detect_round_field_eyelids(planes, mask, is_gray)
    elif _has_laser_colors(*color) and not mask[1:-1, 1:-1].all():
        eyelids = detect_widefield_eyelids(downsample(green, 2), mask[::2, ::2])
    if eyelids.any():
        occlusions |= cv2.resize(eyelids, mask.shape[::-1], interpolation=cv2.INTER_NEAREST)
    if color[0] > MIN_RED_BLUE_RATIO * color[2]:
        occlusions |= detect_glare(planes[0], planes[1], planes[2], mask & ~occlusions)
    return occlusions > 0 if occlusions.any() else None


def _resize_for_analysis(image: Array, field_width: float) -> Array:
    """Scale the field of view to `ANALYSIS_WIDTH`, in a frame whose sides are even."""
    scale = min(ANALYSIS_WIDTH / field_width, MAX_ANALYSIS_SIDE / max(image.shape))
    height, width = (2 * max(1, round(length * scale / 2)) for length in image.shape[:2])
    # Area averaging is slow, so it does only what linear interpolation cannot.
    return cv2.resize(downsample(image, 1 + int(1 / (scale * MAX_LINEAR_RATIO))), (width, height))


def _detect_round_field_eyelids(planes: list[Array], mask: Array, is_gray: bool) -> Array:
    @cache
    def get_ridge_strength() -> Array:
        return downsample(np.maximum(*_compute_ridge_strength(planes[len(planes) // 2])), 2)

    thumbnail = cv2.merge([downsample(plane, 2) for plane in planes])
    return detect_eyelids(thumbnail, mask[::2, ::2], is_gray, get_ridge_strength)


def _has_dark_vessels(green: Array, mask: Array) -> bool:
    dark, bright = _compute_ridge_strength(green)
    # The lashes themselves are dark ridges.
    is_dim = cv2.dilate((green < 0.5).view(np.uint8), VESSEL_KERNEL)
    return bool(cv2.mean(dark - bright, mask & ~is_dim)[0] >= 0)


def _has_laser_colors(red: float, green: float, blue: float) -> bool:
    return green > MIN_LASER_GREEN_RATIO * red and blue < MAX_LASER_BLUE_RATIO * green


def _has_round_aperture(outline: Array, mask: Array) -> bool:
    """Test whether the outline follows a long arc of its enclosing circle, unlike a crop's."""
    center, radius = cv2.minEnclosingCircle(outline.astype(np.float32))
    points = (center + (1 - APERTURE_TOLERANCE) * radius * DIRECTIONS).astype(np.float32)
    is_inside = cv2.remap(mask, points[None], None, cv2.INTER_NEAREST)
    return bool(cv2.countNonZero(is_inside) > MIN_APERTURE_FRACTION * len(points))


def _compute_ridge_strength(green: Array) -> list[Array]:
    """Return the strength of the dark and of the bright ridges that keep their direction."""
    log_green = cv2.GaussianBlur(cv2.log(green + 0.1), None, 0.8)
    # A top-hat has no response to an edge, such as the margin of an eyelid.
    orientations = (
        compute_ridge_orientation(-cv2.morphologyEx(log_green, operation, VESSEL_KERNEL))
        for operation in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)
    )
    return [
        compute_magnitude(cv2.GaussianBlur(orientation, None, COHERENCE_SIGMA))
        for orientation in orientations
    ]
