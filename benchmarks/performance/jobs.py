"""Measure how `batch` and `series` scale, and check that they resume after being killed.

Usage: python -m benchmarks.performance.jobs DATA [cores] [rows] [kills] [reads] [rerun] [large]

DATA is FIRE's directory or a table of pairs. Run `cores` and `rows` on an idle machine.
"""

import csv
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import click
import cv2
import numpy as np
import psutil

import sdrn
from benchmarks.baselines.retinalysis import RetinalysisWorker, prepare_worker_command
from benchmarks.performance import timing
from common.datasets.pairs import Pair, read_pairs
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from common.io.tables import write_table
from common.jobs import executors
from common.registration import registrar
from sdrn.method import SDRN

SMALL_SIDE = 720  # px
SMALL_PAIR_COUNT = 10  # distinct pairs, which the long tables repeat
KILL_COUNT = 10
KILL_ROW_COUNT = 8
VISIT_COUNT = 10
RERUN_FILE_BYTES = 3_000_000
SAMPLE_INTERVAL = 0.25  # s between readings of memory

Files = Sequence[tuple[Path, Path]]


def measure_core_scaling(pairs: Sequence[Pair], temporary_directory: Path, fraction: float) -> None:
    """Time `batch --no-images` with one worker and with two, and the baseline in two processes."""
    files = [pair.get_image_paths() for pair in pairs[: max(2, round(fraction * len(pairs)))]]
    table = _write_pair_table(temporary_directory, files, len(files))
    serial_seconds, parallel_seconds = (
        _run_batch(table, temporary_directory / str(n), "--no-images", f"--workers={n}")[0]
        for n in (1, 2)
    )
    print(
        f"{len(files)} pairs: 1 worker {serial_seconds:.1f} s, "
        f"2 workers {parallel_seconds:.1f} s, {serial_seconds / parallel_seconds:.2f}x"
    )

    def run_baseline(core: int, part: Files) -> None:
        os.sched_setaffinity(0, {core})  # of this thread, and so of the process that it starts
        baseline = RetinalysisWorker()
        for fixed, moving in part:
            baseline.map_files(fixed, moving, np.zeros((1, 2)))

    prepare_worker_command()  # installs the baseline before the timing starts
    with ThreadPoolExecutor(2) as pool:
        halves = pool.map(run_baseline, os.sched_getaffinity(0), (files[::2], files[1::2]))
        baseline_seconds = timing.time_function(lambda: list(halves))
    print(
        f"retinalysis-registration in 2 processes: {baseline_seconds:.1f} s, "
        f"{baseline_seconds / parallel_seconds:.1f}x as long"
    )


def measure_row_scaling(pairs: Sequence[Pair], temporary_directory: Path, fraction: float) -> None:
    """Measure time and memory for 200 rows and for 2,000."""
    files = _write_small_pairs(pairs, temporary_directory)
    for count in (round(200 * fraction), round(2000 * fraction)):
        table = _write_pair_table(temporary_directory, files, count)
        seconds, memory = _run_batch(table, temporary_directory / str(count), "--no-images")
        report_bytes = (temporary_directory / str(count) / "report.html").stat().st_size
        print(
            f"{count} rows: {seconds:.1f} s, {memory / 1e6:.0f} MB over all processes, "
            f"a report of {report_bytes / 1e3:.0f} kB"
        )


def check_kill_recovery(pairs: Sequence[Pair], temporary_directory: Path, fraction: float) -> None:
    """Kill a job after a random delay, resume it, and compare with an uninterrupted run."""
    table = _write_pair_table(
        temporary_directory, _write_small_pairs(pairs, temporary_directory), KILL_ROW_COUNT
    )
    seconds, _ = _run_batch(table, temporary_directory / "unbroken")
    expected, rng = _read_directory_contents(temporary_directory / "unbroken"), random.Random(0)
    for trial in range(max(1, round(KILL_COUNT * fraction))):
        output = temporary_directory / f"killed-{trial}"
        with _start_batch(table, output) as job:
            time.sleep(delay := rng.uniform(0, seconds))
            job.kill()
        completed_count = len(list(output.glob("*/result.json")))
        _run_batch(table, output)
        verdict = (
            "the same files" if _read_directory_contents(output) == expected else "DIFFERENT files"
        )
        print(
            f"killed at {delay:.1f} s "
            f"with {completed_count} of {KILL_ROW_COUNT} rows done: {verdict}"
        )


