"""Compositing the views into the mosaic's frame, at full resolution.

Seams and illumination are computed on thumbnails, whose pixels are square cells of the mosaic. Each
view is then resampled only in the tiles in which it has any weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import cv2
import numpy as np

from common.geometry.coordinates import compute_scale_factors, rescale_points
from common.geometry.sampling import make_bilinear_sampler
from common.geometry.transform import Transform
from common.io.downsampling import downsample_block_mean, get_color_channels
from common.mosaic.blending import (
    compute_illumination_offsets,
    compute_seam_weights,
    compute_signed_distance,
    match_exposure,
)
from common.mosaic.frame import subdivide_outline
from common.preprocessing.image import BORDER_WIDTH_PX, PreprocessedImage
from common.preprocessing.morphology import open_mask
from common.preprocessing.resizing import resize_mask
from common.threads import run_concurrently
from common.types import Array, Shape

THUMBNAIL_DOWNSAMPLE_FACTOR = 4  # working px per pixel of the thumbnails used for seams
WEIGHT_RADIUS = 4  # thumbnail px beyond a border, so that upsampled weights do not decay at it
EXCLUSION_MARGIN = 1  # thumbnail px around an excluded region that the feathering must not reach
MIN_GAP_FRACTION = 0.03  # of a frame: a narrower occlusion is shown where no other view has retina
TILE_SIDE_PX = 192  # A tile's float32 planes fit the CPU cache.
MIN_TILE_CELLS = 8  # on a side: the ring of cells around a tile is upsampled too


@dataclass(frozen=True)
class PlacedView:
    """A view in the mosaic's thumbnail.

    `positions` has the view's `x, y` for each cell's center, and for a ring of cells around the
    thumbnail. It is NaN far from the view. `outline` is in mosaic px, inside the aperture's shadow.
    """

    view: PreprocessedImage
    transform: Transform
    cell_size: int
    outline: Array
    positions: Array

    @classmethod
    def create(cls, view: PreprocessedImage, transform: Transform, cell_size: int) -> PlacedView:
        outline = subdivide_outline(transform.moving.outline)
        center = (outline.min(axis=0) + outline.max(axis=0)) / 2
        inset_factor = 1 - 2 * BORDER_WIDTH_PX / view.working_width
        outline = transform.map_points(center + (outline - center) * inset_factor)
        rows, columns = (-(-length // cell_size) + 2 for length in transform.fixed.shape)
        # A pixel with any weight is interpolated from cells that lie within this distance.
        radius = WEIGHT_RADIUS + 4
        is_near = _rasterize_polygon((rows, columns), rescale_points(outline, 1 / cell_size) + 1)
        y, x = np.nonzero(cv2.dilate(is_near, np.ones((2 * radius + 1,) * 2)))
        positions = np.full((rows, columns, 2), np.nan, np.float32)
        centers = rescale_points(np.column_stack([x, y]) - 1, cell_size)
        positions[y, x] = transform.inverse().map_points(centers)
        return cls(view, transform, cell_size, outline, positions)

    def sample_cells(self, image: Array, scale: float | Array) -> Array:
        """Sample `image`, which is the view's frame scaled by `scale`, at the cells' centers."""
        positions = np.nan_to_num(rescale_points(self.positions[1:-1, 1:-1], scale), nan=-1)
        return make_bilinear_sampler(image)(positions.astype(np.float32))

    def make_thumbnail(self) -> Array:
        """Return the view as float32 `(rows, columns, 1 or 3)`, with a black level of 0."""
        factor = 2 ** max(0, int(np.log2(THUMBNAIL_DOWNSAMPLE_FACTOR / self.view.scale)))
        pixels = downsample_block_mean(self.view.source.pixels, factor)
        return self.sample_cells(pixels.astype(np.float32), 1 / factor)

    def compute_depth(self) -> Array:
        """Return each cell's signed distance inside the view's retina."""
        shape = self.positions[1:-1, 1:-1].shape[:2]
        outline = rescale_points(self.outline, 1 / self.cell_size)
        depth = compute_signed_distance(_rasterize_polygon(shape, outline))
        if (mask := self.view.field_of_view.exclusion_mask) is None:
            return depth
        scale = compute_scale_factors(self.view.source.shape, mask.shape)
        is_clear = self.sample_cells(mask.astype(np.float32), scale)[..., 0] < 0.5
        # An excluded pixel yields to any view's retina, but not to the black beyond a border.
        clearance = compute_signed_distance(is_clear.view(np.uint8)) - EXCLUSION_MARGIN
        return np.minimum(depth, clearance.clip(0))

    def make_coverage_mask(self) -> Array:
        """Return a `uint8` mask of the mosaic's pixels that the view can fill."""
        mask = _rasterize_polygon(self.transform.fixed.shape, self.outline)
        if (occlusions := self.view.content.occlusion_mask) is not None:
            gaps = open_mask(occlusions.view(np.uint8), int(MIN_GAP_FRACTION * len(occlusions)) | 1)
            mask[self.transform.warp(resize_mask(gaps > 0, self.view.source.shape))] = 0
        return mask


