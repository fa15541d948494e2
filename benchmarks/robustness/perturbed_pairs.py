"""Register FIRE's pairs under increasing perturbation, and pairs that must be refused.

Usage: python -m benchmarks.robustness.perturbed_pairs DATA
       [--tool sdrn] [--pairs 1000] [--half report]

The thresholds of alignment validation are set on the `tuning` half of the eyes, and results are
reported on the other half.
"""

import collections
import itertools
from functools import lru_cache
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.baselines.tools import TOOL_NAMES, create_tool
from benchmarks.robustness import perturbations
from benchmarks.robustness.perturbations import AnnotatedImage
from common.cli.console import configure_console
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.errors import RegistrationError
from common.geometry.coordinates import rescale_points
from common.io.source_image import SourceImage
from common.preprocessing.field_of_view import detect_field_of_view
from common.progress import create_progress_bar

SIDE = 1024  # px: smaller copies are perturbed, which still exceed the working size
FIRE_SIDE = 2912
MAX_RELATIVE_ERROR = 0.01  # fraction of the field's width; an accepted pair above it is wrong


@lru_cache(None)
def load_small_image(path):
    pixels = SourceImage(path).downsample(2)
    return cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


@lru_cache(None)
def load_annotated_pair(pair):
    points = rescale_points(load_pair_landmarks(pair), SIDE / FIRE_SIDE)
    return [
        AnnotatedImage(load_small_image(path), xy)
        for path, xy in zip(pair.get_image_paths(), np.hsplit(points, 2), strict=True)
    ]


def select_eyes(data_directory, half):
    """Return the pairs of every second eye, grouped by eye."""
    eyes = collections.defaultdict(list)
    for pair in read_pairs(data_directory / "fire/pairs.csv"):
        eyes[pair.eye].append(pair)
    return list(eyes.values())[half == "report" :: 2]


def generate_cases(eyes, count, seed, *, same_eye):
    """Yield `(kind, strength, fixed, moving)`, sampling eyes uniformly and cycling the kinds."""
    kinds = [(perturbation, False) for perturbation in perturbations.SINGLE_IMAGE_PERTURBATIONS]
    kinds += [(perturbation, True) for perturbation in perturbations.STATIC_PERTURBATIONS]
    kinds += [] if same_eye else [(perturbations.flip_horizontally, False)]
    for case_index, (perturbation, static) in zip(range(count), itertools.cycle(kinds)):
        rng = np.random.default_rng([seed, case_index, same_eye])
        first, second = (eyes[index] for index in rng.choice(len(eyes), 2, replace=False))
        pair = load_annotated_pair(rng.choice(first))
        if not same_eye and perturbation is not perturbations.flip_horizontally:
            pair = [pair[0], load_annotated_pair(rng.choice(second))[1]]
        strength, perturbation_seed, perturbed_index = (
            (case_index + 1) / count,
            rng.integers(2**32),
            rng.integers(2),
        )
        perturbed = [
            perturbation(sample, strength, np.random.default_rng(perturbation_seed))
            if static or index == perturbed_index
            else sample
            for index, sample in enumerate(pair)
        ]
        yield "static " * static + perturbation.__name__, strength, *perturbed


def compute_relative_error(mapped, fixed):
    """Return the mean landmark error, as a fraction of the field of view's width."""
    field = detect_field_of_view(np.atleast_3d(fixed.image))
    return np.linalg.norm(mapped - fixed.points, axis=1).mean() / field.width


def select_visible_landmarks(fixed, moving):
    """Return both images with only the landmarks that are visible in both."""
    fields = [detect_field_of_view(np.atleast_3d(sample.image)) for sample in (fixed, moving)]
    visible = fields[0].contains(fixed.points) & fields[1].contains(moving.points)
    visible |= ~visible.any()
    return [AnnotatedImage(sample.image, sample.points[visible]) for sample in (fixed, moving)]


def count_outcomes(map_points, cases, count, *, same_eye):
    """Count the right, refused and wrong results for each kind of perturbation."""
    counts = collections.defaultdict(collections.Counter)
    for kind, strength, *pair in create_progress_bar(
        cases, "same eye" if same_eye else "other eye", total=count
    ):
        fixed, moving = select_visible_landmarks(*pair) if same_eye else pair
        try:
            mapped = map_points(fixed.image, moving.image, moving.points)
        except RegistrationError as error:
            outcome, detail = "refused", error.evidence
        else:
            detail = compute_relative_error(mapped, fixed) if same_eye else np.inf
            outcome = "right" if detail <= MAX_RELATIVE_ERROR else "wrong"
        counts[kind][outcome] += 1
        if outcome != ("right" if same_eye else "refused"):
            click.echo(f"{outcome}: {kind} at {strength:.3f}: {detail}", err=True)
    return counts


def print_outcomes(title, counts):
    non_static_counts = [count for kind, count in counts.items() if not kind.startswith("static")]
    totals = {"all but static": sum(non_static_counts, collections.Counter())}
    totals["all"] = sum(counts.values(), collections.Counter())
    click.echo(f"\n| {title} | right | refused | wrong |\n|---|---|---|---|")
    for kind, count in {**counts, **totals}.items():
        click.echo(f"| {kind} | {count['right']} | {count['refused']} | {count['wrong']} |")


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--tool", "tool_name", type=click.Choice(TOOL_NAMES), default="sdrn")
@click.option("--pairs", "pair_count", default=1000)
@click.option("--half", type=click.Choice(["tuning", "report"]), default="report")
@click.option("--seed", default=1)
def main(data_directory, tool_name, pair_count, half, seed):
    map_points, eyes = create_tool(tool_name).map_points, select_eyes(data_directory, half)
    for title, same_eye in (("same eye", True), ("other eye, or mirrored", False)):
        cases = generate_cases(eyes, pair_count, seed, same_eye=same_eye)
        print_outcomes(title, count_outcomes(map_points, cases, pair_count, same_eye=same_eye))


if __name__ == "__main__":
    with configure_console():
        main()