def count_image_reads(pairs: Sequence[Pair], temporary_directory: Path, fraction: float) -> None:
    """Count how often a series of ten visits opens and preprocesses each image."""
    eye = Counter(pair.eye for pair in pairs).most_common(1)[0][0]
    # Other eyes pad a short series. Each is refused after every intermediate visit was tried.
    ordered = sorted(pairs, key=lambda pair: pair.eye != eye)
    files = dict.fromkeys(file.absolute() for pair in ordered for file in pair.get_image_paths())
    images = list(itertools.islice(files, max(2, round(VISIT_COUNT * fraction))))
    opened: Counter[str] = Counter()

    def count_open(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open":
            opened[str(arguments[0])] += 1

    sys.addaudithook(count_open)

    def predict_zero_field(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A callable model keeps the job in this process, where the reads can be counted."""
        return {"field": np.zeros((*inputs["fixed"].shape[:3], 2), np.float32)}

    with mock.patch.object(
        registrar, "load_preprocessed_image", wraps=registrar.load_preprocessed_image
    ) as prepare:
        statuses = Counter(
            row["status"]
            for row in sdrn.series(images, temporary_directory, model=predict_zero_field)
        )
    open_counts = sorted({opened[str(image)] for image in images})
    print(
        f"{dict(statuses)}: each file opened {open_counts} times, "
        f"{prepare.call_count} prepared in all"
    )


def measure_rerun(pairs: Sequence[Pair], temporary_directory: Path, fraction: float) -> None:
    """Compare the CPU time of a rerun of 2,000 rows with the first run's, taken from a sample."""
    sample = []
    for index, path in enumerate(pairs[0].get_image_paths()):
        # Decoders ignore bytes after the end of the image, but hashing reads them.
        sample.append(temporary_directory / f"sample-{index}{path.suffix}")
        sample[-1].write_bytes(path.read_bytes().ljust(RERUN_FILE_BYTES, b"\0"))
    row_count = round(2000 * fraction)
    files = [
        (temporary_directory / f"{row}-fixed.jpg", temporary_directory / f"{row}-moving.jpg")
        for row in range(row_count)
    ]
    for links in files:
        for link, target in zip(links, sample, strict=True):
            link.hardlink_to(target)

    def measure_cpu_seconds(count: int, output: Path) -> float:
        table = _write_pair_table(temporary_directory, files, count)
        start = sum(os.times()[2:4])
        _run_batch(table, output, "--workers=1", "--no-images")
        return sum(os.times()[2:4]) - start

    short, long = (measure_cpu_seconds(n, temporary_directory / f"first-{n}") for n in (1, 7))
    first_seconds = short + (long - short) / 6 * (row_count - 1)

    # The full job is filled with one stored result, by the code that writes every result.
    real_registrar = registrar.Registrar.create(SDRN)
    result = real_registrar.register(*real_registrar.load_pair(*sample))
    table = _write_pair_table(temporary_directory, files, row_count)
    output = temporary_directory / "full"
    with (
        mock.patch.object(registrar.Registrar, "load_pair", return_value=result[:2]),
        mock.patch.object(registrar.Registrar, "register", return_value=result),
        mock.patch.object(executors, "IsolatedProcessExecutor", ThreadPoolExecutor),
    ):
        sdrn.batch(table, output, no_images=True, workers=1)
    seconds = measure_cpu_seconds(row_count, output)
    print(
        f"{row_count} rows: a rerun takes {seconds:.1f} s of CPU time, "
        f"{seconds / first_seconds:.2%} of the first run's estimated {first_seconds:.0f} s"
    )


def measure_large_jobs(pairs: Sequence[Pair], temporary_directory: Path, fraction: float) -> None:
    """Measure the CPU time before 100,000 rows show progress, and the memory of long series."""
    files = [pair.get_image_paths() for pair in pairs]
    table = _write_pair_table(temporary_directory, files, round(100_000 * fraction))
    command = [sys.executable, "-m", "sdrn"]
    arguments = ["batch", str(table), "-o", str(temporary_directory / "batch")]
    with subprocess.Popen([*command, *arguments], stderr=subprocess.PIPE) as job:
        line = job.stderr.readline().decode().strip()
        print(f"{line!r} after {sum(psutil.Process(job.pid).cpu_times()[:2]):.1f} s of CPU time")
        job.kill()
    for visit_count in (5, 30):
        images = itertools.islice(itertools.cycle(map(str, files[0])), visit_count)
        arguments = ["series", *images, "-o", str(temporary_directory / str(visit_count))]
        _, peak = _monitor_job(subprocess.Popen([*command, *arguments, "--global-only"]))
        print(f"{visit_count} visits: {peak / 1e6:.0f} MB over all processes")


def _write_small_pairs(pairs: Sequence[Pair], temporary_directory: Path) -> Files:
    def write_small_copy(path: Path) -> Path:
        pixels = SourceImage(path).pixels
        scale = SMALL_SIDE / min(pixels.shape[:2])
        small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        write_image(target := temporary_directory / f"{next(counter)}.png", small)
        return target

    counter = itertools.count()
    selected_pairs = pairs[:: max(1, len(pairs) // SMALL_PAIR_COUNT)][:SMALL_PAIR_COUNT]
    return [
        (write_small_copy(fixed), write_small_copy(moving))
        for fixed, moving in map(Pair.get_image_paths, selected_pairs)
    ]


def _write_pair_table(temporary_directory: Path, files: Files, count: int) -> Path:
    lines = ([file.absolute() for file in pair] for pair in itertools.cycle(files))
    write_table(
        path := temporary_directory / "pairs.csv",
        ("fixed", "moving"),
        itertools.islice(lines, count),
    )
    return path


def _start_batch(table: Path, output: Path, *options: str) -> subprocess.Popen[bytes]:
    arguments = [sys.executable, "-m", "sdrn", "batch", str(table), "-o", str(output), *options]
    return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _monitor_job(job: subprocess.Popen[bytes]) -> tuple[float, int]:
    """Return the seconds, and the peak resident bytes of the job and its workers together."""
    start, peak = time.perf_counter(), 0
    with job:
        parent = psutil.Process(job.pid)
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                processes = [parent, *parent.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in processes))
                job.wait(SAMPLE_INTERVAL)
    return time.perf_counter() - start, peak


def _run_batch(table: Path, output: Path, *options: str) -> tuple[float, int]:
    """Like `_monitor_job` for a new `batch` command, but raise if a row has an error."""
    seconds, peak = _monitor_job(_start_batch(table, output, *options))
    with (output / "results.csv").open(encoding="utf-8", newline="") as file:
        if errors := [row["reason"] for row in csv.DictReader(file) if row["status"] == "error"]:
            raise click.ClickException(errors[0])
    return seconds, peak


def _read_directory_contents(directory: Path) -> dict[Path, bytes | None]:
    return {
        path.relative_to(directory): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }


BENCHMARKS: dict[str, Callable[[Sequence[Pair], Path, float], None]] = {
    "cores": measure_core_scaling,
    "rows": measure_row_scaling,
    "kills": check_kill_recovery,
    "reads": count_image_reads,
    "rerun": measure_rerun,
    "large": measure_large_jobs,
}


@click.command(help=__doc__)
@click.argument("data")
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--fraction", default=1.0, help="Run this fraction of the work, as a trial.")
def main(data: str, names: Sequence[str], fraction: float) -> None:
    pairs = read_pairs(data)
    for name in names or BENCHMARKS:
        print(f"{name}: {BENCHMARKS[name].__doc__}")
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[name](pairs, Path(temporary_directory), fraction)


if __name__ == "__main__":
    main()
