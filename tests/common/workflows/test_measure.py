"""`measure`, with a fake registration in which an image holds its magnification in percent.

An odd magnification gives an unverified result.
"""

import csv
import json
import os
import runpy
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import sdrn
from common.errors import InputError, RegistrationError
from common.geometry.transform import Transform
from common.io.encoding import write_image
from common.registration.registrar import Registrar
from common.registration.result import RegisteredPair, RegistrationResult
from sdrn.__main__ import main
from tests.support.fake_jobs import FIELD_OF_VIEW, SHAPE, install_fake_registration
from tests.support.fake_models import predict_zero_field

DATES = ("2020-01-01", "2024-01-01", "2028-01-01")  # four years of 365.25 days apart


@pytest.fixture
def registrations(monkeypatch):
    registrations = install_fake_registration(monkeypatch)

    def register(_, fixed, moving, landmarks=None):
        registrations[fixed.number, moving.number] += 1
        scale = moving.number / fixed.number
        if not 0.4 < scale < 2.5:
            raise RegistrationError("the vessels don't agree")
        transform = Transform.from_function(FIELD_OF_VIEW, FIELD_OF_VIEW, lambda xy: xy * scale)
        transform = transform.with_global_fit(transform.grid)
        metrics = {"overlap_share": 1, "vessel_agreement": 1, "verified": moving.number % 2 == 0}
        return RegisteredPair(fixed, moving, RegistrationResult(moving.source, transform, metrics))

    monkeypatch.setattr(Registrar, "register", register)
    return registrations


@pytest.fixture
def run_study(registrations, tmp_path):
    """Write and measure visits `(magnification, date, mask)`. A number is a square's side."""

    def run(visits, *, mm_per_px="0.1", function=sdrn.measure, **options):
        lines = ["eye;image;date;Mask;Mm per px"]
        for index, (magnification, date, mask) in enumerate(visits):
            (tmp_path / f"v{index}.img").write_text(str(magnification))
            if isinstance(mask, int):
                mask = np.pad(np.ones((mask, mask), np.uint8), (2, SHAPE[0] - 2 - mask))
            if isinstance(mask, np.ndarray):
                write_image(tmp_path / f"secret{index}.png", mask)
                mask = f"secret{index}.png"
            lines.append(f"=A;v{index}.img;{date};{mask};{mm_per_px if index == 0 else ''}")
        (tmp_path / "visits.csv").write_text("\n".join(lines))
        options = {"model": predict_zero_field, "no_images": True} | options
        return function(tmp_path / "visits.csv", tmp_path / "study", **options)

    return run


def get_column(rows, name):
    return [row[name] for row in rows]


def test_tables_have_the_documented_columns_and_values(run_study, tmp_path):
    study = run_study(zip((100, 200, 50), DATES, (2, 8, 3), strict=True), mm_per_px="0,1")
    assert get_column(study.areas, "area_px") == [4, 16, 36]
    assert get_column(study.areas, "days") == [0, 1461, 2922]
    assert (tmp_path / "study/areas.csv").read_text().splitlines()[:2] == [
        "eye,date,days,folder,label,area_px,area_mm2,lesion_count,new_count,resolved_count,"
        "outside_overlap_fraction",
        f"'=A,2020-01-01,0,{study.results[0]['folder']},1,4.0,0.04,1,,,0.0",
    ]
    assert (tmp_path / "study/growth.csv").read_text().splitlines() == [
        "eye,label,visit_count,years,growth_mm2_per_year,sqrt_growth_mm_per_year,growth_px_per_year",
        "'=A,1,3,8.0,0.04,0.05,4.0",
    ]


def test_masks_of_one_date_are_averaged(run_study):
    visits = [(100, DATES[0], 2), (100, f"{DATES[0]} 10:30", 4), (100, DATES[1], 6)]
    (growth,) = run_study(visits, mm_per_px="").growth
    assert (growth["visit_count"], growth["growth_px_per_year"]) == (2, (36 - 10) / 4)
    assert growth["growth_mm2_per_year"] is growth["sqrt_growth_mm_per_year"] is None


def test_empty_mask_is_zero_and_missing_mask_is_no_measurement(run_study):
    study = run_study([(100, DATES[0], 4), (100, DATES[1], ""), (100, DATES[2], 0)])
    assert get_column(study.results, "measurement") == ["measured", "no mask", "measured"]
    assert get_column(study.areas, "area_px") == [16, 0]
    assert get_column(study.areas, "resolved_count") == [None, 1]


def test_single_empty_mask_has_an_area_and_no_slope(run_study):
    study = run_study([(100, DATES[0], ""), (100, DATES[1], 0)], no_images=False)
    assert [(row["label"], row["area_px"], row["days"]) for row in study.areas] == [("1", 0, 1461)]
    assert get_column(study.growth, "growth_px_per_year") == [None]


