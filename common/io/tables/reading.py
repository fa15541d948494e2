"""Finding a table's header, delimiter and rows in a file, as spreadsheets save it."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.filesystem import translate_os_errors
from common.io.tables.table import Row, Table, normalize_column_name
from common.io.tables.workbooks import WORKBOOK_SUFFIXES, is_workbook, read_sheets
from common.log import logger
from common.types import PathLike

# These distinguish a table argument from an image.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
LARGE_ROW_COUNT = 10_000  # From this size, preparing the rows takes long enough to be announced.
MAX_BYTES = 2**28
DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 50  # the last line on which a header may follow a title
CODE_FENCE = "```"  # around a table that was copied from a chat or a wiki


def read_table(path: PathLike, *required: Sequence[str]) -> Table:
    """Read the rows below the first line that names every column of one `required` list."""
    path = Path(path)
    if is_workbook(path):
        return _read_workbook(path, required)
    lines = io.StringIO(read_text(path)).readlines()
    _log_large_table(len(lines))
    try:
        for header_index, line in enumerate(lines[:MAX_HEADER_LINE]):
            splits = {candidate: split_line(line, candidate) for candidate in DELIMITERS}
            delimiter = max(
                splits, key=lambda key: (_has_columns(splits[key], required), len(splits[key]))
            )
            if _has_columns(splits[delimiter], required):
                return _parse_table(path, lines, header_index, delimiter)
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table: {error}") from error
    raise InputError(
        f"{path}: expected a header with the columns {_format_columns(required)}, "
        "separated by commas, semicolons or tabs"
    )


def read_text(path: PathLike) -> str:
    with translate_os_errors(path):
        _validate_size(Path(path))
        error_message = f'{path}: not UTF-8 text; save it as "CSV UTF-8"'
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(error_message) from error
    if "\0" in text:  # A null byte is valid UTF-8, but not in text files or paths.
        raise InputError(error_message)
    return text


def split_line(line: str, delimiter: str) -> list[str]:
    return next(_create_reader([line], delimiter), [])


def _validate_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a table may hold at most {MAX_BYTES >> 20} MB")


def _log_large_table(line_count: int) -> None:
    if line_count >= LARGE_ROW_COUNT:
        logger.info(f"Reading a table of {line_count:,} lines.")


def _read_workbook(path: Path, required: Sequence[Sequence[str]]) -> Table:
    """Read the one visible sheet that has the `required` columns."""
    with translate_os_errors(path):
        _validate_size(path)
        rows_by_sheet = read_sheets(path)
    tables = {}
    for name, rows in rows_by_sheet.items():
        _log_large_table(len(rows))
        for header_index, header in enumerate(rows[:MAX_HEADER_LINE]):
            if _has_columns(header, required):
                data_rows = [
                    Row(line, cells)
                    for line, cells in enumerate(rows[header_index + 1 :], header_index + 2)
                    if "".join(cells).strip() and cells != header
                ]
                tables[name] = Table(path, header, data_rows, ",")
                break
    if len(tables) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(map(repr, tables))} each have the columns "
            f"{_format_columns(required)}; save one of them as its own file"
        )
    if not tables:
        raise InputError(f"{path}: expected a header with the columns {_format_columns(required)}")
    return tables.popitem()[1]


def _parse_table(path: Path, lines: list[str], header_index: int, delimiter: str) -> Table:
    reader = _create_reader(lines[header_index:], delimiter)
    header = next(reader)
    while not header[-1].strip():
        header.pop()
    table = Table(path, header, [], delimiter)
    previous_line = reader.line_num
    for cells in reader:
        row = Row(header_index + previous_line + 1, (cells + [""] * len(header))[: len(header)])
        line_count, previous_line = reader.line_num - previous_line, reader.line_num
        if (
            line_count > 1
            and "".join(lines[row.line - 1 : header_index + previous_line]).count('"') % 2
        ):
            raise table.make_row_error(row, "a quotation mark is opened and never closed")
        if any(cell.strip() for cell in cells[len(header) :]):
            raise table.make_row_error(
                row,
                f"{len(cells)} cells under a header of {len(header)}; name every column, and put "
                f"quotes around a value that holds {delimiter!r}",
            )
        if "".join(cells).strip() not in ("", CODE_FENCE) and row.cells != header:
            table.rows.append(row)
    return table


def _create_reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _has_columns(cells: list[str], required: Sequence[Sequence[str]]) -> bool:
    names = set(map(normalize_column_name, cells))
    return any(names.issuperset(columns) for columns in required)


def _format_columns(required: Sequence[Sequence[str]]) -> str:
    return ", or ".join(map(", ".join, required))
