import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import sdrn
from tests.stored.job_hashes import JOBS, compute_job_hashes, replace_json_strings
from tests.support.fake_models import predict_zero_field


def read_results(job_directory):
    """Return the rows of `results.csv` by their `folder`."""
    with (job_directory / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["folder"]: row for row in csv.DictReader(file)}


def read_files(job_directory, row_names):
    return {
        path: path.read_bytes()
        for row_name in row_names
        for path in (job_directory / row_name).iterdir()
        if path.name != "error.json"
    }


@pytest.fixture(params=JOBS)
def stored_job(request, package, expected):
    """Return the job's directory, its expected values, and a function that runs it again."""
    job_name = request.param
    name = f"{package.__name__}-{job_name}"
    job_directory, stored = Path("jobs", name), expected["jobs"][name]
    hashes = compute_job_hashes(job_name, Path.cwd(), stored["model_hash"])
    replace_json_strings(job_directory, hashes)
    arguments = JOBS[job_name][0]

    def run_job(model=f"runs/{package.__name__}-default", no_images=stored["no_images"]):
        workflow = getattr(package, job_name.partition("-")[0])
        source = arguments if len(arguments) > 1 else arguments[0]
        workflow(source, job_directory, model=model, no_images=no_images, workers=1)
        return read_results(job_directory)

    return job_directory, stored, run_job


def test_stored_results_stay_until_complete_ones_replace_them(stored_job, package, expected):
    job_directory, stored, run_job = stored_job
    stored_rows, stored_files = (
        read_results(job_directory),
        read_files(job_directory, stored["points"]),
    )

    # With the inputs inaccessible, and then damaged, every stored file is unchanged.
    inputs = {path: path.read_bytes() for path in Path().glob("*.png")}
    for damage in (Path.unlink, Path.touch):
        for path in inputs:
            damage(path)
        rows = run_job(predict_zero_field)
        assert {name: row["status"] for name, row in rows.items()} == dict.fromkeys(
            stored_rows, "error"
        )
        assert read_files(job_directory, stored["points"]) == stored_files
    for row_name, stored_points in stored["points"].items():
        transform = package.Transform.load(job_directory / row_name / "transform.npz")
        np.testing.assert_allclose(
            transform.map_points(expected["points"]), stored_points, atol=1e-3
        )

    # This release then registers each row again in its own directory, and drops no file.
    for path, content in inputs.items():
        path.write_bytes(content)
    rows = run_job(no_images=True)
    assert list(rows) == list(stored_rows)
    for row_name, stored_row in stored_rows.items():
        assert set(stored_row) <= set(rows[row_name])
        for column in {"pair", "eye", "image", "date", "status", "via"} & set(stored_row):
            assert rows[row_name][column] == stored_row[column]
    new_files = read_files(job_directory, stored["points"])
    assert set(stored_files) <= set(new_files)
    for row_name, stored_points in stored["points"].items():
        transform = package.Transform.load(job_directory / row_name / "transform.npz")
        assert transform.global_transform is not None  # Format 1 has none.
        np.testing.assert_allclose(transform.map_points(expected["points"]), stored_points, atol=1)

    mtimes = [path.stat().st_mtime_ns for path in new_files]
    assert run_job() == rows
    assert [path.stat().st_mtime_ns for path in new_files] == mtimes


def test_stored_series_keeps_its_reference_and_owners(expected):
    job_directory = Path("jobs/sdrn-series-table")
    model_hash = expected["jobs"][job_directory.name]["model_hash"]
    replace_json_strings(job_directory, compute_job_hashes("series-table", Path.cwd(), model_hash))
    Path("earlier").mkdir()
    shutil.copy("moving.png", "earlier/fixed.png")
    header = "eye,image,date\nLEFT,earlier/fixed.png,2001\nleft,moving.png,2002\n"
    stored_files = read_files(job_directory, ["left/fixed", "left/moving"])

    def run_series(table):
        Path("visits.csv").write_text(table)
        return sdrn.series("visits.csv", job_directory, model=predict_zero_field)

    assert all("no longer listed" in row["reason"] for row in run_series(header))
    assert read_files(job_directory, ["left/fixed", "left/moving"]) == stored_files
    rows = run_series(header + "left,fixed.png,2003\n")
    assert [row["folder"] for row in rows] == ["left/fixed-2", "left/moving", "left/fixed"]
    assert [row["vessel_agreement"] is None for row in rows] == [False, False, True]
