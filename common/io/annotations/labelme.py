"""The JSON files of the LabelMe annotation tool."""

import base64
import io
import operator
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from PIL import Image

from common.geometry.contours import trace_components
from common.io.annotations.base import (
    PIXEL_CENTER_OFFSET,
    Region,
    ShapeMover,
    parse_vertices,
    translate_structure_errors,
)
from common.io.encoding import encode_image
from common.io.image_validation import validate_size
from common.types import Array, Shape

AREA_TYPES = ("polygon", "rectangle", "oriented_rectangle", "circle")
CIRCLE_VERTEX_COUNT = 128  # the polygon has 99.96% of the circle's area
# The original path names the moving image, on which the moved shapes no longer lie.
MOVED_IMAGE_PATH = "registered.png"


@dataclass(frozen=True)
class LabelMeFile:
    """`shape` is the size of the annotated image, which early versions don't record."""

    name: str
    content: dict[str, Any]
    shape: Shape | None

    @staticmethod
    def matches(content: Any) -> bool:
        return isinstance(content, dict) and isinstance(content.get("shapes"), list)

    @classmethod
    def from_content(cls, name: str, content: dict[str, Any]) -> Self:
        if content.get("imageHeight") is None:
            return cls(name, content, None)
        with translate_structure_errors(name):
            height, width = (operator.index(content[key]) for key in ("imageHeight", "imageWidth"))
        validate_size(name, width, height)
        return cls(name, content, (height, width))

    def get_regions(self) -> list[Region]:
        """Return each shape that has an area, with its label."""
        regions: list[Region] = []
        with translate_structure_errors(self.name):
            for item in self.content["shapes"]:
                if _get_type(item) == "mask":
                    patch, origin = _decode_mask(item)
                    regions += (
                        Region(item["label"], [ring + origin for ring in rings])
                        for rings in trace_components(patch)
                    )
                elif _get_type(item) in AREA_TYPES:
                    regions.append(Region(item["label"], [_make_closed_ring(item)]))
        return regions

    def count_shapes_without_area(self) -> int:
        with translate_structure_errors(self.name):
            area_types = (*AREA_TYPES, "mask")
            return sum(_get_type(item) not in area_types for item in self.content["shapes"])

    def move(self, mover: ShapeMover) -> dict[str, Any]:
        with translate_structure_errors(self.name):
            shapes = [item | _move_shape(item, mover) for item in self.content["shapes"]]
        height, width = mover.transform.fixed.shape
        return self.content | {
            "shapes": shapes,
            "imagePath": MOVED_IMAGE_PATH,
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }


def _move_shape(item: dict[str, Any], mover: ShapeMover) -> dict[str, Any]:
    """Return the entries of `item` that the move changes."""
    match _get_type(item):
        case "point" | "points":
            return {"points": mover.move_points(parse_vertices(item["points"]))}
        case "line" | "linestrip":
            points = mover.move_polyline(parse_vertices(item["points"]))
            return {"points": points, "shape_type": "linestrip"}
        case shape_type if shape_type in AREA_TYPES:
            points = mover.move_polyline(_make_closed_ring(item))[:-1]
            return {"points": points, "shape_type": "polygon"}
        case "mask":
            return _move_mask(*_decode_mask(item), mover)
    raise ValueError(f"unknown shape_type {_get_type(item)!r}")


def _decode_mask(item: dict[str, Any]) -> tuple[Array, Array]:
    """Return a mask shape's boolean patch, and the `x, y` of its top-left pixel."""
    patch = Image.open(io.BytesIO(base64.b64decode(item["mask"])), formats=["PNG"])
    origin = (parse_vertices(item["points"]).min(axis=0) + PIXEL_CENTER_OFFSET).astype(int)
    return np.atleast_3d(np.asarray(patch))[..., 0] > 0, origin


def _get_type(item: dict[str, Any]) -> str:
    return item.get("shape_type") or "polygon"


def _make_closed_ring(item: dict[str, Any]) -> Array:
    vertices = parse_vertices(item["points"])
    if _get_type(item) == "circle":
        center, rim_point = vertices
        angles = np.linspace(0, 2 * np.pi, CIRCLE_VERTEX_COUNT, endpoint=False)
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        vertices = center + np.linalg.norm(rim_point - center) * directions
    elif _get_type(item) == "rectangle" and len(vertices) == 2:
        (left, top), (right, bottom) = vertices
        vertices = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return np.vstack([vertices, vertices[:1]])


def _move_mask(patch: Array, origin: Array, mover: ShapeMover) -> dict[str, Any]:
    canvas = Image.new("1", mover.frame.shape[::-1])
    canvas.paste(Image.fromarray(patch), tuple(origin.tolist()))
    moved = mover.move_mask(np.asarray(canvas) > 0).view(np.uint8)
    x, y, width, height = cv2.boundingRect(moved)
    width, height = max(width, 1), max(height, 1)  # The frame may have cut all of it.
    png = encode_image(moved[y : y + height, x : x + width], ".png")
    corners = [[x, y], [x + width - 1, y + height - 1]]
    return {"points": corners, "mask": base64.b64encode(png).decode("ascii")}
