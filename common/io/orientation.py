"""The eight orientations that EXIF and TIFF record."""

import struct
from typing import NamedTuple

import numpy as np
from PIL import Image

from common.types import Array, Shape

ORIENTATION_TAG = 0x0112


class Orientation(NamedTuple):
    """The mapping from stored to displayed pixels: axes are reversed first, then transposed."""

    reverse_rows: bool = False
    reverse_columns: bool = False
    transpose: bool = False

    @classmethod
    def from_tag(cls, value: object) -> Orientation:
        """Parse a tag value. As in image viewers, any value other than 2 to 8 means upright."""
        return cls(value in (3, 4, 6, 7), value in (2, 3, 7, 8), value in (5, 6, 7, 8))

    @classmethod
    def from_exif(cls, exif_bytes: bytes) -> Orientation:
        exif = Image.Exif()
        try:
            exif.load(exif_bytes)
            return cls.from_tag(exif.get(ORIENTATION_TAG))
        except SyntaxError, ValueError, struct.error:
            return cls()  # Viewers show the pixels as stored when the metadata is damaged.

    @property
    def tag(self) -> int:
        """The EXIF value, from 1 to 8."""
        return next(value for value in range(1, 9) if self.from_tag(value) == self)

    def get_displayed_shape(self, stored_shape: Shape) -> Shape:
        return (stored_shape[1], stored_shape[0]) if self.transpose else stored_shape

    def get_reversed_axis_lengths(self, stored_shape: Shape) -> list[int]:
        return [length for length, reverse in zip(stored_shape, self[:2], strict=True) if reverse]

    def orient_pixels(self, pixels: Array) -> Array:
        """Return `pixels` in display orientation, as a NumPy view rather than a copy."""
        pixels = pixels[:: -1 if self.reverse_rows else 1, :: -1 if self.reverse_columns else 1]
        return pixels.swapaxes(0, 1) if self.transpose else pixels

    def orient_points(self, points: Array, stored_shape: Shape) -> Array:
        """Convert `(n, 2)` points `x, y` from stored to displayed coordinates."""
        is_reversed = (self.reverse_columns, self.reverse_rows)
        points = np.where(is_reversed, np.subtract(stored_shape[::-1], 1) - points, points)
        return points[:, ::-1] if self.transpose else points
