"""IUWT segmentation for any camera, with lengths relative to the field of view's width."""

from dataclasses import dataclass

import cv2
import numpy as np

from common.geometry.coordinates import rescale_points
from common.preprocessing.contrast import fill_outside
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.morphology import erode_mask
from common.preprocessing.polarity import normalize_vessel_polarity
from common.preprocessing.vessels import BACKGROUND_LEVEL
from common.types import Array
from fundusnet import iuwt
from fundusnet.cca import remove_small_components

# Without a vessel this long, as a fraction of the field's width, the darkest pixels are only noise.
MIN_EXTENT_FRACTION = 0.2
MIN_CONTRAST = 0.0015  # of twice the mean brightness: weaker responses are rounding or shading
BORDER_RADIUS = 12  # px within which shading leaves a ring in the response
EDGE_LEVEL = 128  # the level set's value at a vessel's edge


@dataclass(frozen=True)
class SegmentationConfig:
    """Segmentation parameters. Areas are in px at `width`.

    The defaults lie on the plateau of CHASE_DB1's Dice: see `benchmarks/accuracy/segmentation.py`.
    """

    width: int = 560  # px across the field, at which wavelet levels 2 and 3 are taken
    vessel_fraction: float = 0.15
    min_object_area: int = 150
    min_hole_area: int = 20


DEFAULT_CONFIG = SegmentationConfig()


def segment_image(image: PreprocessedImage, config: SegmentationConfig = DEFAULT_CONFIG) -> Array:
    """Return the vessels of `image`, as booleans at the source image's size."""
    level_set, scale = _compute_level_set(image, config)
    origin = rescale_points(image.to_working(np.zeros(2)), scale)
    matrix = np.column_stack([np.eye(2) * scale * image.scale, origin])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(level_set, matrix, image.source.shape[::-1], flags=flags) >= EDGE_LEVEL


def compute_binary_vessel_image(image: PreprocessedImage) -> Array:
    """Return the vessel map at the working size, white on a dim field of view."""
    level_set, _ = _compute_level_set(image, DEFAULT_CONFIG)
    vessels = cv2.resize(level_set, image.green.shape[::-1]) >= EDGE_LEVEL
    return np.maximum(vessels, BACKGROUND_LEVEL * image.mask)


def _compute_level_set(image: PreprocessedImage, config: SegmentationConfig) -> tuple[Array, Array]:
    """Return a uint8 level set of the vessels, and its `(sx, sy)` scale from the working size.

    It crosses `EDGE_LEVEL` at vessel edges, and upsamples without a binary map's aliasing.
    """
    working_size = np.flip(image.green.shape)
    size = np.rint(working_size * config.width / image.working_width).astype(int)
    green, mask = (
        cv2.resize(plane, size.tolist(), interpolation=cv2.INTER_AREA)
        for plane in (fill_outside(normalize_vessel_polarity(image).green, image.mask), image.mask)
    )
    inside, response = mask > 0.5, iuwt.compute_response(green)
    threshold = iuwt.compute_threshold(response, inside, config.vessel_fraction)
    vessels = remove_small_components(
        inside & (response < threshold),
        min_object_area=config.min_object_area,
        min_hole_area=config.min_hole_area,
    )
    interior_vessels = vessels & (erode_mask(inside.view(np.uint8), BORDER_RADIUS) > 0)
    if (
        threshold > -MIN_CONTRAST
        or _compute_longest_extent(interior_vessels) < MIN_EXTENT_FRACTION * config.width
    ):
        return np.zeros(vessels.shape, np.uint8), size / working_size
    level_set = EDGE_LEVEL + (response / threshold - 1) * EDGE_LEVEL / 4
    level_set = np.where(
        vessels, level_set.clip(EDGE_LEVEL + 4, 255), level_set.clip(0, EDGE_LEVEL - 4)
    )
    return level_set.astype(np.uint8), size / working_size


def _compute_longest_extent(vessels: Array) -> float:
    boxes = cv2.connectedComponentsWithStats(vessels.view(np.uint8))[2][1:]
    return float(np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]).max(initial=0))
