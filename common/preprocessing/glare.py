"""Glare: reflections from the lenses and the cornea, which are whiter than any part of the fundus.

Lengths are in px of an image whose field of view is 352 px wide.
"""

import cv2
import numpy as np

from common.preprocessing.morphology import dilate_mask, erode_mask
from common.types import Array

MIN_BLUE_RATIO = 0.92  # blue over red: exudates, sclera and the optic disc are yellower
MIN_CONTRAST = 0.6  # of the field's mean brightness, in the blue channel
BACKGROUND_KERNEL = np.ones((141, 141), np.uint8)  # wider than a reflection
MIN_AREA = 6  # px²
RIM_WIDTH = 12  # px: vessels show through the haze that is usual there
HALO_RADII = (2, 7)  # px from a spot
BACKGROUND_RADII = (24, 30)  # px from a spot: beyond an optic disc around it
MIN_HALO_YELLOWNESS = 0.1  # the halo's fraction of a spot's contrast: green's less blue's


def detect_glare(red: Array, green: Array, blue: Array, mask: Array) -> Array:
    """Return a `uint8` mask of the glare in a reddish image whose field has a mean of 1."""
    glare = np.zeros_like(mask)
    is_white = ((blue > MIN_BLUE_RATIO * red) & (blue > MIN_CONTRAST)).view(np.uint8) & mask
    if cv2.countNonZero(is_white) < MIN_AREA:
        return glare
    interior = erode_mask(mask, RIM_WIDTH)
    # Against the black surround, all of a hazy rim would stand out.
    filled = np.where(interior > 0, blue, blue.max())
    contrast = cv2.morphologyEx(filled, cv2.MORPH_TOPHAT, BACKGROUND_KERNEL)
    spots = is_white & (contrast > MIN_CONTRAST) & interior
    spot_count, labels, statistics, _ = cv2.connectedComponentsWithStats(spots)
    for label in range(1, spot_count):
        left, top, width, height, area = statistics[label]
        if area < MIN_AREA:
            continue
        margin = BACKGROUND_RADII[1]
        box = np.s_[
            max(0, top - margin) : top + height + margin,
            max(0, left - margin) : left + width + margin,
        ]
        distance = cv2.distanceTransform((labels[box] != label).view(np.uint8), cv2.DIST_L2, 5)
        is_rim_haze = (interior[box][distance < 2] == 0).mean() > 1 / np.sqrt(area)
        if not (is_rim_haze or _has_yellow_halo(green[box], blue[box], distance, mask[box])):
            glare[box] |= distance == 0
    return dilate_mask(dilate_mask(glare, HALO_RADII[1]) & (contrast > MIN_CONTRAST) | glare, 2)


def _has_yellow_halo(green: Array, blue: Array, distance: Array, mask: Array) -> bool:
    """Test for the overexposed center of a cup, an exudate or atrophy. Glare's halo is white."""
    halo, background = (
        (distance > inner) & (distance <= outer) & (mask > 0)
        for inner, outer in (HALO_RADII, BACKGROUND_RADII)
    )
    if not (halo.any() and background.any()):
        return False
    green_opacity, blue_opacity = (
        (np.median(plane[halo]) - np.median(plane[background]))
        / max(np.median(plane[distance == 0]) - np.median(plane[background]), 1e-3)
        for plane in (green, blue)
    )
    return bool(green_opacity > blue_opacity + MIN_HALO_YELLOWNESS)
