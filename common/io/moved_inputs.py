"""Moving one input of any kind: a raster, an annotation file or a table of points."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.errors import InputError
from common.geometry.coordinates import compute_scale_factors
from common.geometry.float_maps import warp_float_map
from common.geometry.label_maps import Label, warp_label_map
from common.geometry.transform import Transform
from common.io.annotations.base import ShapeMover
from common.io.annotations.files import ANNOTATION_SUFFIXES, read_annotations, write_annotations
from common.io.encoding import FORMATS, JPEG, can_encode, write_image
from common.io.image_validation import validate_size
from common.io.input_frame import FrameName, FrameSizeError, InputFrame, resolve_input_frame
from common.io.palette import write_indexed
from common.io.points import COORDINATE_COLUMNS, move_table, write_points
from common.io.raster_layer import read_raster_layer
from common.io.source_image import ImageSource
from common.io.tables import TABLE_SUFFIXES, read_table
from common.types import Shape

TEXT_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
PALETTE_SUFFIXES = (".png", ".tif", ".tiff")

Message = tuple[int, str]  # a logging level and a line


class MoveOptions(NamedTuple):
    """The parameters of `apply` that describe its inputs."""

    labels: bool | None
    frame: FrameName | None
    rescale: bool


class MovedInput(NamedTuple):
    """What `apply` returns for an input, and the `suffixes` that `write` accepts, best first.

    `description` names the content in the error for another suffix. It is None for a plain image,
    whose encoder gives the exact reason. `messages` state what was inferred and what was lost.
    """

    value: Any
    description: str | None
    suffixes: tuple[str, ...]
    write: Callable[[Path], None]
    messages: list[Message]


def get_suffix(source: object) -> str:
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""


def is_raster(source: object) -> bool:
    return get_suffix(source) not in (*TABLE_SUFFIXES, *ANNOTATION_SUFFIXES)


def move_input(transform: Transform, source: ImageSource, options: MoveOptions) -> MovedInput:
    if is_raster(source):
        return _move_raster(transform, source, options)
    move = _move_table if get_suffix(source) in TABLE_SUFFIXES else _move_annotations
    return move(transform, str(source), options)


def _move_table(transform: Transform, path: str, options: MoveOptions) -> MovedInput:
    table = read_table(path, COORDINATE_COLUMNS)
    frame = resolve_input_frame(
        path, None, transform.moving, frame=options.frame or "displayed", rescale=options.rescale
    )
    messages = []
    if not options.frame and _is_rotated(transform.moving.orientation):
        text = (
            f"{path}: the image has EXIF orientation {transform.moving.orientation}, and the "
            "points are taken as displayed; for points on its stored pixels, pass --frame stored"
        )
        messages.append((logging.WARNING, text))
    moved = move_table(transform, table, frame)
    write = partial(write_points, table=table, moved=moved)
    return MovedInput(moved, "a table", TEXT_TABLE_SUFFIXES, write, messages)


def _move_annotations(transform: Transform, path: str, options: MoveOptions) -> MovedInput:
    annotations = read_annotations(path)
    with _suggest_inverse(transform, annotations.shape):
        frame = resolve_input_frame(
            path, annotations.shape, transform.moving, frame=options.frame, rescale=options.rescale
        )
    transform, messages = _adapt_transform(path, transform, frame)
    mover = ShapeMover(transform, frame)
    content = annotations.move(mover)
    if outside_count := mover.is_inside.count(False):
        text = f"{outside_count} of {len(mover.is_inside)} outlines extend outside the fixed frame"
        messages.append((logging.WARNING, f"{path}: {text}"))
    write = partial(write_annotations, content=content)
    return MovedInput(content, "outlines", ANNOTATION_SUFFIXES, write, messages)


def _move_raster(transform: Transform, source: ImageSource, options: MoveOptions) -> MovedInput:
    if isinstance(source, np.ndarray) and source.shape[1:] == (2,):
        raise InputError("expected an image or a table's path; Transform.map_points moves points")
    layer = read_raster_layer(source, labels=options.labels)
    with _suggest_inverse(transform, (layer.pixels.shape[0], layer.pixels.shape[1])):
        frame = layer.resolve_frame(transform.moving, frame=options.frame, rescale=options.rescale)
    transform, messages = _adapt_transform(layer.name, transform, frame)
    pixels = frame.orientation.orient_pixels(layer.pixels)
    description, suffixes = None, tuple(FORMATS)
    if layer.is_label_map:
        if options.labels is None:
            text = f"{layer.name}: detected a label map; --no-labels would interpolate it"
            messages.append((logging.INFO, text))
        moved, lost_fractions = warp_label_map(transform, pixels)
        if losses := _format_losses(lost_fractions):
            messages.append((logging.WARNING, f"{layer.name}: lost in the fixed frame: {losses}"))
        description = f"labels of the type {pixels.dtype}"
        suffixes = tuple(suffix for suffix in FORMATS if FORMATS[suffix] is not JPEG)
    elif pixels.dtype.kind == "f":
        moved = warp_float_map(transform, pixels)
    else:
        moved = transform.warp(pixels)
    if layer.palette:
        write = partial(write_indexed, indices=moved, palette=layer.palette)
        return MovedInput(moved, description, PALETTE_SUFFIXES, write, messages)
    # `FORMATS` starts with PNG and TIFF, so the first of these is lossless.
    suffixes = tuple(suffix for suffix in suffixes if can_encode(moved, suffix))
    return MovedInput(moved, description, suffixes, partial(write_image, image=moved), messages)


def _is_rotated(orientation: int | None) -> bool:
    return orientation not in (None, 1)


@contextmanager
def _suggest_inverse(transform: Transform, shape: Shape | None) -> Iterator[None]:
    try:
        yield
    except FrameSizeError as error:
        if shape != transform.fixed.shape:
            raise
        raise InputError(f"{error}; it fits the other way (--inverse)") from None


def _adapt_transform(
    name: str, transform: Transform, frame: InputFrame
) -> tuple[Transform, list[Message]]:
    """Scale both sides of `transform` to the resolution of `frame`, and state what is inferred."""
    lines = []
    if _is_rotated(transform.moving.orientation):
        frame_name = "stored" if any(frame.orientation) else "displayed"
        lines.append(f"taken in the {frame_name} frame of its EXIF-rotated image")
    if _is_rotated(transform.fixed.orientation):
        lines.append("the result is in the displayed frame of the EXIF-rotated fixed image")
    if frame.displayed_shape != transform.moving.shape:
        scale = compute_scale_factors(transform.moving.shape, frame.displayed_shape)
        width, height = np.rint(scale * transform.fixed.shape[::-1]).astype(int).tolist()
        validate_size(f"the rescaled result of {name}", width, height)
        lines.append(f"rescaled by {scale[0]:.4g}, to a fixed frame of {width}x{height} px")
        transform = transform.resize((height, width), frame.displayed_shape)
    return transform, [(logging.INFO, f"{name}: {line}") for line in lines]


def _format_losses(lost_fractions: dict[Label, float]) -> str:
    return ", ".join(
        f"{100 * fraction:.3g}% of label {label}"
        for label, fraction in lost_fractions.items()
        if fraction
    )
