"""Writing a table as delimited text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.io.tables.formulas import escape_formula
from common.io.tables.workbooks import is_workbook


def write_table(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]], *, delimiter: str = ","
) -> None:
    """Write UTF-8, prefixing an apostrophe to text that a spreadsheet would run as a formula."""
    if is_workbook(path):
        raise InputError(f"{path.name}: a table is written as text; use the suffix .csv or .tsv")
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(escape_formula, header))
        writer.writerows(map(escape_formula, row) for row in rows)
