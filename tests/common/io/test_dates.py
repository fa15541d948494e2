from datetime import datetime
from pathlib import Path

import pytest

from common.errors import InputError
from common.io.dates import read_dates
from common.io.tables import Row, Table


def parse_dates(*cells):
    rows = [Row(line, [cell]) for line, cell in enumerate(cells, 2)]
    return read_dates(Table(Path("visits.csv"), ["date"], rows, ","), "date")


@pytest.mark.parametrize(
    "cells",
    [
        ("2023-02-01", "2024-01-31"),
        ("2023/2/1", "2024.01.31"),
        ("20230201", "2024年1月31日"),
        ("01/02/2023", "31/01/2024"),
        ("2/1/23", "1/31/24"),
        ("1.2.2023", "31. 1. 2024"),
        ("Wed, 01-02-2023", "31-01-2024 00:00"),
        ("1 Feb 2023", "January 31st, 2024"),
        ("01-Feb-23", "31JAN2024"),
        ("2023.02", "20240131T0000"),
        ("00:00 01/02/2023", "12:00 AM, 31/01/2024"),
        ("44958", "45322"),
        ("February 2023", "2024-01-31T00:00:00Z"),
    ],
)
def test_common_date_formats_are_parsed(cells):
    assert parse_dates(*cells) == [datetime(2023, 2, 1), datetime(2024, 1, 31)]


def test_time_of_day_is_preserved():
    assert parse_dates("1/31/2024 2:05 PM") == [datetime(2024, 1, 31, 14, 5)]


@pytest.mark.parametrize(
    "cell", ["", "soon", "3", "Jan 5", "2024-13-01", "31/02/2024", "010224", "01,02,2024", "2021.1"]
)
def test_invalid_date_fails_only_its_row(cell):
    assert parse_dates(cell, "2024-01-31") == [None, datetime(2024, 1, 31)]


@pytest.mark.parametrize("cell", ["01/02/2024", "01.02.2024", "15-01-24"])
def test_ambiguous_date_error_names_row_and_column(cell):
    with pytest.raises(InputError, match="row 3: in the column date, day and month can't be told"):
        parse_dates("2024-01-31", cell)


def test_mixed_date_orders_are_rejected():
    with pytest.raises(InputError, match="column date mixes .*'31/01/2024' and '01/31/2024'"):
        parse_dates("31/01/2024", "01/31/2024")


@pytest.mark.parametrize(
    "cells",
    [
        ("19/11/25", "21/03/15", "24/01/08"),
        ("19.11.25", "21.03.15", "24.01.08"),
        ("19-Nov-25", "21-Mar-15", "24-Jan-08"),
        ("19 November 25", "21MAR15"),
    ],
)
def test_column_with_two_past_readings_is_rejected_with_both(cells):
    with pytest.raises(InputError, match=r"2025-11-19 \(day first\) or 2019-11-25 \(year first\)"):
        parse_dates(*cells)


@pytest.mark.parametrize(
    ("cells", "order"),
    [(("19/11/25", "24/01/31"), "year first"), (("25-Nov-19", "31-Jan-24"), "day first")],
)
def test_only_reading_without_future_date_is_used_and_stated(cells, order, caplog, monkeypatch):
    monkeypatch.setattr("common.io.dates.CLOCK_TOLERANCE", datetime(2027, 1, 1) - datetime.now())
    assert parse_dates(*cells) == [datetime(2019, 11, 25), datetime(2024, 1, 31)]
    assert f"is read {order}: {cells[0]!r} is 2019-11-25" in caplog.text


def test_future_date_does_not_settle_day_and_month():
    with pytest.raises(InputError, match="day and month can't be told apart"):
        parse_dates(f"01/12/{datetime.now().year}")
