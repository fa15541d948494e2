"""Measuring lesions in the reference frame, and matching them between visits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from common.errors import InputError
from common.geometry.coordinates import compute_scale_factors, rescale_points
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import MAX_CELLS, Transform
from common.io.lesion_masks import DEFAULT_LABEL, LesionMask, repair_polygons, trace_polygons
from common.types import Array

# Of the field of view's width: the widest gap between two views of one lesion. It is several
# times the typical registration error, and half the diameter of a small spot.
MATCH_TOLERANCE_FRACTION = 0.002
MAX_INVERSION_ERROR_PX = 0.1
BINARY_LABELS = {DEFAULT_LABEL, "255", "65535"}  # how programs store "true" in a mask


class Lesions(NamedTuple):
    """One label of one mask. `polygons` are in the reference frame, by the full transform."""

    polygons: Array = np.empty(0, object)
    area_px: float = 0.0
    outside_overlap_fraction: float = 0.0


@dataclass(frozen=True)
class MeasuredMask:
    """`overlap` is the region of the reference frame in which both images show retina."""

    lesions: Mapping[str, Lesions]
    overlap: shapely.Geometry
    is_raster: bool


def measure_mask(mask: LesionMask, transform: Transform, *, is_reference: bool) -> MeasuredMask:
    """Measure the whole of `mask`, which is in the moving frame of `transform`.

    Areas go through the global fit alone, because the network's field may follow a lesion's growth.
    """
    global_transform = transform.global_transform
    assert global_transform
    moving_region = _subdivide_edges(_create_region(transform.moving), transform.moving)
    overlap = _create_region(transform.fixed) & _map_polygons(moving_region, transform)
    shapely.prepare(overlap)
    measured = {}
    for label, original in mask.lesions.items():
        if not len(original):
            continue
        polygons = _subdivide_edges(original, transform.moving)
        if is_reference:
            moved, area = polygons, float(shapely.area(polygons).sum())
        else:
            moved = _map_polygons(polygons, transform)
            area = _compute_mapped_area(polygons, global_transform)
        outside = shapely.difference(moved[~shapely.contains(overlap, moved)], overlap)
        outside_fraction = shapely.area(outside).sum() / shapely.area(moved).sum()
        measured[label] = Lesions(moved, area, float(outside_fraction))
    return MeasuredMask(measured, overlap, mask.is_raster)


def unify_labels(masks: Sequence[MeasuredMask]) -> list[MeasuredMask]:
    """Give the masks of one eye the same labels, with no lesion where a mask lacks one.

    Names ignore case. Binary masks are one label, whichever value stands for true, and take the
    name of the eye's outlines if those have only one. Otherwise a raster and an annotation file
    can't have each other's labels, so neither gets a zero for them.
    """
    spelling_by_key: dict[str, str] = {}
    name_by_label = {
        label: spelling_by_key.setdefault(label.casefold(), label)
        for mask in masks
        for label in mask.lesions
    }
    names = set(name_by_label.values())
    other_names = names - BINARY_LABELS
    has_raster_class = any(mask.is_raster and other_names & set(mask.lesions) for mask in masks)
    has_single_labels = all(len(mask.lesions) <= 1 for mask in masks)
    if len(names) > 1 and len(other_names) <= 1 and has_single_labels and not has_raster_class:
        name_by_label = dict.fromkeys(name_by_label, min(other_names, default=DEFAULT_LABEL))
    unified = []
    for mask in masks:
        absent = {
            name_by_label[label]: Lesions()
            for other in masks
            if other.is_raster == mask.is_raster or not mask.lesions
            for label in other.lesions
        }
        present = {name_by_label[label]: lesions for label, lesions in mask.lesions.items()}
        lesions = sorted((absent | present).items(), key=lambda item: get_label_sort_key(item[0]))
        unified.append(MeasuredMask(dict(lesions), mask.overlap, mask.is_raster))
    return unified


def get_label_sort_key(label: str) -> tuple[int, str]:
    """Return a key that sorts names first, then numbers by value."""
    return len(label) if label.isdecimal() else 0, label


def find_changes(
    previous_masks: Sequence[MeasuredMask], mask: MeasuredMask, label: str, field_width: float
) -> tuple[Array, Array]:
    """Return the polygons of `label` that are new in `mask`, and those that have resolved.

    `previous_masks` are those of the previous date, and are pooled. A lesion counts only if it lies
    mostly where the other date shows retina. `field_width` is the reference's, in px.
    """
    tolerance = MATCH_TOLERANCE_FRACTION * field_width
    previous = previous_masks[0].lesions[label].polygons
    for other in previous_masks[1:]:
        polygons = other.lesions[label].polygons
        previous = np.append(previous, _find_unmatched(previous, polygons, tolerance)[1])
    resolved, new = _find_unmatched(previous, mask.lesions[label].polygons, tolerance)
    shared_region = shapely.union_all([other.overlap for other in previous_masks]) & mask.overlap
    return _select_inside(new, shared_region), _select_inside(resolved, shared_region)


def _find_unmatched(first: Array, second: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the polygons of each array that have no counterpart in the other.

    Overlaps are matched first, so that a new lesion beside a lasting one is not matched to it.
    """
    for distance in (0, tolerance):
        second_indices, first_indices = shapely.STRtree(first).query(second, "dwithin", distance)
        first, second = np.delete(first, first_indices), np.delete(second, second_indices)
    return first, second


def _select_inside(polygons: Array, region: shapely.Geometry) -> Array:
    shapely.prepare(region)
    is_inside = shapely.contains(region, polygons)
    others = polygons[~is_inside]
    is_inside[~is_inside] = shapely.area(others & region) > shapely.area(others) / 2
    return polygons[is_inside]


def _create_region(field_of_view: FieldOfView) -> shapely.Geometry:
    """Return the part of the image that shows retina."""
    region = repair_polygons(shapely.Polygon(field_of_view.outline))
    if (mask := field_of_view.exclusion_mask) is None:
        return region
    scale = compute_scale_factors((mask.shape[0], mask.shape[1]), field_of_view.shape)
    excluded = shapely.transform(trace_polygons(mask), lambda xy: rescale_points(xy, scale))
    return region - shapely.union_all(repair_polygons(excluded))


def _subdivide_edges(polygons: Array, image: FieldOfView) -> Array:
    """Return valid `polygons` with a vertex for each grid cell, since a transform bends edges."""
    return shapely.segmentize(repair_polygons(polygons), max(image.shape) / MAX_CELLS)


def _map_polygons(polygons: Array, transform: Transform) -> Array:
    return repair_polygons(shapely.transform(polygons, transform.map_points))


def _compute_mapped_area(polygons: Array, transform: Transform) -> float:
    """Return the total area in the fixed frame, which is extrapolated beyond its edges."""
    mapped = shapely.transform(polygons, transform.map_points)
    restored_vertices = transform.inverse().map_points(shapely.get_coordinates(mapped))
    errors = abs(restored_vertices - shapely.get_coordinates(polygons))
    if not (errors < MAX_INVERSION_ERROR_PX).all():
        raise InputError("the mask extends too far outside the reference to be scaled")
    return float(shapely.area(mapped).sum())
