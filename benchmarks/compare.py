"""Compare accuracy, time and peak memory with retinalysis-registration, in one run on one core.

Usage: python -m benchmarks.compare FIRE [--every 1] [--multimodal TABLE]

FIRE is the data set's directory, or a table of pairs with landmarks. The tools are interleaved on
each pair. With TABLE, a pair of two modalities and a pair of different eyes are timed beside each
one, and compared with the baseline's time for FIRE.
"""

import contextlib
import tempfile
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import click
import numpy as np

import fundusnet
import sdrn
from benchmarks.baselines.retinalysis import RetinalysisWorker, prepare_worker_command
from benchmarks.performance.timing import (
    get_script_path,
    restart_on_one_core,
    time_command,
    time_function,
)
from common.analysis.evaluation import AUC_LIMIT
from common.cli.console import configure_console
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.io.source_image import SourceImage
from common.progress import create_progress_bar

BASELINE_NAME = "retinalysis-registration"
PACKAGES = (sdrn, fundusnet)
COMMAND_SAMPLE_COUNT = 9  # pairs on which whole commands and warps are timed


def measure_in_process(pairs, baseline, other_pairs):
    """Return each tool's errors, and its seconds for each kind of pair, from files to landmarks."""
    tools = {BASELINE_NAME: baseline.map_files} | {
        package.__name__: lambda a, b, p, package=package: package.register(
            a, b
        ).transform.map_points(p)
        for package in PACKAGES
    }
    errors, times = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for index, pair in enumerate(create_progress_bar([pairs[0], *pairs], "comparing", unit="pair")):
        fixed, moving = np.hsplit(load_pair_landmarks(pair), 2)
        for name, tool in tools.items():
            start, error = time.perf_counter(), np.inf
            with contextlib.suppress(sdrn.RegistrationError):
                error = np.linalg.norm(tool(*pair.get_image_paths(), moving) - fixed, axis=1).mean()
            times["FIRE"][name].append(time.perf_counter() - start)
            errors[name].append(error)
        for kind, paths in next(other_pairs, {}).items():
            for package in PACKAGES:
                start = time.perf_counter()
                with contextlib.suppress(sdrn.RegistrationError):
                    package.register(*paths)
                times[kind][package.__name__].append(time.perf_counter() - start)
        if index == 0:  # the warm-up
            errors.clear()
            times.clear()
    return errors, times


def generate_other_pairs(table, fire_pairs):
    """Yield the paths of a cross-modality pair, and of its moving image with one of FIRE's eyes."""
    for pair, fire_pair in zip(cycle(read_pairs(table)), cycle(fire_pairs)):
        yield {
            "two modalities": (pair.fixed, pair.moving),
            "a refusal": (fire_pair.fixed, pair.moving),
        }


def measure_commands(pair, baseline):
    """Return each tool's command time and peak MB, and the time of a full-size warp."""
    fixed, moving = pair.get_image_paths()
    with tempfile.TemporaryDirectory() as output_directory:
        baseline.send_request("warp", str(fixed), str(moving))
        measurements = {
            BASELINE_NAME: (
                *time_command(*prepare_worker_command(), fixed, moving, output_directory),
                baseline.last_duration,
            )
        }
        pixels = SourceImage(moving).pixels
        for package in PACKAGES:
            name, transform = package.__name__, package.register(fixed, moving).transform
            command_cost = time_command(
                get_script_path(name), "register", fixed, moving, "-o", Path(output_directory, name)
            )
            measurements[name] = (*command_cost, time_function(lambda t=transform: t.warp(pixels)))
    return measurements


def print_accuracy(pairs, errors):
    groups = {"all": np.ones(len(pairs), bool)}
    groups |= {name: np.array([pair.category == name for pair in pairs]) for name in "SPA"}
    click.echo("| AUC, mean error | " + " | ".join(groups) + " | refused |\n" + "|---" * 6 + "|")
    for name, tool_errors in errors.items():
        cells = []
        for values in (np.array(tool_errors)[group_mask] for group_mask in groups.values()):
            auc = (values[:, None] < np.arange(1, AUC_LIMIT + 1)).mean()
            cells.append(f"{auc:.3f}, {values[np.isfinite(values)].mean():.2f} px")
        click.echo(f"| {name} | {' | '.join(cells)} | {np.isinf(tool_errors).sum()} |")


def print_times(rows):
    """Print each tool's median and mean seconds, and the baseline's over them."""
    click.echo("\n| | tool | median | mean | longest |\n" + "|---" * 5 + "|")
    for title, times in rows.items():
        baseline_times = times.get(BASELINE_NAME, rows["FIRE"][BASELINE_NAME])
        for name, values in times.items():
            cells = [
                f"{average(values):.3f} s ({average(baseline_times) / average(values):.1f}×)"
                for average in (np.median, np.mean)
            ]
            click.echo(f"| {title} | {name} | {' | '.join(cells)} | {max(values):.2f} s |")


@click.command(help=__doc__)
@click.argument("fire", type=Path)
@click.option("--every", default=1, help="Take every nth pair.")
@click.option("--multimodal", type=Path, metavar="TABLE", help="A table of cross-modality pairs.")
def main(fire, every, multimodal):
    restart_on_one_core()
    pairs, baseline = read_pairs(fire)[::every], RetinalysisWorker()
    other_pairs = generate_other_pairs(multimodal, pairs) if multimodal else iter(())
    errors, times = measure_in_process(pairs, baseline, other_pairs)
    print_accuracy(pairs, errors)
    samples = [
        measure_commands(pairs[index], baseline)
        for index in np.linspace(0, len(pairs) - 1, COMMAND_SAMPLE_COUNT, dtype=int)
    ]
    commands, megabytes, warps = (
        {name: [sample[name][column] for sample in samples] for name in errors}
        for column in range(3)
    )
    print_times({**times, "the whole command": commands, "a full-size warp": warps})
    peaks = ", ".join(f"{name} {max(values):.0f} MB" for name, values in megabytes.items())
    click.echo(f"\nThe command's peak memory: {peaks}")


if __name__ == "__main__":
    with configure_console():
        main()
