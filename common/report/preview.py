"""Converting an image of any size and dtype to a preview that a browser can display."""

import cv2
import numpy as np

from common.io.downsampling import get_color_channels
from common.types import Array

MAX_SIDE_PX = 8192  # px: above any fundus camera's size, and within what a browser can draw
WHITE_PERCENTILE = 99.5  # Of the nonzero pixels, so that a reflection does not darken the rest.
WHITE_LEVEL = 240  # The gray level to which that percentile is scaled.
SAMPLES_PER_SIDE = 400  # The percentile is taken on a grid of about this size.


def render_preview(image: Array, max_side_px: int = MAX_SIDE_PX) -> Array:
    """Return a uint8 gray or RGB image, at full size unless a side exceeds `max_side_px`.

    Its brightness is normalized, so that a flicker shows motion and not a change of exposure.
    """
    channels = get_color_channels(image)
    if channels.dtype != np.uint8:
        channels = np.nan_to_num(channels.astype(np.float32), posinf=0, neginf=0).clip(0)
    if (scale := max_side_px / max(channels.shape)) < 1:
        channels = cv2.resize(channels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    stride = max(1, max(channels.shape) // SAMPLES_PER_SIDE)
    sample = channels[::stride, ::stride]
    nonzero_values = sample[sample > 0]
    white_value = (
        float(np.percentile(nonzero_values, WHITE_PERCENTILE)) if nonzero_values.size else 1
    )
    return cv2.convertScaleAbs(channels, alpha=WHITE_LEVEL / white_value)
