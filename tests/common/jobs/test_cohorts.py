import json
import re

import pytest

import sdrn
from common.datasets.visits import read_visits
from common.io.pixel_size import PixelSize
from common.registration.registrar import Registrar
from tests.support.fake_jobs import FakeImage, install_fake_registration
from tests.support.fake_models import predict_zero_field


@pytest.fixture
def registrations(monkeypatch):
    return install_fake_registration(monkeypatch)


@pytest.fixture
def run_series(tmp_path, registrations):
    """Run `series` on rows whose first cell is the number of a fake image."""

    def run(*rows, header="image,patient,laterality,date"):
        for number in (row.partition(",")[0] for row in rows):
            if not (tmp_path / number).exists():
                (tmp_path / number).write_text(number)
        (tmp_path / "visits.csv").write_text("\n".join([header, *rows]))
        results = sdrn.series(tmp_path / "visits.csv", tmp_path / "out", model=predict_zero_field)
        return {int(row["image"]): row for row in results}

    return run


def test_patient_and_laterality_identify_the_eye(tmp_path):
    (tmp_path / "visits.csv").write_text(
        "Patient;Laterality;image;date\n007;OD;a;2020\n007;right;b;2021\n007;o.s.;c;2020\n"
        "007;Left eye;d;2021\n7;R;e;2020\n007;OU;f;2020\n;R;g;2020\n'=A1;L;h;2020\n"
    )
    _, eyes = read_visits(tmp_path / "visits.csv")
    images = {eye[0].eye: "".join(visit.image for visit in eye) for eye in eyes}
    assert images == {"007 R": "ab", "007 L": "cd", "7 R": "e", "": "fg", "=A1 L": "h"}
    assert eyes[3][0].error_message.endswith("right or left as laterality, got 'OU'")
    assert eyes[3][1].error_message.endswith("row 8: the patient is missing")


def test_row_without_eye_joins_named_rows_of_its_patient(tmp_path):
    (tmp_path / "visits.csv").write_text(
        "eye,patient,laterality,image,date\nstudy eye,1,OD,a,2020\n,1,R,b,2021\n"
    )
    assert [visit.eye for visit in read_visits(tmp_path / "visits.csv")[1][0]] == ["study eye"] * 2


def test_table_without_eye_names_both_alternatives(tmp_path):
    (tmp_path / "visits.csv").write_text("patient,image,date\n1,a,2020\n")
    with pytest.raises(sdrn.InputError, match="eye, image, date, or patient, laterality, image"):
        read_visits(tmp_path / "visits.csv")


def test_refused_visit_that_matches_fellow_eye_is_reported(run_series, registrations, tmp_path):
    right = ["0,A,R,2020", "1,A,R,2021", "502,A,R,2022", "900,A,R,2023", "901,B,L,2020"]
    rows = run_series(*right, "500,A,L,2020", "501,A,L,2021")
    assert rows[502]["status"] == rows[900]["status"] == "refused"
    assert rows[502]["reason"].startswith("probably mislabelled")
    assert rows[900]["reason"] == "the vessels don't agree"  # It matches another patient only.
    record = json.loads((tmp_path / "out" / rows[502]["folder"] / "result.json").read_text())
    assert record["reason"] == rows[502]["reason"]

    registrations.clear()
    assert run_series(*right, "500,A,L,2020", "501,A,L,2021") == rows
    assert not registrations
    assert run_series(*right)[502]["reason"] == "the vessels don't agree"


def test_mislabelled_reference_is_reported(run_series):
    rows = run_series("502,A,R,2020", "0,A,R,2021", "500,A,L,2020", "501,A,L,2021")
    assert rows[0]["reason"].startswith("the reference is probably mislabelled")


def test_intermediate_visit_of_same_field_is_preferred(run_series):
    rows = run_series(
        *("0,A,R,2019,macula", "80,A,R,2020,disc", "70,A,R,2021,macula", "150,A,R,2021,disc"),
        header="image,patient,laterality,date,field",
    )
    assert (rows[150]["status"], rows[150]["via"]) == ("registered", "80")


def test_table_calibration_outranks_file_calibration(run_series, monkeypatch, tmp_path):
    monkeypatch.setattr(FakeImage.source, "pixel_size", PixelSize(0.01, 0.01))
    rows = run_series("0,A,2020,0.02", "1,A,2021,", header="image,eye,date,MM_per_px")
    assert [row["mm_per_px"] for row in rows.values()] == ["0.02", 0.01]
    assert (tmp_path / "out/results.csv").read_text().lower().count("mm_per_px") == 1


