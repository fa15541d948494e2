"""Detection of the field of view: the region of an image that shows retina."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from common.geometry.coordinates import rescale_points
from common.geometry.field_of_view import FieldOfView
from common.preprocessing.arithmetic import compute_percentile
from common.preprocessing.morphology import close_mask, dilate_mask, open_mask
from common.preprocessing.panels import detect_layout
from common.preprocessing.resizing import downsample
from common.types import Array, Shape

THUMBNAIL_SIZE = 256  # px: the approximate size of the thumbnail used for detection
DARK_FRACTION = 0.12  # of the range from the black level to the retina's median brightness
MIN_CROP_FRACTION = 0.5  # of the edge pixels show retina in a crop
MAX_SURROUND_FRACTION = 0.25  # of the dark range: the median of a black surround lies below it
MARGIN_TOLERANCE = 0.02  # of the value range: allows for JPEG artifacts on a uniform margin
MARGIN_FRACTION = 0.3  # of the edge pixels must have one color to be detected as a margin
TEXT_SIZE = 7  # thumbnail px: thinner structures are treated as text
MIN_SOLID_FRACTION = 0.5  # of the foreground is thicker than text, unless it is a mesh of vessels
GAP_SIZE = 31  # thumbnail px: the widest gap in such a mesh that is filled
MIN_CONCAVITY_SIZE = 9  # thumbnail px: a dark rim leaves thinner gaps inside the outline
TAB_FRACTION = 0.13  # of the field's width: a narrower protrusion is an orientation tab or a label


class DetectedFields(NamedTuple):
    """The field of view, and how many separate pictures of a retina the image holds."""

    field_of_view: FieldOfView
    field_count: int


def detect_field_of_view(image: Array) -> FieldOfView:
    """Detect the retina in an `(h, w, channels)` image, excluding margins, black areas and text."""
    return detect_fields(image).field_of_view


def detect_fields(image: Array) -> DetectedFields:
    """Like `detect_field_of_view`, with the count. Panels such as a B-scan are left outside."""
    shape = (image.shape[0], image.shape[1])
    foreground, margin, downsample_factor = _segment_thumbnail(image)
    box, field_count = detect_layout(image, foreground, downsample_factor)
    if box is None:
        field_of_view = _fit_outline(foreground, downsample_factor, shape)
        return DetectedFields(_exclude_concavities(field_of_view, margin, foreground), field_count)
    # The other panels would bias the brightness thresholds.
    rows, columns = box
    panel = image[rows, columns]
    foreground, _, panel_factor = _segment_thumbnail(panel)
    field_count = detect_layout(panel, foreground, panel_factor).field_count
    outline = _fit_outline(foreground, panel_factor, (panel.shape[0], panel.shape[1])).outline
    return DetectedFields(FieldOfView(shape, outline + (columns.start, rows.start)), field_count)


def _segment_thumbnail(image: Array) -> tuple[Array, Array, int]:
    """Return a thumbnail's `uint8` foreground without text, its margin, and its scale divisor."""
    downsample_factor = max(1, round(max(image.shape[:2]) / THUMBNAIL_SIZE))
    thumbnail = np.atleast_3d(downsample(image, downsample_factor)).astype(np.float32)
    if _is_line_drawing(thumbnail):
        thumbnail = thumbnail.max() - thumbnail
    margin = _detect_margin(thumbnail)
    candidates = ~margin
    if candidates.any():
        candidates &= _detect_foreground(_compute_channel_maximum(thumbnail), candidates)
    mask = candidates.view(np.uint8)
    foreground = open_mask(mask, TEXT_SIZE)
    if foreground.sum() < MIN_SOLID_FRACTION * mask.sum():
        # OCT angiograms and vessel maps are black between their vessels.
        foreground = open_mask(close_mask(mask, GAP_SIZE), TEXT_SIZE)
    return foreground, margin, downsample_factor


def _is_line_drawing(image: Array) -> bool:
    """Test for thin dark lines on white, as in a vessel map whose background is not black."""
    brightness = _compute_channel_maximum(image)
    lines = (brightness < (1 - MARGIN_TOLERANCE) * brightness.max()).view(np.uint8)
    area = cv2.countNonZero(lines)
    return area < lines.size / 2 and open_mask(lines, TEXT_SIZE).sum() < MIN_SOLID_FRACTION * area


