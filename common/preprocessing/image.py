"""An image at the working size, at which every length in the pipeline is measured."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from common.geometry.coordinates import INPUT_SIZE_MULTIPLE, rescale_points
from common.geometry.field_of_view import FieldOfView
from common.io.source_image import ImageSource, SourceImage
from common.preprocessing.content import ImageContent, detect_content
from common.preprocessing.contrast import normalize_local_contrast
from common.preprocessing.features import (
    Features,
    extract_corner_features,
    extract_rootsift_features,
)
from common.preprocessing.field_of_view import detect_fields
from common.preprocessing.lesions import compute_lesion_contrast
from common.preprocessing.morphology import erode_mask
from common.preprocessing.orientation_field import OrientationPyramid
from common.preprocessing.pyramid import Pyramid
from common.preprocessing.ridges import (
    RIDGE_DOWNSAMPLE_FACTOR,
    RidgeStatistics,
    compute_black_tophat,
    compute_curvature,
    compute_ridge_statistics,
)
from common.types import Array

DEFAULT_WORKING_WIDTH = 704  # px across the field of view: the finest vessels are about 1 px wide
MAX_LENGTH_RATIO = 2  # of the working width: bounds the size of a long, narrow field
MIN_SAMPLING_RATIO = 0.9  # decoded px per working px: below this, decode at a higher resolution
BORDER_WIDTH_PX = 5  # working px at the edge of the field, where the aperture's shadow falls


@dataclass(frozen=True, eq=False)
class PreprocessedImage:
    """The green channel, cropped to the field of view and scaled to the working width.

    `green` is float32 with the retina's mean at 0.5. `scale` is in working px per source px, and
    `origin` is the position of the crop in the scaled source image. `mean_color` is the retina's
    mean red, green and blue. `stretch` multiplies `scale` along x and y, and has a product of 1: it
    makes an unevenly sampled image isotropic. `is_inverted` is true if `green` is the negative.
    """

    source: SourceImage
    field_of_view: FieldOfView
    content: ImageContent = field(default=ImageContent(), kw_only=True)
    green: Array
    scale: float
    origin: Array
    mean_color: tuple[float, float, float]
    working_width: int
    stretch: tuple[float, float] = (1, 1)
    is_inverted: bool = False
    _package_maps: dict[str, Array] = field(default_factory=dict, repr=False, init=False)

    @property
    def axis_scales(self) -> Array:
        """The working px per source px along x and y."""
        return self.scale * np.array(self.stretch)

    def to_working(self, points: Array) -> Array:
        return rescale_points(points, self.axis_scales) - self.origin

    def to_source(self, points: Array) -> Array:
        return rescale_points(points + self.origin, 1 / self.axis_scales)

    def is_on_retina(self, points: Array) -> Array:
        """Return whether each of the `(n, 2)` working points lies inside `mask`."""
        # The mask's border is zero, so a point outside the image can be clipped to it.
        x, y = np.rint(points).clip(0, np.flip(self.mask.shape) - 1).astype(np.intp).T
        return self.mask[y, x] > 0

    @cached_property
    def working_field_of_view(self) -> FieldOfView:
        """The field of view in working pixels. It excludes occlusions, but not graphics."""
        height, width = self.green.shape
        outline, occlusions = self.to_working(self.field_of_view.outline), None
        if self.content.occlusion_mask is not None:
            occlusions = self._resample_frame_mask(self.content.occlusion_mask)
        return FieldOfView((height, width), outline, occlusions)

    def _resample_frame_mask(self, mask: Array) -> Array:
        """Convert a boolean raster over the whole source frame to working pixels."""
        corners = np.array([[0, 0], [1, 0], [0, 1]])
        matrix = cv2.getAffineTransform(
            (corners * mask.shape[::-1] - 0.5).astype(np.float32),
            self.to_working(corners * self.source.shape[::-1] - 0.5).astype(np.float32),
        )
        return cv2.warpAffine(mask * np.uint8(255), matrix, self.green.shape[::-1]) > 64

    @cached_property
    def mask(self) -> Array:
        """float32: 1 inside the outline, eroded by `BORDER_WIDTH_PX`, and 0 on occlusions."""
        field_of_view = self.working_field_of_view
        mask = erode_mask(replace(field_of_view, exclusion_mask=None).make_mask(), BORDER_WIDTH_PX)
        if field_of_view.exclusion_mask is not None:
            mask[field_of_view.exclusion_mask] = 0
        return mask.astype(np.float32)

    @cached_property
    def normalized_image(self) -> Array:
        return normalize_local_contrast(self.green, self.mask)

    @cached_property
    def green_pyramid(self) -> Pyramid:
        return Pyramid(self.green)

    @cached_property
    def mask_pyramid(self) -> Pyramid:
        return Pyramid(self.mask)

    @cached_property
    def normalized_pyramid(self) -> Pyramid:
        return Pyramid(self.normalized_image)

    @cached_property
    def ridge_mask(self) -> Array:
        """float32: `mask` at the resolution of the ridge maps."""
        return (self.mask_pyramid[RIDGE_DOWNSAMPLE_FACTOR] == 1).astype(np.float32)

    @cached_property
    def black_tophat(self) -> Array:
        return compute_black_tophat(self.green_pyramid, self.ridge_mask)

    @cached_property
    def ridge_components(self) -> list[Array]:
        return compute_curvature(self.black_tophat).select_ridges()

    @cached_property
    def orientation_pyramid(self) -> OrientationPyramid:
        return OrientationPyramid(self.green, self.mask)

    @cached_property
    def ridge_statistics(self) -> RidgeStatistics:
        return compute_ridge_statistics(
            self.normalized_pyramid[RIDGE_DOWNSAMPLE_FACTOR], self.ridge_mask
        )

    @cached_property
    def lesion_contrast(self) -> Array:
        return compute_lesion_contrast(self.green_pyramid, self.mask_pyramid)

    @cached_property
    def corner_features(self) -> Features:
        return extract_corner_features(self.normalized_pyramid, self.mask_pyramid)

    @cached_property
    def rootsift_features(self) -> Features:
        return extract_rootsift_features(self.normalized_pyramid, self.mask_pyramid)

    @cached_property
    def inverted(self) -> PreprocessedImage:
        """The negative image, in which an angiogram's vessels are dark as in a photograph."""
        # A reciprocal is positive for any brightness, and keeps the mean near 0.5.
        green = 0.5 / (self.green.clip(0) + 0.5)
        return replace(self, green=green, is_inverted=not self.is_inverted)

    def get_or_compute(self, compute_map: Callable[[PreprocessedImage], Array]) -> Array:
        """Return `compute_map(self)` for a map that a package defines, cached by function name."""
        name = f"{compute_map.__module__}.{compute_map.__qualname__}"
        if name not in self._package_maps:
            self._package_maps[name] = compute_map(self)
        return self._package_maps[name]


