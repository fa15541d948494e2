"""The columns of a visit table that only `measure` reads: `mask` and `mm_per_px`."""

import math
from pathlib import Path

from common.errors import InputError
from common.io.pixel_size import MAX_MM_PER_PX, PixelSize
from common.io.tables import MISSING_VALUES, TABLE_SUFFIXES, read_table

MASK_COLUMN = "mask"
CALIBRATION_COLUMN = "mm_per_px"


def read_mask_paths(table_path: Path) -> dict[str, Path]:
    """Return the path that each cell of the `mask` column names, by the cell's text."""
    if table_path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{table_path}: expected a table with the columns eye, image, date, mask")
    table = read_table(table_path, ("image", "date", MASK_COLUMN))
    table.find_column(CALIBRATION_COLUMN)  # It raises if the column is repeated.
    cells = zip(table.get_column(MASK_COLUMN), table.parse_optional_paths(MASK_COLUMN), strict=True)
    return {text: path for text, path in cells if path}


def parse_pixel_size(text: str) -> PixelSize | None:
    """Parse a cell of `mm_per_px`, or return None if it is empty.

    A plausible value is below 1, so a comma can only be the decimal separator.
    """
    if text.lower() in MISSING_VALUES:
        return None
    try:
        value = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if pixel_size := PixelSize.from_mm(value, value):
        return pixel_size
    raise InputError(
        f"expected millimetres above 0 and up to {MAX_MM_PER_PX} as {CALIBRATION_COLUMN}, such as "
        f"0.0065 for 6.5 µm, got {text!r}"
    )
