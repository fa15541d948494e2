"""Files that hold several pictures: an OCT viewer's export, a stereo pair, a contact sheet.

A panel is a region that a gap, a narrow neck or a straight seam separates from the rest. It is en
face if it shows the retina from the front, unlike a B-scan. Lengths are in thumbnail px.
"""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from common.preprocessing.contrast import normalize_local_contrast
from common.preprocessing.morphology import compute_depth, erode_mask, open_mask
from common.preprocessing.ridges import COHERENCE_SIGMA, compute_ridge_orientation
from common.types import Array, Box

MIN_ROUNDNESS = 0.8  # of the enclosing circle: a camera's aperture fills more, even if it is cut
MIN_INSCRIBED_RATIO = 0.6  # of the enclosing radius: a grid of fields has gaps between them
MIN_DIVIDED_ROUNDNESS = 0.89  # for an aperture that a shadow divides; a grid's hull is less round
MIN_PANEL_SIDE = 24  # px
MIN_FIELD_SIDE = 192  # image px: a smaller part is a detail of one field, such as a capillary loop
# Of the inscribed radius. Fields that touch have a narrower neck, and those of a montage a wider.
NECK_FRACTION = 0.45
SEAM_OVERSAMPLING = 4  # samples per px across a seam, which is sharper than any retinal edge
SEAM_STEP_RATIO = 4  # the step across a seam, over the mean step on its smoother side
MIN_SEAM_CONTRAST = 0.03  # of the mean brightness: the steps between JPEG blocks are lower
MIN_SEAM_FRACTION = 0.4  # of the rows must show that step
MAX_CUT_ASPECT_RATIO = 1.4  # a more elongated region is cut across its longer side only
ANALYSIS_WIDTH = 256  # px: the size to which a panel is scaled to look for vessels
# The excess of vertical over horizontal gradient energy, from -1 to 1, that marks a B-scan's
# layers. The second limit applies to a panel that is largely as dark as the vitreous.
MAX_LAYERING, MAX_DARK_LAYERING = 0.6, 0.2
DARK_RATIO = 0.25  # the lower quartile of the brightness over its 95th percentile, without vessels
MIN_RIDGE_COHERENCE = 0.3  # the ridge strength that smoothing keeps: noise 0.22, retinas over 0.35
MIN_OTHER_FRACTION = 0.15  # of an area: a smaller remainder is not a panel of its own
MIN_TILED_FRACTION = 0.9  # of all panels: the area that several fields must cover together
MIN_AREA_RATIO = 0.5  # of the largest field: a smaller one is an inset
MIN_SOLIDITY, MIN_BOX_FRACTION = 0.88, 0.7  # of a field's convex hull, and of its bounding box
MAX_ASPECT_RATIO = 1.8  # of a field: the halves of a square image are more elongated


class Layout(NamedTuple):
    """Either `box` bounds the en-face panels in image px, or they are counted."""

    box: Box | None = None
    field_count: int = 1


def detect_layout(image: Array, foreground: Array, downsample_factor: int) -> Layout:
    """Find the panels of `image`, given the `uint8` foreground of its thumbnail."""
    if not foreground.any() or _is_single_aperture(foreground):
        return Layout()
    brightness = cv2.resize(
        np.atleast_3d(image).sum(axis=2, dtype=np.float32),
        None,
        fx=SEAM_OVERSAMPLING / downsample_factor,
        fy=SEAM_OVERSAMPLING / downsample_factor,
        interpolation=cv2.INTER_AREA if downsample_factor > SEAM_OVERSAMPLING else cv2.INTER_LINEAR,
    )
    brightness = cv2.copyMakeBorder(
        brightness, 0, SEAM_OVERSAMPLING, 0, SEAM_OVERSAMPLING, cv2.BORDER_REPLICATE
    )
    panels = [
        lobe
        for part in _split_at_seams(brightness, foreground)
        for lobe in _split_at_necks(part)
        if min(lobe[_get_bounding_box(lobe)].shape) >= MIN_PANEL_SIDE / 2
    ]
    if len(panels) < 2:
        return Layout()
    fields = [panel for panel in panels if _is_en_face(brightness, panel)]
    sides = [min(field[_get_bounding_box(field)].shape) * downsample_factor for field in fields]
    if max(sides, default=0) < MIN_FIELD_SIDE:
        return Layout()
    areas = np.array([np.count_nonzero(field) for field in fields])
    total_area = sum(map(np.count_nonzero, panels))
    if areas.sum() < (1 - MIN_OTHER_FRACTION) * total_area:
        large_fields = list(compress(fields, areas > MIN_AREA_RATIO / 2 * areas.max()))
        return Layout(_get_bounding_box(np.maximum.reduce(large_fields), downsample_factor))
    is_whole = [
        area >= MIN_AREA_RATIO * areas.max() and _has_field_shape(field)
        for field, area in zip(fields, areas, strict=True)
    ]
    # The stripes of an OCT angiogram resemble seams, but they make unequal parts.
    is_tiled = areas[is_whole].sum() > MIN_TILED_FRACTION * total_area
    return Layout(field_count=int(sum(is_whole)) if is_tiled else 1)