def load_preprocessed_image(
    source: ImageSource | PreprocessedImage,
    role: str = "the image",
    *,
    working_width: int = DEFAULT_WORKING_WIDTH,
    interpolation: int = cv2.INTER_CUBIC,
) -> PreprocessedImage:
    """Read and preprocess a path or an array. `role` names an array in error messages.

    Bilinear `interpolation` blurs each pixel by an amount that depends on its phase.
    """
    if isinstance(source, PreprocessedImage):
        return source
    source_image = SourceImage(source, role)
    factor = _compute_downsample_factor(min(source_image.shape), working_width)
    pixels = source_image.downsample(factor)
    detected, field_count = detect_fields(pixels)
    outline = rescale_points(detected.outline, factor)
    field_of_view = FieldOfView(
        source_image.shape,
        np.minimum(outline, np.flip(source_image.shape) - 0.5),
        detected.exclusion_mask,
        orientation=source_image.orientation,
    )
    if _compute_downsample_factor(field_of_view.width, working_width) < factor:
        factor = _compute_downsample_factor(field_of_view.width, working_width)
        pixels = source_image.downsample(factor)
    content = detect_content(pixels, field_of_view, field_count)
    field_of_view = replace(field_of_view, exclusion_mask=content.exclusion_mask)
    pixels = content.remove_graphics(pixels)

    extent = np.ptp(field_of_view.outline, axis=0)
    scale = float(
        min(working_width / field_of_view.width, MAX_LENGTH_RATIO * working_width / extent.max())
    )
    origin, size = _compute_crop(field_of_view.outline, scale)
    green = _resample_green(pixels, scale * factor, origin, size, interpolation)
    subsampled = pixels[::8, ::8]
    inside = field_of_view.resize((subsampled.shape[0], subsampled.shape[1])).make_mask()
    channel_means = cv2.mean(subsampled, inside)[: pixels.shape[2]]
    mean_red, mean_green, mean_blue = np.broadcast_to(channel_means, 3)
    image = PreprocessedImage(
        source_image,
        field_of_view,
        green,
        scale,
        origin,
        (mean_red, mean_green, mean_blue),
        working_width,
        content=content,
    )
    _normalize_brightness(image)
    return image


