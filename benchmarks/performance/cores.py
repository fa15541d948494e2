"""Measure how much faster one pair is registered on two cores than on one.

Usage: python -m benchmarks.performance.cores FIRE [--every 3]

A process on one core and a process on two take turns on each pair, as do the commands.
"""

import importlib
import multiprocessing
import os
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.performance.timing import get_script_path, time_command, time_function
from common.datasets.pairs import read_pairs

CORE_COUNTS = (1, 2)


@contextmanager
def limit_cores(core_count):
    """Restrict the processes that are started meanwhile, which size their thread pools to match."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[-core_count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def time_registration(package, paths):
    return time_function(partial(importlib.import_module(package).register, *paths))


def time_registration_command(package, paths, core_count):
    with limit_cores(core_count), tempfile.TemporaryDirectory() as directory:
        return time_command(get_script_path(package), "register", *paths, "-o", directory)[0]


@click.command(help=__doc__)
@click.argument("fire", type=Path)
@click.option("--every", default=3, help="Take every nth pair.")
def main(fire, every):
    pairs, pools = [pair.get_image_paths() for pair in read_pairs(fire)[::every]], []
    for core_count in CORE_COUNTS:
        with limit_cores(core_count):
            pools.append(multiprocessing.get_context("spawn").Pool(1))
    click.echo("| medians | one core | two cores | ratio |\n" + "|---" * 4 + "|")
    for package in ("sdrn", "fundusnet"):
        warm_times = [
            [pool.apply(time_registration, (package, paths)) for pool in pools]
            for paths in [pairs[0], *pairs]
        ][1:]
        command_times = [
            [time_registration_command(package, paths, count) for count in CORE_COUNTS]
            for paths in pairs[::3]
        ]
        for interface, times in (("warm", warm_times), ("the command", command_times)):
            one, two = np.median(times, axis=0)
            ratio = np.median(np.divide(*np.transpose(times)))
            click.echo(f"| {package}, {interface} | {one:.3f} s | {two:.3f} s | {ratio:.2f}× |")
    for pool in pools:
        pool.terminate()


if __name__ == "__main__":
    main()
