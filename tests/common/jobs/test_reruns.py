import hashlib
import itertools
import json
import logging
import weakref
from contextlib import suppress

import cv2
import pytest

import sdrn
from common.io.encoding import write_image
from common.registration.registrar import Registrar
from tests.support.fake_jobs import (
    SimulatedKill,
    inject_disk_fault,
    install_fake_registration,
    read_difference,
)
from tests.support.fake_models import predict_zero_field

PAIRS = "fixed,moving\n0/od.png,1/od.png\n0/od.png,2/od.png"
VISITS = "eye,image,date\nA,0/od.png,2010\nA,1/od.png,2011\nA,2/od.png,2012"


@pytest.fixture
def registrations(monkeypatch):
    return install_fake_registration(monkeypatch)


@pytest.fixture
def study(tmp_path):
    """A directory with a patient's name, in which `<n>/od.png` is the fake image `n`."""
    directory = tmp_path / "Surname Given_19500101"
    for number in (*range(30), 90, 180, 500):
        (directory / str(number)).mkdir(parents=True)
        (directory / f"{number}/od.png").write_text(str(number))
    return directory


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_job(study, output, registrations):
    """Return a function that runs `batch` or `series`, according to the table's columns."""

    def run(table, **options):
        (study / "table.csv").write_bytes(table.encode())
        workflow = sdrn.series if table.startswith("eye") else sdrn.batch
        registrations.clear()
        return workflow(study / "table.csv", output, model=predict_zero_field, **options)

    return run


def read_result_files(output):
    paths = (path for path in output.glob("*/**/*.*") if path.name != "error.json")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def get_column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize("table", [PAIRS, VISITS])
def test_metadata_change_redoes_nothing_and_failed_redo_keeps_result(
    table, run_job, study, output, registrations
):
    run_job(table)
    files = read_result_files(output)
    (study / "0/od.png").chmod(0o600)
    with inject_disk_fault("full"), pytest.raises(sdrn.InputError, match="No space left"):
        run_job(table)
    assert not registrations
    (study / "0/od.png").touch()
    assert set(get_column(run_job(table, no_images=True), "status")) == {"registered"}
    assert not registrations
    with inject_disk_fault("full"), pytest.raises(sdrn.InputError, match="No space left"):
        run_job(table, overwrite=True)
    assert read_result_files(output) == files
    assert (output / "results.csv").exists()


@pytest.mark.parametrize("table", [PAIRS, VISITS])
def test_unchanged_rerun_reads_no_input(table, run_job, monkeypatch):
    rows = run_job(table)
    monkeypatch.setattr("common.jobs.input_file.compute_file_hash", None)
    assert run_job(table) == rows


@pytest.mark.parametrize("table", [PAIRS, VISITS])
def test_error_is_recorded_beside_result_until_input_is_restored(
    table, run_job, study, output, registrations
):
    rows, files = run_job(table), read_result_files(output)
    (study / "0/od.png").write_text("")
    assert set(get_column(run_job(table), "status")) == {"error"}
    assert len(list(output.rglob("error.json"))) == len(rows)
    for number in range(3):
        (study / f"{number}/od.png").unlink()
    assert set(get_column(run_job(table, overwrite=True), "status")) == {"error"}
    assert read_result_files(output) == files
    for number in range(3):
        (study / f"{number}/od.png").write_text(str(number))
    assert run_job(table) == rows
    assert not registrations
    assert not list(output.rglob("error.json"))


def test_kill_at_any_point_of_replacement_leaves_complete_result(run_job, study, output):
    table, moving = "fixed,moving\n0/od.png,1/od.png", study / "1/od.png"
    for call_count in itertools.count():
        moving.write_text("1")
        run_job(table)
        moving.write_text("7")
        with suppress(SimulatedKill), inject_disk_fault("kill", call_count):
            run_job(table)
            break
        moving.unlink()
        run_job(table)
        record = json.loads((output / "1/result.json").read_bytes())
        expected = hashlib.sha256(b"%d" % read_difference(output / "1")).hexdigest()
        assert record["resume"]["inputs"]["moving"] == expected
    assert call_count > 10


def test_directories_keep_their_owners_when_rows_move(run_job, output, registrations):
    run_job(PAIRS)
    rows = run_job("fixed,moving\n0/od.png,3/od.png\n0/od.png,2/od.png")
    assert get_column(rows, "folder") == ["1-2", "2"]
    assert [read_difference(output / name) for name in ("1", "2", "1-2")] == [1, 2, 3]
    assert list(registrations) == [(0, 3)]


