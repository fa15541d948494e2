"""Cross-correlation of orientation fields by FFT, and the significance of its value at no shift."""

from collections.abc import Sequence
from functools import reduce
from operator import iadd

import cv2
import numpy as np

from common.preprocessing.resizing import downsample
from common.types import Array

# Field px. Shorter shifts are within the peak, and longer ones lose too much of a small overlap.
NULL_SHIFT_RANGE = (8, 40)
TILE_SIZE = 4  # field px: about the width of a ridge


def compute_significance(fixed: Array, moved: Array) -> float:
    """Return the correlation of two aligned fields in standard deviations, or 0 if it is negative.

    Both are `(h, w, 2)`, and 0 outside the overlap. The result is the geometric mean of two
    z-scores, which chance inflates in different cases: the first where one bifurcation happens to
    match, and the second where the overlap is large.
    """
    shift_score, tile_score = _compute_shift_score(fixed, moved), compute_tile_score(fixed, moved)
    return float(np.sqrt(max(shift_score, 0) * max(tile_score, 0)))


def compute_tile_score(fixed: Array, moved: Array) -> float:
    """Return the self-normalized sum over tiles, which is at most the root of their count."""
    tiles = downsample(fixed * moved, TILE_SIZE).sum(axis=2)
    return float(tiles.sum() / (np.linalg.norm(tiles) + 1e-6))


def _compute_shift_score(fixed: Array, moved: Array) -> float:
    """Return the z-score of the correlation among those of shifted fields.

    Shifted fields have the same textures and vessel directions, and no correspondence.
    """
    min_shift, max_shift = NULL_SHIFT_RANGE
    shape = [2 * cv2.getOptimalDFTSize((length + max_shift) // 2 + 1) for length in fixed.shape[:2]]
    correlation = correlate_spectra(*(compute_spectra(cv2.split(x), shape) for x in (fixed, moved)))
    shifts = np.arange(-max_shift, max_shift + 1)
    distances = np.hypot(shifts[:, None], shifts)
    window = correlation[np.ix_(shifts % shape[0], shifts % shape[1])]
    null = window[(distances >= min_shift) & (distances <= max_shift)]
    return float((correlation[0, 0] - null.mean()) / (null.std() + 1e-6))


def compute_spectra(planes: Sequence[Array], shape: Sequence[int]) -> list[Array]:
    """Return the packed real DFT of each plane, zero-padded to `shape`."""
    bottom, right = np.subtract(shape, planes[0].shape).tolist()
    return [
        cv2.dft(cv2.copyMakeBorder(plane, 0, bottom, 0, right, cv2.BORDER_CONSTANT))
        for plane in planes
    ]


def correlate_spectra(first: Sequence[Array], second: Sequence[Array]) -> Array:
    """Return the circular cross-correlation, summed over the planes."""
    products = (cv2.mulSpectrums(a, b, 0, conjB=True) for a, b in zip(first, second, strict=True))
    return cv2.idft(reduce(iadd, products), flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
