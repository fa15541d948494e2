"""Vessel segmentation by the isotropic undecimated wavelet transform (IUWT).

Bankhead et al. 2012, doi:10.1371/journal.pone.0032435.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from common.types import Array
from fundusnet.cca import remove_small_components

B3_SPLINE = np.array([1, 4, 6, 4, 1], np.float32) / 16
VESSEL_LEVELS = (2, 3)


def compute_approximations(image: Array, level_count: int) -> list[Array]:
    """Return `image` and its `level_count` à trous approximations, with mirrored edges."""
    approximations = [image.astype(np.float32, copy=False)]
    for level in range(level_count):
        kernel = np.zeros(4 * 2**level + 1, np.float32)
        kernel[:: 2**level] = B3_SPLINE
        approximations.append(
            cv2.sepFilter2D(approximations[-1], -1, kernel, kernel, borderType=cv2.BORDER_REFLECT)
        )
    return approximations


def decompose_image(image: Array, level_count: int) -> tuple[list[Array], Array]:
    """Return wavelet levels 1 to `level_count`, and the residual. Their sum is `image`."""
    approximations = compute_approximations(image, level_count)
    return [
        approximations[index] - approximations[index + 1] for index in range(level_count)
    ], approximations[-1]


def compute_response(image: Array, levels: Sequence[int] = VESSEL_LEVELS) -> Array:
    """Return the sum of the wavelet `levels`, which is negative in a dark vessel."""
    wavelets, _ = decompose_image(image, max(levels))
    return np.add.reduce([wavelets[level - 1] for level in levels])


def compute_threshold(response: Array, mask: Array, vessel_fraction: float) -> float:
    """Return the `vessel_fraction` quantile of `response` inside the boolean `mask`."""
    return float(np.quantile(response[mask], vessel_fraction)) if mask.any() else 0.0


def segment_vessels(
    green: Array, mask: Array, *, vessel_fraction: float, min_object_area: int, min_hole_area: int
) -> Array:
    """Return the lowest `vessel_fraction` of levels 2 and 3 inside `mask`, postprocessed by CCA."""
    mask, response = mask > 0, compute_response(green)
    vessels = mask & (response < compute_threshold(response, mask, vessel_fraction))
    return remove_small_components(
        vessels, min_object_area=min_object_area, min_hole_area=min_hole_area
    )