def resample_image(
    image: PreprocessedImage, axis_scales: Array, bounds: Array | None = None
) -> PreprocessedImage:
    """Preprocess `image` again from its source, at `axis_scales` working px per source px.

    The result has the polarity of `image`, and covers the `(n, 2)` source points `bounds`, or by
    default the field of view.
    """
    factor = _compute_downsample_factor(1 / axis_scales.max(), 1)
    pixels = image.content.remove_graphics(image.source.downsample(factor))
    origin, size = _compute_crop(
        image.field_of_view.outline if bounds is None else bounds, axis_scales
    )
    # Near a file's own resolution, noise limits the match, and bilinear interpolation reduces it.
    green = _resample_green(pixels, axis_scales * factor, origin, size, cv2.INTER_LINEAR)
    scale = float(np.sqrt(axis_scales.prod()))
    stretch = tuple(axis_scales / scale)
    resampled = replace(
        image, green=green, scale=scale, origin=origin, stretch=stretch, is_inverted=False
    )
    _normalize_brightness(resampled)
    return resampled.inverted if image.is_inverted else resampled


def _compute_crop(points: Array, scale: float | Array) -> tuple[Array, Array]:
    """Return the origin and the size, in working px, of a crop centered on the source `points`."""
    extent = np.ptp(points, axis=0)
    size = (
        np.ceil(extent * scale / INPUT_SIZE_MULTIPLE - 0.1).astype(int).clip(1)
        * INPUT_SIZE_MULTIPLE
    )
    center = rescale_points(points.min(axis=0) + extent / 2, scale)
    return center - (size - 1) / 2, size


def _normalize_brightness(image: PreprocessedImage) -> None:
    mask = image.working_field_of_view.make_mask()
    mean = cv2.mean(image.green, mask)[0]
    image.green[:] *= 0.5 / (abs(mean) or 1)


def _compute_downsample_factor(width: float, working_width: int) -> int:
    """Return the largest power of two that keeps `MIN_SAMPLING_RATIO` for a field of `width`."""
    return 2 ** max(0, int(np.log2(width / (MIN_SAMPLING_RATIO * working_width))))


def _resample_green(
    pixels: Array, scale: float | Array, origin: Array, size: Array, interpolation: int
) -> Array:
    plane = pixels[..., pixels.shape[2] // 2].astype(np.float32)
    if np.min(scale) < MIN_SAMPLING_RATIO:
        sigma_x, sigma_y = 0.4 * np.sqrt((np.ones(2) / scale**2 - 1).clip(1e-3))
        plane = cv2.GaussianBlur(plane, None, sigmaX=sigma_x, sigmaY=sigma_y)
    shift = rescale_points(np.zeros(2), scale) - origin
    matrix = np.column_stack([scale * np.eye(2), shift])
    return cv2.warpAffine(
        plane, matrix, size.tolist(), flags=interpolation, borderMode=cv2.BORDER_REPLICATE
    )


def resize_full_image(image: PreprocessedImage, size: int) -> Array:
    """Return the whole image as float32 `(size, size, 1 or 3)` in [0, 1], as in the papers."""
    source_image = image.source
    factor = math.gcd(
        2 ** max(0, int(np.log2(min(source_image.shape) / size))), *source_image.shape
    )
    pixels = source_image.downsample(factor).astype(np.float32)
    # For 12 bits stored in 16, or floats from 0 to 255, the white level is the next power of two.
    max_value = float(pixels.max())
    white_level = 1 if max_value <= 1 else max(255, 2 ** math.ceil(math.log2(max_value + 1)) - 1)
    return (
        np.atleast_3d(cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA)) / white_level
    )
