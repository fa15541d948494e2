"""Polylines, whose straight edges a deformable transform bends."""

import numpy as np

from common.types import Array

MAX_SEGMENTS_PER_EDGE = 1000  # bounds the memory for a vertex far outside the image


def subdivide_polyline(vertices: Array, max_length: float) -> Array:
    """Insert vertices so that no edge exceeds `max_length`. Columns after `x, y` interpolate."""
    edges = np.diff(vertices, axis=0)
    segment_counts = np.ceil(np.hypot(edges[:, 0], edges[:, 1]) / max_length)
    segment_counts = segment_counts.clip(1, MAX_SEGMENTS_PER_EDGE).astype(int)
    vertex_indices = np.append(0, segment_counts.cumsum())
    output_indices = np.arange(vertex_indices[-1] + 1)
    return np.column_stack([np.interp(output_indices, vertex_indices, axis) for axis in vertices.T])
