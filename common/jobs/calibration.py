"""Selecting the pixel size with which an eye's areas are converted to millimetres."""

import math
from collections.abc import Mapping, Sequence

from common.datasets.mask_columns import CALIBRATION_COLUMN, parse_pixel_size
from common.datasets.visits import Visit
from common.io.pixel_size import PixelSize
from common.log import logger

CALIBRATION_TOLERANCE = 0.01  # the relative difference from a file's own above which to warn


def select_pixel_size(
    visits: Sequence[Visit], reference: Visit, metrics: Mapping[str, float]
) -> PixelSize | None:
    """Return the reference's calibration from the table, or else its file's, from `metrics`."""
    file_size = None
    if side := metrics.get(CALIBRATION_COLUMN):
        file_size = PixelSize(metrics.get("mm_per_px_x", side), metrics.get("mm_per_px_y", side))
    table_size = parse_pixel_size(reference.get_cell(CALIBRATION_COLUMN))
    if table_size and file_size:
        if math.isclose(table_size.x, file_size.mm_per_px, rel_tol=CALIBRATION_TOLERANCE):
            aspect = math.sqrt(file_size.x / file_size.y)
            return PixelSize(table_size.x * aspect, table_size.y / aspect)
        logger.warning(
            f"{reference.eye}: using the table's {CALIBRATION_COLUMN} {table_size.x:g}, although "
            f"the reference file has {file_size.mm_per_px:g}"
        )
    if not (table_size or file_size) and any(item.get_cell(CALIBRATION_COLUMN) for item in visits):
        logger.warning(
            f"{reference.eye}: no millimetres, because the reference of {reference.date} has no "
            f"{CALIBRATION_COLUMN}; another visit's has a different magnification"
        )
    return table_size or file_size
