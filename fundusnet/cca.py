"""Connected component analysis, which removes the small artifacts of a warped vessel map."""

import cv2
import numpy as np

from common.types import Array

THRESHOLD = 20 / 255
MIN_OBJECT_AREA = 20  # px at 512
MIN_HOLE_AREA = 5  # px at 512


def remove_small_components(binary: Array, *, min_object_area: int, min_hole_area: int) -> Array:
    """Remove objects below `min_object_area` px, then fill holes below `min_hole_area` px."""
    return ~_select_large_components(
        ~_select_large_components(binary, min_object_area, connectivity=8),
        min_hole_area,
        connectivity=4,
    )


def postprocess_vessel_map(moved: Array) -> Array:
    """Apply the paper's last step to a warped 0-1 vessel map."""
    foreground = moved > THRESHOLD
    cleaned = remove_small_components(
        foreground, min_object_area=MIN_OBJECT_AREA, min_hole_area=MIN_HOLE_AREA
    )
    return np.where(foreground, moved, 1) * cleaned


def _select_large_components(binary: Array, min_area: int, *, connectivity: int) -> Array:
    if min_area <= 1:
        return binary
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(
        binary.astype(np.uint8), connectivity=connectivity
    )
    is_large = statistics[:, cv2.CC_STAT_AREA] >= min_area
    is_large[0] = False
    return is_large.take(labels)
