from pathlib import Path

import numpy as np
import pytest

from common.errors import InputError
from common.io.tables import read_table, write_table


@pytest.fixture
def load_table(tmp_path):
    def write_and_read(content, required=("x", "y")):
        path = tmp_path / "Study" / "t.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, required)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1456.5,-12\n3,0.25\n",
        "\ufeffx,y\r\n1456.5,-12\r\n3,0.25",
        "x,y\r1456.5,-12\r3,0.25\r",
        "X ; Y\n1456,5 ; -12\n3 ; 0,25\n",
        "name\ty\tx\na, b\t-12\t1456,5\nc\t0,25\t3\n",
        'x,y\n"1456,5",-12\n3,"0,25"\n',
        'x,y\n"1,456.5",-12\n3,.25\n',
        "x;y\n1.456,5;-12\n3;0,25\n",
        "x;y\n1\u00a0456,5;−12\n+3;2,5E-1\n",
        "sep=;\nLesions, by x and y;;\n;;\nx;y;\n1456.5;-12;\n;;\n\n3;0.25;\n;;\n",
        "x,y\n1456.5,-12\nx,y\n3,0.25\n",
        'x,y,note\n1456.5,-12,"two\nlines"\n3,0.25\n',
        "```csv\nx,y\n1456.5,-12\n3,0.25\n```\n",
    ],
)
def test_numbers_are_parsed_in_every_dialect(load_table, text):
    assert load_table(text).parse_numbers(("x", "y")).tolist() == [[1456.5, -12], [3, 0.25]]


def test_missing_number_is_nan_and_keeps_its_row(load_table):
    numbers = load_table("x,y\n,1\n2,N/A\n3\n").parse_numbers(("x", "y"))
    np.testing.assert_array_equal(numbers, [[np.nan, 1], [2, np.nan], [3, np.nan]])


def test_ambiguous_decimal_separator_is_resolved_from_context(load_table):
    assert load_table("x;y\n1,234;5,5\n").parse_numbers(("x", "y")).tolist() == [[1.234, 5.5]]
    assert load_table("x,y\n1.234,5\n").parse_numbers(("x", "y")).tolist() == [[1.234, 5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;y\n1;2\n1,234;5\n", "row 3: '1,234' could be a fraction or thousands"),
        ("x;y\n1.234;5\n", "row 2: '1.234' could be a fraction or thousands"),
        ("title\n\nx,y\n1,5,2,5\n", "row 4: 4 cells under a header of 2"),
        ("x;y\n1.5;2\n3;4,5\n", "row 3: expected a number as y, got '4,5'"),
        ("x,y\n#DIV/0!,2\n", "row 2: expected a number as x, got '#DIV/0!'"),
        ("x,y\n1e999,2\n", "row 2: expected a number as x, got '1e999'"),
        ('x,y\n1,"2\n3,4\n', "row 2: a quotation mark is opened and never closed"),
        ("x,y,X\n1,2,3\n", "the column x appears 2 times"),
        ("x,z\n1,2\n", "expected a header with the columns x, y"),
        ("", "expected a header with the columns x, y"),
        ("x,y,é\n".encode("cp1252"), 'not UTF-8 text; save it as "CSV UTF-8"'),
        ("x,y\n".encode("utf-16"), "not UTF-8 text"),
        ("x,y\n".encode("utf-16-le"), "not UTF-8 text"),
    ],
)
def test_invalid_table_error_names_row_and_cause(load_table, content, message):
    with pytest.raises(InputError, match=f"t.csv[,:] {message}"):
        load_table(content).parse_numbers(("x", "y"))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("eyes/é 1.jpg", "eyes/é 1.jpg"),
        (".\\eyes\\new.jpg ", "eyes/new.jpg"),
        ('"""eyes\\a.jpg"""', "eyes/a.jpg"),
        ("/photos/a.jpg", "/photos/a.jpg"),
        ("C:\\Users\\me\\study\\eyes\\a.jpg", "eyes/a.jpg"),
        ("\\\\server\\Study\\a.jpg", "a.jpg"),
    ],
)
def test_paths_are_relative_to_the_table(load_table, tmp_path, cell, expected):
    paths = load_table(f"image,eye\n{cell},1\n,2\n", ["image"]).parse_paths("image")
    assert paths == [tmp_path / "Study" / expected, None]


def test_unrelated_windows_path_is_unchanged(load_table):
    assert load_table("image\nD:\\other\\a.jpg\n", ["image"]).parse_paths("image") == [
        Path("D:/other/a.jpg")
    ]


def test_multiline_path_is_rejected(load_table):
    with pytest.raises(InputError, match="row 2: image runs over several lines"):
        load_table('image\n"a.jpg\nb.jpg"\n', ["image"]).parse_paths("image")


def test_write_table_escapes_formulas_but_not_negative_numbers(tmp_path):
    rows = [["=1+1", -1.5, "-2,5"], ["@é", None, "a;b"], ["\udce9.jpg", 0, ""]]
    write_table(tmp_path / "t.csv", ["+name", "x", "y"], rows, delimiter=";")
    lines = (tmp_path / "t.csv").read_text(encoding="utf-8").splitlines()
    assert lines == ["'+name;x;y", "'=1+1;-1.5;-2,5", '\'@é;;"a;b"', "\\udce9.jpg;0;"]
