import pytest

from common.datasets.grouping import find_connected_components
from common.datasets.pairs import Pair, read_pairs
from common.errors import InputError
from common.io.landmarks import read_landmarks


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return tmp_path / "t.csv"

    return write_text


def test_read_pairs_parses_spreadsheet_export(write_csv, tmp_path):
    path = write_csv(
        "\ufeffVisits, fixed and moving;;\r\n\r\nMoving;FIXED;Pair;Eye;Category;Points;Note\r\n"
        "v2\\é.jpg;v1\\a b.jpg;007;left;S;p.txt;ok\r\n;;;\r\nd.png;c.png\r\n"
    )
    files = [tmp_path / name for name in ("v1/a b.jpg", "v2/é.jpg", "p.txt", "c.png", "d.png")]
    assert read_pairs(path) == [
        Pair("007", files[0], files[1], "S", "left", files[2], f"{path}, row 4"),
        Pair("2", files[3], files[4], location=f"{path}, row 6", is_named=False),
    ]


def test_missing_image_fails_only_its_row(write_csv, tmp_path):
    complete, without_fixed, without_moving = read_pairs(write_csv("fixed,moving\na,b\n,b\na,\n"))
    assert complete.get_image_paths() == (tmp_path / "a", tmp_path / "b")
    with pytest.raises(InputError, match="row 3: the fixed image is missing"):
        without_fixed.get_image_paths()
    with pytest.raises(InputError, match="row 4: the moving image is missing"):
        without_moving.get_image_paths()


def test_source_without_pairs_is_rejected(write_csv, tmp_path):
    with pytest.raises(InputError, match="the table has no rows"):
        read_pairs(write_csv("fixed,moving\n"))
    with pytest.raises(InputError, match="expected a table of pairs, or FIRE's directory"):
        read_pairs(tmp_path)
    with pytest.raises(InputError, match="absent.csv: No such file"):
        read_pairs(tmp_path / "absent.csv")


def test_fire_pairs_sharing_an_image_have_same_eye(tmp_path):
    images = tmp_path / "FIRE" / "Images"
    images.mkdir(parents=True)
    for name, contents in {"A01": "ab", "P06": "cd", "P33": "ef", "S01": "gb"}.items():
        for number, content in enumerate(contents, 1):
            (images / f"{name}_{number}.jpg").write_text(content)
    pairs = read_pairs(tmp_path)
    assert pairs == read_pairs(tmp_path / "FIRE")
    assert [pair.category for pair in pairs] == list("APPS")
    assert [pair.eye for pair in pairs] == ["A01", "P06", "P06", "A01"]
    assert pairs[3].get_image_paths() == (images / "S01_1.jpg", images / "S01_2.jpg")
    assert pairs[3].points == images.parent / "Ground Truth" / "control_points_S01_1_2.txt"


def test_later_item_merges_two_components():
    assert find_connected_components(["ab", "cd", "e", "db"]) == [0, 0, 2, 0]


@pytest.mark.parametrize(
    "text",
    [
        "100.5 200.5 300.5 400\n1 2 3 4\n",
        "\ufeff  100.5   200.5\t300.5 400 \r\n\r\n1 2 3 4",
        "100,5 200,5 300,5 400\n1 2 3 4\n",
        "100,5;200,5;300,5;400;\n;;;\n1;2;3;4;\n",
        "100,5\t200,5\t300,5\t400\n1\t2\t3\t4\n",
        "100.5, 200.5, 300.5, 400\n1, 2, 3, 4\n",
        '"100,5","200,5","300,5","400"\n"1","2","3","4"\n',
        "sep=,\nVisit 2,,,\n100.5,200.5,300.5,400\n# checked\n1,2,3,4\n",
        "X1 Y1 X2 Y2\n100.5 200.5 300.5 400\n1 2 3 4\n",
        "# x1 y1 x2 y2\n1.005e+02 2.005e+02 3.005e+02 4e+02\n1 2 3 4\n",
        "Landmarks\nid;X2;Y2;X1;Y1\na;300,5;400;100,5;200,5\nb;3;4;1;2\n",
    ],
)
def test_landmarks_are_parsed_in_every_dialect(write_csv, text):
    assert read_landmarks(write_csv(text)).tolist() == [[100.5, 200.5, 300.5, 400], [1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n1 2 3 4\n", "row 1: expected four numbers x1 y1 x2 y2, got '1 2 3'"),
        ("1 2 3 4\n0 1 2 3 4\n", "row 2: expected four numbers"),
        ("1 2 3 4\nend\n", "row 2: expected four numbers"),
        ("x2 y2 x1 y1\n1 2 3 4\n", "row 1: expected a number as x1, got 'x2'"),
        ("#DIV/0!,2,3,4\n1,2,3,4\n", "row 1: expected a number as x1"),
        ("1,2,3,4\n,2,3,4\n", "row 2: a coordinate is missing"),
        ("x1,y1,x2\n1,2,3\n", "expected a header with the columns x1, y1, x2, y2"),
        ("\n", "it holds no landmarks"),
    ],
)
def test_invalid_landmarks_error_names_row(write_csv, text, message):
    with pytest.raises(InputError, match=f"t.csv[,:] {message}"):
        read_landmarks(write_csv(text))
