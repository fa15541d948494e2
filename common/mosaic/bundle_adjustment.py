"""Bundle adjustment: mapping many views into one frame, using all correspondences jointly.

Each view gets a regularized quadratic transform, which determines the regions that no other view
overlaps, and then a mesh that fits the residuals inside the overlaps and decays outside them. Both
are linear least squares. Lengths are in working px, in the anchor view's working frame.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from common.errors import RegistrationError
from common.geometry.grid import ControlPointGrid, compute_grid_shape, compute_node_positions
from common.geometry.quadratic import compute_monomials
from common.types import Array, Shape

POINT_SPACING = 8  # px between correspondences: the penalties below are relative to this density
MESH_SPACING = 16  # px between nodes: the networks' fields have little finer detail
NORMALIZATION_RADIUS = 352  # px: the coordinate unit in which `CURVATURE_PENALTY` is given
# On second-order terms, relative to one point: keeps a view with a narrow overlap from bending.
CURVATURE_PENALTY = 3.0
BENDING_PENALTY = 0.3  # on the mesh's second differences: averages inconsistent edges
STRETCH_PENALTY = 0.02  # on first differences: limits extrapolation beyond an overlap
DRIFT_PENALTY = 2e-4  # on displacements: they decay to the quadratic within about ten nodes
# Factors on all penalties, tried in order until no mesh folds.
REGULARIZATION_MULTIPLIERS = (1, 30, 1000)
MAX_SOLVER_ITERATIONS = 60  # the remaining error moves overlapping views jointly


class PairCorrespondences(NamedTuple):
    """An overlap graph edge: `points[0]` in view `views[0]` match `points[1]` in `views[1]`."""

    views: tuple[int, int]
    points: tuple[Array, Array]


def fit_quadratic_transforms(
    shapes: Mapping[int, Shape],
    edges: Sequence[PairCorrespondences],
    anchor_index: int,
    regularization_multiplier: float = 1,
) -> dict[int, ControlPointGrid]:
    """Fit a quadratic transform from each view to the anchor. `edges` must connect all views."""
    meshes = {view_index: _make_identity_mesh(shape) for view_index, shape in shapes.items()}
    free_indices = [view_index for view_index in shapes if view_index != anchor_index]
    design_matrix = _build_design_matrix(
        edges,
        free_indices,
        lambda _, points: sparse.csr_array(compute_monomials(points, NORMALIZATION_RADIUS)),
    )
    # The unknowns are offsets from the identity, which has no second-order terms.
    penalty = np.tile(
        [0] * 3 + [CURVATURE_PENALTY * regularization_multiplier] * 3, len(free_indices)
    )
    normal_matrix = (design_matrix.T @ design_matrix).toarray() + np.diag(penalty)
    solution = np.linalg.solve(normal_matrix, design_matrix.T @ _compute_residuals(meshes, edges))
    for view_index, coefficients in zip(
        free_indices, np.split(solution, len(free_indices)), strict=True
    ):
        nodes = meshes[view_index].targets.reshape(-1, 2)
        meshes[view_index] = _shift_mesh(
            meshes[view_index], compute_monomials(nodes, NORMALIZATION_RADIUS) @ coefficients
        )
    return meshes


def adjust_views(
    shapes: Mapping[int, Shape], edges: Sequence[PairCorrespondences], anchor_index: int
) -> dict[int, ControlPointGrid]:
    """Fit quadratic transforms and then residual meshes. No returned mesh folds."""
    for regularization_multiplier in REGULARIZATION_MULTIPLIERS:
        quadratic_meshes = fit_quadratic_transforms(
            shapes, edges, anchor_index, regularization_multiplier
        )
        meshes = _fit_residual_meshes(
            quadratic_meshes, edges, anchor_index, regularization_multiplier
        )
        if all(mesh.compute_jacobian_determinant().min() > 0 for mesh in meshes.values()):
            return meshes
    raise RegistrationError(
        "the views contradict each other: a mesh folds even with "
        f"regularization_multiplier={REGULARIZATION_MULTIPLIERS[-1]}"
    )


def compute_mean_residuals(
    meshes: Mapping[int, ControlPointGrid], edges: Sequence[PairCorrespondences]
) -> dict[int, float]:
    """Return, for each view, the mean distance in the frame between its corresponding points."""
    incident_edges = {
        view_index: [edge for edge in edges if view_index in edge.views] for view_index in meshes
    }
    return {
        view_index: float(
            np.hypot(*_compute_residuals(meshes, incident_edges[view_index]).T).mean()
        )
        for view_index in meshes
    }


def _fit_residual_meshes(
    meshes: dict[int, ControlPointGrid],
    edges: Sequence[PairCorrespondences],
    anchor_index: int,
    regularization_multiplier: float,
) -> dict[int, ControlPointGrid]:
    free_indices = [view_index for view_index in meshes if view_index != anchor_index]
    design_matrix = _build_design_matrix(
        edges,
        free_indices,
        lambda view_index, points: _build_interpolation_matrix(meshes[view_index], points),
    )
    penalties = [
        _build_regularization_matrix(meshes[view_index].targets.shape[:2])
        * regularization_multiplier
        for view_index in free_indices
    ]
    normal_matrix = (design_matrix.T @ design_matrix + sparse.block_diag(penalties)).tocsc()
    ends = np.cumsum([0, *(penalty.shape[0] for penalty in penalties)])
    blocks = [slice(*bounds) for bounds in pairwise(ends)]
    # Factoring the whole system causes fill-in where many views overlap, so only each view's block
    # is factored. The blocks are positive definite, and pivoting would break their symmetric
    # ordering.
    factors = [
        (linalg.splu(normal_matrix[block, block], "MMD_AT_PLUS_A", diag_pivot_thresh=0), block)
        for block in blocks
    ]
    preconditioner = linalg.LinearOperator(
        normal_matrix.shape,
        lambda x: np.concatenate([lu.solve(x[block]) for lu, block in factors]),
    )
    right_hand_sides = (design_matrix.T @ _compute_residuals(meshes, edges)).T
    shifts = np.column_stack(
        [
            linalg.cg(
                normal_matrix, right_hand_side, maxiter=MAX_SOLVER_ITERATIONS, M=preconditioner
            )[0]
            for right_hand_side in right_hand_sides
        ]
    )
    return meshes | {
        view_index: _shift_mesh(meshes[view_index], shifts[block])
        for view_index, block in zip(free_indices, blocks, strict=True)
    }


def _make_identity_mesh(shape: Shape) -> ControlPointGrid:
    return ControlPointGrid(
        shape, compute_node_positions(shape, compute_grid_shape(shape, MESH_SPACING))
    )


def _shift_mesh(mesh: ControlPointGrid, shifts: Array) -> ControlPointGrid:
    return ControlPointGrid(mesh.shape, mesh.targets + shifts.reshape(mesh.targets.shape))


def _compute_residuals(
    meshes: Mapping[int, ControlPointGrid], edges: Sequence[PairCorrespondences]
) -> Array:
    """Return the vector in the frame from each correspondence's first point to its second."""
    return np.vstack([meshes[second](q) - meshes[first](p) for (first, second), (p, q) in edges])