def _fit_outline(foreground: Array, downsample_factor: int, shape: Shape) -> FieldOfView:
    """Return the convex hull of the largest component of a thumbnail's `foreground`."""
    largest = _find_largest_contour(foreground)
    if largest is None or cv2.contourArea(largest) < TEXT_SIZE**2:
        return FieldOfView.from_shape(shape)
    filled = cv2.fillPoly(np.zeros_like(foreground), [largest], 1)
    trimmed = _find_largest_contour(
        open_mask(filled, int(TAB_FRACTION * np.sqrt(cv2.contourArea(largest))) | 1)
    )
    largest = largest if trimmed is None else trimmed
    # Use the pixels' corners, so that a field of view that reaches the edge keeps its last row.
    corners = largest.reshape(-1, 1, 2) + FieldOfView.from_shape((1, 1)).outline
    hull = cv2.convexHull(corners.reshape(-1, 2).astype(np.float32))[:, 0]
    outline = rescale_points(hull.astype(np.float64), downsample_factor)
    return FieldOfView(shape, np.minimum(outline, np.array(shape[::-1]) - 0.5))


def _exclude_concavities(
    field_of_view: FieldOfView, margin: Array, foreground: Array
) -> FieldOfView:
    """Exclude the margin where it reaches into the convex outline, as between a montage's lobes."""
    outside = (margin & (foreground == 0)).view(np.uint8)
    inside = field_of_view.resize((margin.shape[0], margin.shape[1])).make_mask()
    concavities = open_mask(outside & inside, MIN_CONCAVITY_SIZE)
    # A nearly blank image has no field, and its outline is the whole frame.
    if not 0 < concavities.sum() < inside.sum() / 2:
        return field_of_view
    return replace(field_of_view, exclusion_mask=dilate_mask(outside, 2) > 0)


def _find_largest_contour(mask: Array) -> Array | None:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(contours, key=cv2.contourArea, default=None)


def _compute_channel_maximum(image: Array) -> Array:
    return reduce(np.maximum, cv2.split(image))


def _detect_margin(image: Array) -> Array:
    """Return the pixels that have the edge's dominant color and are connected to the edge."""
    edge = _get_edge_pixels(image)
    # Percentiles ignore saturated pixels, which in a dim 16-bit file would make the retina match
    # the margin.
    low, high = (compute_percentile(image[::3, ::3], percent) for percent in (1, 99))
    tolerance = MARGIN_TOLERANCE * (high - low)
    differences = [np.abs(channel[::16, None] - channel) for channel in edge.T.copy()]
    match_fractions = (np.maximum.reduce(differences) <= tolerance / 4).mean(axis=1)
    if match_fractions.max() < MARGIN_FRACTION:
        return np.zeros(image.shape[:2], bool)
    margin_color = edge[::16][match_fractions.argmax()]
    bounds = (margin_color - tolerance).tolist(), (margin_color + tolerance).tolist()
    matches_margin = cv2.inRange(image, *map(tuple, bounds)) & 1
    # Opening removes thin connections between a gray margin and a gray retina.
    matches_margin = cv2.morphologyEx(
        np.pad(matches_margin, 2, constant_values=1), cv2.MORPH_OPEN, np.ones((3, 3))
    )
    cv2.floodFill(matches_margin, None, (0, 0), 2)
    return matches_margin[2:-2, 2:-2] == 2


def _detect_foreground(brightness: Array, candidates: Array) -> Array:
    """Return the pixels clearly above the black level, independent of the exposure."""
    black_level = compute_percentile(brightness, 1)
    values = brightness[candidates]
    retina_level = (
        compute_percentile(values[values >= values.mean() / 2], 50)
        if values.mean() > 0
        else black_level
    )
    # There is no black background: the darkest pixels are retina too.
    if black_level > retina_level / 3:
        return candidates
    dark_range = DARK_FRACTION * (retina_level - black_level)
    foreground = brightness > black_level + dark_range
    if foreground.all() or _get_edge_pixels(foreground & candidates).mean() < MIN_CROP_FRACTION:
        return foreground
    # An aperture's surround is uniform, whereas dark retina in a crop takes every level.
    dark_level = np.median(brightness[~foreground]) - black_level
    if dark_level > MAX_SURROUND_FRACTION * dark_range:
        return brightness > black_level / 2  # leaves out a thin black border
    return foreground


def _get_edge_pixels(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