@pytest.mark.parametrize(
    ("visit", "status", "reason"),
    [
        ((100, DATES[1], np.ones((40, 90), np.uint8)), "error", "secret1.png is 90x40 px"),
        ((100, DATES[1], "secret.png"), "error", "secret.png: No such file"),
        ((100, DATES[1], "visits.csv"), "error", "not an image"),
        ((100, "", 3), "not registered", "expected a date"),
        ((9999, DATES[1], 3), "not registered", "vessels don't agree"),
    ],
)
def test_bad_visit_fails_only_its_row(visit, status, reason, run_study, tmp_path):
    study = run_study([(100, DATES[0], 2), visit, (100, DATES[2], 6)])
    (row,) = (row for row in study.results if row["image"] == "v1.img")
    assert row["measurement"] == status
    assert reason in row["reason"]
    assert get_column(study.growth, "growth_px_per_year") == [4]
    for path in (tmp_path / "study").rglob("*.*"):
        assert path.name == "results.csv" or b"secret" not in path.read_bytes()


@pytest.mark.parametrize("text", ["6.5", "0", "-0.01", "1,234", "six"])
def test_implausible_calibration_leaves_millimetres_empty(text, run_study):
    study = run_study([(100, DATES[0], 2), (100, DATES[1], 4)], mm_per_px=text)
    assert get_column(study.areas, "area_mm2") == [None, None]
    assert repr(text) in study.results[0]["reason"]


def test_visit_registered_through_another_is_scaled_by_both_steps(run_study):
    study = run_study(zip((100, 200, 400), DATES, (2, 4, 8), strict=True))
    assert study.results[2]["via"] == "v1.img"
    assert get_column(study.areas, "area_px") == [4, 4, 4]


def test_masks_added_to_a_finished_series_register_nothing(run_study, registrations):
    run_study([(100, DATES[0], ""), (110, DATES[1], "")], function=sdrn.series)
    registrations.clear()
    assert len(run_study([(100, DATES[0], 2), (110, DATES[1], 4)]).areas) == 2
    assert not registrations


def test_transform_without_global_fit_is_registered_again(run_study, registrations, tmp_path):
    visits = list(zip((100, 200, 50), DATES, (2, 4, 1), strict=True))
    path = tmp_path / "study" / run_study(visits).results[1]["folder"] / "transform.npz"
    replace(Transform.load(path), global_grid=None).save(path)
    registrations.clear()
    assert get_column(run_study(visits).areas, "area_px") == [4, 4, 4]
    assert list(registrations) == [(100, 200)]


@pytest.mark.parametrize(
    ("is_unverified", "verdicts", "expected"),
    [
        (False, {0: "reject"}, ["rejected", "measured", "measured"]),
        (False, {1: " Rejected", 2: ""}, ["measured", "rejected", "rejected"]),
        (False, {1: "reject", 2: "accept"}, ["measured", "rejected", "measured"]),
        (True, {}, ["measured", "unverified", "unverified"]),
        (True, {1: "accept"}, ["measured"] * 3),
    ],
)
def test_review_selects_visits(is_unverified, verdicts, expected, run_study, tmp_path):
    visits = list(zip((100, 200, 400), DATES, (2, 4, 8), strict=True))
    directories = get_column(run_study(visits).results, "folder")
    if is_unverified:
        path = tmp_path / "study" / directories[1] / "result.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"status": "unverified"}))
    lines = [f"{directories[index]},{verdict}," for index, verdict in verdicts.items()]
    (tmp_path / "review.csv").write_text("\n".join(["folder,verdict,note", *lines]))
    study = run_study(visits, review=tmp_path / "review.csv")
    assert get_column(study.results, "measurement") == expected
    assert len(study.areas) == expected.count("measured")


@pytest.fixture
def measure_unverified(run_study, tmp_path):
    """Return the measurement status of a second visit, whose result `magnification` selects."""

    def run(magnification, review_text=None, **options):
        path = tmp_path / "review.csv"
        if review_text:
            path.write_text(f"folder,verdict,note\n_A/v1,{review_text}")
        visits = [(100, DATES[0], 2), (magnification, DATES[1], 4)]
        return run_study(visits, review=path, **options).results[1]["measurement"]

    run_study([(100, DATES[0], 2), (101, DATES[1], 4)])
    return run


def test_acceptance_does_not_carry_over_to_a_new_result(measure_unverified, caplog):
    assert measure_unverified(101, "accept,") == "measured"
    assert measure_unverified(101, overwrite=True) == "measured"
    assert measure_unverified(101) == "measured"
    assert measure_unverified(103) == "unverified"
    assert "_A/v1: the review's accept is older than this result" in caplog.text
    assert measure_unverified(103) == "unverified"
    assert measure_unverified(103, "accept,checked again") == "measured"
    assert measure_unverified(105, "accept,written before the rerun") == "unverified"


def test_unused_acceptance_does_not_apply_to_a_later_result(
    measure_unverified, run_study, tmp_path
):
    (path := tmp_path / "review.csv").write_text("folder,verdict\n_A/v1,accept")
    os.utime(path, (time.time() - 1,) * 2)
    run_study([(100, DATES[0], 2), (103, DATES[1], 4)], function=sdrn.series)
    assert measure_unverified(103) == "unverified"