def _build_design_matrix(
    edges: Sequence[PairCorrespondences],
    free_indices: Sequence[int],
    compute_basis: Callable[[int, Array], sparse.csr_array],
) -> sparse.csr_array:
    """Return the sparse derivative of the negated residuals by the free views' unknowns."""
    rows = []
    for edge in edges:
        sides = zip(edge.views, edge.points, (1, -1), strict=True)
        blocks = {
            view_index: sign * compute_basis(view_index, points)
            for view_index, points, sign in sides
        }
        rows.append([blocks.get(view_index) for view_index in free_indices])
    return sparse.block_array(rows, format="csr")


def _build_interpolation_matrix(mesh: ControlPointGrid, points: Array) -> sparse.csr_array:
    """Return the sparse `(points, nodes)` matrix that interpolates `mesh` at `points`."""
    rows, columns = mesh.targets.shape[:2]
    fraction, node = np.modf((points + 0.5) / mesh.spacing + 0.5)
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    weights = np.where(corners, fraction[:, None], 1 - fraction[:, None]).prod(axis=2)
    nodes = (node.astype(np.intp)[:, None] + corners) @ [1, columns]
    starts = np.arange(len(points) + 1) * len(corners)
    return sparse.csr_array((weights.ravel(), nodes.ravel(), starts), (len(points), rows * columns))


@lru_cache(1)  # The views of a mosaic mostly have one shape.
def _build_regularization_matrix(node_counts: Shape) -> sparse.csr_array:
    """Return the quadratic form that penalizes a mesh's bending, stretching and displacement."""

    def build_energy_matrix(*orders: int) -> sparse.csr_array:
        axes = zip(node_counts, orders, strict=True)
        vertical, horizontal = (
            sparse.csr_array(np.diff(np.eye(n), order, axis=0)) for n, order in axes
        )
        return sparse.kron(vertical.T @ vertical, horizontal.T @ horizontal, format="csr")

    return (
        BENDING_PENALTY
        * (build_energy_matrix(2, 0) + 2 * build_energy_matrix(1, 1) + build_energy_matrix(0, 2))
        + STRETCH_PENALTY * (build_energy_matrix(1, 0) + build_energy_matrix(0, 1))
        + DRIFT_PENALTY * build_energy_matrix(0, 0)
    )
