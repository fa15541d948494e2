"""Eyelids, and other obstructions that cover the field of view from its rim.

An obstruction is told from a lesion by four signs together: it borders the rim about as far as it
borders the retina, it ends at an edge, it is not the color of blood, and no vessel crosses it.
Lengths are in px of an image whose field of view is 176 px wide.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import cv2
import numpy as np

from common.preprocessing.arithmetic import compute_length
from common.preprocessing.contrast import blur_gaussian
from common.preprocessing.morphology import compute_depth, dilate_mask, erode_mask, open_mask
from common.types import Array

RIM_WIDTH = 3  # px that the aperture's own edge affects
LOG_OFFSET = 0.08  # of the mean brightness: keeps the logarithm of dark noise smooth
EDGE_THRESHOLDS = (0.12, 0.06, 0.03)  # gradients of the log brightness, per px
MIN_EDGE_GRADIENT = 0.06  # along the margin: shadows and haze fade in more slowly
MIN_EDGE_LENGTH = 30  # px of the margin must have that gradient without a gap
MIN_EDGE_RATIO = 5  # the margin's gradient over the region's, unless the region is much brighter
MIN_SEED_FRACTION, MIN_AREA_FRACTION, MAX_AREA_FRACTION = 0.004, 0.015, 0.7  # of the field
MIN_DEPTH = 13  # px from the rim: a thinner crescent is the aperture's usual flare
MIN_SPAN = 70  # px: an eyelid of that depth spans 90, and an optic cup at the rim spans less
MIN_RIM_RATIO = 0.75  # the border with the rim over that with the retina: a lesion's is far lower
NEAR_BAND, FAR_BAND = (2.5, 11.5), (11, 22)  # px from the margin, where the colors are compared
# Steps of the log brightness across the margin, in the channel that changes most.
MIN_BRIGHT_STEP, MIN_FLARE_STEP, MIN_DARK_STEP = 0.15, 0.7, 0.5
MIN_GRAY_DARK_STEP = 1.1  # without color, blood and nonperfusion resemble any lighter shadow
MIN_BLOOD_REDNESS = 1.15  # red over green, relative to the adjacent retina
MAX_VESSEL_RATIO = 0.25  # the 95th percentile of the ridge strength, over the retina's
PASS_COUNT = 2  # a second pass finds an obstruction that reaches the rim behind the first


def detect_eyelids(
    image: Array, mask: Array, is_gray: bool, get_ridge_strength: Callable[[], Array]
) -> Array:
    """Return a `uint8` mask of the obstructions in a gray or RGB image with a mean of 1."""
    colors = np.atleast_3d(cv2.medianBlur(image, 5))
    gradient = reduce(cv2.max, cv2.split(compute_length(*compute_log_gradients(colors))))
    eyelids, depth = np.zeros_like(mask), compute_depth(mask)
    field = (depth > RIM_WIDTH).view(np.uint8)
    if not _has_edge_from_rim((gradient > MIN_EDGE_GRADIENT) & (depth > MIN_DEPTH / 2), depth):
        return eyelids
    area = cv2.countNonZero(field)
    for _ in range(PASS_COUNT):
        previous_area = cv2.countNonZero(eyelids)
        for threshold in EDGE_THRESHOLDS:
            for region in _generate_rim_regions(gradient < threshold, field & ~eyelids, area):
                retina = field & ~eyelids & ~region
                if (
                    cv2.countNonZero(retina) > (1 - MAX_AREA_FRACTION) * area
                    and depth[region > 0].max() > MIN_DEPTH
                    and 2 * cv2.minEnclosingCircle(cv2.findNonZero(region))[1] > MIN_SPAN
                    and _has_eyelid_margin(region, retina, colors, gradient, is_gray)
                    and _lacks_vessels(region, retina, get_ridge_strength())
                ):
                    eyelids |= region
        if cv2.countNonZero(eyelids) == previous_area:
            break
    # The regions end at the middle of their edge, and short of the rim.
    return dilate_mask(eyelids, 2) | (dilate_mask(eyelids, 2 * RIM_WIDTH) & ~field)


def compute_log_gradients(image: Array) -> list[Array]:
    """Return the x and y derivatives of the smoothed log brightness, per px."""
    smoothed = blur_gaussian(cv2.log(image + LOG_OFFSET), 1)
    return [cv2.Sobel(smoothed, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]


def _has_edge_from_rim(is_edge: Array, depth: Array) -> bool:
    """Test for a long edge that reaches the periphery. Most photographs have none."""
    contours, _ = cv2.findContours(is_edge.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return any(
        len(contour) > 2 * MIN_EDGE_LENGTH and depth[*contour[:, 0, ::-1].T].min() < 2 * MIN_DEPTH
        for contour in contours
    )


def _generate_rim_regions(is_smooth: Array, field: Array, area: int) -> Iterator[Array]:
    """Yield each smooth region, grown to the middle of its edges, with all that it cuts off."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(
        is_smooth.view(np.uint8) & field, connectivity=4
    )
    is_seed = statistics[:, cv2.CC_STAT_AREA] > MIN_SEED_FRACTION * area
    is_seed[0] = False
    if is_seed.sum() < 2:
        return
    _, nearest = cv2.distanceTransformWithLabels((~is_seed[labels]).view(np.uint8), cv2.DIST_L2, 3)
    for label in np.unique(nearest[(field & ~erode_mask(field, 1)) > 0]):
        region = (nearest == label).view(np.uint8) & field
        if cv2.countNonZero(region) > MAX_AREA_FRACTION * area:
            continue
        _, parts, statistics, _ = cv2.connectedComponentsWithStats(open_mask(field & ~region, 3))
        if len(statistics) > 1:
            retina = parts == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
            region = open_mask(field & ~retina, 3)
            if cv2.countNonZero(region) > MIN_AREA_FRACTION * area:
                yield region


