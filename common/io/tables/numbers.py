"""Parsing a cell as a number, with either decimal separator and with digit grouping."""

import math
import re

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
GROUPED_INTEGER = {
    separator: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{separator}\d{{3}})+") for separator in ".,"
}
MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null")


def parse_number(text: str, separator: str) -> float | None:
    """Parse `text` with the decimal `separator`. Return None if it is not a number."""
    if text.lower() in MISSING_VALUES:
        return math.nan
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", text).replace("−", "-")
    thousands_separator = "," if separator == "." else "."
    integer_part, separator_text, fraction = text.partition(separator)
    if GROUPED_INTEGER[thousands_separator].fullmatch(integer_part):
        integer_part = integer_part.replace(thousands_separator, "")
    if thousands_separator in integer_part + fraction:
        return None
    text = integer_part + ("." if separator_text else "") + fraction
    return float(text) if NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal separator. An empty cell is not."""
    values = (parse_number(text.strip(), separator) for separator in ".,")
    return any(value is not None and not math.isnan(value) for value in values)
