"""The library leaves a host's process state alone, and the command line hides only banners."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from common.datasets.demo import DEMO_IMAGE_PATH
from common.io.source_image import SourceImage

THREAD_COUNT = 3
TIMEOUT_SECONDS = 120
HOST_SCRIPT = """
import itertools, os, sys, threading
import sdrn

def write_log():
    for index in itertools.count():
        os.write(2, b"<host %d>\\n" % index)
        if finished.wait(0.001):
            return print(index + 1)

finished = threading.Event()
thread = threading.Thread(target=write_log)
thread.start()
try:
    sdrn.register(*sys.argv[1:])
finally:
    finished.set()
"""
UNCONFIGURED_SCRIPT = """
import logging, sys
import common.progress, sdrn

common.progress.DISPLAY_DELAY_SECONDS = 0
for _ in range(2):  # The second call logs at INFO that it keeps the first call's results.
    sdrn.batch(*sys.argv[1:], global_only=True, workers=1)
assert not logging.root.handlers and not logging.getLogger("retina_registration").handlers
"""
CONSOLE_PREAMBLE = """
import os, sys
from common.cli.console import configure_console
from common.log import logger
from common.stderr import suppress_native_stderr
"""


def run_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


def test_host_thread_loses_no_stderr_line_during_registration(pair_files):
    process = run_python("-c", HOST_SCRIPT, *pair_files[:2])
    assert process.returncode == 0, process.stderr
    line_count = int(process.stdout)
    assert line_count > 10
    assert [index for index in range(line_count) if f"<host {index}>" not in process.stderr] == []


def test_threads_decode_concurrently_with_stderr_intact(capfd, monkeypatch):
    barrier = threading.Barrier(THREAD_COUNT, timeout=TIMEOUT_SECONDS)

    def decode_at_barrier(jpeg, scale):
        barrier.wait()  # times out if a lock serializes decoding
        os.write(2, b"host line\n")
        return np.zeros((32, 32), np.uint8)

    monkeypatch.setattr("common.io.formats.jpeg.Jpeg.decode", decode_at_barrier)
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        list(executor.map(lambda path: SourceImage(path).pixels, [DEMO_IMAGE_PATH] * THREAD_COUNT))
    assert capfd.readouterr().err == "host line\n" * THREAD_COUNT


def test_concurrent_registrations_equal_serial_results(package, pair_files, landmarks):
    fixed, moving, _ = pair_files

    def register_pair(paths):
        return package.register(*paths).transform.map_points(landmarks[:, 2:])

    pairs = [(fixed, moving), (moving, fixed)]
    with ThreadPoolExecutor(2 * len(pairs)) as executor:
        concurrent_points = list(executor.map(register_pair, 2 * pairs))
    np.testing.assert_array_equal(concurrent_points, 2 * [register_pair(pair) for pair in pairs])


def test_unconfigured_logging_prints_only_warnings(pair_files, tmp_path):
    fixed, moving, _ = pair_files
    table_path = tmp_path / "pairs.csv"
    table_path.write_text(f"fixed,moving\n{fixed},{moving}\n{fixed},absent.png\n")
    process = run_python("-c", UNCONFIGURED_SCRIPT, table_path, tmp_path / "out")
    assert (process.returncode, process.stdout) == (0, ""), process.stderr
    assert ["absent.png" in line for line in process.stderr.splitlines()] == [True, True]


@pytest.mark.parametrize("command", ["register", "batch"])
def test_command_and_workers_hide_native_diagnostics(pair_files, tmp_path, command):
    truncated_path = tmp_path / "truncated.png"
    truncated_path.write_bytes(pair_files[1].read_bytes()[:-999])
    fixed, moving, _ = pair_files
    table_path = tmp_path / "pairs.csv"
    table_path.write_text(f"fixed,moving\n{fixed},{moving}\n{fixed},{truncated_path}\n")
    inputs = [fixed, truncated_path] if command == "register" else [table_path, "--workers", 1]
    process = run_python("-m", "sdrn", command, *inputs, "-o", tmp_path / "out")
    lines = [line for line in process.stderr.splitlines() if line.strip()]
    (message,) = (line for line in lines if not line.startswith("registering"))
    assert process.returncode == 1 and message.endswith("the image is cut short or damaged")


def test_console_hides_only_native_output_of_marked_calls():
    script = """
with configure_console():
    with suppress_native_stderr():
        with suppress_native_stderr():
            logger.info("message")
        os.write(2, b"banner\\n")
    os.write(2, b"native error\\n")
    with suppress_native_stderr():
        raise RuntimeError("bug")
"""
    lines = run_python("-c", CONSOLE_PREAMBLE + script).stderr.splitlines()
    assert lines[:3] == ["message", "native error", "Traceback (most recent call last):"]
    assert lines[-1] == "RuntimeError: bug"


@pytest.mark.skipif(os.name != "posix", reason="needs a core file size limit")
def test_console_reports_crash_inside_marked_call():
    script = """
import resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with configure_console(), suppress_native_stderr():
    os.abort()
"""
    assert "Fatal Python error: Aborted" in run_python("-c", CONSOLE_PREAMBLE + script).stderr