def test_acceptance_in_a_new_output_applies_to_the_first_result(measure_unverified, tmp_path):
    shutil.rmtree(tmp_path / "study")
    assert measure_unverified(101, "accept,") == "measured"
    assert measure_unverified(101) == "measured"
    assert measure_unverified(103) == "unverified"


def test_rejection_is_reported_for_a_visit_without_a_mask(run_study, tmp_path):
    (tmp_path / "review.csv").write_text("folder,verdict\n_A/v1,reject")
    study = run_study([(100, DATES[0], 2), (100, DATES[1], "")], review=tmp_path / "review.csv")
    assert get_column(study.results, "measurement") == ["measured", "rejected"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("other/v0,reject", "row 2: the job has no folder 'other/v0'"),
        ("{0},maybe", "row 2: expected accept or reject"),
        ("{0},accept\n{0},reject", "row 3: .* both accepted and rejected"),
    ],
)
def test_invalid_review_is_refused(lines, message, run_study, tmp_path):
    visits = [(100, DATES[0], 2), (100, DATES[1], 4)]
    directory = run_study(visits).results[0]["folder"]
    (tmp_path / "review.csv").write_text("folder,verdict\n" + lines.format(directory))
    with pytest.raises(InputError, match=message):
        run_study(visits, review=tmp_path / "review.csv")


def test_foreign_table_is_not_replaced(run_study, tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/growth.csv").write_text("mine")
    with pytest.raises(InputError, match=r"growth\.csv already exists"):
        run_study([(100, DATES[0], 2), (100, DATES[1], 4)])
    assert (tmp_path / "study/growth.csv").read_text() == "mine"


@pytest.mark.parametrize("no_images", [False, True])
def test_foreign_picture_in_a_finished_series_is_not_replaced(no_images, run_study, tmp_path):
    visits = [(100, DATES[0], 2), (100, DATES[1], 4)]
    directory = tmp_path / "study" / run_study(visits, function=sdrn.series)[0]["folder"]
    directory.with_name("areas.png").write_text("mine")
    with pytest.raises(InputError, match=r"areas\.png already exists"):
        run_study(visits, no_images=no_images)
    assert directory.with_name("areas.png").read_text() == "mine"


def test_reruns_keep_the_tables_and_the_pictures(run_study, tmp_path):
    def read_files():
        patterns = ("growth.*", "areas.csv", "*/outlines.png", "*/areas.png")
        return [path.read_bytes() for item in patterns for path in (tmp_path / "study").glob(item)]

    visits = [(100, DATES[0], 2), (100, DATES[1], 4)]
    run_study(visits, no_images=False)
    expected = read_files()
    assert len(expected) == 5
    run_study(visits, no_images=True)
    assert read_files() == expected
    for pattern in ("secret*.png", "*.img"):  # The masks become unreachable, then the images too.
        for path in tmp_path.glob(pattern):
            path.unlink()
        study = sdrn.measure(tmp_path / "visits.csv", tmp_path / "study", model=predict_zero_field)
        assert not study.areas
        assert read_files() == expected


@pytest.mark.filterwarnings("error")
def test_labels_are_drawn_as_text_and_outdated_pictures_are_removed(run_study, tmp_path):
    shapes = [
        {"label": label, "points": [[2, 2], [9, 2], [9, 9]]} for label in (r"$\bad$", "_萎縮")
    ]
    (tmp_path / "mask.json").write_text(json.dumps({"shapes": shapes}))
    study = run_study([(100, date, "mask.json") for date in DATES], no_images=False)
    assert get_column(study.growth, "label") == [r"$\bad$", "_萎縮"]
    patterns = ("growth.png", "*/outlines.png", "*/areas.png")
    assert all(any((tmp_path / "study").glob(pattern)) for pattern in patterns)
    assert "/outlines.png" in (tmp_path / "study/report.html").read_text()
    run_study([(100, date, "") for date in DATES], no_images=False)
    assert not any(any((tmp_path / "study").glob(pattern)) for pattern in patterns)


def test_walkthrough_recovers_the_generated_growth(tmp_path, monkeypatch):
    example = runpy.run_path(Path(__file__).parents[3] / "examples/make_cohort.py")
    for eye in list(example["GROWTH_BY_EYE"])[1:]:
        del example["GROWTH_BY_EYE"][eye]
    monkeypatch.chdir(tmp_path)
    example["write_cohort"](Path("export"))
    for command in (
        "discover export --mask-pattern {stem}_mask.png -o visits.csv",
        "measure visits.csv -o study --workers 1",
    ):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert "4 measured; see" in result.output
    (row,) = csv.DictReader(Path("study/growth.csv").read_text().splitlines())
    assert float(row["growth_mm2_per_year"]) == pytest.approx(1.5, rel=0.01)
