"""The region of an image that shows retina."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from common.geometry.coordinates import compute_scale_factors, rescale_points
from common.types import Array, Shape

SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class FieldOfView:
    """An image's frame, and the part of it that shows retina.

    Attributes:
        shape: The image's height and width, as displayed.
        outline: The `(n, 2)` vertices of a convex polygon around the retina.
        exclusion_mask: A boolean raster over the whole frame, at any resolution, that is true on
            what is not retina although it lies inside `outline`, such as an eyelid.
        orientation: The EXIF orientation of the image's file, from 1 to 8. None if unknown.
    """

    shape: Shape
    outline: Array
    exclusion_mask: Array | None = None
    orientation: int | None = None

    @classmethod
    def from_shape(cls, shape: Shape) -> FieldOfView:
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        return cls(shape, corners * shape[::-1] - 0.5)

    @property
    def width(self) -> float:
        """The diameter of a disc of the same area, which is invariant to rotation."""
        return float(2 * np.sqrt(cv2.contourArea(self.outline.astype(np.float32)) / np.pi))

    def make_mask(self) -> Array:
        """Return a `uint8` mask that is 1 on the retina and 0 elsewhere."""
        mask = np.zeros(self.shape, np.uint8)
        corners = np.rint(self.outline * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.fillConvexPoly(mask, corners, 1, shift=SUBPIXEL_BITS)
        if self.exclusion_mask is not None:
            is_included = (~self.exclusion_mask).view(np.uint8)
            mask &= cv2.resize(is_included, self.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return mask

    def contains(self, points: Array) -> Array:
        """Return whether each of the `(n, 2)` points lies on the retina."""
        outline = self.outline.astype(np.float32)
        signs = [cv2.pointPolygonTest(outline, point, False) for point in points.tolist()]
        is_inside = (np.array(signs) >= 0) & np.isfinite(points).all(axis=1)
        if self.exclusion_mask is not None:
            height, width = self.exclusion_mask.shape
            scale = compute_scale_factors(self.shape, (height, width))
            cells = np.rint(rescale_points(points[is_inside], scale))
            x, y = cells.clip(0, (width - 1, height - 1)).astype(np.intp).T
            is_inside[is_inside] = ~self.exclusion_mask[y, x]
        return is_inside

    def resize(self, shape: Shape) -> FieldOfView:
        outline = rescale_points(self.outline, compute_scale_factors(self.shape, shape))
        return replace(self, shape=shape, outline=outline)
