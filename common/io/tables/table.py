"""A table in memory, whose columns are parsed as text, paths or numbers."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.errors import InputError
from common.filenames import make_unique_names
from common.io.tables.formulas import unescape_cell
from common.io.tables.numbers import MISSING_VALUES, parse_number
from common.types import Array

WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")  # a drive letter or a UNC path


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """A header and rows of equal length. Columns are looked up by lowercase name."""

    path: Path
    header: list[str]
    rows: list[Row]
    delimiter: str

    def find_column(self, column: str) -> int | None:
        indices = [
            index for index, name in enumerate(self.header) if normalize_column_name(name) == column
        ]
        if len(indices) > 1:
            raise InputError(f"{self.path}: the column {column} appears {len(indices)} times")
        return indices[0] if indices else None

    def get_column(self, name: str) -> list[str]:
        """Return each row's stripped text. All values are empty if the column doesn't exist."""
        index = self.find_column(name)
        return ["" if index is None else unescape_cell(row.cells[index]) for row in self.rows]

    def get_other_cells(self, excluded: Sequence[str]) -> list[dict[str, str]]:
        """Return each row's text by column, as the header spells it, without `excluded` columns."""
        indices = [
            index
            for index, name in enumerate(self.header)
            if normalize_column_name(name) not in excluded
        ]
        names = make_unique_names(
            self.header[index].strip() or f"column_{index + 1}" for index in indices
        )
        columns = list(zip(names, indices, strict=True))
        return [
            {name: unescape_cell(row.cells[index]) for name, index in columns} for row in self.rows
        ]

    def parse_paths(self, name: str) -> list[Path | None]:
        """Parse a column of paths relative to the table. Backslashes work on every platform."""
        cells = [cell.strip('"').replace("\\", "/") for cell in self.get_column(name)]
        for row, cell in zip(self.rows, cells, strict=True):
            if "\n" in cell:
                raise self.make_row_error(
                    row, f"{name} runs over several lines; check its quotation marks"
                )
        return [_resolve_path(cell, self.path.parent) if cell else None for cell in cells]

    def parse_optional_paths(self, name: str) -> list[Path | None]:
        """Like `parse_paths`, but `NA` and the other `MISSING_VALUES` are empty cells."""
        cells = zip(self.get_column(name), self.parse_paths(name), strict=True)
        return [None if text.lower() in MISSING_VALUES else path for text, path in cells]

    def parse_numbers(self, names: Sequence[str]) -> Array:
        """Parse the columns `names` as `(row_count, len(names))`, with NaN for a missing value."""
        columns = [self.get_column(name) for name in names]
        separator = self.detect_decimal_separator(names)
        values = np.empty((len(self.rows), len(names)))
        for row_index, row in enumerate(self.rows):
            for column_index, name in enumerate(names):
                cell = columns[column_index][row_index]
                if (value := parse_number(cell, separator)) is None:
                    raise self.make_row_error(row, f"expected a number as {name}, got {cell!r}")
                values[row_index, column_index] = value
        return values

    def detect_decimal_separator(self, names: Sequence[str]) -> str:
        """Return "." or ",". `1,234` is ambiguous, so another cell must determine the result."""
        ambiguous_cells = []
        for name in names:
            for row, cell in zip(self.rows, self.get_column(name), strict=True):
                valid_separators = [
                    separator for separator in ".," if parse_number(cell, separator) is not None
                ]
                if len(valid_separators) == 1:
                    return valid_separators[0]
                # With comma or tab delimiters, every program writes a fraction as `1.234`.
                if valid_separators and ("," in cell or ("." in cell and self.delimiter == ";")):
                    ambiguous_cells.append((row, cell))
        if ambiguous_cells:
            row, cell = ambiguous_cells[0]
            raise self.make_row_error(
                row,
                f"{cell!r} could be a fraction or thousands; save the numbers without "
                "thousands separators, and with other than three decimals",
            )
        return "."

    def make_row_error(self, row: Row, cause: str) -> InputError:
        return InputError(f"{self.path}, row {row.line}: {cause}")


def normalize_column_name(name: str) -> str:
    """Return the name by which a column is looked up: `Mm per px` gives `mm_per_px`."""
    return "_".join(name.lower().replace("-", " ").split())


def _resolve_path(cell: str, directory: Path) -> Path:
    """Resolve `cell` against the table's `directory`.

    An absolute Windows path that doesn't exist but contains the name of `directory` is rebased onto
    it, so that the table still works after the directory is copied to another machine.
    """
    if not WINDOWS_ROOT.match(cell) or os.path.lexists(cell):
        return directory / cell
    parts, directory_name = cell.split("/"), directory.resolve().name.lower()
    matching_indices = [
        index for index, part in enumerate(parts[:-1]) if part.lower() == directory_name
    ]
    return (
        directory.joinpath(*parts[matching_indices[0] + 1 :])
        if len(matching_indices) == 1
        else Path(cell)
    )
