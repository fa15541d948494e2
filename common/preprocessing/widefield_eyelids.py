"""Eyelids in an ultra-widefield color image, where they have the retina's color and texture.

What remains is their margin: a step in brightness that runs smoothly from rim to rim, and cuts off
a small part of the field. Lengths are in px of an image whose field of view is 176 px wide.
"""

import cv2
import numpy as np

from common.preprocessing.eyelids import RIM_WIDTH, compute_log_gradients
from common.preprocessing.morphology import compute_depth, dilate_mask
from common.types import Array

ENDPOINT_COUNT = 114  # along the rim: the most whose arcs fit the 32,767 rows of `cv2.remap`
LENGTH_RANGE = (50, 150)  # px between the ends of a margin
BULGES = (-0.03, 0, 0.03, 0.06, 0.09)  # a margin's deviation toward the rim, over its length
SAMPLE_COUNT = 32  # along a margin
MIN_INTERIOR_FRACTION = 0.6  # of the samples are not in the rim
MIN_GRADIENT = 0.14  # of the log brightness across the margin, per px
MIN_EDGE_FRACTION = 0.65  # of the interior samples have that gradient, with one sign
DEPTH_RANGE = (8, 26)  # px: the margin's largest distance from the rim


def detect_widefield_eyelids(green: Array, mask: Array) -> Array:
    """Return a `uint8` mask of the eyelids in a float32 plane whose field has a mean of 1."""
    dx, dy = compute_log_gradients(cv2.medianBlur(green, 3))
    depth, eyelids = compute_depth(mask), np.zeros_like(mask)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return eyelids
    rim = max(contours, key=len)[:, 0] @ [1, 1j]
    arcs, normals = _make_arcs(rim[np.arange(ENDPOINT_COUNT) * len(rim) // ENDPOINT_COUNT])
    if not len(arcs):
        return eyelids
    positions = arcs.real.astype(np.float32), arcs.imag.astype(np.float32)
    dx, dy, depths = (cv2.remap(x, *positions, cv2.INTER_LINEAR) for x in (dx, dy, depth))
    gradients, is_interior = dx * normals.real + dy * normals.imag, depths > RIM_WIDTH
    edge_counts = np.maximum(
        *(((sign * gradients > MIN_GRADIENT) & is_interior).sum(axis=1) for sign in (1, -1))
    )
    max_depths = depths.max(axis=1)
    is_margin = (
        (is_interior.mean(axis=1) > MIN_INTERIOR_FRACTION)
        & (edge_counts > MIN_EDGE_FRACTION * is_interior.sum(axis=1))
        & (DEPTH_RANGE[0] < max_depths)
        & (max_depths < DEPTH_RANGE[1])
    )
    for arc, normal in zip(arcs[is_margin], normals[is_margin], strict=True):
        polygon = np.concatenate([arc, arc[::-1] + LENGTH_RANGE[1] * normal])
        cv2.fillPoly(eyelids, [np.rint(polygon.view(float).reshape(-1, 2)).astype(np.int32)], 1)
    return eyelids & dilate_mask(mask, 2)


def _make_arcs(rim: Array) -> tuple[Array, Array]:
    """Return `(n, SAMPLE_COUNT)` parabolas between points of `rim`, and `(n, 1)` outward normals.

    Points and normals are complex numbers.
    """
    starts, ends = (rim[indices] for indices in np.triu_indices(len(rim), 1))
    lengths = np.abs(ends - starts)
    is_valid = (lengths > LENGTH_RANGE[0]) & (lengths < LENGTH_RANGE[1])
    starts, ends, lengths = (x[is_valid, None] for x in (starts, ends, lengths))
    normals = 1j * (ends - starts) / lengths
    normals *= np.sign((normals.conj() * (starts - rim.mean())).real)
    t = np.linspace(0, 1, SAMPLE_COUNT)
    arcs = [
        starts + t * (ends - starts) + 4 * t * (1 - t) * bulge * lengths * normals
        for bulge in BULGES
    ]
    return np.concatenate(arcs), np.tile(normals, (len(BULGES), 1))
