"""Parsing a column of dates in the formats that people and spreadsheets use."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from common.errors import InputError
from common.io.tables import Table
from common.log import logger

# Three numbers without a leading four-digit year, with an optional weekday and time.
NUMERIC_DATE = re.compile(r"([^\d]*)(\d\d?) ?([-/. ]) ?(\d\d?) ?[-/. ] ?(\d{4}|\d\d)(?!\d)(.*)")
YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.:年] ?(\d\d?) ?[-/.:月] ?(\d\d?)[日.]?(.*)")
YEAR_AND_MONTH = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d)")
TIME_FIRST = re.compile(r"(\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?),? (.+)", re.IGNORECASE)
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Formats that dateutil parses unambiguously: a month name, or digits in year, month, day order.
UNAMBIGUOUS_DATE = re.compile(
    rf".*({'|'.join(MONTH_NAMES)}).*|\d{{4}}|\d{{8}}([T ].+|\d{{4}}|\d{{6}})?",
    re.IGNORECASE,
)
# A month's name between two numbers, either of which may be the year.
NAMED_MONTH_DATE = re.compile(
    r"([^\d]*)(\d\d?)[-/. ]*([a-z]{3})[a-z]*[-/., ]*(\d{4}|\d\d)(?![\d:])(.*)", re.IGNORECASE
)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
WEEKDAY = re.compile(r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?", re.IGNORECASE)
SERIAL_DATE = re.compile(r"\d{5}([.,]\d+)?")  # a spreadsheet's day count, from 1927 onward
SERIAL_EPOCH = datetime(1899, 12, 30)
COMPACT_DATE_LENGTHS = (4, 8, 12, 14)  # YYYY, YYYYMMDD, and the latter with HHMM or HHMMSS
VALID_YEARS = range(1900, 2200)
DATE_ORDERS = ("day first", "month first", "year first")
CLOCK_TOLERANCE = timedelta(days=1)  # A visit of today may be dated in another time zone.

Readings = dict[str, datetime | None]  # A cell's date in each of `DATE_ORDERS`.


def read_dates(table: Table, column: str) -> list[datetime | None]:
    """Return each row's date, or None where the cell is not a date.

    The whole column uses one order of day, month and year. It is the only one in which every date
    is valid, or else the only one of those in which no date is in the future.
    """
    cells = table.get_column(column)
    # Both mappings have one item for each distinct cell that is a date.
    conventional: dict[str, Readings] = {}
    readings: dict[str, Readings] = {}
    for cell in dict.fromkeys(cells):
        if any((candidates := _parse_readings(cell, any_year_first=False)).values()):
            conventional[cell] = candidates
            extended = _parse_readings(cell, any_year_first=True)
            readings[cell] = extended if any(extended.values()) else candidates
    _validate_day_and_month(table, column, conventional)
    order = _select_order(table, column, readings)
    return [readings[cell][order] if cell in readings else None for cell in cells]


def _list_valid_orders(table: Table, column: str, readings: dict[str, Readings]) -> list[str]:
    """Return the orders in which every cell is a date. Raise `InputError` if there is none."""
    if orders := [
        order for order in DATE_ORDERS if all(dates[order] for dates in readings.values())
    ]:
        return orders
    cell_by_valid_orders = {
        tuple(map(bool, dates.values())): cell for cell, dates in readings.items()
    }
    examples = " and ".join(
        repr(cell) for is_valid, cell in cell_by_valid_orders.items() if not all(is_valid)
    )
    raise InputError(
        f"{table.path}: the column {column} mixes orders of day and month ({examples}); "
        "write dates as 2024-01-31"
    )


def _find_ambiguous_cell(readings: dict[str, Readings], orders: Sequence[str]) -> str | None:
    """Return the first cell whose date differs between `orders`."""
    for cell, dates in readings.items():
        if len({dates[order] for order in orders}) > 1:
            return cell
    return None


def _make_ambiguity_error(
    table: Table, column: str, cell: str, dates: Readings, orders: Sequence[str], fields: str
) -> InputError:
    order_by_date = {dates[order]: order for order in reversed(orders)}
    choices = " or ".join(
        f"{date:%Y-%m-%d} ({order})" for date, order in reversed(order_by_date.items())
    )
    return table.make_row_error(
        table.rows[table.get_column(column).index(cell)],
        f"in the column {column}, {fields} can't be told apart ({cell!r}): it may be {choices}; "
        "write dates as 2024-01-31",
    )


def _validate_day_and_month(table: Table, column: str, readings: dict[str, Readings]) -> None:
    """Reject a column such as `01/02/2024`, whose readings are too close for the clock to judge."""
    orders = _list_valid_orders(table, column, readings)
    if cell := _find_ambiguous_cell(readings, orders):
        raise _make_ambiguity_error(table, column, cell, readings[cell], orders, "day and month")


def _select_order(table: Table, column: str, readings: dict[str, Readings]) -> str:
    """Return the column's only plausible order, and log it if the cells could have another."""
    valid_orders = _list_valid_orders(table, column, readings)
    latest_date = datetime.now() + CLOCK_TOLERANCE
    ambiguous_readings = [dates for dates in readings.values() if len(set(dates.values())) > 1]
    orders = [
        order
        for order in valid_orders
        if all((dates[order] or latest_date) <= latest_date for dates in ambiguous_readings)
    ] or valid_orders
    if cell := _find_ambiguous_cell(readings, orders):
        raise _make_ambiguity_error(table, column, cell, readings[cell], orders, "day and year")
    uncertain_cell = _find_ambiguous_cell(readings, valid_orders)
    if cell := uncertain_cell or _find_ambiguous_cell(readings, DATE_ORDERS):
        message = (
            f"The column {column} is read {orders[0]}: "
            f"{cell!r} is {readings[cell][orders[0]]:%Y-%m-%d}."
        )
        if uncertain_cell:
            logger.warning(f"{message} The other order gives a date in the future.")
        else:
            logger.info(message)
    return orders[0]


