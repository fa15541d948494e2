"""Overlays for reviewing an alignment, in which coinciding vessels appear white."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from common.geometry.transform import Transform
from common.models.method import Method
from common.preprocessing.contrast import fill_nan
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.vessels import compute_vessel_image
from common.registration.area_change import compute_area_change
from common.registration.fitting import convert_to_working_transform
from common.registration.result import RegisteredPair, RegistrationResult
from common.report.change_map import apply_diverging_colormap
from common.types import Array

CAPTION_HEIGHT = 36  # px
ERROR_RANGE_PX = 2  # working px: about the width of a fine vessel
ERROR_COLORMAP = cv2.COLORMAP_VIRIDIS
AREA_CHANGE_RANGE = 1.25  # the factor, and its reciprocal, at which the colors saturate
AREA_CHANGE_COLORS = ((30, 90, 200), (235, 235, 235), (200, 30, 30))  # shrunk, unchanged, enlarged
DISC_OUTLINE_COLOR = (0, 150, 0)


def compose_green_magenta(fixed: Array, moved: Array) -> Array:
    """Combine two images in [0, 1] into uint8 RGB, with `fixed` green and `moved` magenta."""
    green, magenta = (
        cv2.convertScaleAbs(np.clip(image, 0, 1, dtype=np.float32), alpha=255)
        for image in (fixed, moved)
    )
    return cv2.merge([magenta, green, magenta])


def render_overlay(pair: RegisteredPair, method: Method) -> Array:
    """Return RGB panels side by side: the vessels before and after, the error, the area change."""
    fixed, moving, result = pair
    panels = render_before_and_after(fixed, moving, result.transform, method.compute_vessel_image)
    if result.error_map:
        panels.append(render_error_panel(fixed, result.error_map.cell_errors))
    if result.transform.global_grid:
        panels.append(render_area_change_panel(fixed, result))
    return np.hstack(panels)


def get_overlay_layout(pair: RegisteredPair) -> dict[str, Any]:
    """Return what the report needs in order to draw a panel of the overlay in the fixed frame.

    `panels` names them from left to right. `bounds` is the `x, y, width, height` that each covers
    below its caption, in source px from the fixed image's top-left corner.
    """
    fixed, _, result = pair
    is_present = {"error": result.error_map, "area_change": result.transform.global_grid}
    start, end = fixed.to_source(np.array([(0, 0), np.flip(fixed.green.shape)]) - 0.5) + 0.5
    return {
        "panels": ["before", "after", *(name for name, value in is_present.items() if value)],
        "bounds": np.round([*start, *(end - start)], 2).tolist(),
        "error_range_px": round(ERROR_RANGE_PX / fixed.scale, 2),
    }


def sample_error_colors(count: int = 9) -> list[list[int]]:
    """Return evenly spaced RGB colors of the error panel, from no error to its full range."""
    return _apply_error_colormap(np.linspace(0, 255, count).astype(np.uint8)[None])[0].tolist()


def render_before_and_after(
    fixed: PreprocessedImage,
    moving: PreprocessedImage,
    transform: Transform,
    compute_vessels: Callable[[PreprocessedImage], Array],
) -> list[Array]:
    """Return two captioned panels. The first aligns only the centers of the fields of view."""
    shift = (
        np.flip(moving.working_field_of_view.shape) - np.flip(fixed.working_field_of_view.shape)
    ) / 2
    centering_transform = Transform.from_function(
        fixed.working_field_of_view,
        moving.working_field_of_view,
        lambda points: points + shift,
        cells=(1, 1),
    )
    fixed_vessels, moving_vessels = compute_vessels(fixed), compute_vessels(moving)
    working_transform = convert_to_working_transform(fixed, moving, transform)
    return [
        add_caption(
            compose_green_magenta(fixed_vessels, centering_transform.warp(moving_vessels)),
            "Before: fixed green, moving magenta",
        ),
        add_caption(
            compose_green_magenta(fixed_vessels, working_transform.warp(moving_vessels)),
            "After: white where they agree"
            if transform.verified
            else "After, UNVERIFIED: fitted to landmarks alone",
        ),
    ]


def add_caption(image: Array, caption: str) -> Array:
    """Return the uint8 RGB `image` with `caption` in a strip above it."""
    panel = cv2.copyMakeBorder(image, CAPTION_HEIGHT, 0, 0, 0, cv2.BORDER_CONSTANT)
    origin = (10, CAPTION_HEIGHT - 12)
    white = (255, 255, 255)
    font = cv2.FONT_HERSHEY_SIMPLEX
    (unit_width, _), _ = cv2.getTextSize(caption, font, 1, 1)
    scale = min(0.6, (panel.shape[1] - 20) / unit_width)
    return cv2.putText(panel, caption, origin, font, scale, white, 1, cv2.LINE_AA)


def render_error_panel(fixed: PreprocessedImage, cell_errors: Array) -> Array:
    """Return a color map of `cell_errors`, in working px, with the vessels drawn over it."""
    size = fixed.green.shape[::-1]
    normalized_errors = np.clip(fill_nan(cell_errors) / ERROR_RANGE_PX, 0, 1)
    levels = cv2.resize(cv2.convertScaleAbs(normalized_errors, alpha=255), size)
    valid_mask = cv2.resize(np.isfinite(cell_errors).astype(np.float32), size) > 0.5
    image = _draw_vessels(_apply_error_colormap(levels), fixed, valid_mask)
    error_range_px = ERROR_RANGE_PX / fixed.scale
    return add_caption(
        image, f"Estimated error: purple 0 px, yellow {error_range_px:.1f} px or more"
    )


def render_area_change_panel(fixed: PreprocessedImage, result: RegistrationResult) -> Array:
    """Return a color map of the network's local area change, with the rigid disc's outline."""
    area_change = compute_area_change(result.transform)
    # The map's values lie on the corners of the transform's cells, which tile the source image.
    corners = fixed.to_working(np.array([(0, 0), np.flip(result.transform.fixed.shape)]) - 0.5)
    spacing = (corners[1] - corners[0]) / (np.flip(area_change.shape) - 1)
    matrix, size = np.column_stack([np.diag(spacing), corners[0]]), fixed.green.shape[::-1]
    levels = np.nan_to_num(np.log(area_change) / np.log(AREA_CHANGE_RANGE))
    colors = apply_diverging_colormap(levels, AREA_CHANGE_COLORS)
    valid_mask = cv2.warpAffine(np.isfinite(area_change).astype(np.float32), matrix, size) > 0.5
    image = _draw_vessels(cv2.warpAffine(colors, matrix, size), fixed, valid_mask)
    caption = f"Area change: blue 1/{AREA_CHANGE_RANGE}, red {AREA_CHANGE_RANGE}"
    if result.disc_outline is not None:
        outline = np.rint(fixed.to_working(result.disc_outline)).astype(np.int32)
        cv2.polylines(image, [outline], True, DISC_OUTLINE_COLOR, 2, cv2.LINE_AA)
        caption += "; green: disc, kept whole"
    return add_caption(image, caption)


def _apply_error_colormap(levels: Array) -> Array:
    return cv2.cvtColor(cv2.applyColorMap(levels, ERROR_COLORMAP), cv2.COLOR_BGR2RGB)


def _draw_vessels(colors: Array, image: PreprocessedImage, valid_mask: Array) -> Array:
    """Darken the uint8 RGB `colors` along the vessels, and set them to black outside the mask."""
    brightness = valid_mask * (1 - 0.6 * compute_vessel_image(image))
    levels = cv2.convertScaleAbs(brightness, alpha=255)
    return cv2.multiply(colors, cv2.merge([levels] * 3), scale=1 / 255)