def _is_single_aperture(mask: Array) -> bool:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(np.vstack(contours))
    radius = cv2.minEnclosingCircle(hull)[1]
    roundness = cv2.contourArea(hull) / (np.pi * radius**2)
    return roundness > MIN_DIVIDED_ROUNDNESS or (
        roundness > MIN_ROUNDNESS and compute_depth(mask).max() > MIN_INSCRIBED_RATIO * radius
    )


def _get_bounding_box(mask: Array, scale: int = 1) -> Box:
    left, top, width, height = (scale * length for length in cv2.boundingRect(mask))
    return np.s_[top : top + height, left : left + width]


def _has_field_shape(mask: Array) -> bool:
    """Test for a compact disc or rectangle, unlike a fragment that a shadow leaves."""
    crop = mask[_get_bounding_box(mask)]
    hull_area = cv2.contourArea(cv2.convexHull(cv2.findNonZero(crop)))
    return bool(
        max(crop.shape) < MAX_ASPECT_RATIO * min(crop.shape)
        and crop.sum() > max(MIN_SOLIDITY * hull_area, MIN_BOX_FRACTION * crop.size)
    )


def _split_at_seams(brightness: Array, mask: Array) -> Iterator[Array]:
    """Cut `mask` recursively at its most distinct seam, and yield the parts."""
    rows, columns = _get_bounding_box(mask)
    if min(mask[rows, columns].shape) < MIN_PANEL_SIDE / 2:
        return
    content = brightness[_get_bounding_box(mask, SEAM_OVERSAMPLING)]
    (x_score, x), (y_score, y) = (
        _find_seam(content, mask[rows, columns]),
        _find_seam(content.T, mask[rows, columns].T),
    )
    # A cut along an elongated region would follow a B-scan's layer, or halve two panels at once.
    height, width = content.shape
    x_score *= height < MAX_CUT_ASPECT_RATIO * width
    y_score *= width < MAX_CUT_ASPECT_RATIO * height
    if max(x_score, y_score) < MIN_SEAM_FRACTION:
        yield mask
        return
    y_indices, x_indices = np.ogrid[: mask.shape[0], : mask.shape[1]]
    offsets = x_indices - columns.start - x if x_score >= y_score else y_indices - rows.start - y
    # The seam's own pixel mixes both panels.
    yield from _split_at_seams(brightness, mask & (offsets < 0))
    yield from _split_at_seams(brightness, mask & (offsets > 0))


