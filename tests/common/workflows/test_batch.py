import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sdrn
from common.jobs.directory_names import make_directory_names
from common.workflows.batch import batch
from sdrn.method import SDRN
from tests.support.fake_models import predict_zero_field
from tests.support.polling import TIMEOUT_SECONDS, wait_until

BLOCKING_HOOK_SOURCE = f"""
import os, sys, time

def block_first_open(event, arguments):
    if event == "open" and str(arguments[0]).endswith("blocking.png"):
        if not os.path.exists(pid_path := f"{{arguments[0]}}.pid"):
            with open(pid_path, "w") as file:
                file.write(str(os.getpid()))
            time.sleep({2 * TIMEOUT_SECONDS})

sys.addaudithook(block_first_open)
"""


@pytest.fixture
def write_pairs(tmp_path, pair_files):
    """Return a function that writes a table of `(pair, moving)` rows beside the test images."""
    for path in pair_files:
        shutil.copy(path, tmp_path)

    def write_table(*rows, name="pairs.csv"):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            lines = [(pair, "fixed.png", moving) for pair, moving in rows]
            csv.writer(file).writerows([("pair", "fixed", "moving"), *lines])
        return tmp_path / name

    return write_table


def read_results(directory):
    with (directory / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def get_result_mtimes(directory):
    return {path.parent.name: path.stat().st_mtime_ns for path in directory.glob("*/result.json")}


def start_process(stack, *arguments, **options):
    process = stack.enter_context(
        subprocess.Popen([sys.executable, *map(str, arguments)], **options)
    )
    stack.callback(process.kill)
    return process


@pytest.fixture
def get_blocked_worker_pid(tmp_path, write_pairs, monkeypatch):
    """Block the first subprocess to open `blocking.png`. Return a function to get its PID."""
    shutil.copy(tmp_path / "moving.png", tmp_path / "blocking.png")
    (tmp_path / "sitecustomize.py").write_text(BLOCKING_HOOK_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    pid_path = tmp_path / "blocking.png.pid"
    return lambda: int(wait_until(lambda: pid_path.exists() and pid_path.read_text()))


def test_batch_reports_each_row_status_in_table_order(
    cli, write_pairs, tmp_path, landmarks, package
):
    (tmp_path / "text.png").write_text("not an image")
    rows = [
        ("a", "gone.png"),
        ("b", "moving.png"),
        ("c", "other.png"),
        ("d", "text.png"),
        ("e", ""),
    ]
    result = cli("batch", write_pairs(*rows), "-o", tmp_path / "out", "--workers", 2)
    assert result.exit_code == 1
    assert result.stdout.startswith("1 registered, 1 refused, 3 errors")
    result_rows = read_results(tmp_path / "out")
    assert list(result_rows[0])[:3] == ["pair", "status", "reason"]
    assert [row["pair"] for row in result_rows] == list("abcde")
    assert [row["status"] for row in result_rows] == [
        "error",
        "registered",
        "refused",
        "error",
        "error",
    ]
    assert "gone.png: No such file" in result_rows[0]["reason"]
    assert "row 6: the moving image is missing" in result_rows[4]["reason"]
    assert float(result_rows[1]["vessel_agreement"]) > 0.7
    transform = package.Transform.load(tmp_path / "out/b/transform.npz")
    residuals = transform.map_points(landmarks[:, 2:]) - landmarks[:, :2]
    assert np.linalg.norm(residuals, axis=1).mean() < 1
    assert (tmp_path / "out/b/registered.png").is_file()
    refusal_files = {path.name for path in (tmp_path / "out/c").iterdir()}
    assert refusal_files == {"result.json", "preview-fixed.jpg", "preview-moving.jpg"}

    # Both rows have a valid stored result, so no worker starts.
    rerun_result = cli("batch", write_pairs(*rows[1:3]), "-o", tmp_path / "out")
    assert (rerun_result.exit_code, rerun_result.stderr) == (
        3,
        "Keeping 2 of 2 results from an earlier run.\n",
    )


def test_rerun_recomputes_only_missing_or_changed_rows(write_pairs, tmp_path):
    shutil.copy(tmp_path / "moving.png", tmp_path / "second.png")
    pairs, output_directory = (
        write_pairs(("a", "moving.png"), ("b", "second.png")),
        tmp_path / "out",
    )

    def list_recomputed_rows(**options):
        before = get_result_mtimes(output_directory)
        sdrn.batch(
            pairs, output_directory, **{"model": predict_zero_field, "no_images": True} | options
        )
        return [
            name
            for name, mtime in sorted(get_result_mtimes(output_directory).items())
            if before.get(name) != mtime
        ]

    assert list_recomputed_rows() == ["a", "b"]
    assert {path.name for path in (output_directory / "a").iterdir()} == {
        "result.json",
        "transform.npz",
    }
    assert list_recomputed_rows() == []
    (output_directory / "a/transform.npz").unlink()
    (output_directory / "a/.partial-left").mkdir()
    assert list_recomputed_rows() == ["a"]
    assert not (output_directory / "a/.partial-left").exists()
    assert list_recomputed_rows(no_images=False) == ["a", "b"]
    assert list_recomputed_rows() == []
    shutil.copy(tmp_path / "other.png", tmp_path / "second.png")
    assert list_recomputed_rows() == ["b"]
    assert [path.name for path in (output_directory / "b").iterdir()] == ["result.json"]
    pairs = write_pairs(("a", "moving.png"))
    assert list_recomputed_rows(
        model=lambda inputs: {"field": predict_zero_field(inputs)["field"] + 0.1}
    ) == ["a"]
    assert list_recomputed_rows() == ["a"]
    assert list_recomputed_rows(overwrite=True) == ["a"]


def test_batch_does_not_replace_inputs_or_foreign_results(write_pairs, tmp_path):
    output_directory = tmp_path / "out"
    sdrn.batch(write_pairs(("a", "gone.png")), output_directory, model=predict_zero_field)
    sdrn.batch(
        write_pairs(("a", "gone.png"), ("b", ""), name="more.csv"),
        output_directory,
        model=predict_zero_field,
    )
    other = write_pairs(("a", "lost.png"), name="other.csv")
    with pytest.raises(sdrn.InputError, match="already exists; pass --overwrite"):
        sdrn.batch(other, output_directory, model=predict_zero_field)
    assert len(read_results(output_directory)) == 2
    assert len(sdrn.batch(other, output_directory, model=predict_zero_field, overwrite=True)) == 1

    (output_directory / "mine").mkdir()
    (output_directory / "mine/registered.png").write_text("existing")
    with pytest.raises(sdrn.InputError, match="registered.png already exists"):
        sdrn.batch(
            write_pairs(("mine", ""), name="other.csv"), output_directory, model=predict_zero_field
        )
    with pytest.raises(sdrn.InputError, match="is an input"):
        sdrn.batch(
            write_pairs(("a", ""), name="results.csv"),
            tmp_path,
            model=predict_zero_field,
            overwrite=True,
        )
    assert (output_directory / "mine/registered.png").read_text() == "existing"


def test_pair_names_are_escaped_and_confined_to_output_directory(write_pairs, tmp_path):
    names = ["=1+1", "../up", "/root", "..", "<i>", "results.csv", "x" * 300, "a", "A", "a"]
    pairs, before = write_pairs(*((name, "") for name in names)), set(tmp_path.iterdir())
    rows = sdrn.batch(pairs, tmp_path / "out", model=predict_zero_field)
    assert [row["pair"] for row in rows] == names
    assert [row["pair"] for row in read_results(tmp_path / "out")] == ["'=1+1", *names[1:]]
    assert set(tmp_path.iterdir()) - before == {tmp_path / "out"}
    assert len(get_result_mtimes(tmp_path / "out")) == len(names)


def test_directory_names_are_valid_on_windows_and_unique_on_macos():
    names = ["a", "A", "a-2", "nul.1", "c:\\x", "é", "e\u0301", "", "Report.html"]
    expected = ["a", "A-3", "a-2", "_nul.1", "c_x", "é", "é-2", "_", "Report.html-2"]
    assert make_directory_names(names, reserved=["report.html"]) == expected


def test_model_exception_fails_only_its_row(write_pairs, tmp_path):
    pending_errors = [KeyError("server")]

    def predict_with_one_failure(inputs):
        if inputs["fixed"].shape[1] > 64 and pending_errors:
            raise pending_errors.pop()
        return predict_zero_field(inputs)

    pairs = write_pairs(("a", "moving.png"), ("b", "moving.png"))
    rows = sdrn.batch(pairs, tmp_path / "out", model=predict_with_one_failure, no_images=True)
    assert [row["reason"] for row in rows] == ["KeyError: 'server'", ""]


def test_worker_crash_fails_only_its_row_without_main_guard(
    write_pairs, tmp_path, get_blocked_worker_pid
):
    write_pairs(("a", "blocking.png"), ("b", "moving.png"))
    script = tmp_path / "script.py"
    script.write_text("import sdrn\nprint('once')\nsdrn.batch('pairs.csv', 'out', workers=1)\n")
    with ExitStack() as stack:
        job = start_process(stack, script, cwd=tmp_path, stdout=subprocess.PIPE)
        os.kill(get_blocked_worker_pid(), signal.SIGKILL)
        assert job.communicate(timeout=TIMEOUT_SECONDS)[0] == b"once\n"
    first, second = read_results(tmp_path / "out")
    assert (first["status"], second["status"]) == ("error", "registered")
    assert first["reason"].startswith("the worker died")


def test_killed_job_leaves_no_worker_and_resumes(write_pairs, tmp_path, get_blocked_worker_pid):
    pairs, output_directory = (
        write_pairs(("a", "moving.png"), ("b", "blocking.png")),
        tmp_path / "out",
    )
    arguments = (
        "batch",
        pairs,
        "-o",
        output_directory,
        "--workers",
        1,
        "--no-images",
        "--global-only",
    )
    with ExitStack() as stack:
        job = start_process(stack, "-m", "sdrn", *arguments, stderr=subprocess.PIPE)
        get_blocked_worker_pid()
        job.kill()
        job.communicate(timeout=TIMEOUT_SECONDS)  # Waits wait_until all workers close stderr.
    before = get_result_mtimes(output_directory)
    rows = sdrn.batch(pairs, output_directory, workers=1, no_images=True, global_only=True)
    assert [row["status"] for row in rows] == ["registered"] * 2
    assert get_result_mtimes(output_directory)["a"] == before["a"]


@pytest.fixture
def cluster(tmp_path):
    """Start a scheduler. Yield its address, and a function that starts a worker."""
    distributed = pytest.importorskip("distributed")
    scheduler_file = tmp_path / "scheduler.json"
    options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    options += ("--scheduler-file", scheduler_file)
    with ExitStack() as stack:
        start_process(stack, "-m", "dask", "scheduler", "--port", 0, *options)
        address = json.loads(
            wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text())
        )["address"]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        options += ("--nthreads", 1, "--no-nanny", "--local-directory", tmp_path / "worker")

        def start_worker(**process_options):
            earlier_workers = set(client.nthreads())
            worker = start_process(stack, "-m", "dask", "worker", *options, **process_options)
            wait_until(lambda: set(client.nthreads()) - earlier_workers)
            return worker

        yield address, start_worker


def test_cluster_rejects_other_release_and_uses_own_weights_and_reports_no_workers(
    write_pairs, tmp_path, cluster, get_blocked_worker_pid, monkeypatch, caplog
):
    address, start_worker = cluster
    pairs, installation = write_pairs(("a", "blocking.png")), tmp_path / "installation"
    for name in ("common", "sdrn"):
        shutil.copytree(Path(sdrn.__file__).parents[1] / name, installation / name)
    first_worker = start_worker(cwd=installation)  # `python -m` imports from this directory.
    with monkeypatch.context() as patch:
        patch.setattr("common.jobs.cluster.__version__", "9.0")
        with pytest.raises(sdrn.InputError, match="a worker has release .* install release 9.0"):
            sdrn.batch(pairs, tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()

    # The caller's installation, which the worker then can't access.
    caller_directory = shutil.copytree(installation / "sdrn", tmp_path / "caller")
    monkeypatch.setattr(sdrn, "__path__", [str(caller_directory)])
    method = replace(SDRN, weights_directory=caller_directory / "weights")

    def replace_worker():
        get_blocked_worker_pid()
        shutil.rmtree(caller_directory)
        first_worker.kill()
        try:
            wait_until(lambda: "has no workers left" in caplog.text)
        finally:
            start_worker(cwd=installation)

    with ThreadPoolExecutor() as executor:
        replacement = executor.submit(replace_worker)
        (row,) = batch(method, pairs, tmp_path / "out", scheduler=address, no_images=True)
        replacement.result()
    assert (row["status"], row["reason"]) == ("registered", "")


def test_cluster_job_completes_after_worker_is_killed(
    write_pairs, tmp_path, get_blocked_worker_pid, cluster
):
    pairs = write_pairs(("a", "moving.png"), ("b", "blocking.png"), ("c", "other.png"))
    address, start_worker = cluster
    workers = [start_worker() for _ in range(2)]
    kill_thread = threading.Thread(target=lambda: os.kill(get_blocked_worker_pid(), signal.SIGKILL))
    kill_thread.start()
    rows = sdrn.batch(pairs, tmp_path / "out", scheduler=address, no_images=True)
    kill_thread.join()
    assert get_blocked_worker_pid() in [worker.pid for worker in workers]
    assert [row["status"] for row in rows] == ["registered", "registered", "refused"]
    first, second = (sdrn.Transform.load(tmp_path / f"out/{name}/transform.npz") for name in "ab")
    np.testing.assert_array_equal(first.grid.targets, second.grid.targets)


def test_invalid_scheduler_raises_input_error_and_writes_nothing(
    write_pairs, tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    monkeypatch.setattr("common.jobs.cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    pairs = write_pairs(("a", ""))
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening_socket.getsockname()[1]}"
        with pytest.raises(sdrn.InputError, match="no Dask scheduler answers"):
            sdrn.batch(pairs, tmp_path / "out", scheduler=address)
        with pytest.raises(sdrn.InputError, match="expected a scheduler as tcp://HOST:PORT"):
            sdrn.batch(pairs, tmp_path / "out", scheduler=f"tpc://{address}")
    assert not (tmp_path / "out").exists()
