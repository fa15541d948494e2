"""Timers for the benchmarks. They need Linux, for its processor affinity."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

# A child inherits its parent's peak memory, so commands are started from a small process.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def restart_on_one_core():
    """Pin this process to one core and restart it, since libraries size thread pools at import."""
    cores = os.sched_getaffinity(0)
    if len(cores) > 1:
        os.sched_setaffinity(0, {max(cores)})
        os.execv(sys.executable, sys.orig_argv)


def get_script_path(package):
    return Path(sys.executable).with_name(package)


def time_function(function, repeats=1):
    """Return the median duration of `function()`, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_command(*arguments, expected_status=0):
    """Return a command's seconds from start to exit, and its peak memory in MB."""
    process = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    status, elapsed, kilobytes = map(float, process.stdout.split())
    if status != expected_status:
        raise RuntimeError(
            f"{arguments} exited with {status:.0f}, expected {expected_status}: {process.stderr}"
        )
    return elapsed, kilobytes * 1024 / 1e6
