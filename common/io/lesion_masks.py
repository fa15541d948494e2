"""Reading a mask or an annotation file as the polygons of each label's lesions."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from common.errors import InputError
from common.geometry.contours import trace_components
from common.geometry.field_of_view import FieldOfView
from common.io.annotations.base import translate_structure_errors
from common.io.annotations.files import ANNOTATION_SUFFIXES, read_annotations
from common.io.input_frame import FrameName, InputFrame, resolve_input_frame
from common.io.raster_layer import RasterLayer, read_raster_layer
from common.types import Array

DEFAULT_LABEL = "1"  # of an outline without a label, or a mask that has only transparency
MAX_LABEL_COUNT = 255
MAX_RUN_COUNT = 2_000_000  # bounds the number of vertices, and so time and memory
# In a label map, few horizontal runs of one value are a single pixel. At a soft edge, most are.
MAX_SINGLE_PIXEL_RUN_FRACTION = 0.5
MAX_OUTLINE_OVERSHOOT = 0.1  # of the image's side: an outline may be closed outside the frame


class LesionMask(NamedTuple):
    """`lesions` has, for each label, an array with one Shapely polygon for each lesion.

    Coordinates are px of the image as displayed. `notes` state what was ignored or inferred.
    """

    lesions: dict[str, Array]
    is_raster: bool
    notes: list[str]


def read_lesion_mask(
    path: Path, image: FieldOfView, *, frame: FrameName | None = None, rescale: bool = False
) -> LesionMask:
    """Read the file that was drawn on `image`. `frame` and `rescale` are those of `apply`."""
    is_raster = path.suffix.lower() not in ANNOTATION_SUFFIXES
    read = _read_raster if is_raster else _read_outlines
    lesions, input_frame, notes = read(path, image, frame, rescale)
    if any(input_frame.orientation):
        notes.append("the mask is taken in the stored frame of its EXIF-rotated image")
    lesions = {
        label: shapely.transform(polygons, lambda xy: input_frame.to_image_points(xy, image.shape))
        for label, polygons in lesions.items()
    }
    size = np.flip(image.shape)
    for label, polygons in lesions.items():
        overshoots = abs(shapely.get_coordinates(polygons) / size - 0.5) - 0.5
        if (overshoots > MAX_OUTLINE_OVERSHOOT).any():
            raise InputError(
                f"{path}: an outline of label {label!r} lies far outside the image's "
                f"{size[0]}x{size[1]} px; was it drawn on another image?"
            )
    return LesionMask(lesions, is_raster, notes)


def trace_polygons(mask: Array) -> Array:
    """Return a polygon for each component of `mask`. Its outline may touch itself at a corner."""
    polygons = [shapely.Polygon(rings[0], rings[1:]) for rings in trace_components(mask)]
    return np.array(polygons, object)


def repair_polygons(polygons: Array) -> Array:
    """Return valid geometries that cover the same areas, as Shapely's set operations require."""
    return shapely.make_valid(polygons, method="structure", keep_collapsed=False)


def _read_outlines(
    path: Path, image: FieldOfView, frame: FrameName | None, rescale: bool
) -> tuple[dict[str, Array], InputFrame, list[str]]:
    annotations = read_annotations(path)
    shape = annotations.shape
    input_frame = resolve_input_frame(
        str(path), shape, image, frame=frame, rescale=rescale and shape is not None
    )
    polygons_by_label = defaultdict(list)
    spelling_by_key: dict[str, str] = {}
    with translate_structure_errors(str(path)):
        for label, rings in annotations.get_regions():
            name = " ".join(str(label or "").split()) or DEFAULT_LABEL
            name = spelling_by_key.setdefault(name.casefold(), name)
            polygons_by_label[name].append(shapely.Polygon(rings[0], rings[1:]))
    _validate_label_count(path, len(polygons_by_label))
    notes = []
    if ignored_count := annotations.count_shapes_without_area():
        if not polygons_by_label:
            raise InputError(f"{path}: it has only points or lines, which enclose no area")
        notes.append(f"{ignored_count} point(s) or line(s) of the mask are not measured")
    lesions = {}
    for name, polygons in polygons_by_label.items():
        parts = shapely.get_parts(shapely.union_all(repair_polygons(np.array(polygons, object))))
        lesions[name] = parts[shapely.area(parts) > 0]
    return lesions, input_frame, notes


