"""The mosaic's coordinate frame, and each view's transform into it."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from common.errors import InputError
from common.geometry.coordinates import MAX_SIDE
from common.geometry.field_of_view import FieldOfView
from common.geometry.grid import ControlPointGrid
from common.geometry.transform import Transform
from common.preprocessing.image import PreprocessedImage
from common.types import Array

MAX_PIXELS = 250_000_000  # of a mosaic: 750 MB as 8-bit RGB
POINTS_PER_EDGE = 8  # samples on each edge of an outline, which a transform makes curved


def compute_mosaic_transforms(
    views: Sequence[PreprocessedImage], meshes: Mapping[int, ControlPointGrid], central_index: int
) -> dict[int, Transform]:
    """Return transforms into the views' bounding box, at the central view's resolution."""

    def map_to_central(view_index: int, points: Array) -> Array:
        return views[central_index].to_source(
            meshes[view_index](views[view_index].to_working(points))
        )

    outline_points = np.vstack(
        [
            map_to_central(view_index, subdivide_outline(views[view_index].field_of_view.outline))
            for view_index in meshes
        ]
    )
    # The origin is an integer, so that the central view is copied without interpolation.
    origin = np.floor(outline_points.min(axis=0) + 0.5)
    width, height = np.ceil(outline_points.max(axis=0) + 0.5 - origin).astype(int).tolist()
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"the mosaic would be {width}x{height} px, but the limit is {MAX_PIXELS / 1e6:g} "
            f"megapixels and {MAX_SIDE} px per side; scale the views down"
        )
    hull = cv2.convexHull((outline_points - origin).astype(np.float32))[:, 0]
    mosaic_field_of_view = FieldOfView((height, width), hull.astype(np.float64))

    def make_view_transform(view_index: int) -> Transform:
        # The grid covers the view, where the mesh is defined, and not the whole mosaic.
        return Transform.from_function(
            views[view_index].field_of_view,
            mosaic_field_of_view,
            lambda points: map_to_central(view_index, points) - origin,
        ).inverse()

    return {view_index: make_view_transform(view_index) for view_index in meshes}


def subdivide_outline(outline: Array) -> Array:
    """Return the closed polygon `outline` with `POINTS_PER_EDGE` vertices for each edge."""
    edges = np.linspace(outline, np.roll(outline, -1, axis=0), POINTS_PER_EDGE, False, axis=1)
    return edges.reshape(-1, 2)
