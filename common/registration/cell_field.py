"""Displacement fields with one `(dx, dy)` in working px for each cell of the working grid."""

import cv2
import numpy as np

from common.geometry.coordinates import CELL_SIZE
from common.geometry.grid import ControlPointGrid, compute_node_positions
from common.geometry.transform import Transform
from common.registration.fitting import make_working_transform
from common.registration.global_alignment import Alignment
from common.types import Array

MIN_AREA_CHANGE = 0.3  # the minimum Jacobian determinant: no retina shrinks more between visits
MAX_SMOOTHING_ITERATIONS = 20


def apply_field(alignment: Alignment, field: Array) -> Transform:
    """Return the working transform that displaces by `field`, and then applies `alignment`."""
    offsets = _pad_field(field).reshape(-1, 2)
    return make_working_transform(
        alignment.fixed, alignment.moving, lambda nodes: alignment.quadratic(nodes + offsets)
    )


def compose_fields(field: Array, update: Array) -> Array:
    """Return the field that displaces each cell by `update` and then by `field`."""
    rows, columns = np.indices(field.shape[:2], np.float32)
    x, y = cv2.split(update / CELL_SIZE)
    # OpenCV interpolates two channels at a lower precision than one.
    components = [
        cv2.remap(plane, x + columns, y + rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for plane in cv2.split(field)
    ]
    return update + cv2.merge(components)


def smooth_near_folds(field: Array) -> Array:
    """Smooth `field` wherever its Jacobian determinant is below `MIN_AREA_CHANGE`."""
    # With no derivative above d in magnitude, the determinant is at least 1 - 2d.
    largest_step = max(np.abs(np.diff(field, axis=axis)).max(initial=0) for axis in (0, 1))
    if 1 - 2 * largest_step / CELL_SIZE >= MIN_AREA_CHANGE:
        return field
    row_count, column_count = field.shape[:2]
    shape = (row_count * CELL_SIZE, column_count * CELL_SIZE)
    nodes = compute_node_positions(shape, (row_count, column_count))
    for _ in range(MAX_SMOOTHING_ITERATIONS):
        grid = ControlPointGrid(shape, nodes + _pad_field(field))
        is_compressed = grid.compute_jacobian_determinant() < MIN_AREA_CHANGE
        if not is_compressed.any():
            break
        smoothing_mask = cv2.dilate(is_compressed.view(np.uint8), np.ones((4, 4)))[1:, 1:, None]
        field = np.where(smoothing_mask, cv2.GaussianBlur(field, None, 1), field)
    return field


def _pad_field(field: Array) -> Array:
    """Extend `field` to the ring of nodes around the image."""
    return cv2.copyMakeBorder(field, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