def test_repeated_name_is_identified_by_its_images(run_job):
    run_job("pair,fixed,moving\na,0/od.png,1/od.png\na,0/od.png,2/od.png\nb,0/od.png,3/od.png")
    rows = run_job(
        "pair,fixed,moving\nb,0/od.png,5/od.png\na,0/od.png,4/od.png\na,0/od.png,2/od.png"
    )
    assert get_column(rows, "folder") == ["b", "a-3", "a-2"]


def test_inserted_visits_get_new_directories_and_same_reference(run_job, study, output):
    run_job(VISITS)
    rows = run_job(VISITS + "\na,3/od.png,2001\nA,4/od.png,2010-06")
    assert get_column(rows, "folder") == ["A/od-4", "A/od", "A/od-5", "A/od-2", "A/od-3"]
    assert [read_difference(output / row["folder"]) for row in rows] == [3, 0, 4, 1, 2]
    for numbers, expected in [
        ((0, 2), ["od", "od-2"]),
        ((3, 0, 1, 2), ["od-3", "od", "od-4", "od-2"]),
    ]:
        images = [study / f"{number}/od.png" for number in numbers]
        rows = sdrn.series(images, output / "list", model=predict_zero_field)
        assert get_column(rows, "folder") == expected
        assert tuple(read_difference(output / "list" / name) for name in expected) == numbers


@pytest.mark.parametrize("date", ["2021", "201O"])
def test_reference_changes_only_with_overwrite(date, run_job, output, registrations):
    run_job(VISITS)
    rows = run_job(VISITS.replace("2010", date))
    assert get_column(rows, "status")[:2] == ["registered"] * 2
    assert (read_difference(output / "A/od-3"), registrations) == (2, {})
    run_job(VISITS.replace("2010", date), overwrite=True)
    assert read_difference(output / "A/od-3") == 1


def test_removed_reference_is_an_error_that_keeps_results(run_job, output):
    run_job(VISITS)
    files = read_result_files(output)
    rows = run_job(VISITS.replace("A,0/od.png,2010\n", ""))
    assert all("/od, is no longer listed" in row["reason"] for row in rows)
    assert read_result_files(output) == files


def test_reference_column_selects_reference_of_new_job(run_job, output, caplog):
    table = "eye,image,date,Reference\nA,0/od.png,2010,{}\nA,1/od.png,2011,{}"
    run_job(table.format("", "Yes"))
    run_job(table.format("yes", "no"))
    assert read_difference(output / "A/od") == -1
    assert "the reference stays od-2" in caplog.text
    with pytest.raises(sdrn.InputError, match="row 3: row 2 is already the reference"):
        run_job(table.format("yes", "yes"))
    with pytest.raises(sdrn.InputError, match="expected yes, no or nothing as reference"):
        run_job(table.format("maybe", ""))


def test_reference_is_best_overlapping_image_of_earliest_usable_date(run_job, output):
    dates = {500: "2009", 0: "2010-01-01 09:00", 10: "2010-01-01 09:05", 20: "2010", 11: "2011"}
    rows = run_job("eye,image,date\n" + "\n".join(f"A,{n}/od.png,{d}" for n, d in dates.items()))
    assert get_column(rows, "status") == ["refused"] + ["registered"] * 4
    assert [read_difference(output / row["folder"]) for row in rows[1:]] == [10, -10, 0, 1]


@pytest.mark.parametrize("visit_count", [2, 3])
def test_blurred_first_visit_is_refused(visit_count, pair_files, retina, tmp_path):
    write_image(tmp_path / "blurred.png", cv2.GaussianBlur(retina, (0, 0), 25))
    images = [tmp_path / "blurred.png", *pair_files[: visit_count - 1]]
    rows = sdrn.series(images, tmp_path / "out", model=predict_zero_field, no_images=True)
    assert get_column(rows, "status") == ["refused"] + ["registered"] * (visit_count - 1)


def test_indirect_result_survives_damaged_intermediate(run_job, study, output):
    table = "eye,image,date\nA,0/od.png,2010\nA,90/od.png,2011\nA,180/od.png,2012"
    assert run_job(table)[2]["via"] == "90/od.png"
    (study / "90/od.png").write_text("")
    assert run_job(table)[2]["status"] == "registered"
    assert run_job(table, preserve_disc=False)[2]["status"] == "error"
    assert read_difference(output / "A/od-3") == 180


