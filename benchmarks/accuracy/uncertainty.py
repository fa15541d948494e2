"""Fit the error estimate on RIDB, and check it on FIRE's landmarks.

Usage: python -m benchmarks.accuracy.uncertainty DATA [--fit]

RIDB has no landmarks, but the transforms around a cycle of three images of one eye must compose to
the identity. The residual, divided among the three transforms, serves as the error. Each pair is
also registered with one image occluded, or converted to another modality. The error is then the
distance from the unaltered pair's transform.
"""

import itertools
from pathlib import Path

import click
import numpy as np
from scipy.optimize import linprog
from scipy.stats import spearmanr

from benchmarks.accuracy.occluders import OCCLUDERS
from benchmarks.robustness.modalities import MODALITIES, simulate_modality
from benchmarks.weights.training_tables import RIDB_TRAINING_PEOPLE
from common.analysis.evaluation import AUC_LIMIT, compute_landmark_residuals
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.errors import RegistrationError
from common.geometry.grid import compute_node_positions
from common.io.source_image import SourceImage
from common.preprocessing.image import load_preprocessed_image
from common.registration.global_alignment import estimate_global_alignment
from common.registration.refinement import refine_alignment
from common.registration.registrar import Registrar
from common.registration.uncertainty import compute_error_features, predict_errors
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN

UNSEEN_PEOPLE = range(RIDB_TRAINING_PEOPLE.stop, 13)
CYCLES = ((1, 2, 3), (3, 4, 5))  # of image numbers
QUANTILE = 0.9
CELL_STEP = 20  # every cell of this many is a sample
OCCLUDED_FRACTIONS = (0.2, 0.5)


def register_with_features(registrar, fixed, moving):
    """Return a transform, fixed points in the overlap, their features, and working px per px."""
    alignment = estimate_global_alignment(*registrar.load_pair(fixed, moving))
    fixed, moving = alignment.fixed, alignment.moving
    inputs = [registrar.preset.compute_input(image) for image in (fixed, moving)]
    refinement = refine_alignment(alignment, inputs, registrar.network, preserve_disc=False)
    inside = refinement.evidence.overlap > 0.99
    cells = compute_node_positions(fixed.green.shape, inside.shape)[1:-1, 1:-1]
    return (
        alignment.to_source_transform(refinement.working).inverse(),
        fixed.to_source(cells[inside][::CELL_STEP]),
        compute_error_features(refinement)[inside][::CELL_STEP],
        moving.scale,
    )


def generate_altered_pairs(pair, rng):
    """Yield `pair` twice with an occlusion, and once with another modality."""
    for is_occluded in (True, True, False):
        images, index = list(pair), rng.integers(2)
        if is_occluded:
            fraction = rng.uniform(*OCCLUDED_FRACTIONS)
            images[index], _ = rng.choice(OCCLUDERS)(images[index], fraction, rng)
        else:
            images[index] = simulate_modality(images[index], rng.choice(list(MODALITIES)), rng)
        yield images


def sample_cycle_errors(registrar, images, rng):
    """Yield the error features and the errors, in working px, for three images of one eye."""
    pairs = list(itertools.pairwise([*images, images[0]]))
    registrations = [register_with_features(registrar, *pair) for pair in pairs]
    for index, (reference, points, features, scale) in enumerate(registrations):
        mapped, is_visible = points, np.ones(len(points), bool)
        for transform, *_ in registrations[index:] + registrations[:index]:
            mapped = transform.map_points(mapped)
            is_visible &= transform.fixed.contains(mapped)
        errors = np.linalg.norm(mapped - points, axis=1) * scale / np.sqrt(len(images))
        yield features[is_visible], errors[is_visible]
        for altered_pair in generate_altered_pairs(pairs[index], rng):
            try:
                transform, points, features, scale = register_with_features(
                    registrar, *altered_pair
                )
            except RegistrationError:
                continue
            residuals = transform.map_points(points) - reference.map_points(points)
            yield features, np.linalg.norm(residuals, axis=1) * scale


def collect_samples(data_directory):
    registrar, rng, samples = Registrar.create(SDRN), np.random.default_rng(0), []
    for person, cycle in itertools.product(UNSEEN_PEOPLE, CYCLES):
        paths = (data_directory / f"ridb/IM00000{number}_{person}.JPG" for number in cycle)
        samples += sample_cycle_errors(registrar, [SourceImage(x).pixels for x in paths], rng)
    return [np.concatenate(part) for part in zip(*samples, strict=True)]


def fit_feature_weights(features, errors):
    """Fit non-negative weights by quantile regression, solved as its dual linear program."""
    dual = linprog(
        -errors, features.T, np.zeros(features.shape[1]), bounds=(QUANTILE - 1, QUANTILE)
    )
    return -dual.ineqlin.marginals


def compute_landmark_errors(result, landmarks):
    """Return the true and the estimated error of each landmark, in fixed-image px."""
    columns, rows = np.rint(landmarks[:, :2]).astype(int).T
    residuals = compute_landmark_residuals(result.transform, landmarks)
    return np.linalg.norm(residuals, axis=1), result.error[rows, columns]


def print_calibration(data_directory):
    registrars = {
        "sdrn": Registrar.create(SDRN),
        "sdrn --no-preserve-disc": Registrar.create(SDRN, preserve_disc=False),
        "fundusnet": Registrar.create(FUNDUSNET),
        "--global-only": Registrar.create(SDRN, global_only=True),
    }
    rows = {name: [] for name in registrars}
    pairs = read_pairs(data_directory / "fire/pairs.csv")
    categories = np.array([pair.category for pair in pairs])
    for pair in pairs:
        images = list(map(load_preprocessed_image, pair.get_image_paths()))
        landmarks = load_pair_landmarks(pair)
        for name, registrar in registrars.items():
            result = registrar.register(*images).result
            errors, estimates = compute_landmark_errors(result, landmarks)
            mean_estimate = result.error_map.compute_mean()
            rows[name].append((errors.mean(), mean_estimate, np.mean(errors <= estimates)))
    for name, values in rows.items():
        errors, estimates, covered_fractions = np.transpose(values)
        groups = {"all": errors} | {category: errors[categories == category] for category in "SPA"}
        scores = (
            f"{group} {np.mean(x[:, None] < np.arange(1, AUC_LIMIT + 1)):.3f}, {x.mean():.3f} px"
            for group, x in groups.items()
        )
        click.echo(
            f"{name}: {'; '.join(scores)}\n  mean estimate {estimates.mean():.2f} px, which bounds "
            f"{covered_fractions.mean():.1%} of landmarks; "
            f"Spearman {spearmanr(errors, estimates)[0]:.2f}"
        )


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--fit", is_flag=True, help="Fit and check the weights on RIDB instead.")
def main(data_directory, fit):
    if fit:
        features, errors = collect_samples(data_directory)
        click.echo(f"weights fitted on RIDB: {fit_feature_weights(features, errors).round(2)}")
        covered_fraction = np.mean(errors <= predict_errors(features))
        click.echo(f"the weights in use bound {covered_fraction:.1%} of RIDB's errors")
    else:
        print_calibration(data_directory)


if __name__ == "__main__":
    main()
