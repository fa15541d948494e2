"""Rendering a change map as a color image."""

from collections.abc import Sequence

import cv2
import numpy as np

from common.types import Array

SATURATION_FRACTION = 0.3  # The relative change in brightness that gets the full color.
CHANGE_COLORS = ((20, 70, 190), (245, 245, 245), (200, 30, 30))  # RGB: darker, unchanged, brighter


def render_change_map(change: Array, shape: tuple[int, ...]) -> Array:
    """Return a uint8 RGB image of `shape`: blue if darker, red if brighter, black if NaN."""
    colors = apply_diverging_colormap(change / SATURATION_FRACTION, CHANGE_COLORS)
    return cv2.resize(colors, shape[1::-1])


def apply_diverging_colormap(levels: Array, colors: Sequence[Sequence[int]]) -> Array:
    """Interpolate between the RGB `colors` of the levels -1, 0 and 1, as uint8. NaN is black."""
    channels = [np.interp(levels, (-1, 0, 1), values) for values in zip(*colors, strict=True)]
    return np.rint(np.nan_to_num(np.dstack(channels))).astype(np.uint8)
