"""A spatial transform that maps points and resamples images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import numpy.typing as npt

from common.errors import InputError
from common.geometry.coordinates import compute_scale_factors, rescale_points
from common.geometry.field_of_view import FieldOfView
from common.geometry.grid import ControlPointGrid, compute_grid_shape, compute_node_positions
from common.geometry.sampling import make_bilinear_sampler, make_nearest_sampler
from common.geometry.transform_file import read_transform, write_transform
from common.types import Array, PathLike, Shape

# Cells along the longer side: twice the resolution of the networks' fields, and under 1 MB.
MAX_CELLS = 180
GLOBAL_CELLS = 45  # the same for the global fit, which is smooth enough to lose about 0.01 px


@dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """Maps the moving image, and points in it, into the fixed image's frame.

    Points are `x, y` in px, with the center of the top-left pixel at `0, 0`. Get a transform from
    `register`, `mosaic` or `Transform.load`.

    Attributes:
        fixed: The fixed image's shape and field of view.
        moving: The moving image's shape and field of view.
        grid: Maps positions in the fixed image to positions in the moving image.
        inverted: Whether `grid` maps in the opposite direction. A transform and its inverse share
            one grid, so they agree exactly.
        global_grid: The global fit, before the network, in the direction of `grid`. None if
            it is unknown.
        verified: False if the transform is a fit to landmarks that the vessels could not confirm.
    """

    fixed: FieldOfView
    moving: FieldOfView
    grid: ControlPointGrid
    inverted: bool = False
    global_grid: ControlPointGrid | None = None
    verified: bool = True

    @classmethod
    def from_function(
        cls,
        fixed: FieldOfView,
        moving: FieldOfView,
        to_moving: Callable[[Array], Array],
        *,
        cells: Shape | None = None,
    ) -> Transform:
        """Sample a coordinate mapping on a control point grid.

        Args:
            fixed: The fixed image's field of view.
            moving: The moving image's field of view.
            to_moving: Maps `(n, 2)` points of the fixed image to the moving image.
            cells: The grid's rows and columns. By default the longer side has `MAX_CELLS`.

        Returns:
            The transform that interpolates the samples bilinearly.
        """
        cells = cells or compute_grid_shape(fixed.shape, max(fixed.shape) / MAX_CELLS)
        nodes = compute_node_positions(fixed.shape, cells)
        targets = to_moving(nodes.reshape(-1, 2)).reshape(nodes.shape)
        return cls(fixed, moving, ControlPointGrid(fixed.shape, targets.astype(np.float32)))

    @classmethod
    def load(cls, path: PathLike) -> Transform:
        """Read a transform file. Nothing in the file is unpickled or executed.

        Args:
            path: An `.npz` file that `save` or a command wrote.

        Returns:
            The stored transform.

        Raises:
            InputError: The file is unreadable, damaged, not a transform, or in a newer format.
        """
        return cls(*read_transform(path))

    def save(self, path: PathLike) -> None:
        """Write the transform atomically, as an `.npz` file that contains only numbers.

        Args:
            path: The output file. An existing file is replaced.

        Raises:
            InputError: The file cannot be written.
        """
        write_transform(
            path, self.fixed, self.moving, self.grid, self.inverted, self.global_grid, self.verified
        )

    @property
    def global_transform(self) -> Transform | None:
        """The global fit alone. None for a format 1 file, a mosaic or the `paper` preset."""
        return replace(self, grid=self.global_grid) if self.global_grid else None

    def with_global_fit(self, to_moving: Callable[[Array], Array]) -> Transform:
        """Record the smooth mapping that this transform refines.

        Args:
            to_moving: Maps `(n, 2)` points of the fixed image to the moving image.

        Returns:
            A copy whose `global_transform` samples `to_moving`.
        """
        assert not self.inverted
        cells = compute_grid_shape(self.fixed.shape, max(self.fixed.shape) / GLOBAL_CELLS)
        global_fit = Transform.from_function(self.fixed, self.moving, to_moving, cells=cells)
        return replace(self, global_grid=global_fit.grid)

    def inverse(self) -> Transform:
        """Swap the fixed and moving images.

        Returns:
            The transform that maps the fixed image into the moving image's frame.
        """
        return replace(self, fixed=self.moving, moving=self.fixed, inverted=not self.inverted)

    def map_points(self, points: npt.ArrayLike) -> Array:
        """Map points from the moving image to the fixed image.

        Args:
            points: `x, y` coordinates in moving-image px, of shape `(n, 2)` or `(..., 2)`. Points
                outside the image are extrapolated.

        Returns:
            float64 coordinates in fixed-image px, in the shape of `points`. A point with a NaN or
                infinite coordinate maps to NaN.

        Raises:
            InputError: `points` is not numeric, or its last axis does not have length 2.
        """
        try:
            input_points = np.asarray(points, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"points must be numeric x, y coordinates: {error}") from error
        if input_points.size and input_points.shape[-1:] != (2,):
            raise InputError(f"points must have shape (n, 2), got {input_points.shape}")
        flat_points = input_points.reshape(-1, 2)
        is_finite = np.isfinite(flat_points).all(axis=1)
        mapped = np.full_like(flat_points, np.nan)
        mapped[is_finite] = (
            self.grid(flat_points[is_finite])
            if self.inverted
            else self.grid.invert_points(flat_points[is_finite])
        )
        return mapped.reshape(input_points.shape)

    def warp(self, image: npt.ArrayLike, *, labels: bool = False) -> Array:
        """Resample an image from the moving frame into the fixed frame.

        Args:
            image: An array of the moving image's height and width, with or without channels.
            labels: Use nearest-neighbor instead of bilinear interpolation, so that no new value
                appears. Boolean images always use it.

        Returns:
            An array of the fixed image's height and width, with the dtype and channels of `image`.
                It is 0 where the moving image has no pixels.

        Raises:
            InputError: `image` does not have the moving image's height and width.
        """
        image = np.asarray(image)
        if image.ndim not in (2, 3) or image.shape[:2] != self.moving.shape:
            height, width = self.moving.shape
            raise InputError(
                f"this transform moves images of {width}x{height} px, shape ({height}, {width}) "
                f"with or without channels; got image.shape={image.shape}"
            )
        sample = (
            make_nearest_sampler(image)
            if labels or image.dtype == np.bool_
            else make_bilinear_sampler(image)
        )
        # After the sampler, whose larger copy of `image` gets the largest free block of the heap.
        moved = np.empty(self.fixed.shape + image.shape[2:], image.dtype)
        for rows, positions in self._resampling_grid.iterate_strips():
            moved[rows] = sample(positions).reshape(moved[rows].shape)
        return moved

    def overlap(self) -> Array:
        """Compute the intersection of the two fields of view.

        Returns:
            A boolean mask of the fixed frame that is true where both images show retina.
        """
        return (self.warp(self.moving.make_mask(), labels=True) & self.fixed.make_mask()).view(
            np.bool_
        )

    def field(self) -> Array:
        """Compute the dense displacement field.

        Returns:
            float32 `(height, width, 2)` displacements `dx, dy` in px for each pixel `p` of the
                fixed frame, such that `moved(p) = moving(p + field(p))`.
        """
        height, width = self.fixed.shape
        field = self._resampling_grid.to_dense()
        field[..., 0] -= np.arange(width, dtype=np.float32)
        field[..., 1] -= np.arange(height, dtype=np.float32)[:, None]
        return field

    def folded(self) -> float:
        """Measure how much of the transform is not invertible.

        Returns:
            The fraction of the grid, from 0 to 1, whose Jacobian determinant is not positive.
        """
        return float((self.grid.compute_jacobian_determinant() <= 0).mean())

    def resize(self, fixed_shape: Shape, moving_shape: Shape) -> Transform:
        """Adapt the transform to resized images.

        Args:
            fixed_shape: The new `(height, width)` of the fixed image.
            moving_shape: The new `(height, width)` of the moving image.

        Returns:
            The equivalent transform between the resized images.
        """
        if self.inverted:
            return self.inverse().resize(moving_shape, fixed_shape).inverse()
        scale = compute_scale_factors(self.moving.shape, moving_shape)

        def resize_grid(grid: ControlPointGrid) -> ControlPointGrid:
            return ControlPointGrid(
                fixed_shape, rescale_points(grid.targets, scale).astype(np.float32)
            )

        return Transform(
            self.fixed.resize(fixed_shape),
            self.moving.resize(moving_shape),
            resize_grid(self.grid),
            global_grid=self.global_grid and resize_grid(self.global_grid),
            verified=self.verified,
        )

    def then(self, other: Transform) -> Transform:
        """Compose two transforms, so that an image is resampled only once.

        Args:
            other: The transform to apply second. Its moving frame is this one's fixed frame.

        Returns:
            The transform from this one's moving frame to the fixed frame of `other`.
        """
        composed = Transform.from_function(other.fixed, self.moving, _compose(self, other))
        composed = replace(composed, verified=self.verified and other.verified)
        if self.global_transform and other.global_transform:
            return composed.with_global_fit(_compose(self.global_transform, other.global_transform))
        return composed

    def __repr__(self) -> str:
        return f"Transform(fixed={self.fixed.shape}, moving={self.moving.shape})"

    @cached_property
    def _resampling_grid(self) -> ControlPointGrid:
        """The mapping as a grid over the fixed frame, which resampling requires."""
        if not self.inverted:
            return self.grid
        return Transform.from_function(self.fixed, self.moving, self.grid.invert_points).grid


def _compose(first: Transform, second: Transform) -> Callable[[Array], Array]:
    """Return the mapping from the fixed frame of `second` to the moving frame of `first`."""
    return lambda points: first.inverse().map_points(second.inverse().map_points(points))