def _parse_readings(cell: str, *, any_year_first: bool) -> Readings:
    """Parse `cell` in each order. Without `any_year_first`, only `24-01-31` leads with a year."""
    if ISO_DATE.fullmatch(cell):  # This is 100 times faster than dateutil.
        with suppress(ValueError):
            date = datetime.fromisoformat(cell)
            return dict.fromkeys(DATE_ORDERS, date if date.year in VALID_YEARS else None)
    return {order: _parse_date(cell, order, any_year_first) for order in DATE_ORDERS}


def _parse_date(cell: str, order: str, any_year_first: bool) -> datetime | None:
    from dateutil import parser

    text = " ".join(unicodedata.normalize("NFKC", cell).lstrip("'").split())
    text = re.sub("[\u2010-\u2015\u2212]", "-", text)
    if SERIAL_DATE.fullmatch(text):
        return SERIAL_EPOCH + timedelta(float(text.replace(",", ".")))
    if text.isdigit() and len(text) not in COMPACT_DATE_LENGTHS:
        return None
    try:
        text = _rewrite_as_iso(text, order, any_year_first)
        # Parsing with two default years detects text that contains no year.
        first, second = (
            parser.parse(text, default=datetime(year, 1, 1), ignoretz=True) for year in (2000, 2004)
        )
    except ValueError, OverflowError:
        return None
    return first if first == second and first.year in VALID_YEARS else None


def _rewrite_as_iso(text: str, order: str, any_year_first: bool) -> str:
    """Rewrite a numeric date in ISO 8601 format, because dateutil would guess the field order."""
    if regex_match := TIME_FIRST.fullmatch(text):
        text = f"{regex_match[2]} {regex_match[1]}"
    if regex_match := YEAR_AND_MONTH.fullmatch(text):
        year, month, day, time_suffix = regex_match["year"], regex_match["month"], "1", ""
    elif regex_match := YEAR_FIRST.fullmatch(text):
        year, month, day, time_suffix = regex_match.groups()
    elif (regex_match := NUMERIC_DATE.fullmatch(text)) and WEEKDAY.fullmatch(regex_match[1]):
        _, day, separator, month, year, time_suffix = regex_match.groups()
        if order == "month first":
            day, month = month, day
        elif order == "year first":
            if len(year) > 2 or (len(day) < 2 if any_year_first else separator != "-"):
                raise ValueError(f"expected a year-first date such as 24-01-31, got {text!r}")
            day, year = year, day
    elif (
        any_year_first
        and (regex_match := NAMED_MONTH_DATE.fullmatch(text))
        and WEEKDAY.fullmatch(regex_match[1])
        and regex_match[3].lower() in MONTH_NAMES
    ):
        _, day, month_name, year, time_suffix = regex_match.groups()
        month = str(MONTH_NAMES.index(month_name.lower()) + 1)
        if order == "year first":
            if len(year) > 2 or len(day) < 2:
                raise ValueError(f"expected a year-first date such as 24-Jan-31, got {text!r}")
            day, year = year, day
    elif UNAMBIGUOUS_DATE.fullmatch(text):
        return text
    else:
        raise ValueError(f"unknown date format: {text!r}")
    date = datetime.strptime(f"{year}-{month}-{day}", f"%{'Y' if len(year) > 2 else 'y'}-%m-%d")
    return date.date().isoformat() + time_suffix
