"""Reading tables as spreadsheets save them, and writing tables without formula injection."""

from common.io.tables.numbers import MISSING_VALUES
from common.io.tables.reading import TABLE_SUFFIXES, read_table
from common.io.tables.table import Row, Table, normalize_column_name
from common.io.tables.writing import write_table

__all__ = [
    "MISSING_VALUES",
    "TABLE_SUFFIXES",
    "Row",
    "Table",
    "normalize_column_name",
    "read_table",
    "write_table",
]
