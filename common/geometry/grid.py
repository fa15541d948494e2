"""A mapping of the plane, stored as the target positions of a grid of control points.

The control points, or nodes, are the centers of equal cells that tile an image, plus one ring
outside it, so that every pixel lies between nodes. The mapping is bilinear between nodes, and
affine beyond the ring.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from common.types import Array, Shape

MAX_NEWTON_ITERATIONS = 40
NEWTON_TOLERANCE = 1e-4  # px
STRIP_PIXELS = 2**17  # pixels of a dense map per strip, chosen to fit the CPU cache


def compute_node_positions(shape: Shape, cells: Shape) -> Array:
    """Return the `(rows + 2, columns + 2, 2)` node positions of an image tiled by `cells`."""
    y, x = (
        (np.arange(count + 2) - 0.5) * length / count - 0.5
        for length, count in zip(shape, cells, strict=True)
    )
    return (x + 1j * y[:, None])[..., None].view(np.float64)


def compute_grid_shape(shape: Shape, spacing: float) -> Shape:
    """Return the rows and columns of cells, each about `spacing` px wide, that tile `shape`."""
    return max(1, round(shape[0] / spacing)), max(1, round(shape[1] / spacing))


@dataclass(frozen=True, eq=False)
class ControlPointGrid:
    """A grid over an image of `shape`. `targets[row, column]` is the `x, y` that node maps to."""

    shape: Shape
    targets: Array

    @property
    def cells(self) -> Shape:
        return self.targets.shape[0] - 2, self.targets.shape[1] - 2

    @cached_property
    def spacing(self) -> Array:
        return np.flip(self.shape) / np.flip(self.cells)

    def __call__(self, points: Array) -> Array:
        """Map finite `(n, 2)` points."""
        return self._locate(points).map_points()[:, None].view(np.float64)

    def invert_points(self, targets: Array) -> Array:
        """Return the `(n, 2)` points that map to `targets`, by Newton's method."""
        target_points = targets[:, 0] + 1j * targets[:, 1]
        center = (np.flip(self.shape) - 1) / 2
        points = center + _solve_linear(
            self._mean_derivatives, target_points - self._complex_targets.mean()
        )
        active = np.arange(len(points))
        for iteration in range(MAX_NEWTON_ITERATIONS):
            patches = self._locate(points[active])
            derivatives = patches.compute_derivatives() / self.spacing[:, None]
            residual = target_points[active] - patches.map_points()
            # Damping the later steps ends the cycles that discontinuous derivatives can cause.
            damping = 1 if iteration < MAX_NEWTON_ITERATIONS // 4 else 0.5
            points[active] += damping * _solve_linear(derivatives, residual)
            active = active[np.abs(residual) > NEWTON_TOLERANCE]
            if not active.size:
                break
        return points

    def iterate_strips(self) -> Iterator[tuple[slice, Array]]:
        """Yield the mapping at every pixel in strips: a row slice, and float32 `(n, width, 2)`."""
        height, width = self.shape
        column, fraction_x = _locate_pixels(np.arange(width), self.spacing[0])
        row, fraction_y = _locate_pixels(np.arange(height), self.spacing[1])
        nodes = np.ascontiguousarray(self.targets, np.float32).view(np.complex64)[..., 0]
        interpolated_rows = nodes.take(column, axis=1)
        interpolated_rows += np.diff(nodes, axis=1).take(column, axis=1) * fraction_x
        row_values = interpolated_rows.view(np.float32)
        row_differences = np.diff(row_values, axis=0)
        strip_height = max(1, STRIP_PIXELS // width)
        for start in range(0, height, strip_height):
            rows = slice(start, start + strip_height)
            strip = row_differences[row[rows]]
            strip *= fraction_y[rows, None]
            strip += row_values[row[rows]]
            yield rows, strip.reshape(-1, width, 2)

    def to_dense(self) -> Array:
        """Return the mapping at every pixel, as float32 `(height, width, 2)`."""
        positions = np.empty((*self.shape, 2), np.float32)
        for rows, strip in self.iterate_strips():
            positions[rows] = strip
        return positions

    def compute_jacobian_determinant(self) -> Array:
        """Return the minimum Jacobian determinant of each patch between nodes; <= 0 is a fold."""
        derivative_x = np.diff(self._complex_targets, axis=1).conj()
        derivative_y = np.diff(self._complex_targets, axis=0)
        corners = [
            (x * y).imag
            for x in (derivative_x[:-1], derivative_x[1:])
            for y in (derivative_y[:, :-1], derivative_y[:, 1:])
        ]
        return np.minimum.reduce(corners) / self.spacing.prod()

    @cached_property
    def _complex_targets(self) -> Array:
        """The targets as `x + iy`, which halves the number of lookups."""
        return np.ascontiguousarray(self.targets, np.float64).view(np.complex128)[..., 0]

    @cached_property
    def _mean_derivatives(self) -> Array:
        """The mean derivatives along x and y, which extrapolate the mapping beyond the grid."""
        differences = [np.diff(self._complex_targets, axis=axis).mean() for axis in (1, 0)]
        return differences / self.spacing

    def _locate(self, points: Array) -> _Patches:
        row_count, column_count = self._complex_targets.shape
        x, y = ((points[:, axis] + 0.5) / self.spacing[axis] + 0.5 for axis in (0, 1))
        clipped_x, clipped_y = x.clip(0, column_count - 1), y.clip(0, row_count - 1)
        column = np.minimum(clipped_x.astype(np.intp), column_count - 2)
        row = np.minimum(clipped_y.astype(np.intp), row_count - 2)
        node_index = row * column_count + column
        a, b, c, d = (
            self._complex_targets.take(node_index + offset)
            for offset in (0, 1, column_count, column_count + 1)
        )
        slope_x, slope_y = b - a, c - a
        return _Patches(
            a,
            (slope_x, slope_y),
            d - b - slope_y,
            (clipped_x - column, clipped_y - row),
            (x - clipped_x, y - clipped_y),
            self._mean_derivatives * self.spacing,
        )


class _Patches(NamedTuple):
    """The bilinear patch of each of some points. Targets are complex, and lengths are in cells.

    Each pair holds a value along x and one along y. `excess` is a point's offset beyond the grid.
    """

    corner: Array
    slopes: tuple[Array, Array]
    cross_term: Array
    fractions: tuple[Array, Array]
    excess: tuple[Array, Array]
    outer_slopes: Array

    def map_points(self) -> Array:
        x, y = self.fractions
        mapped = self.corner + self.slopes[0] * x + (self.slopes[1] + self.cross_term * x) * y
        for slope, excess in zip(self.outer_slopes, self.excess, strict=True):
            if excess.any():
                mapped += slope * excess
        return mapped

    def compute_derivatives(self) -> Array:
        """Return `(2, n)` derivatives, along x and along y."""
        inner = np.array(self.slopes) + self.cross_term * np.array(self.fractions[::-1])
        return np.where(np.array(self.excess) == 0, inner, self.outer_slopes[:, None])


def _locate_pixels(pixels: Array, spacing: float) -> tuple[Array, Array]:
    """Return the index of the node before each pixel, and the fractional offset from it."""
    fraction, node = np.modf((pixels + 0.5) / spacing + 0.5)
    return node.astype(np.intp), fraction.astype(np.float32)


def _solve_linear(derivatives: Array, residual: Array) -> Array:
    """Solve `dx * derivative_x + dy * derivative_y == residual` for `(n, 2)`, by Cramer's rule."""
    derivative_x, derivative_y = derivatives
    determinant = (derivative_x.conj() * derivative_y).imag
    determinant = np.where(determinant == 0, np.inf, determinant)
    steps = [(residual.conj() * derivative_y).imag, (derivative_x.conj() * residual).imag]
    return np.column_stack([step / determinant for step in steps])
