"""Random square crops of an example, in a random one of the eight orientations."""

import cv2
import numpy as np

from common.types import Array

CROP_MARGIN = 8  # px around a crop, from which the random warp samples
MAX_CROP_ATTEMPTS = 8
MIN_RETINA_FRACTION = 0.5  # of a crop should show retina in both images
MASK_STEP = 8  # px between the samples that estimate that fraction
FLIP_CODES = {(1, 0): 0, (0, 1): 1, (1, 1): -1}  # of `cv2.flip`, for flipped rows and columns


def copy_random_crop(images: Array, output: Array, rng: np.random.Generator) -> None:
    """Copy one window of `images` to both crops of `output`, which must be zeroed.

    `images` is `(1 or 2, h, w, c)` with the mask last, and `output` is `(2, size, size, c)`. Both
    are float16. A single image fills both crops, and two images fill them in a random order.
    """
    size = output.shape[1]
    window, padding = _sample_window(images, size, rng)
    flip_rows, flip_columns, transpose, swap = rng.integers(2, size=4).tolist()
    flips = (flip_rows, flip_columns)
    region = [
        slice(size - start - length, size - start) if flip else slice(start, start + length)
        for start, length, flip in zip(padding, window.shape[1:3], flips, strict=True)
    ]
    if transpose:
        region, flips = region[::-1], flips[::-1]
    # OpenCV reorients whole pixels several times faster than NumPy, but not in float16.
    sources, targets = window.view(np.uint16), output.view(np.uint16)[:: -1 if swap else 1]
    for source, target in zip(sources, targets[:, *region], strict=False):
        if transpose:
            source = cv2.transpose(source, target)
        if any(flips):
            cv2.flip(source, FLIP_CODES[flips], target)
        elif not transpose:
            target[:] = source
    if len(images) == 1:
        targets[1] = targets[0]


def _sample_window(images: Array, size: int, rng: np.random.Generator) -> tuple[Array, list[int]]:
    """Return the part of a random square that is inside `images`, and its offset in the square."""
    for _ in range(MAX_CROP_ATTEMPTS):
        top, left = (
            int(rng.integers(max(length - size + 2 * CROP_MARGIN, 0) + 1)) - CROP_MARGIN
            for length in images.shape[1:3]
        )
        window = images[:, max(top, 0) : top + size, max(left, 0) : left + size]
        padding = [max(-top, 0), max(-left, 0)]
        rows, columns = (slice(-start % MASK_STEP, None, MASK_STEP) for start in padding)
        masks = window[:, rows, columns, -1].astype(np.float32)
        if np.vdot(masks[0], masks[-1]) >= MIN_RETINA_FRACTION * (size // MASK_STEP) ** 2:
            break
    return window, padding
