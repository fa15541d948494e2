"""GeoJSON (RFC 7946) in pixel coordinates, as QuPath exports it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from common.io.annotations.base import (
    Region,
    ShapeMover,
    parse_vertices,
    translate_structure_errors,
)

# The keys under which an object holds other objects. `nucleusGeometry` is QuPath's.
CHILD_KEYS = ("features", "geometry", "nucleusGeometry", "geometries")
# These describe the geometry before the move. With `isEllipse`, QuPath ignores the vertices.
STALE_KEYS = ("bbox", "isEllipse")
# How many levels of lists enclose each polyline.
POLYLINE_DEPTHS = {"LineString": 0, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 2}
AREA_TYPES = ("Polygon", "MultiPolygon")
CONTAINER_TYPES = ("FeatureCollection", "Feature", "GeometryCollection")
OBJECT_TYPES = (*CONTAINER_TYPES, "Point", "MultiPoint", *POLYLINE_DEPTHS)


@dataclass(frozen=True)
class GeoJsonFile:
    """`content` is one GeoJSON object or a list of them. The format records no image `shape`."""

    name: str
    content: Any
    shape: None = None

    @staticmethod
    def matches(content: Any) -> bool:
        objects = content if isinstance(content, list) else [content]
        return all(isinstance(item, dict) and item.get("type") in OBJECT_TYPES for item in objects)

    def get_regions(self) -> list[Region]:
        """Return each polygon, labeled with its feature's classification, label or name."""
        with translate_structure_errors(self.name):
            return list(_iterate_regions(self.content))

    def count_shapes_without_area(self) -> int:
        with translate_structure_errors(self.name):
            geometries = _iterate_geometries(self.content, None)
            return sum(item["type"] not in AREA_TYPES for _, item in geometries)

    def move(self, mover: ShapeMover) -> Any:
        with translate_structure_errors(self.name):
            return _move_object(self.content, mover)


def _move_object(item: Any, mover: ShapeMover) -> Any:
    if item is None:
        return None
    if isinstance(item, list):
        return [_move_object(child, mover) for child in item]
    if item["type"] not in OBJECT_TYPES:
        raise ValueError(f"unknown type {item['type']!r}")
    moved = {
        key: _move_object(value, mover) if key in CHILD_KEYS else value
        for key, value in item.items()
        if key not in STALE_KEYS
    }
    if item["type"] in CONTAINER_TYPES or not (coordinates := item["coordinates"]):
        return moved
    if item["type"] == "Point":
        moved["coordinates"] = mover.move_points(parse_vertices([coordinates]))[0]
    elif item["type"] == "MultiPoint":
        moved["coordinates"] = mover.move_points(parse_vertices(coordinates))
    else:
        moved["coordinates"] = _move_polylines(coordinates, POLYLINE_DEPTHS[item["type"]], mover)
    return moved


def _move_polylines(coordinates: Any, depth: int, mover: ShapeMover) -> Any:
    if depth:
        return [_move_polylines(part, depth - 1, mover) for part in coordinates]
    return mover.move_polyline(parse_vertices(coordinates))


def _iterate_geometries(item: Any, label: str | None) -> Iterator[tuple[str | None, Any]]:
    if isinstance(item, list):
        for child in item:
            yield from _iterate_geometries(child, label)
    elif item and item["type"] in CONTAINER_TYPES:
        label = _get_label(item.get("properties") or {}) or label
        for key in ("features", "geometry", "geometries"):
            yield from _iterate_geometries(item.get(key), label)
    elif item:
        yield label, item


def _iterate_regions(content: Any) -> Iterator[Region]:
    for label, item in _iterate_geometries(content, None):
        if item["type"] in AREA_TYPES:
            polygons = [item["coordinates"]] if item["type"] == "Polygon" else item["coordinates"]
            for rings in filter(None, polygons):
                yield Region(label, [parse_vertices(ring)[:, :2] for ring in rings])


def _get_label(properties: dict[str, Any]) -> str | None:
    classification = properties.get("classification")
    if isinstance(classification, dict):  # QuPath gives a derived class as a list of `names`.
        classification = classification.get("name") or ": ".join(classification.get("names", ()))
    label = classification or properties.get("label") or properties.get("name")
    return str(label) if label else None
