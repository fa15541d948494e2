"""Rasters that were drawn or measured on an image: label maps, channels and float maps."""

from typing import NamedTuple

import numpy as np

from common.geometry.field_of_view import FieldOfView
from common.io.input_frame import FrameName, InputFrame, resolve_input_frame
from common.io.orientation import Orientation
from common.io.palette import Palette, read_indexed
from common.io.source_image import ImageSource, SourceImage
from common.types import Array

MAX_CLASS_COUNT = 32  # a channel with at most this many values holds labels, however they lie
# With more values, as in an instance map, few neighboring labeled pixels differ...
MAX_BOUNDARY_FRACTION = 0.25
# ...and those that do are not mostly close in rank, as the grey levels of a gradient are.
MAX_GRADIENT_STEP, MAX_GRADIENT_FRACTION = 2, 0.8
SAMPLE_ROW_COUNT = 16
MODE_COLUMN_STEP = 7  # px between the columns from which the most frequent value is estimated


class RasterLayer(NamedTuple):
    """`pixels` are palette indices if there is a `palette`. `orientation` is the file's own."""

    name: str
    pixels: Array
    is_label_map: bool
    palette: Palette | None
    orientation: Orientation

    def resolve_frame(
        self, image: FieldOfView, *, frame: FrameName | None = None, rescale: bool = False
    ) -> InputFrame:
        """Apply `resolve_input_frame`. A file with its own rotation tag is already as displayed."""
        if any(self.orientation):
            frame = "displayed"
        height, width = self.pixels.shape[:2]
        return resolve_input_frame(self.name, (height, width), image, frame=frame, rescale=rescale)


def read_raster_layer(
    source: ImageSource, role: str = "the array", *, labels: bool | None = None
) -> RasterLayer:
    """Read a path or an array. `labels=None` detects whether it is a label map."""
    image = SourceImage(source, role, for_matching=False)
    is_label_map = detect_label_map(image.pixels) if labels is None else labels
    indexed = read_indexed(image.name) if is_label_map and image.orientation else None
    pixels, palette = indexed or (image.pixels, None)
    orientation = Orientation.from_tag(image.orientation)
    return RasterLayer(image.name, pixels, is_label_map, palette, orientation)


def detect_label_map(pixels: Array) -> bool:
    """Return whether every channel holds whole numbers that are few, or lie in flat regions."""
    channels = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    # A few rows reject a photograph quickly, but only all of them can confirm a label map.
    sample = channels[:, :: max(1, len(pixels) // SAMPLE_ROW_COUNT)]
    return all(_has_labels(channel, axes=(1,)) for channel in sample) and all(
        _has_labels(channel, axes=(0, 1)) for channel in channels
    )


def _has_labels(channel: Array, axes: tuple[int, ...]) -> bool:
    if channel.dtype.kind == "f":
        channel = np.where(np.isfinite(channel), channel, 0)
        if (channel != np.rint(channel)).any():
            return False
    boundary_pairs = []
    for axis in axes:
        lines = np.moveaxis(channel, axis, 0)
        is_boundary = lines[:-1] != lines[1:]
        boundary_pairs.append([lines[:-1][is_boundary], lines[1:][is_boundary]])
    pairs = np.hstack(boundary_pairs)
    values = np.unique(pairs)
    if len(values) <= MAX_CLASS_COUNT:
        return True
    # A large flat area, such as a photograph's black or white margin, is no evidence of labels.
    sampled_values, counts = np.unique(channel[:, ::MODE_COLUMN_STEP], return_counts=True)
    background = (values[0], sampled_values[counts.argmax()])
    labeled_pairs = pairs[:, ~np.isin(pairs, background).any(axis=0)]
    labeled_count = np.count_nonzero((channel != background[0]) & (channel != background[1]))
    pair_count = labeled_pairs.shape[1]
    if pair_count > MAX_BOUNDARY_FRACTION * len(axes) * labeled_count:
        return False
    if len(axes) == 1 or pair_count < pairs.shape[1] / 2:  # Most regions border the background.
        return True
    rank_steps = np.abs(np.diff(np.searchsorted(values, labeled_pairs), axis=0))
    return bool((rank_steps <= MAX_GRADIENT_STEP).mean() <= MAX_GRADIENT_FRACTION)
