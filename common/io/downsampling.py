"""Downsampling an image without allocating a second full-size array."""

import cv2
import numpy as np

from common.types import Array

STRIP_PIXELS = 2**19  # pixels converted per iteration: a few megabytes as float32


def get_color_channels(pixels: Array) -> Array:
    """Return a view of the gray or RGB channels, as `(h, w, 1 or 3)`, without alpha."""
    channels = np.atleast_3d(pixels)
    return channels[..., : 3 if channels.shape[2] >= 3 else 1]


def downsample_block_mean(pixels: Array, factor: int) -> Array:
    """Return the means of `factor` x `factor` blocks from the top-left, as `(h, w, 1 or 3)`.

    Partial blocks are padded by edge replication, and alpha is dropped. `uint8` and `uint16` keep
    their dtype. Any other dtype becomes float32, offset so that no value is negative.
    """
    color = get_color_channels(pixels)
    keeps_dtype = color.dtype in (np.uint8, np.uint16)
    if keeps_dtype and factor == 1:
        return np.ascontiguousarray(color)
    black_level = 0.0 if keeps_dtype else min(0.0, float(color.min()))
    height, width = (-(-length // factor) for length in color.shape[:2])
    means = np.empty((height, width, color.shape[2]), color.dtype if keeps_dtype else np.float32)
    strip_height = max(1, STRIP_PIXELS // (width * factor**2))
    for start in range(0, height, strip_height):
        target = means[start : start + strip_height]
        strip = np.ascontiguousarray(
            color[start * factor : (start + strip_height) * factor], means.dtype
        )
        bottom_padding, right_padding = (-length % factor for length in strip.shape[:2])
        if bottom_padding or right_padding:
            strip = cv2.copyMakeBorder(
                strip, 0, bottom_padding, 0, right_padding, cv2.BORDER_REPLICATE
            )
        downsampled_strip = cv2.resize(strip, (width, len(target)), interpolation=cv2.INTER_AREA)
        target[:] = downsampled_strip.reshape(target.shape)
    if black_level:
        means -= black_level
    return means