@dataclass(frozen=True)
class Canvas:
    """The mosaic's `(height, width, channels)` pixels, which stay 0 outside `coverage_mask`."""

    pixels: Array
    coverage_mask: Array
    value_range: tuple[float, float]

    def add_view(self, placed: PlacedView, weight: Array, gain: Array, offset: Array) -> None:
        """Add `weight * (gain * view + offset)`. `weight` and `offset` are thumbnails."""
        sample = make_bilinear_sampler(get_color_channels(placed.view.source.pixels))
        factors, terms = (
            np.pad(weight[..., None] * values, [(1, 1), (1, 1), (0, 0)], "edge").astype(np.float32)
            for values in (gain, offset)
        )
        positions, cell_size = np.nan_to_num(placed.positions, nan=-1), placed.cell_size
        step = max(TILE_SIDE_PX // cell_size, MIN_TILE_CELLS)

        def add_tile(row: int, column: int) -> None:
            cells = np.s_[row : row + step + 2, column : column + step + 2]
            tile = tuple(slice(i * cell_size, (i + step) * cell_size) for i in (row, column))
            target, is_covered = self.pixels[tile], self.coverage_mask[tile]
            if not (factors[cells].any() and is_covered.any()):
                return

            def upsample(planes: Array) -> Array:
                resized = np.atleast_3d(cv2.resize(planes[cells], None, fx=cell_size, fy=cell_size))
                return resized[cell_size:, cell_size:][: target.shape[0], : target.shape[1]]

            values = upsample(factors) * sample(upsample(positions))
            values += upsample(terms)
            values += target
            values.clip(*self.value_range, out=values)
            if not is_covered.all():
                values *= cv2.merge([is_covered] * target.shape[2]).reshape(target.shape)
            target[:] = values if target.dtype.kind == "f" else np.rint(values, out=values)

        tiles = product(*(range(0, length, step) for length in weight.shape))
        run_concurrently(*(partial(add_tile, *tile) for tile in tiles))


def blend_views(views: Sequence[PreprocessedImage], transforms: Sequence[Transform]) -> Array:
    """Blend the views, resampling each once. The first sets the exposure, dtype and range."""
    cell_size = max(1, round(THUMBNAIL_DOWNSAMPLE_FACTOR / views[0].scale))
    placed_views = [
        PlacedView.create(view, transform, cell_size)
        for view, transform in zip(views, transforms, strict=True)
    ]
    thumbnails = run_concurrently(*(placed.make_thumbnail for placed in placed_views))
    images = np.stack(np.broadcast_arrays(*thumbnails))
    depths = np.stack([placed.compute_depth() for placed in placed_views])
    gains = match_exposure(images, depths, 0)
    images *= gains[:, None, None]
    offsets = compute_illumination_offsets(images, depths)
    weights = compute_seam_weights(depths) * (depths > -WEIGHT_RADIUS)

    coverage_mask = np.zeros(transforms[0].fixed.shape, np.uint8)
    for placed in placed_views:
        coverage_mask |= placed.make_coverage_mask()
    mosaic = np.zeros((*coverage_mask.shape, images.shape[3]), views[0].source.pixels.dtype)
    canvas = Canvas(mosaic, coverage_mask, _compute_value_range(views))
    for placed, weight, gain, offset in zip(placed_views, weights, gains, offsets, strict=True):
        # The gains and offsets come from thumbnails, whose black level is 0.
        black_offset = _get_black_level(views[0]) - _get_black_level(placed.view) * gain
        canvas.add_view(placed, weight, gain, offset + black_offset)
    return mosaic if mosaic.shape[2] > 1 else mosaic[..., 0]


def _get_black_level(view: PreprocessedImage) -> float:
    pixels = get_color_channels(view.source.pixels)
    return 0.0 if pixels.dtype.kind == "u" else min(0.0, float(pixels.min()))


def _compute_value_range(views: Sequence[PreprocessedImage]) -> tuple[float, float]:
    """Return the range of the views that have the first view's dtype, extended to include 0.

    This keeps 12-bit data that is stored as `uint16` within 12 bits.
    """
    views = [view for view in views if view.source.pixels.dtype == views[0].source.pixels.dtype]
    maximum = max(float(get_color_channels(view.source.pixels).max()) for view in views)
    return min(map(_get_black_level, views)), max(maximum, 0)


def _rasterize_polygon(shape: Shape, outline: Array) -> Array:
    return cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(outline).astype(np.int32)], 1)
