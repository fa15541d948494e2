"""Separating a difference in illumination between two aligned images from a change in the retina.

Both appear in the images' log ratio. Illumination varies gradually, and a lesion has an edge.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from common.preprocessing.contrast import compute_masked_blur
from common.types import Array

CELL_SIZE = 4  # working px: averages out noise and the misalignment of fine vessels
# The lengths below are in cells, and the differences are log ratios.
SHADING_SIGMA = 5
MAX_SHADING_STEP = 0.015  # Between neighboring cells, beyond the shading's local slope.
BACKGROUND_SIGMA = 30  # Wider than a large lesion.
MAX_BACKGROUND_RESIDUAL = 0.12
REWEIGHTING_COUNT = 4
SOLVER_TOLERANCE = 1e-3
MAX_SOLVER_ITERATIONS = 20
MIN_WEIGHT = 1e-4  # Keeps a mean defined in the middle of a very large change.


def estimate_retinal_change(log_ratio: Array, inside: Array, scale: float) -> Array:
    """Return the part of `log_ratio` that edges enclose, without detail finer than a cell.

    `inside` is the boolean mask of valid pixels, and `scale` is in working px per px.
    """
    size = [max(2, round(length * min(1, scale / CELL_SIZE))) for length in inside.shape[::-1]]
    mask = inside.astype(np.float32)
    coverage = cv2.resize(mask, size, interpolation=cv2.INTER_AREA)
    ratio = cv2.resize(log_ratio * mask, size, interpolation=cv2.INTER_AREA)
    change = _integrate_edges(ratio / np.maximum(coverage, MIN_WEIGHT), coverage > 0)
    change = _subtract_robust_mean(change, coverage, BACKGROUND_SIGMA, MAX_BACKGROUND_RESIDUAL)
    return cv2.resize(
        change * (1 - _compute_biweight(change, MAX_BACKGROUND_RESIDUAL)), inside.shape[::-1]
    )


def _integrate_edges(ratio: Array, inside: Array) -> Array:
    """Return `ratio` without its gradual part: the least-squares integral of its large steps."""
    weights = [
        (inside[1:] & inside[:-1]).astype(np.float32),
        (inside[:, 1:] & inside[:, :-1]).astype(np.float32),
    ]
    steps = [
        _subtract_robust_mean(
            np.diff(ratio, axis=axis), weight, SHADING_SIGMA, 2 * MAX_SHADING_STEP
        )
        for axis, weight in enumerate(weights)
    ]
    return _solve_poisson([step * (np.abs(step) > MAX_SHADING_STEP) for step in steps], weights)


def _solve_poisson(steps: Sequence[Array], weights: Sequence[Array]) -> Array:
    """Return the image whose differences along each axis best fit `steps`, under `weights`.

    A cosine transform solves this for uniform weights, and so preconditions conjugate gradients.
    SciPy has both, but importing it takes longer than computing a whole change map.
    """
    (row_basis, row_eigenvalues), (column_basis, column_eigenvalues) = map(
        _compute_cosine_basis, (steps[1].shape[0], steps[0].shape[1])
    )
    eigenvalues = np.add.outer(row_eigenvalues, column_eigenvalues)
    eigenvalues[0, 0] = np.inf  # The mean is undetermined.

    def apply_adjoint(differences: Sequence[Array]) -> Array:
        vertical, horizontal = (
            np.diff(differences[axis] * weights[axis], axis=axis, prepend=0, append=0)
            for axis in (0, 1)
        )
        return -(vertical + horizontal)

    def apply_laplacian(values: Array) -> Array:
        return apply_adjoint([np.diff(values, axis=axis) for axis in (0, 1)])

    def solve_uniform(values: Array) -> Array:
        return row_basis.T @ (row_basis @ values @ column_basis.T / eigenvalues) @ column_basis

    solution = _solve_conjugate_gradients(apply_laplacian, solve_uniform, apply_adjoint(steps))
    return solution.astype(np.float32)


def _compute_cosine_basis(length: int) -> tuple[Array, Array]:
    """Return the orthonormal DCT-II matrix, and the second difference's eigenvalue for each row."""
    frequencies = np.pi * np.arange(length) / length
    basis = np.cos(np.outer(frequencies, np.arange(length) + 0.5))
    return basis / np.linalg.norm(basis, axis=1, keepdims=True), 2 - 2 * np.cos(frequencies)


def _solve_conjugate_gradients(
    apply_matrix: Callable[[Array], Array], precondition: Callable[[Array], Array], target: Array
) -> Array:
    """Return the `x` for which `apply_matrix(x)` is `target`, within `SOLVER_TOLERANCE`."""
    solution, direction, residual = np.zeros(target.shape), np.zeros(target.shape), target
    previous_product = np.inf
    for _ in range(MAX_SOLVER_ITERATIONS):
        if np.linalg.norm(residual) <= SOLVER_TOLERANCE * np.linalg.norm(target):
            break
        preconditioned = precondition(residual)
        product = float(np.vdot(residual, preconditioned))
        direction = preconditioned + product / previous_product * direction
        response = apply_matrix(direction)
        step_length = product / np.vdot(direction, response)
        solution, residual = solution + step_length * direction, residual - step_length * response
        previous_product = product
    return solution


def _subtract_robust_mean(values: Array, coverage: Array, sigma: float, cutoff: float) -> Array:
    """Subtract a Gaussian mean that ignores the values further than `cutoff` from it."""
    weight = coverage
    for _ in range(REWEIGHTING_COUNT):
        residual = values - compute_masked_blur(values, weight, sigma)
        weight = coverage * np.maximum(_compute_biweight(residual, cutoff), MIN_WEIGHT)
    return residual


def _compute_biweight(residual: Array, cutoff: float) -> Array:
    """Return Tukey's weight, which falls from 1 at a `residual` of zero to 0 at `cutoff`."""
    return np.maximum(1 - (residual / cutoff) ** 2, 0) ** 2
