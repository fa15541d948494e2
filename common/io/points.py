"""Transforming the points in a table while preserving its other columns."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.geometry.transform import Transform
from common.io.input_frame import InputFrame
from common.io.tables import Table, write_table
from common.types import Array

COORDINATE_COLUMNS = ("x", "y")
INSIDE_COLUMN = "inside"
DECIMALS = 4  # not three: `1,234` could be read as thousands
DECIMAL_POINT_NUMBER = re.compile(r"[+-]?\d+\.\d+")


class MovedPoints(NamedTuple):
    """`(n, 2)` points in the fixed frame, and whether each is inside both fields of view."""

    points: Array
    inside: Array


def move_points(transform: Transform, points: Array) -> MovedPoints:
    moved = transform.map_points(points)
    return MovedPoints(moved, transform.moving.contains(points) & transform.fixed.contains(moved))


def move_table(transform: Transform, table: Table, frame: InputFrame) -> MovedPoints:
    """Transform the table's points. `inside` stays false where it was: those are extrapolated."""
    points = frame.to_image_points(table.parse_numbers(COORDINATE_COLUMNS), transform.moving.shape)
    moved = move_points(transform, points)
    for row_index, (row, cell) in enumerate(
        zip(table.rows, table.get_column(INSIDE_COLUMN), strict=True)
    ):
        if cell.lower() not in ("true", "false", ""):
            raise table.make_row_error(
                row, f"expected true or false as {INSIDE_COLUMN}, got {cell!r}; rename that column"
            )
        moved.inside[row_index] &= cell.lower() != "false"
    return moved


def write_points(path: Path, table: Table, moved: MovedPoints) -> None:
    """Write `table` with new coordinates and `inside`, keeping its delimiter and number format."""
    header = (
        table.header
        if table.find_column(INSIDE_COLUMN) is not None
        else [*table.header, INSIDE_COLUMN]
    )
    column_indices = [table.find_column(name) for name in (*COORDINATE_COLUMNS, INSIDE_COLUMN)]
    decimal_separator = _select_decimal_separator(table)
    rows = []
    for row, point, inside in zip(table.rows, moved.points, moved.inside, strict=True):
        cells = row.cells + [""] * (len(header) - len(row.cells))
        # If one coordinate is missing, both are cleared: the other would appear transformed.
        coordinates = [
            "" if np.isnan(x) else f"{x:z.{DECIMALS}f}".replace(".", decimal_separator)
            for x in point
        ]
        for column_index, text in zip(
            column_indices, [*coordinates, str(inside).lower()], strict=True
        ):
            cells[-1 if column_index is None else column_index] = text
        rows.append(cells)
    delimiter = "\t" if path.suffix.lower() == ".tsv" else table.delimiter
    write_table(path, header, rows, delimiter=delimiter)


def _select_decimal_separator(table: Table) -> str:
    """Return the table's decimal separator.

    Integer coordinates don't determine it. With semicolon delimiters it is then a comma, unless
    another cell contains a decimal point.
    """
    decimal_separator = table.detect_decimal_separator(COORDINATE_COLUMNS)
    cells = (cell.strip() for row in table.rows for cell in row.cells)
    defaults_to_comma = table.delimiter == ";" and not any(
        map(DECIMAL_POINT_NUMBER.fullmatch, cells)
    )
    return "," if defaults_to_comma else decimal_separator
