"""Ridge filters, which measure the orientation and the polarity of vessels."""

from typing import NamedTuple

import cv2
import numpy as np

from common.preprocessing.arithmetic import compute_length
from common.preprocessing.contrast import blur_gaussian, normalize_deviation
from common.preprocessing.pyramid import Pyramid
from common.preprocessing.resizing import downsample
from common.types import Array

RIDGE_DOWNSAMPLE_FACTOR = 2  # ridges are measured at half the working size
RIDGE_SIGMA = 1.5  # downsampled px: the half-width of a typical vessel
TILE_SIZE = 16  # downsampled px
COHERENCE_SIGMA = 3  # downsampled px over which a vessel's orientation is constant, unlike noise
STROKE_KERNEL = np.ones((3, 3), np.uint8)  # downsampled px: wider than a text stroke
# In downsampled px, and wider than a vessel.
VESSEL_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
TEXT_BRIGHTNESS_FRACTION = 0.45  # of the local background: no vessel in a photograph is darker
MAX_TEXT_HEIGHT_FRACTION = 0.15  # of the image's longer side
MIN_NETWORK_FRACTION = 0.15  # of the field: a grid or an outline that is drawn on it covers less


class RidgeStatistics(NamedTuple):
    """`polarity` is positive if dark ridges dominate, and negative if bright ridges do.

    `orientation_coherence` is 1 when all ridges are parallel or perpendicular, unlike vessels.
    """

    polarity: float
    orientation_coherence: float


class Curvature(NamedTuple):
    """An image's Hessian: its anisotropic part at twice its angle, and its trace over that part.

    `ridgeness` is at least 1 on a dark ridge, at most -1 on a bright one, and 0 on a saddle.
    """

    cosine: Array
    sine: Array
    ridgeness: Array

    def select_ridges(self, sign: int = 1) -> list[Array]:
        """Return the two components of the dark ridges, or for `sign=-1` of the bright ones."""
        gain = self.ridgeness.clip(min(0, sign), max(0, sign))
        return [self.cosine * gain, self.sine * gain]


def compute_curvature(image: Array, sigma: float = RIDGE_SIGMA) -> Curvature:
    smoothed = blur_gaussian(image, sigma)
    xx, yy = (cv2.Sobel(smoothed, cv2.CV_32F, *order) for order in ((2, 0), (0, 2)))
    cosine, sine = xx - yy, cv2.Sobel(smoothed, cv2.CV_32F, 1, 1, scale=2)
    anisotropy = compute_length(cosine, sine)
    anisotropy += 1e-6
    xx += yy
    xx /= anisotropy
    return Curvature(cosine, sine, xx)


def compute_ridge_orientation(image: Array, sigma: float = RIDGE_SIGMA) -> Array:
    """Return dark ridges as `(h, w, 2)` vectors of their strength, at twice their angle."""
    return cv2.merge(compute_curvature(image, sigma).select_ridges())


def compute_black_tophat(green: Pyramid, ridge_mask: Array, *, remove_text: bool = True) -> Array:
    """Return the thin dark structures, downsampled and normalized, without glare or text.

    In the contrast-normalized image, a bright stroke has a dark halo that resembles a vessel.
    """
    opened = cv2.morphologyEx(green[RIDGE_DOWNSAMPLE_FACTOR], cv2.MORPH_OPEN, STROKE_KERNEL)
    background = cv2.morphologyEx(opened, cv2.MORPH_CLOSE, VESSEL_KERNEL)
    if not remove_text:
        return normalize_deviation(opened - background, ridge_mask)
    local_minimum = cv2.erode(green[1], STROKE_KERNEL)[
        ::RIDGE_DOWNSAMPLE_FACTOR, ::RIDGE_DOWNSAMPLE_FACTOR
    ]
    text_mask = _detect_text(local_minimum < TEXT_BRIGHTNESS_FRACTION * background, ridge_mask)
    return normalize_deviation(opened - background, ridge_mask - text_mask)


def _detect_text(is_dark: Array, ridge_mask: Array) -> Array:
    """Return a `uint8` mask around the dark strokes, unless they form a vessel network.

    Vessels are as dark as text in a segmentation, or in the negative of an OCT angiogram.
    """
    text_mask = cv2.dilate(is_dark.view(np.uint8), STROKE_KERNEL, iterations=2)
    text_mask &= ridge_mask.astype(np.uint8)
    min_area = MIN_NETWORK_FRACTION * cv2.countNonZero(ridge_mask)
    if cv2.countNonZero(text_mask) <= min_area:
        return text_mask
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(text_mask)
    thickness = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].min(axis=1)
    network = text_mask & (thickness > MAX_TEXT_HEIGHT_FRACTION * max(is_dark.shape))[labels]
    return text_mask - network if cv2.countNonZero(network) > min_area else text_mask


def compute_ridge_statistics(image: Array, ridge_mask: Array) -> RidgeStatistics:
    """Aggregate over tiles with bounded weights, so that a label or exudates cannot dominate.

    `image` is contrast-normalized, and has the size of `ridge_mask`.
    """
    tiles = downsample(ridge_mask, TILE_SIZE) > 0.9
    if not tiles.any():
        return RidgeStatistics(0.0, 0.0)
    curvature = compute_curvature(image)
    # The maps are smooth, so half of their size is enough.
    ridge_maps = [
        [
            blur_gaussian(downsample(x, 2), COHERENCE_SIGMA / 2)
            for x in curvature.select_ridges(sign)
        ]
        for sign in (1, -1)
    ]
    dark_energy, bright_energy = (
        downsample(x * x + y * y, TILE_SIZE // 2)[tiles] for x, y in ridge_maps
    )
    total_energy = dark_energy + bright_energy
    polarity = np.mean(
        (dark_energy - bright_energy) / (np.maximum(total_energy, np.median(total_energy)) + 1e-9)
    )
    x, y = (downsample(plane, TILE_SIZE // 2)[tiles] for plane in ridge_maps[int(polarity < 0)])
    orientations = x + 1j * y
    length = np.abs(orientations) + 1e-9
    orientation_coherence = (
        max(abs(orientations.sum()), abs((orientations**2 / length).sum())) / length.sum()
    )
    return RidgeStatistics(float(polarity), float(orientation_coherence))
