"""Measure how much known local motion the network recovers between simulated modalities.

Usage: python -m benchmarks.accuracy.modality_motion DATA [--package sdrn] [--model RUN]

The eyes are from CHASE_DB1 and RIDB's last four people, which no `default` weights saw. Each
modality is paired with a photograph, and with another modality. Errors are means over the field of
view, in px at a width of 704.
"""

import importlib
from pathlib import Path

import click
import numpy as np

from benchmarks.robustness.modalities import MODALITIES, simulate_modality
from common.errors import RegistrationError
from common.geometry.transform import Transform
from common.io.source_image import SourceImage
from common.preprocessing.field_of_view import detect_field_of_view

REPORTED_WIDTH_PX = 704
BUMP_COUNT = 10
BUMP_HEIGHTS = (0.004, 0.012)  # fractions of the field of view's width
BUMP_SIGMAS = (0.04, 0.10)  # same unit
PROBE_RADIUS = 0.42  # same unit
MAX_ROTATION = 0.1  # radians


def generate_pairs(data_directory, pairs_per_modality):
    """Yield a modality's name, two images, moving points, and their true fixed positions."""
    paths = [data_directory / f"ridb/IM000001_{person}.JPG" for person in range(9, 13)]
    paths += sorted(data_directory.glob("chase/*.jpg"))
    names = list(MODALITIES)
    for index in range(pairs_per_modality * len(names)):
        rng, name = np.random.default_rng(index), names[index % len(names)]
        photograph = SourceImage(paths[index % len(paths)]).pixels
        images = [simulate_modality(photograph, name, rng), photograph]
        if index // len(names) % 2:
            other_name = rng.choice([other for other in names if other != name])
            images[1] = simulate_modality(photograph, other_name, rng)
        fixed, moving = images[:: rng.choice([1, -1])]
        yield name, fixed, *add_known_motion(moving, detect_field_of_view(photograph), rng)


def add_known_motion(image, field_of_view, rng):
    """Rotate `image` and add Gaussian bumps. Also return probe points after and before the warp."""
    width, center = field_of_view.width, field_of_view.outline.mean(axis=0) @ [1, 1j]
    directions = np.exp(2j * np.pi * rng.random((2, BUMP_COUNT)))
    bump_centers = center + PROBE_RADIUS * width * np.sqrt(rng.random(BUMP_COUNT)) * directions[0]
    peaks = width * rng.uniform(*BUMP_HEIGHTS, BUMP_COUNT) * directions[1]
    sigmas = width * rng.uniform(*BUMP_SIGMAS, BUMP_COUNT)
    rotation = np.exp(1j * rng.uniform(-MAX_ROTATION, MAX_ROTATION))

    def map_to_source(points):
        positions = points @ [1, 1j]
        bumps = np.exp(-((np.abs(positions[:, None] - bump_centers) / sigmas) ** 2) / 2) @ peaks
        return (center + rotation * (positions - center) + bumps).view(float).reshape(-1, 2)

    offsets = np.mgrid[-1:1:31j, -1:1:31j].reshape(2, -1).T
    offsets = offsets[np.linalg.norm(offsets, axis=1) <= 1]
    points = (center.real, center.imag) + PROBE_RADIUS * width * offsets
    warp = Transform.from_function(field_of_view, field_of_view, map_to_source)
    return warp.warp(image), points, map_to_source(points)


def compute_errors(transform, points, expected_points):
    """Return the mean errors of the global alignment and of `transform`."""
    scale = REPORTED_WIDTH_PX / transform.fixed.width
    return [
        scale * np.linalg.norm(t.map_points(points) - expected_points, axis=1).mean()
        for t in (transform.global_transform, transform)
    ]


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--package", type=click.Choice(["sdrn", "fundusnet"]), default="sdrn")
@click.option("--model", type=Path, help="A run to use instead of the pretrained weights.")
@click.option("--pairs-per-modality", type=click.IntRange(1), default=6)
def main(data_directory, package, model, pairs_per_modality):
    register = importlib.import_module(package).register
    errors = {name: [] for name in [*MODALITIES, "all"]}
    for name, fixed, moving, *points in generate_pairs(data_directory, pairs_per_modality):
        try:
            transform = register(fixed, moving, model=model).transform
        except RegistrationError as error:
            click.echo(f"{name}: refused: {error}")
            continue
        pair_errors = compute_errors(transform, *points)
        errors[name].append(pair_errors)
        errors["all"].append(pair_errors)
    for name, rows in errors.items():
        if rows:
            before, after = np.mean(rows, axis=0)
            click.echo(
                f"{name}: {len(rows)} pairs, global {before:.2f} px, network {after:.2f} px, "
                f"{1 - after / before:.0%} lower; {min(1 - b / a for a, b in rows):.0%} at worst"
            )


if __name__ == "__main__":
    main()
