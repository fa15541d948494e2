"""How much the network's field changes area, on top of the global fit."""

import numpy as np

from common.geometry.grid import compute_node_positions
from common.geometry.transform import Transform
from common.preprocessing.morphology import erode_mask
from common.types import Array

BORDER_PATCH_COUNT = 2


def compute_area_change(transform: Transform) -> Array:
    """Return the factor by which `transform` enlarges the moving image more than its global fit.

    There is a value for each corner of the cells of `transform.grid`, and NaN outside the overlap.
    """
    assert transform.global_grid and not transform.inverted
    grid = transform.grid
    nodes = compute_node_positions(grid.shape, grid.cells)
    global_targets = transform.global_grid(nodes.reshape(-1, 2)).reshape(nodes.shape)
    factors = _compute_patch_areas(global_targets) / _compute_patch_areas(grid.targets)
    shape = (factors.shape[0], factors.shape[1])
    overlap = transform.resize(shape, (2 * shape[0], 2 * shape[1])).overlap()
    # The outermost patches may lie beyond the working image, where the grid only extrapolates.
    inside = erode_mask(overlap.view(np.uint8), BORDER_PATCH_COUNT) > 0
    return np.where(inside & (factors > 0), factors, np.nan)


def compute_max_area_change(transform: Transform) -> float:
    """Return the largest factor of enlargement or shrinkage in the overlap, which is at least 1."""
    return float(np.exp(np.nanmax(np.abs(np.log(compute_area_change(transform))), initial=0)))


def _compute_patch_areas(targets: Array) -> Array:
    """Return the area of the quadrilateral between each four nodes, from its diagonals."""
    first, second = targets[1:, 1:] - targets[:-1, :-1], targets[1:, :-1] - targets[:-1, 1:]
    return (first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]) / 2
