"""Reading the cells of a spreadsheet's workbook as text."""

from pathlib import Path

from common.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet, by the sheet's name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    rows_by_sheet = {}
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for metadata in workbook.sheets_metadata:
                if metadata.visible == SheetVisibleEnum.Visible:
                    sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                    rows = sheet.to_python(skip_empty_area=False)
                    rows_by_sheet[metadata.name] = [list(map(_format_cell, row)) for row in rows]
    except CalamineError as error:
        raise InputError(f"{path}: not a readable workbook: {error}") from error
    return rows_by_sheet


def _format_cell(value: object) -> str:
    """Return a cell's text. A workbook stores every number as a float, the name `7` included."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
