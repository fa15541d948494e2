"""Time every feature, in Python and as a command, for both packages, beside its floor.

Usage: python -m benchmarks.performance.features IMAGE [--features register,mosaic] [--keras]

The inputs are JPEG files synthesized from the photograph IMAGE: 2 pairs for `batch` and `evaluate`,
2 visits for `series`, `measure` and `animate`, 3 views for `mosaic`, 10,000 points, 100 lesions and
200 DICOM files. The floor is the time that no tool can avoid: the plain library calls that decode,
resample and encode, and for a command also starting Python with NumPy and OpenCV.

The benchmark runs on one core. Each round runs every floor and feature once, because a machine's
speed drifts, and the table has the medians over the rounds.
"""

import itertools
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.performance.feature_cases import FEATURES, create_floor_operations
from benchmarks.performance.feature_inputs import FeatureInputs
from benchmarks.performance.server import start_server
from benchmarks.performance.timing import get_script_path, restart_on_one_core, time_command
from common.io.source_image import SourceImage

STARTUP_COMMAND = (sys.executable, "-c", "import numpy, cv2")


class Sample(NamedTuple):
    seconds: float
    floor_seconds: float
    peak_megabytes: float = 0


class Timer:
    """Measures wall time, or the CPU time of this process and of the children that have ended."""

    def __init__(self, *, uses_cpu_time):
        self.uses_cpu_time = uses_cpu_time

    def time_function(self, function, *arguments):
        start = self._read_clock()
        function(*arguments)
        return self._read_clock() - start

    def time_command(self, *arguments, expected_status=0):
        start = self._read_clock()
        seconds, megabytes = time_command(*arguments, expected_status=expected_status)
        return self._read_clock() - start if self.uses_cpu_time else seconds, megabytes

    def _read_clock(self):
        if not self.uses_cpu_time:
            return time.perf_counter()
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime


def select_features(patterns, *, keras):
    """Return the features that `patterns` name. `apply` also selects `apply-image` and the like."""
    if not patterns:
        return {name: item for name, item in FEATURES.items() if keras or not item.uses_keras}
    if unknown := set(patterns) - {part for name in FEATURES for part in _list_selectors(name)}:
        raise click.BadParameter(f"expected one of {', '.join(FEATURES)}, got {min(unknown)!r}")
    return {name: item for name, item in FEATURES.items() if _list_selectors(name) & set(patterns)}


def _list_selectors(name):
    return {name, name.partition("-")[0]}


def create_cases(features, packages, inputs, get_server_url, *, is_first_size):
    """Return the cases for one size, by the feature's name and the package's label."""
    return {
        (name, package.__name__ if feature.uses_package else "either"): (
            package.__name__,
            feature.create_case(package, inputs, get_server_url),
        )
        for name, feature in features.items()
        if feature.uses_images or is_first_size
        for package in (packages if feature.uses_package else packages[:1])
    }


def run_round(cases, floor_operations, interfaces, timer, output_directory):
    """Yield the key of a table row and a `Sample`, for each case and interface."""

    @cache
    def time_operation(name):
        return timer.time_function(floor_operations[name])

    startup_seconds, _ = timer.time_command(*STARTUP_COMMAND)
    for (name, label), (package_name, case) in cases.items():
        floor = sum(count * time_operation(key) for key, count in FEATURES[name].floor.items())
        output_directory.mkdir()
        python_output, command_output = (
            output_directory / f"{stem}{case.output_suffix or ''}" for stem in ("python", "command")
        )
        if case.function and "python" in interfaces:
            seconds = timer.time_function(case.function, python_output)
            yield (name, label, case.function_interface), Sample(seconds, floor)
        if case.arguments and "command" in interfaces:
            seconds, megabytes = timer.time_command(
                get_script_path(package_name),
                *case.arguments,
                *([] if case.output_suffix is None else ["-o", command_output]),
                expected_status=case.exit_status,
            )
            yield (name, label, "command"), Sample(seconds, floor + startup_seconds, megabytes)
        shutil.rmtree(output_directory)


def format_cell(samples):
    if not samples:
        return ""
    seconds, floor, megabytes = map(statistics.median, zip(*samples, strict=True))
    notes = [f"{seconds / floor:.1f}× {floor * 1000:,.0f}"] if floor else []
    notes += [f"{megabytes:.0f} MB"] if megabytes else []
    return f"{seconds * 1000:,.0f}" + (f" ({', '.join(notes)})" if notes else "")


def print_table(samples, sizes):
    click.echo(f"| ms (× floor, peak memory) | | | {' | '.join(f'{size} px' for size in sizes)} |")
    click.echo("|---" * (len(sizes) + 3) + "|")
    for key, samples_by_size in samples.items():
        click.echo(f"| {' | '.join([*key, *(format_cell(samples_by_size[s]) for s in sizes)])} |")


def split_list(text):
    return text.split(",") if text else []


@click.command(help=__doc__)
@click.argument("image_path", metavar="IMAGE", type=Path)
@click.option("--features", "patterns", default="", help=f"Any of: {', '.join(FEATURES)}.")
@click.option("--keras", is_flag=True, help="Add the features that load Keras to the default ones.")
@click.option("--packages", default="sdrn,fundusnet", show_default=True)
@click.option("--interfaces", default="python,command", show_default=True)
@click.option("--sizes", default="600,2912", show_default=True, help="Image heights in px.")
@click.option("--repeats", default=3, show_default=True, help="The number of rounds.")
@click.option(
    "--timeout",
    "timeout_seconds",
    default=480,
    show_default=True,
    help="Start no round that would end after this many seconds.",
)
@click.option("--cpu-time", is_flag=True, help="For a busy machine. It omits the server's time.")
def main(
    image_path, patterns, keras, packages, interfaces, sizes, repeats, timeout_seconds, cpu_time
):
    restart_on_one_core()
    deadline = time.monotonic() + timeout_seconds
    features = select_features(split_list(patterns), keras=keras)
    modules, heights = list(map(import_module, split_list(packages))), split_list(sizes)
    photograph, timer = SourceImage(image_path).pixels, Timer(uses_cpu_time=cpu_time)
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        get_server_url = cache(lambda name: stack.enter_context(start_server(name))[1])
        workloads = {}
        for height in heights:
            inputs = FeatureInputs(photograph, int(height), directory / height)
            cases = create_cases(
                features, modules, inputs, get_server_url, is_first_size=not workloads
            )
            workloads[height] = cases, create_floor_operations(inputs)
        for module in modules:  # Otherwise the first Python feature would load the network.
            module.register(inputs.fixed, inputs.moving)
        for round_count in itertools.count(1):
            start = time.monotonic()
            for height, workload in workloads.items():
                for key, sample in run_round(
                    *workload, split_list(interfaces), timer, directory / "output"
                ):
                    samples[key][height].append(sample)
            round_seconds = time.monotonic() - start
            click.echo(f"Round {round_count} took {round_seconds:.0f} s.", err=True)
            if round_count >= repeats or time.monotonic() + round_seconds > deadline:
                break
    print_table(samples, heights)
    click.echo(f"\nMedians over {round_count} of {repeats} rounds.")


if __name__ == "__main__":
    main()