def test_eye_names_ignore_case(run_job):
    rows = run_job("eye,image,date\nP01 OD,0/od.png,2010\np01  od,1/od.png,2011")
    assert get_column(rows, "folder") == ["P01_OD/od", "P01_OD/od-2"]


@pytest.mark.parametrize(
    "table",
    [
        "pair,fixed,moving\na,{0}/0/od.png,{0}/1/od.png\nb,{0}/0/od.png,{0}/gone.png\nc,,x",
        "eye,image,date\nA,{0}/0/od.png,2010\nA,{0}/90/od.png,2011\nA,{0}/180/od.png,2012\n"
        "A,{0}/gone.png,2013\nA,{0}/1/od.png,soon",
    ],
)
def test_only_results_table_repeats_paths(table, run_job, study, output):
    spelling = f"../{study.name}"
    rows = run_job(table.format(spelling))
    assert f"{spelling}/gone.png: No such file or directory" in get_column(rows, "reason")
    for path in output.rglob("*"):
        content = path.read_bytes() if path.is_file() else path.name.encode()
        assert (b"Surname" in content or b"19500101" in content) == (path.name == "results.csv")
        assert bytes(study.parent) not in content


def test_other_columns_are_carried_through_to_results_table_only(run_job, output):
    (row,) = run_job("Site,fixed,moving,Status,\nLeiden,0\\od.png,1/od.png,=1+x,")
    assert list(row.items())[-5:] == [
        ("folder", "1"),
        ("fixed", "0\\od.png"),
        ("moving", "1/od.png"),
        ("Site", "Leiden"),
        ("input_Status", "=1+x"),
    ]
    assert "Leiden,'=1+x" in (output / "results.csv").read_text()
    assert "Leiden" not in (output / "report.html").read_text()


def test_large_table_is_announced_before_its_rows_are_parsed(run_job, caplog):
    caplog.set_level(logging.INFO, "retina_registration")
    with pytest.raises(sdrn.InputError, match="row 2: 3 cells"):
        run_job("fixed,moving\n" + "a,b,c\n" * 100_000)
    assert caplog.messages == ["Reading a table of 100,001 lines."]


def test_series_holds_few_images_whatever_its_length(run_job, monkeypatch):
    load_image, live_images, counts = Registrar.load_image, weakref.WeakSet(), []

    def load_and_count(*arguments):
        live_images.add(image := load_image(*arguments))
        counts.append(len(live_images))
        return image

    monkeypatch.setattr(Registrar, "load_image", load_and_count)
    numbers = [*range(29), 180, 500]
    run_job("eye,image,date\n" + "\n".join(f"A,{n}/od.png,{1990 + n % 30}" for n in numbers))
    assert len(counts) >= len(numbers)
    assert max(counts) <= 5


def test_job_of_newer_format_is_refused(run_job, output):
    run_job(PAIRS)
    (output / "job.json").write_text('{"format_version": 3}')
    with pytest.raises(sdrn.InputError, match="a job in format 3, newer than"):
        run_job(PAIRS, overwrite=True)


REFUSED_TABLES = [
    "pair,fixed,moving\nrefused,0/od.png,500/od.png",
    "eye,image,date,reference\nA,0/od.png,2010,yes\nA,500/od.png,2011,",
]


@pytest.mark.parametrize("table", REFUSED_TABLES)
def test_refusal_gains_previews_when_requested_and_keeps_them(table, run_job, output):
    assert run_job(table, no_images=True)[-1]["status"] == "refused"
    assert not list(output.rglob("*.jpg"))
    preview_path = output / run_job(table)[-1]["folder"] / "preview-moving.jpg"
    assert preview_path.exists()
    run_job(table, no_images=True, preserve_disc=False)
    assert preview_path.exists()


@pytest.mark.parametrize("table", REFUSED_TABLES)
def test_report_omits_stored_previews_of_a_replaced_image(table, run_job, study, output):
    assert run_job(table)[-1]["status"] == "refused"
    assert '"moving"]' in (output / "report.html").read_text()
    (study / "500/od.png").write_text("damaged")
    row = run_job(table)[-1]
    assert row["status"] == "error"
    assert (output / row["folder"] / "preview-moving.jpg").exists()
    assert '"moving"]' not in (output / "report.html").read_text()