def _has_eyelid_margin(
    region: Array, retina: Array, colors: Array, gradient: Array, is_gray: bool
) -> bool:
    """Test the shape of the region's border, its sharpness, and the change of color across it."""
    border = dilate_mask(region, 2) & ~region
    margin = (border & retina) > 0
    margin_length = np.count_nonzero(margin)
    if not margin_length or border.sum() - margin_length < MIN_RIM_RATIO * margin_length:
        return False
    edge_gradient = np.median(gradient[margin])
    if edge_gradient < MIN_EDGE_GRADIENT:
        return False
    inside, outside, distant = (
        _compute_band_color(colors, side, other, distances)
        for side, other, distances in (
            (region, retina, NEAR_BAND),
            (retina, region, NEAR_BAND),
            (retina, region, FAR_BAND),
        )
    )
    if inside is None or outside is None or distant is None:
        return False
    steps, distant_steps = (
        np.log((inside + LOG_OFFSET) / (x + LOG_OFFSET)) for x in (outside, distant)
    )
    # The retina is alike on both sides of a wide vessel.
    if np.abs(distant_steps).max() < MIN_BRIGHT_STEP:
        return False
    if steps.max() > MIN_FLARE_STEP:
        return True
    if edge_gradient < MIN_EDGE_RATIO * np.median(gradient[region > 0]):
        return False
    if is_gray:
        return bool(steps.max() > MIN_BRIGHT_STEP or steps.min() < -MIN_GRAY_DARK_STEP)
    ratios = (inside + LOG_OFFSET / 4) / (outside + LOG_OFFSET / 4)
    is_blood = steps[1] < 0 and ratios[0] > MIN_BLOOD_REDNESS * ratios[1]
    return not is_blood and bool(steps.max() > MIN_BRIGHT_STEP or steps.min() < -MIN_DARK_STEP)


def _compute_band_color(
    colors: Array, side: Array, other: Array, distances: tuple[float, float]
) -> Array | None:
    """Return the median color of `side` within `distances` of `other`, or None if it has none."""
    distance = cv2.distanceTransform(1 - other, cv2.DIST_L2, 5)
    band = (side > 0) & (distance > distances[0]) & (distance < distances[1])
    return np.median(colors[band], axis=0) if band.any() else None


def _lacks_vessels(region: Array, retina: Array, ridge_strength: Array) -> bool:
    inside, outside = (ridge_strength[erode_mask(part, 3) > 0] for part in (region, retina))
    if not (inside.size and outside.size):
        return False
    return bool(np.percentile(inside, 95) < MAX_VESSEL_RATIO * np.percentile(outside, 95))
