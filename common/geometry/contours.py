"""Tracing a mask along the edges of its pixels, so that the polygons have exactly its area."""

import cv2
import numpy as np

from common.types import Array


def trace_components(mask: Array) -> list[list[Array]]:
    """Return the closed rings of each 8-connected component of a boolean mask.

    A component's outline precedes its holes. The vertices are `(n, 2)` pixel-center coordinates.
    """
    rows = _select_occupied_lines(mask.any(axis=1))
    if not rows.size:
        return []
    mask = mask[rows[:-1]]
    columns = _select_occupied_lines(mask.any(axis=0))
    compacted = mask.take(columns[:-1], axis=1).view(np.uint8)
    # OpenCV traces pixel centers. At twice the size, each of those is next to one pixel corner.
    upsampled = cv2.resize(compacted, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, hierarchy = cv2.findContours(upsampled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    components: dict[int, list[Array]] = {}
    for index, contour in enumerate(contours):
        x, y = (np.vstack([contour[:, 0], contour[0]]).T + 1) // 2
        ring = np.column_stack([columns[x], rows[y]]) - 0.5
        parent_index = hierarchy[0, index, 3]
        is_hole = parent_index >= 0
        rings = components.setdefault(parent_index if is_hole else index, [])
        rings.insert(len(rings) if is_hole else 0, ring)
    return list(components.values())


def _select_occupied_lines(is_occupied: Array) -> Array:
    """Return the index of each occupied line, and of the one after it, which may be past the end.

    Removing the other lines separates the same components, and makes a sparse mask much smaller.
    """
    return np.flatnonzero(np.append(is_occupied, False) | np.append(False, is_occupied))
