"""What the annotation formats have in common.

Both put `0, 0` at the top-left corner of the top-left pixel, and this project at its center.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from common.errors import InputError
from common.geometry.label_maps import warp_label_map
from common.geometry.polylines import subdivide_polyline
from common.geometry.transform import MAX_CELLS, Transform
from common.io.input_frame import InputFrame
from common.types import Array

PIXEL_CENTER_OFFSET = 0.5
MAX_COORDINATE = 1e9  # px
DECIMALS = 3
MIN_EDGE_LENGTH = 2  # px: the lower bound of the length to which edges are subdivided


class Region(NamedTuple):
    """A labeled area. `rings` are `(n, 2)` pixel-center coordinates: its outline, then holes."""

    label: str | None
    rings: list[Array]


def parse_vertices(coordinates: Any) -> Array:
    """Convert a file's positions to `(n, 2 or more)` pixel-center coordinates."""
    vertices = np.array(coordinates, np.float64)
    if vertices.ndim != 2 or vertices.shape[1] < 2 or not (abs(vertices) < MAX_COORDINATE).all():
        raise ValueError("expected a list of finite x, y positions")
    vertices[:, :2] -= PIXEL_CENTER_OFFSET
    return vertices


@contextmanager
def translate_structure_errors(name: str) -> Iterator[None]:
    """Convert the exceptions of walking malformed JSON to an `InputError` that names the file."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{name}: an annotation lacks the key {error}") from error
    except (AttributeError, IndexError, OSError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{name}: an annotation is malformed: {error}") from error


@dataclass
class ShapeMover:
    """Moves shapes from `frame` by `transform`, whose moving shape is `frame.displayed_shape`.

    `is_inside` records, for each moved shape, whether the fixed frame contains all of it.
    """

    transform: Transform
    frame: InputFrame
    is_inside: list[bool] = field(default_factory=list)

    def move_points(self, vertices: Array) -> list[list[float]]:
        """Move the result of `parse_vertices`, and return positions in the file's convention."""
        displayed = self.frame.orientation.orient_points(vertices[:, :2], self.frame.shape)
        moved = self.transform.map_points(displayed) + PIXEL_CENTER_OFFSET
        moved = moved.round(DECIMALS)
        is_inside = (moved >= 0) & (moved <= self.transform.fixed.shape[::-1])
        self.is_inside.append(bool(is_inside.all()))
        return np.hstack([moved, vertices[:, 2:]]).tolist()

    def move_polyline(self, vertices: Array) -> list[list[float]]:
        """Like `move_points`, with a vertex for each grid cell, since straight edges bend."""
        max_length = max(MIN_EDGE_LENGTH, max(self.frame.shape) / MAX_CELLS)
        return self.move_points(subdivide_polyline(vertices, max_length))

    def move_mask(self, mask: Array) -> Array:
        moved = warp_label_map(self.transform, self.frame.orientation.orient_pixels(mask))
        self.is_inside.append(not any(moved.lost_fractions.values()))
        return moved.pixels
