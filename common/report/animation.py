"""A flicker of aligned images: cropped, matched in brightness and captioned."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from common.report.preview import SAMPLES_PER_SIDE, WHITE_LEVEL, WHITE_PERCENTILE, render_preview
from common.types import Array

FORMAT_BY_SUFFIX = {".gif": "GIF", ".webp": "WEBP"}
MAX_SIDE_PX = 1080  # The height of a slide.
FRAME_DURATION_MS = 700
WEBP_QUALITY = 90
FONT_SIZE_FRACTION = 0.045  # Of the longer side.
MIN_FONT_SIZE_PX = 10


def create_frame(pixels: Array, mask: Array) -> Image.Image:
    """Return an RGB image of at most `MAX_SIDE_PX`, which is black outside the boolean `mask`."""
    masked = np.array(pixels)
    for plane in np.moveaxis(np.atleast_3d(masked), 2, 0):  # A broadcast is five times as slow.
        plane *= mask
    preview = render_preview(masked, MAX_SIDE_PX)
    return Image.fromarray(preview).convert("RGB")


def match_brightness(frames: Sequence[Image.Image]) -> list[Image.Image]:
    """Scale each channel to the frames' mean level, measured where every frame shows retina."""
    arrays = [np.asarray(frame) for frame in frames]
    stride = max(1, max(frames[0].size) // SAMPLES_PER_SIDE)
    samples = np.stack([array[::stride, ::stride] for array in arrays])
    shared_samples = samples[:, samples.any(axis=3).all(axis=0)]
    if not shared_samples.size:
        return list(frames)
    # A median ignores a lesion that grows, which would otherwise dim the rest of its frame.
    levels = np.median(shared_samples, axis=1).clip(1)
    gains = levels.mean(axis=0) / levels
    is_gray = ~np.ptp(shared_samples, axis=2).any(axis=1)
    if is_gray.any():  # A gain for each channel would tint a gray frame.
        gains = levels.mean() / levels.mean(axis=1, keepdims=True)
    white_value = np.percentile(shared_samples * gains[:, None], WHITE_PERCENTILE, (1, 2)).max()
    gains *= min(1, WHITE_LEVEL / max(white_value, 1))
    return [
        Image.fromarray(cv2.transform(array, np.diag(np.broadcast_to(gain, 3))))
        for array, gain in zip(arrays, gains, strict=True)
    ]


def write_animation(path: Path, frames: Sequence[Image.Image], captions: Sequence[str]) -> None:
    """Draw each caption in its frame's corner, and write an endless loop without metadata."""
    size = max(MIN_FONT_SIZE_PX, round(FONT_SIZE_FRACTION * max(frames[0].size)))
    font = ImageFont.load_default(size)
    for frame, caption in zip(frames, captions, strict=True):
        ImageDraw.Draw(frame).text(
            (size // 2, size // 3), caption, "white", font, stroke_width=2, stroke_fill="black"
        )
    frames[0].save(
        path,
        FORMAT_BY_SUFFIX[path.suffix.lower()],
        save_all=True,
        append_images=frames[1:],
        duration=FRAME_DURATION_MS,
        loop=0,
        quality=WEBP_QUALITY,
    )
