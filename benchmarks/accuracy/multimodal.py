"""Register pairs of different modalities: as they are, reversed, rotated, cropped and undersampled.

Usage: python -m benchmarks.accuracy.multimodal DATA
       [--tool sdrn] [--scenario NAME]... [--category camera] [--verbose]

A result is wrong if its mean error exceeds 1.5% of the width of the whole fixed image. A refusal
counts as an infinite error. Times are CPU seconds from two arrays to mapped points.
"""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np

from benchmarks.baselines.tools import TOOL_NAMES, create_tool
from benchmarks.robustness.perturbations import AnnotatedImage, rotate_on_larger_canvas
from common.cli.console import configure_console
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.errors import RegistrationError
from common.geometry.coordinates import compute_scale_factors, rescale_points
from common.geometry.quadratic import QuadraticTransform
from common.io.source_image import SourceImage
from common.preprocessing.field_of_view import detect_field_of_view

MAX_RELATIVE_ERROR = 0.015
MIN_CROP_COVERAGE = 0.9  # the fraction of a crop that both images must show
MAX_CROP_ATTEMPTS = 200


class Case(NamedTuple):
    """A pair to register. `width` is that of the uncropped fixed image, in its px."""

    fixed: AnnotatedImage
    moving: AnnotatedImage
    width: int


def make_case(fixed, moving):
    return Case(fixed, moving, fixed.image.shape[1])


def load_pairs(data_directory, category=None):
    """Return the fixed and the moving image of each pair that has reference points, by name."""
    pairs = {}
    for pair in read_pairs(data_directory / "multimodal/pairs.csv"):
        if pair.points and category in (None, pair.category):
            landmarks = np.hsplit(load_pair_landmarks(pair), 2)
            pairs[pair.name] = [
                AnnotatedImage(SourceImage(path).pixels, points)
                for path, points in zip(pair.get_image_paths(), landmarks, strict=True)
            ]
    return pairs


def rotate_moving(fixed, moving, rng, *, angle=None):
    angle = rng.uniform(-180, 180) if angle is None else angle * rng.choice([-1, 1])
    return make_case(fixed, rotate_on_larger_canvas(moving, angle))


def crop_second(first, second, rng, width_fraction):
    """Return both images with a grid of points in a random square crop of the second.

    The points correspond under the quadratic transform that fits the reference points.
    """
    fields = [detect_field_of_view(np.atleast_3d(sample.image)) for sample in (first, second)]
    height, width = second.image.shape[:2]
    to_first = QuadraticTransform.fit(
        second.points, first.points, np.ones(len(first.points)), radius=width / 2
    )
    side = round(width * width_fraction)
    grid = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 5) * side] * 2), axis=-1).reshape(-1, 2)
    candidates = []
    for _ in range(MAX_CROP_ATTEMPTS):
        origin = rng.integers([width - side + 1, height - side + 1])
        is_visible = fields[1].contains(grid + origin) & fields[0].contains(to_first(grid + origin))
        candidates.append((origin, is_visible))
        if is_visible.mean() >= MIN_CROP_COVERAGE:
            break
    (left, top), is_visible = max(candidates, key=lambda candidate: candidate[1].mean())
    return (
        AnnotatedImage(first.image, to_first(grid[is_visible] + (left, top))),
        AnnotatedImage(second.image[top : top + side, left : left + side], grid[is_visible]),
    )


def crop_moving(fixed, moving, rng, *, width_fraction=1 / 3):
    return make_case(*crop_second(fixed, moving, rng, width_fraction))


def crop_fixed(fixed, moving, rng):
    return Case(*crop_second(moving, fixed, rng, 1 / 3)[::-1], fixed.image.shape[1])


def undersample_moving(fixed, moving, rng):
    """Sample half of the moving image's width at 512 x 128 px, like an OCT en-face image."""
    fixed, crop = crop_second(fixed, moving, rng, 0.5)
    shape = (128, 512)
    points = rescale_points(crop.points, compute_scale_factors(crop.image.shape, shape))
    return make_case(fixed, AnnotatedImage(cv2.resize(crop.image, shape[::-1]), points))


SCENARIOS = {
    "forward": lambda fixed, moving, _: make_case(fixed, moving),
    "backward": lambda fixed, moving, _: make_case(moving, fixed),
    "15-degrees": partial(rotate_moving, angle=15),
    "any-rotation": rotate_moving,
    "moving-third": crop_moving,
    "fixed-third": crop_fixed,
    "moving-sixth": partial(crop_moving, width_fraction=1 / 6),
    "512x128": undersample_moving,
}


def score_case(map_points, case):
    """Return the outcome, and the mean error in px or the reason for a refusal."""
    try:
        mapped = map_points(case.fixed.image, case.moving.image, case.moving.points)
    except RegistrationError as error:
        return "refused", error.reason
    error = np.linalg.norm(mapped - case.fixed.points, axis=1).mean()
    return "right" if error <= MAX_RELATIVE_ERROR * case.width else "wrong", round(error, 3)


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--tool", "tool_name", type=click.Choice(TOOL_NAMES), default="sdrn")
@click.option("--scenario", "scenarios", type=click.Choice(SCENARIOS), multiple=True)
@click.option("--category", help="Take only the pairs with this value in that column.")
@click.option("--verbose", is_flag=True, help="Print every pair, and not only the failures.")
def main(data_directory, tool_name, scenarios, category, verbose):
    pairs, tool = load_pairs(data_directory, category), create_tool(tool_name)
    click.echo(
        "| scenario | right | refused | wrong | median, mean error | median time | longest |"
    )
    click.echo("|---" * 7 + "|")
    for scenario in scenarios or SCENARIOS:
        counts, errors, durations = Counter(), [], []
        for pair_index, (name, images) in enumerate(pairs.items()):
            case = SCENARIOS[scenario](*images, np.random.default_rng(pair_index))
            start = tool.get_cpu_time()
            outcome, detail = score_case(tool.map_points, case)
            durations.append(tool.get_cpu_time() - start)
            counts[outcome] += 1
            errors.append(np.inf if outcome == "refused" else detail)
            if verbose or outcome != "right":
                click.echo(f"{scenario}, {name}: {outcome}: {detail}", err=True)
        click.echo(
            f"| {scenario} | {counts['right']} | {counts['refused']} | {counts['wrong']} "
            f"| {np.median(errors):.2f}, {np.mean(errors):.3f} px "
            f"| {np.median(durations):.2f} s | {max(durations):.2f} s |"
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with configure_console():
        main()
