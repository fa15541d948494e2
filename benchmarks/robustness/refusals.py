"""Register real pairs that must be refused, and real pairs that must be accepted.

Usage: python -m benchmarks.robustness.refusals DATA [--package sdrn] [--overlays DIR]
"""

import itertools
from functools import lru_cache
from pathlib import Path

import click
import numpy as np

from benchmarks.weights.training_tables import list_ridb_pairs
from common.cli.console import configure_console
from common.datasets.pairs import read_pairs
from common.errors import RegistrationError
from common.io.encoding import write_image
from common.preprocessing.image import load_preprocessed_image
from common.progress import create_progress_bar
from common.registration.registrar import Registrar
from common.report.overlay import render_overlay
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN

ROUND_TRIP_POINTS = 2000


def list_pair_groups(data_directory):
    fire = {pair.eye: pair.fixed for pair in read_pairs(data_directory / "fire/pairs.csv")}
    ridb = [
        data_directory / f"ridb/IM00000{1 + person % 5}_{person}.JPG" for person in range(1, 13)
    ]
    left = sorted((data_directory / "chase").glob("*L.jpg"))
    return {
        "different eyes, FIRE": list(itertools.combinations(fire.values(), 2)),
        "different eyes, RIDB": list(itertools.combinations(ridb, 2)),
        "fellow eyes, CHASE_DB1": [(path, path.with_stem(path.stem[:-1] + "R")) for path in left],
        "same eye, RIDB": [
            pair.get_image_paths() for pair in list_ridb_pairs(data_directory, range(1, 13))
        ],
    }


def compute_round_trip_error(transform):
    """Return the largest error in px after mapping points through the inverse and back."""
    points = np.random.default_rng(0).uniform(
        0, transform.fixed.shape[::-1], (ROUND_TRIP_POINTS, 2)
    )
    return np.abs(transform.map_points(transform.inverse().map_points(points)) - points).max()


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--package", type=click.Choice(["sdrn", "fundusnet"]), default="sdrn")
@click.option(
    "--overlays", "overlay_directory", type=Path, help="Write each accepted pair's overlay here."
)
def main(data_directory, package, overlay_directory):
    method = {"sdrn": SDRN, "fundusnet": FUNDUSNET}[package]
    register, load_image = Registrar.create(method).register, lru_cache(30)(load_preprocessed_image)
    for name, pairs in list_pair_groups(data_directory).items():
        agreements, round_trip_errors = [], []
        for fixed, moving in create_progress_bar(pairs, name):
            try:
                pair = register(load_image(fixed), load_image(moving))
            except RegistrationError as error:
                agreements.append(error.evidence["vessel_agreement"])
                continue
            agreements.append(pair.result.quality["vessel_agreement"])
            round_trip_errors.append(compute_round_trip_error(pair.result.transform))
            if overlay_directory:
                overlay_directory.mkdir(exist_ok=True)
                write_image(
                    overlay_directory / f"{fixed.stem}-{moving.stem}.png",
                    render_overlay(pair, method),
                )
        click.echo(
            f"{name}: {len(round_trip_errors)} of {len(pairs)} accepted; "
            f"agreement {min(agreements):.2f} to "
            f"{max(agreements):.2f}; round trip within {max(round_trip_errors, default=0):.0e} px"
        )


if __name__ == "__main__":
    with configure_console():
        main()
