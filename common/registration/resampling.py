"""Resampling a moving image's working planes into the fixed frame."""

from typing import NamedTuple

import cv2

from common.geometry.coordinates import CELL_SIZE, rescale_points
from common.geometry.transform import Transform
from common.types import Array, Box


class Resampler(NamedTuple):
    """The moving image's `x` and `y` at each pixel of the fixed one, as float32."""

    x: Array
    y: Array

    @classmethod
    def create(cls, working: Transform, downsample_factor: int) -> Resampler:
        """Sample a transform with a node every `CELL_SIZE` px, for planes that are downsampled."""
        assert (working.grid.spacing == CELL_SIZE).all()
        spacing = CELL_SIZE // downsample_factor
        targets = rescale_points(working.grid.targets, 1 / downsample_factor)
        dense = (cv2.resize(plane, None, fx=spacing, fy=spacing) for plane in cv2.split(targets))
        return cls(*(plane[spacing:-spacing, spacing:-spacing] for plane in dense))

    def crop(self, box: Box) -> Resampler:
        return Resampler(self.x[box], self.y[box])

    def __call__(self, plane: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        """Return the moving `plane` in the fixed frame, with 0 beyond its edges."""
        return cv2.remap(plane, self.x, self.y, interpolation)
