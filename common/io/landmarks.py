"""Reading files of corresponding points."""

import csv
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from common.errors import InputError
from common.io.tables import Row, Table, read_table
from common.io.tables.numbers import is_number
from common.io.tables.reading import CODE_FENCE, read_text, split_line
from common.io.tables.workbooks import is_workbook
from common.types import Array, PathLike

LANDMARK_COLUMNS = ("x1", "y1", "x2", "y2")
MAX_NAMED_ROWS = 12  # in one message
LANDMARK_HEADER = re.compile(r'(^|[,;\t|])[ "]*x1[ "]*([,;\t|]|$)', re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """`(n, 4)` points `x1, y1, x2, y2`, with their source and row numbers for messages."""

    points: Array
    source_name: str
    row_numbers: Sequence[int]

    def make_error(self, message: str, *indices: SupportsIndex) -> InputError:
        """Return an error that names the rows at `indices`, or all rows if none is given."""
        numbers = [self.row_numbers[int(index)] for index in indices] or self.row_numbers
        rows = f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:MAX_NAMED_ROWS]))}"
        suffix = " and more" * (len(numbers) > MAX_NAMED_ROWS)
        return InputError(f"{self.source_name}, {rows}{suffix}: {message}")


def load_landmarks(source: PathLike | ArrayLike) -> Landmarks:
    """Read a file of landmarks, or validate an array of them, whose rows are numbered from 1."""
    if isinstance(source, str | os.PathLike):
        return _read_landmark_file(Path(source))
    try:
        points = np.array(source, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"landmarks: expected a path or an (n, 4) array: {error}") from error
    if points.shape[1:] != (4,) or not points.size:
        raise InputError(f"landmarks: expected rows x1, y1, x2, y2, got shape {points.shape}")
    return _validate_finite(Landmarks(points, "landmarks", range(1, len(points) + 1)))


def read_landmarks(path: Path) -> Array:
    """Read FIRE's headerless rows or a table as `(n, 4)` `x1 y1 x2 y2`. Image 1 is fixed."""
    return _read_landmark_file(path).points


def _read_landmark_file(path: Path) -> Landmarks:
    lines = [] if is_workbook(path) else read_text(path).split("\n")
    if is_workbook(path) or any(LANDMARK_HEADER.search(line) for line in lines):
        table = read_table(path, LANDMARK_COLUMNS)
    else:
        table = _parse_headerless_landmarks(path, lines)
    landmarks = table.parse_numbers(LANDMARK_COLUMNS)
    if not len(landmarks):
        raise InputError(f"{path}: it holds no landmarks")
    return _validate_finite(Landmarks(landmarks, str(path), [row.line for row in table.rows]))


def _validate_finite(landmarks: Landmarks) -> Landmarks:
    if len(indices := np.flatnonzero(~np.isfinite(landmarks.points).all(axis=1))):
        raise landmarks.make_error("a coordinate is missing", indices[0])
    return landmarks


def _parse_headerless_landmarks(path: Path, lines: list[str]) -> Table:
    """Parse rows of four numbers, skipping a title and comment lines that start with `# `."""
    table = Table(path, list(LANDMARK_COLUMNS), [], " ")
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith(("# ", CODE_FENCE)):
            continue
        try:
            splits = [split_line(line.rstrip(delimiter), delimiter) for delimiter in ";\t,"]
        except csv.Error as error:
            raise table.make_row_error(
                Row(line_number, []), f"not a row of numbers: {error}"
            ) from error
        # Between spaces, a comma inside a number is its decimal separator.
        if not any(token.endswith(",") for token in line.split()):
            splits.insert(-1, line.split())
        row = Row(line_number, next((cells for cells in splits if len(cells) == 4), []))
        if not line.strip(" \t,;") or tuple(map(str.lower, row.cells)) == LANDMARK_COLUMNS:
            continue
        if row.cells:
            table.rows.append(row)
        elif table.rows or any(sum(map(is_number, cells)) > 1 for cells in splits):
            raise table.make_row_error(row, f"expected four numbers x1 y1 x2 y2, got {line[:60]!r}")
    return table