def _find_seam(brightness: Array, mask: Array) -> tuple[float, int]:
    """Return the largest fraction of rows with a sharp step at one column, and that column."""
    margin = MIN_PANEL_SIDE * SEAM_OVERSAMPLING
    height, width = brightness.shape
    if width <= 2 * margin:
        return 0.0, 0
    # Averaging along the seam suppresses speckle, and the median removes a scan line.
    strips = cv2.resize(brightness, (width, max(1, height // 12)), interpolation=cv2.INTER_AREA)
    strips = np.sort([strips[:, shift : width - 4 + shift] for shift in range(5)], axis=0)[2]
    signed_steps = strips[:, 2:] - strips[:, :-2]
    steps = np.abs(signed_steps)
    side_steps = cv2.blur(steps, (7, 1))
    smoother_side = np.minimum(np.roll(side_steps, 6, axis=1), np.roll(side_steps, -6, axis=1))
    is_step = steps > SEAM_STEP_RATIO * smoother_side + MIN_SEAM_CONTRAST * strips.mean()
    # A thick line, an OCT angiogram's motion stripe and a vessel's shadow in a B-scan have the same
    # brightness on both sides. Noise differs there too, but with a random sign.
    wide_steps = (np.roll(strips, -8, axis=1) - np.roll(strips, 8, axis=1))[:, 1:-1]
    is_step &= wide_steps * np.sign(signed_steps) > steps / 2
    # Between two cut apertures, the seam is shorter than the image.
    coverage = np.repeat(mask.mean(axis=0), SEAM_OVERSAMPLING).clip(0.5)[margin:-margin]
    fractions = is_step.mean(axis=0)[margin - 3 : 3 - margin] / coverage
    return float(fractions.max()), (int(fractions.argmax()) + margin) // SEAM_OVERSAMPLING


def _split_at_necks(mask: Array) -> Iterator[Array]:
    """Yield each connected component, or its lobes and appendages if it has a narrow neck."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        if cv2.contourArea(contour) < MIN_PANEL_SIDE**2:
            continue
        component = cv2.fillPoly(np.zeros_like(mask), [contour], 1)
        # Four fields in a grid enclose background, which must not be filled like a dark lesion.
        enclosed = open_mask(component & ~mask, MIN_PANEL_SIDE // 2 + 1)
        lobes = _find_lobes(component & ~enclosed)
        if len(lobes) < 4:
            lobes = _find_lobes(component)
        appendage = component & ~np.maximum.reduce(lobes)
        has_appendage = appendage.sum() > MIN_OTHER_FRACTION * component.sum()
        if len(lobes) == 1 and not has_appendage:
            yield component
        else:
            yield from (component & lobe for lobe in lobes)
            if has_appendage:
                yield erode_mask(appendage, 2)


def _find_lobes(mask: Array) -> list[Array]:
    """Return the parts that a disc of the neck's radius reaches without passing a neck."""
    depth = compute_depth(mask)
    neck_radius = NECK_FRACTION * depth.max()
    label_count, labels = cv2.connectedComponents((depth > neck_radius).view(np.uint8))
    cores = (labels == label for label in range(1, label_count))
    return [
        cv2.distanceTransform((~core).view(np.uint8), cv2.DIST_L2, 5) <= neck_radius
        for core in cores
        if depth[core].max() > 1.5 * neck_radius
    ]


def _is_en_face(brightness: Array, panel: Array) -> bool:
    """Test whether the panel shows continuous ridges, dark or bright, that are not layers."""
    mask = panel[_get_bounding_box(panel)]
    size = [round(length * ANALYSIS_WIDTH / np.sqrt(mask.size)) for length in mask.shape[::-1]]
    crop = brightness[_get_bounding_box(panel, SEAM_OVERSAMPLING)]
    plane = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    plane /= plane.max() or 1
    mask = erode_mask(cv2.resize(mask, size), 8).astype(np.float32)
    if not mask.any():
        return False
    smoothed = cv2.GaussianBlur(plane, None, 2)
    horizontal, vertical = (
        (cv2.Sobel(smoothed, cv2.CV_32F, *order) ** 2 * mask).sum() for order in ((1, 0), (0, 1))
    )
    layering = (vertical - horizontal) / (vertical + horizontal + 1e-9)
    low, high = np.percentile(
        cv2.medianBlur(cv2.convertScaleAbs(plane, alpha=255), 11)[mask > 0], (25, 95)
    )
    is_dark = low < DARK_RATIO * high
    if layering > (MAX_DARK_LAYERING if is_dark else MAX_LAYERING):
        return False
    contrast = normalize_local_contrast(plane, mask)
    return any(
        (cv2.GaussianBlur(ridges, None, COHERENCE_SIGMA) ** 2).sum()
        > MIN_RIDGE_COHERENCE**2 * (ridges**2).sum() + 1e-3
        for ridges in (compute_ridge_orientation(sign * contrast) for sign in (1, -1))
    )
