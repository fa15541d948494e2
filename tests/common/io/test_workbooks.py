from datetime import datetime

import pytest
from openpyxl import Workbook

from common.datasets.pairs import read_pairs
from common.datasets.visits import read_visits
from common.errors import InputError
from common.io.landmarks import read_landmarks
from common.io.tables import write_table


def write_workbook(path, *sheets):
    workbook = Workbook()
    workbook.active.append(["Notes on this study"])
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_workbook_of_visits_keeps_dates_names_and_row_numbers(tmp_path):
    rows = [["Title"], [], ["Eye", "Image", "Date"], [7, "b.png", datetime(2024, 2, 1)]]
    rows += [[7, "a.png", datetime(2024, 1, 2, 9, 30)], [], [7, "c.png", "soon"]]
    _, (visits,) = read_visits(write_workbook(tmp_path / "visits.xlsx", rows))
    assert [(visit.eye, visit.image, visit.date) for visit in visits[:2]] == [
        ("7", "a.png", "2024-01-02 09:30:00"),
        ("7", "b.png", "2024-02-01"),
    ]
    assert "row 7: expected a date" in visits[2].error_message


def test_workbook_of_landmarks_keeps_three_decimals(tmp_path):
    rows = [["x1", "y1", "x2", "y2"], [1.234, 2, 3, 4]]
    assert read_landmarks(write_workbook(tmp_path / "a.xlsx", rows)).tolist() == rows[1:]


def test_workbook_errors_name_their_cause(tmp_path):
    rows, path = [["fixed", "moving"], ["a.png", "b.png"]], tmp_path / "pairs.xlsx"
    assert read_pairs(write_workbook(path, rows))[0].moving == tmp_path / "b.png"
    with pytest.raises(InputError, match="the sheets 'Sheet1' and 'Sheet2' each have"):
        read_pairs(write_workbook(path, rows, rows))
    with pytest.raises(InputError, match="expected a header with the columns fixed, moving"):
        read_pairs(write_workbook(path))
    with pytest.raises(InputError, match="a table is written as text"):
        write_table(path, ["x"], [])
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a readable workbook"):
        read_pairs(path)
