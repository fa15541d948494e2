"""Graphics that a viewer draws over the retina, such as OCT scan lines. Lengths are in image px."""

from functools import reduce

import cv2
import numpy as np

from common.preprocessing.contrast import compute_masked_blur
from common.preprocessing.morphology import erode_mask
from common.types import Array

SAMPLE_STRIDE = 12  # px between the rows, and the columns, in which graphics are sought first
MIN_LINE_FRACTION = 0.2  # of the image's shorter side: no vessel follows one row so far
RIM_WIDTH = 12  # px: the edge of an aperture often has a bright, dark or colored fringe
STROKE_KERNEL = np.ones((13, 13), np.uint8)  # wider than any stroke or arrowhead
MIN_DOMINANCE = 1.25  # red over green, in a photograph that has no green or blue part
INPAINT_SIGMAS = (6, 1.5)  # the first fills what the second does not reach
# Fractions of the white level.
MIN_LINE_CONTRAST = 0.04
MAX_GRAY_CHROMA = 0.03  # of the least colored pixels in a gray image
MIN_CHROMA = 0.15  # by how much a stroke's color departs from the retina's
MIN_FRINGE_CHROMA = 0.08  # the same, for a pixel beside a stroke


def detect_graphics(image: Array, mask: Array) -> Array | None:
    """Return a boolean mask of colored strokes and axis-parallel lines, or None without any.

    `image` is `(h, w, 1 or 3)`, and `mask` is its `uint8` field of view.
    """
    white_level = float(image[::SAMPLE_STRIDE].max())
    strokes = _detect_colored_strokes(image, mask, white_level) if image.shape[2] == 3 else None
    green = image[..., image.shape[2] // 2]
    if strokes is not None:
        # Otherwise, the retina between dense scan lines would be a line too.
        green = inpaint_graphics(green[..., None], strokes)[..., 0]
    vertical_lines = _detect_straight_lines(green.T, mask.T, white_level)
    parts = [
        strokes,
        _detect_straight_lines(green, mask, white_level),
        None if vertical_lines is None else vertical_lines.T,
    ]
    detected = [part for part in parts if part is not None]
    return np.logical_or.reduce(detected) if detected else None


def inpaint_graphics(image: Array, graphics: Array) -> Array:
    """Return `image` as float32, with the pixels of `graphics` interpolated from those nearby."""
    weight = (~graphics).astype(np.float32)
    inpainted = image.astype(np.float32)
    for sigma in INPAINT_SIGMAS:
        is_filled = graphics & (cv2.GaussianBlur(weight, None, sigma) > 0.01)
        for channel in range(image.shape[2]):
            plane = inpainted[..., channel]
            np.copyto(plane, compute_masked_blur(plane, weight, sigma), where=is_filled)
    return inpainted


def _detect_colored_strokes(image: Array, mask: Array, white_level: float) -> Array | None:
    """Return thin structures that are colored in a gray image, or green or blue in a red one."""
    # The odd strides do not keep step with regular scan lines.
    samples = image[::17, ::19][mask[::17, ::19] > 0].astype(np.float32)
    if not samples.size:
        return None
    color = samples.mean(axis=0)
    is_gray = np.percentile(np.ptp(samples, axis=1), 10) <= MAX_GRAY_CHROMA * white_level
    if not is_gray and color.max() <= MIN_DOMINANCE * color[1]:
        return None

    def compute_chroma(pixels: Array) -> Array:
        channels = [channel.astype(np.float32) for channel in cv2.split(pixels)]
        if is_gray:
            return reduce(np.maximum, channels) - reduce(np.minimum, channels)
        # The channel order may be RGB or BGR.
        red = channels.pop(int(color.argmax()))
        return np.maximum(*channels) - red

    height, width = mask.shape
    grid_sizes = ((width, -(-height // SAMPLE_STRIDE)), (-(-width // SAMPLE_STRIDE), height))
    grids = (cv2.resize(image, size, interpolation=cv2.INTER_NEAREST) for size in grid_sizes)
    if all(compute_chroma(grid).max() <= MIN_CHROMA * white_level for grid in grids):
        return None
    chroma = compute_chroma(image)
    contrast = cv2.morphologyEx(chroma, cv2.MORPH_TOPHAT, STROKE_KERNEL)
    min_chroma = np.maximum(np.maximum.reduce(cv2.split(image)) / 3, MIN_CHROMA * white_level)
    strokes = erode_mask(mask, RIM_WIDTH) & (chroma > min_chroma)
    strokes &= contrast > MIN_CHROMA * white_level
    if strokes.sum() < MIN_LINE_FRACTION * min(mask.shape):
        return None
    # Antialiasing and JPEG compression tint the adjacent pixels.
    return (cv2.dilate(strokes, None) > 0) & (contrast > MIN_FRINGE_CHROMA * white_level)


def _detect_straight_lines(plane: Array, mask: Array, white_level: float) -> Array | None:
    """Return horizontal lines up to 2 px thick that are brighter or darker than both sides."""
    samples, inside = (np.ascontiguousarray(array[:, ::SAMPLE_STRIDE]) for array in (plane, mask))
    inside = cv2.erode(inside, np.ones((2 * RIM_WIDTH + 1, 1), np.uint8), borderValue=0)
    sample_count = max(8, round(MIN_LINE_FRACTION * min(plane.shape) / SAMPLE_STRIDE)) | 1
    across, along = np.ones((3, 1), np.uint8), np.ones((1, sample_count), np.uint8)
    lines = np.zeros(samples.shape, np.uint8)
    for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT):
        is_line = cv2.morphologyEx(samples, operation, across) > MIN_LINE_CONTRAST * white_level
        candidates = inside & is_line
        if cv2.reduce(candidates, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).max() >= sample_count:
            lines |= cv2.morphologyEx(candidates, cv2.MORPH_OPEN, along, borderValue=0)
    if not lines.any():
        return None
    # A line may extend almost to the next sample at either end.
    extended = np.repeat(lines, SAMPLE_STRIDE, axis=1)[:, : plane.shape[1]]
    return cv2.dilate(extended, np.ones((1, SAMPLE_STRIDE), np.uint8), anchor=(0, 0)) > 0