def _read_raster(
    path: Path, image: FieldOfView, frame: FrameName | None, rescale: bool
) -> tuple[dict[str, Array], InputFrame, list[str]]:
    layer = read_raster_layer(path, labels=True)
    input_frame = layer.resolve_frame(image, frame=frame, rescale=rescale)
    channels = _get_label_channels(layer)
    height, width, channel_count = channels.shape
    rows = np.flatnonzero(channels.reshape(height, -1).any(axis=1))
    if not rows.size:
        return {}, input_frame, []
    top = rows[0]
    channels = channels[top : rows[-1] + 1]
    values = channels[..., 0]
    if channel_count == 3:
        values = values.astype(np.int64) << 32 | channels[..., 1].astype(np.int64) << 16
        values |= channels[..., 2]
    labels = _list_label_values(path, values)
    corners = values[[0, 0, -1, -1], [0, -1, 0, -1]]
    if len(values) == height and corners.all() and 0.5 < np.count_nonzero(values) / values.size < 1:
        raise InputError(
            f"{path}: the mask is nonzero in every corner and most of its {width}x{height} px, so "
            "it looks inverted; the background must be 0"
        )
    lesions = {
        _format_label(value, channel_count): shapely.transform(
            trace_polygons(values == value), lambda xy: xy + (0, top)
        )
        for value in labels
    }
    return lesions, input_frame, []


def _get_label_channels(layer: RasterLayer) -> Array:
    """Return the mask as `(height, width, 1 or 3)`, with 0 for the background."""
    pixels = np.atleast_3d(layer.pixels)
    if layer.palette:
        colors = np.reshape(layer.palette.colors, (-1, 3)).astype(np.uint8)
        # A PNG optimizer reorders the palette, which makes the indices meaningless.
        if colors[0].any() and not colors[: int(pixels.max()) + 1].any(axis=1).all():
            pixels = colors[layer.pixels]
    if pixels.shape[2] > 4 or (pixels.shape[2] > 2 and pixels.dtype not in (np.uint8, np.uint16)):
        raise InputError(
            f"{layer.name}: expected one channel of labels, or RGB, got {pixels.shape[2]} channels "
            f"of {pixels.dtype}"
        )
    if pixels.shape[2] in (2, 4):
        pixels, is_opaque = pixels[..., :-1], pixels[..., -1:] > 0
        if not is_opaque.all():
            pixels = pixels * is_opaque
            pixels = pixels if pixels.any() else is_opaque.view(np.uint8)
    is_gray = all(
        np.array_equal(pixels[..., 0], channel) for channel in pixels.T[1:].swapaxes(1, 2)
    )
    return pixels[..., :1] if is_gray else pixels


def _list_label_values(path: Path, values: Array) -> Array:
    """Return the distinct nonzero `values`, or raise `InputError` if they are not labels."""
    flat_values = values.ravel()
    run_starts = np.append(0, np.flatnonzero(flat_values[1:] != flat_values[:-1]) + 1)
    run_values, run_lengths = flat_values[run_starts], np.diff(run_starts, append=values.size)
    is_label = run_values != 0
    labels = np.unique(run_values[is_label])
    has_soft_edges = (run_lengths[is_label] == 1).mean() > MAX_SINGLE_PIXEL_RUN_FRACTION
    is_integral = np.isfinite(labels).all() and (labels == np.rint(labels)).all()
    if not is_integral or (len(labels) > 1 and has_soft_edges):
        raise InputError(
            f"{path}: not a label map: its {len(labels)} nonzero value(s) are fractional or vary "
            "from pixel to pixel, as after JPEG or smoothing; threshold it and save it as PNG"
        )
    _validate_label_count(path, len(labels))
    if len(run_starts) > MAX_RUN_COUNT:
        raise InputError(
            f"{path}: the mask has over {MAX_RUN_COUNT:,} edges, so it looks like noise"
        )
    return labels


def _validate_label_count(path: Path, label_count: int) -> None:
    if label_count > MAX_LABEL_COUNT:
        raise InputError(f"{path}: expected at most {MAX_LABEL_COUNT} labels, got {label_count}")


def _format_label(value: float, channel_count: int) -> str:
    """Return a number, or a color as `#rrggbb`. A gray is a number, as in a grayscale file."""
    if channel_count == 1:
        return str(int(value))
    red, green, blue = (int(value) >> shift & 0xFFFF for shift in (32, 16, 0))
    return str(red) if red == green == blue else f"#{red:02x}{green:02x}{blue:02x}"
