"""Escaping text that a spreadsheet would run as a formula, and reversing that."""

from typing import Any

from common.io.tables.numbers import NUMBER

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_PREFIXES):
        return cell if NUMBER.fullmatch(cell.strip().replace(",", ".")) else "'" + cell
    return cell


def unescape_cell(cell: str) -> str:
    """Return the stripped text, without the apostrophe that `escape_formula` adds."""
    text = cell.strip()
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_PREFIXES) else text
