"""Measure FIRE's landmark errors with up to half of one image under haze, an eyelid or blood.

Usage: python -m benchmarks.accuracy.occlusion DATA [--seed N]

Each pair is halved in size and gets one occluder, in either image. Both packages are measured.
"""

from pathlib import Path

import click
import numpy as np

from benchmarks.accuracy.occluders import OCCLUDERS
from benchmarks.accuracy.uncertainty import OCCLUDED_FRACTIONS, compute_landmark_errors
from common.analysis.evaluation import compute_landmark_residuals
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.errors import RegistrationError
from common.geometry.coordinates import rescale_points
from common.io.source_image import SourceImage
from common.preprocessing.image import load_preprocessed_image
from common.registration.registrar import Registrar
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN

MAX_DEGRADATION = 0.0035  # of the field's width: a landmark's error above the global alignment's


def generate_occluded_pairs(pairs, rng):
    """Yield two preprocessed images, their landmarks, and the occluder's opacity at each."""
    for pair_index, pair in enumerate(pairs):
        images = [SourceImage(path).downsample(2) for path in pair.get_image_paths()]
        landmarks, index = rescale_points(load_pair_landmarks(pair), 0.5), rng.integers(2)
        add_occluder = OCCLUDERS[pair_index % len(OCCLUDERS)]
        images[index], opacity = add_occluder(images[index], rng.uniform(*OCCLUDED_FRACTIONS), rng)
        columns, rows = np.rint(landmarks[:, 2 * index : 2 * index + 2]).astype(int).T
        yield list(map(load_preprocessed_image, images)), landmarks, opacity[rows, columns]


def measure_landmarks(result, landmarks):
    """Return each landmark's error, estimate and global error, as fractions of the width."""
    global_residuals = compute_landmark_residuals(result.global_transform, landmarks)
    columns = *compute_landmark_errors(result, landmarks), np.linalg.norm(global_residuals, axis=1)
    return np.column_stack(columns) / result.transform.fixed.width


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--seed", default=0)
def main(data_directory, seed):
    registrars = {method.package: Registrar.create(method) for method in (SDRN, FUNDUSNET)}
    tables = {package: [] for package in registrars}
    pairs = read_pairs(data_directory / "fire/pairs.csv")
    for images, landmarks, opacities in generate_occluded_pairs(pairs, np.random.default_rng(seed)):
        for package, registrar in registrars.items():
            try:
                result = registrar.register(*images).result
            except RegistrationError:
                continue
            tables[package].append(
                np.column_stack([measure_landmarks(result, landmarks), opacities])
            )
    for package, rows in tables.items():
        errors, estimates, global_errors, opacities = np.vstack(rows).T
        is_finite, is_hidden = np.isfinite(estimates), opacities > 0.5
        is_covered = errors <= estimates
        click.echo(
            f"{package}: {len(rows)} of {len(pairs)} pairs registered\n"
            f"  {np.sum(errors - global_errors > MAX_DEGRADATION)} of {len(errors)} landmarks are "
            f"over {MAX_DEGRADATION:.2%} of the width worse than the global alignment\n"
            f"  mean error {errors.mean():.3%} of the width; global {global_errors.mean():.3%}\n"
            f"  a finite estimate bounds {is_covered[is_finite].mean():.1%} of the errors, and "
            f"{is_covered[is_finite & is_hidden].mean():.1%} of the "
            f"{np.sum(is_finite & is_hidden)} under an occluder\n"
            f"  the estimate is finite at {is_finite[opacities == 0].mean():.1%} of clear landmarks"
        )


if __name__ == "__main__":
    main()
