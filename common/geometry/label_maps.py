"""Warping a label map so that no label appears, and none disappears unreported."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from common.geometry.polylines import subdivide_polyline
from common.geometry.transform import Transform
from common.types import Array

Label = float | tuple[float, ...]  # a value, or one for each channel
NEIGHBOR_OFFSETS = np.mgrid[-1:2, -1:2].reshape(2, -1).T


class WarpedLabels(NamedTuple):
    """`lost_fractions` has, for each label but the background, the fraction that `pixels` lacks."""

    pixels: Array
    lost_fractions: dict[Label, float]


def warp_label_map(transform: Transform, pixels: Array) -> WarpedLabels:
    """Warp by nearest neighbor, and give a pixel to each label or spot that fell between samples.

    Where the input has no pixels, the result is NaN if the input holds NaN, and otherwise 0.
    """
    values, indices = _index_values(pixels)
    color_count = 3 if values.shape[1] == 4 and values.dtype == np.uint8 else None  # without alpha
    is_label = values[:, :color_count].any(axis=1) & ~np.isnan(values).any(axis=1)
    moved = transform.warp(indices, labels=True)
    is_labeled = _take_by_runs(is_label, indices)
    box = cv2.boundingRect(is_labeled.view(np.uint8))
    is_visible = _compute_visibility(transform, box)

    spots = _number_spots(is_labeled, box)
    missing = _locate_missing_regions(spots, transform.warp(spots, labels=True), is_visible)
    _restore_pixels(transform, indices, moved, missing, is_label, may_replace_labels=False)
    missing = _locate_missing_regions(indices * is_labeled, moved, is_visible)
    _restore_pixels(transform, indices, moved, missing, is_label, may_replace_labels=True)

    total_counts, cut_counts, moved_counts = (
        _count_indices(selection, len(values))
        for selection in (indices, indices * ~is_visible, moved)
    )
    lost_fractions = {
        _to_label(values[index]): (
            float(cut_counts[index] / total_counts[index]) if moved_counts[index] else 1.0
        )
        for index in np.flatnonzero(is_label)
    }
    moved_pixels = _take_by_runs(values, moved).reshape(moved.shape + pixels.shape[2:])
    return WarpedLabels(moved_pixels, lost_fractions)


def _index_values(pixels: Array) -> tuple[Array, Array]:
    """Return the distinct `(n, channels)` values, and each pixel's index into them.

    No pixel has the index 0, which a warp gives to uncovered pixels. Its value is NaN or else 0.
    """
    rows = np.ascontiguousarray(np.atleast_3d(pixels)).reshape(-1, np.atleast_3d(pixels).shape[2])
    bits = rows.view(f"u{rows.itemsize}")  # NaN equals itself
    # Sorting only the start of each run is far faster than sorting every pixel.
    run_starts, run_lengths = _find_runs(bits)
    distinct_bits, run_indices = np.unique(bits[run_starts], axis=0, return_inverse=True)
    values = distinct_bits.view(rows.dtype)
    fill_value = np.vstack([values[np.isnan(values).any(axis=1)], np.zeros_like(values[:1])])[0]
    indices = np.repeat((run_indices + 1).astype(np.min_scalar_type(len(values))), run_lengths)
    return np.vstack([fill_value, values]), indices.reshape(pixels.shape[:2])


def _compute_visibility(transform: Transform, box: Sequence[int]) -> Array:
    """Return whether each pixel maps into the fixed frame. It holds only inside `box`."""
    x, y, width, height = box
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * (width, height) + (x, y)
    border = transform.map_points(subdivide_polyline(corners, max_length=1))
    is_inside = (border >= 1) & (border <= np.flip(transform.fixed.shape) - 2)
    # Without a fold, the box's interior maps inside its border.
    if is_inside.all() and not transform.folded():
        return np.ones(transform.moving.shape, bool)
    return transform.inverse().warp(np.ones(transform.fixed.shape, bool))


def _number_spots(is_labeled: Array, box: Sequence[int]) -> Array:
    """Return the connected components of a mask that lies inside `box`, in the narrowest dtype."""
    x, y, width, height = box
    crop = np.s_[y : y + max(height, 1), x : x + max(width, 1)]
    count, components = cv2.connectedComponents(is_labeled[crop].view(np.uint8))
    spots = np.zeros(is_labeled.shape, np.min_scalar_type(count))
    spots[crop] = components
    return spots


def _take_by_runs(table: Array, indices: Array) -> Array:
    """Return `table[indices]`, several times as fast for long runs."""
    starts, lengths = _find_runs(indices.reshape(-1, 1))
    values = np.repeat(table[indices.ravel()[starts]], lengths, axis=0)
    return values.reshape(indices.shape + table.shape[1:])


def _find_runs(rows: Array) -> tuple[Array, Array]:
    """Return the start and the length of each run of equal `rows`."""
    is_start = np.ones(len(rows), bool)
    is_start[1:] = rows[1:, 0] != rows[:-1, 0]
    for column in rows.T[1:]:
        is_start[1:] |= column[1:] != column[:-1]
    starts = np.flatnonzero(is_start)
    return starts, np.diff(starts, append=len(rows))


def _count_indices(indices: Array, min_length: int) -> Array:
    """Return `np.bincount` of `indices`, several times as fast for long runs."""
    starts, lengths = _find_runs(indices.reshape(-1, 1))
    return np.bincount(indices.ravel()[starts], lengths, min_length)


def _to_label(channel_values: Array) -> Label:
    return channel_values.item() if len(channel_values) == 1 else tuple(channel_values.tolist())


def _locate_missing_regions(regions: Array, moved_regions: Array, is_visible: Array) -> Array:
    """Return the `x, y` of one visible pixel of each nonzero region that `moved_regions` lacks."""
    counts = _count_indices(regions, 1)
    is_missing = (counts > 0) & (_count_indices(moved_regions, len(counts))[: len(counts)] == 0)
    is_missing[0] = False
    if not is_missing.any():
        return np.empty((0, 2), int)
    y, x = np.nonzero(_take_by_runs(is_missing, regions) & is_visible)
    order = np.argsort(regions[y, x], kind="stable")
    _, starts, counts = np.unique(regions[y, x][order], return_index=True, return_counts=True)
    return np.column_stack([x, y])[order[starts + counts // 2]]


def _restore_pixels(
    transform: Transform,
    indices: Array,
    moved: Array,
    points: Array,
    is_label: Array,
    *,
    may_replace_labels: bool,
) -> None:
    """Copy `indices` at each of `points` to the nearest available pixel of `moved`, in place.

    A background pixel is available, and with `may_replace_labels` any but the last of its label.
    """
    if not len(points):
        return
    pixel_counts = _count_indices(moved, len(is_label))
    for (x, y), target in zip(points, transform.map_points(points), strict=True):
        candidates = np.rint(target).astype(int) + NEIGHBOR_OFFSETS
        candidates = candidates.clip(0, np.subtract(moved.shape[::-1], 1))
        for column, row in candidates[np.argsort(np.hypot(*(candidates - target).T))]:
            current = moved[row, column]
            if not is_label[current] or (may_replace_labels and pixel_counts[current] > 1):
                moved[row, column] = indices[y, x]
                pixel_counts[current] -= 1
                pixel_counts[indices[y, x]] += 1
                break