def test_refusal_despite_landmarks_fails_only_its_visit(run_series, tmp_path):
    (tmp_path / "clicks.csv").write_text("1,1,1,1\n9,1,9,1\n1,9,1,9\n")
    header = "image,eye,date,landmarks"
    rows = run_series("0,A,2020,", "900,A,2021,clicks.csv", "1,A,2022,", header=header)
    assert [row["status"] for row in rows.values()] == ["registered", "refused", "registered"]
    assert rows[900]["reason"] == "the vessels don't agree"


def test_missing_value_markers_are_empty_cells(run_series):
    header = "image,eye,date,landmarks,reference"
    rows = run_series("0,A,2020,NA,NA", "1,A,2021,#N/A,yes", header=header)
    assert [row["status"] for row in rows.values()] == ["registered"] * 2


def test_laterality_corrected_without_its_eye_is_an_error(run_series):
    header = "image,patient,laterality,eye,date"
    rows = run_series("0,A,R,A R,2020", "1,A,OS,A R,2021", "2,A,L,,2021", header=header)
    assert rows[1]["status"] == "error"
    assert "'A R' contradicts the laterality 'OS'" in rows[1]["reason"]
    assert rows[2]["eye"] == "A L"


def test_new_landmarks_redo_the_visits_that_depend_on_them(run_series, registrations, tmp_path):
    (tmp_path / "clicks.csv").write_text("1,1,1,1\n9,1,9,1\n1,9,1,9\n")
    header = "image,eye,date,landmarks"
    rows = ["0,A,2019,", "240,A,2020,", "160,A,2021,", "1,A,2023,"]
    run_series(*rows, "80,A,2022,", header=header)
    registrations.clear()
    assert run_series(*rows, "80,A,2022,clicks.csv", header=header)[240]["via"] == "160"
    assert {(0, 80), (80, 160), (160, 240)} <= set(registrations)
    assert (0, 1) not in registrations
    registrations.clear()
    run_series(*rows, "80,A,2022,clicks.csv", "2,A,2024,", header=header)
    assert list(registrations) == [(0, 2)]


def test_unreadable_intermediate_leaks_no_path(registrations, monkeypatch, tmp_path):
    (tmp_path / "Given Surname").mkdir()
    paths = [tmp_path / "Given Surname" / name for name in ("0", "80", "160")]
    for path in paths:
        path.write_text(path.name)
    sdrn.series(paths[:2], tmp_path / "out", model=predict_zero_field)
    load_image = Registrar.load_image

    def load_other_images(registrar, path):
        if path == paths[1]:
            raise sdrn.InputError(f"{path}: Input/output error")
        return load_image(registrar, path)

    monkeypatch.setattr(Registrar, "load_image", load_other_images)
    rows = sdrn.series(paths, tmp_path / "out", model=predict_zero_field)
    assert rows[2]["reason"] == "another visit: Input/output error"
    for path in (tmp_path / "out").rglob("*.*"):
        assert path.name == "results.csv" or b"Surname" not in path.read_bytes()


@pytest.mark.parametrize("columns", [("a.csv,yes", ","), ("a.csv,", "a.csv,")])
def test_landmarks_of_the_reference_are_an_error_in_its_row(run_series, tmp_path, columns):
    (tmp_path / "a.csv").write_text("x1,y1,x2,y2\n1,1,1,1\n20,1,20,1\n1,20,1,20\n")
    header = "image,eye,date,landmarks,reference"
    for _ in range(2):
        rows = run_series(f"1,A,2020,{columns[0]}", f"2,A,2021,{columns[1]}", header=header)
        assert (rows[1]["status"], rows[2]["status"]) == ("error", "registered")
        assert "reference image, so it cannot have landmarks" in rows[1]["reason"]
    rows = run_series("1,A,2020,,", "2,A,2021,,", header=header)
    assert rows[1]["status"] == "registered"


def test_report_has_a_file_stem_only_as_the_directory_of_images(registrations, tmp_path):
    def read_items(*numbers):
        for number in numbers:
            (tmp_path / f"Smith{number}").write_text(str(number))
        lines = [f"A,Smith{number},{2000 + number}" for number in numbers]
        (tmp_path / "visits.csv").write_text("\n".join(["eye,image,date", *lines]))
        sdrn.series(tmp_path / "visits.csv", tmp_path / "out", model=predict_zero_field)
        page = (tmp_path / "out/report.html").read_text()
        items = json.loads(re.search('application/json">(.*?)</script>', page)[1])["items"]
        assert [item.pop("directory") for item in items] == [f"A/Smith{n}" for n in numbers]
        assert page.count("Smith") == len(numbers)
        return items

    items = read_items(0, 90, 180)
    assert [item["image"] for item in items] == ["Visit 1", "Visit 2", "Visit 3"]
    assert items[2]["metrics"]["via"] == "Visit 2"
    errors = read_items(90, 180)
    assert "no longer listed" in errors[0]["reason"]
    assert [item["link"] for item in errors] == [item["link"] for item in items[1:]]
