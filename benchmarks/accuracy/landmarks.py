"""Registration of FIRE's pairs from a few simulated clicks, with and without visible vessels.

Usage: python -m benchmarks.accuracy.landmarks FIRE [--clicks 4] [--step 1] [--part PART]

The clicks are some of a pair's landmarks, chosen far apart as a person would, and each is moved by
5 px in a random direction. The other landmarks score the result.
"""

import importlib
from collections import Counter
from pathlib import Path

import click
import cv2
import numpy as np

from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.errors import InputError
from common.io.source_image import SourceImage

CLICK_ERROR_PX = 5
BLUR_SIGMA = 0.02  # of the image's width: several times the widest vessel
BLUR_DOWNSAMPLE_FACTOR = 8


def simulate_clicks(landmarks, count, random):
    """Return `count` perturbed landmarks, by farthest-point sampling, and the remaining ones."""
    indices = [int(random.integers(len(landmarks)))]
    while len(indices) < count:
        distances = np.linalg.norm(landmarks[:, None, :2] - landmarks[indices, :2], axis=2)
        indices.append(int(distances.min(axis=1).argmax()))
    angles = random.uniform(0, 2 * np.pi, count)
    clicks = landmarks[indices]
    clicks[:, 2:] += CLICK_ERROR_PX * np.column_stack([np.cos(angles), np.sin(angles)])
    return clicks, np.delete(landmarks, indices, axis=0)


def blur_vessels(path):
    image = SourceImage(path)
    small = image.downsample(BLUR_DOWNSAMPLE_FACTOR)
    return cv2.resize(cv2.GaussianBlur(small, None, BLUR_SIGMA * small.shape[1]), image.shape[::-1])


def compute_errors(result, landmarks):
    return np.linalg.norm(result.transform.map_points(landmarks[:, 2:]) - landmarks[:, :2], axis=1)


@click.command(help=__doc__)
@click.argument("fire", type=Path)
@click.option("--package", type=click.Choice(["sdrn", "fundusnet"]), default="sdrn")
@click.option("--clicks", "click_count", default=4)
@click.option("--step", default=1, help="Use every STEP-th pair.")
@click.option("--part", "parts", type=click.Choice(["clear", "blurred"]), multiple=True)
def main(fire, package, click_count, step, parts):
    register, random = importlib.import_module(package).register, np.random.default_rng(0)
    outcomes, mean_errors, blurred = Counter(), [], []
    for pair in read_pairs(fire)[::step]:
        clicks, others = simulate_clicks(load_pair_landmarks(pair), click_count, random)
        for part in parts or ("clear", "blurred"):
            moving = blur_vessels(pair.moving) if part == "blurred" else pair.moving
            try:
                result = register(pair.fixed, moving, landmarks=clicks)
            except InputError as error:
                outcomes[part, "error"] += 1
                click.echo(f"{pair.name}, {part}: {error}")
                continue
            quality, errors = result.quality, compute_errors(result, others)
            outcomes[part, quality["initialization"], f"verified={quality['verified']}"] += 1
            if part == "clear":
                automatic_errors = compute_errors(register(pair.fixed, moving), others)
                mean_errors.append((errors.mean(), automatic_errors.mean()))
            else:
                x, y = np.rint(others[:, :2]).astype(int).T
                blurred.extend(zip(errors, result.error[y, x], strict=True))
    click.echo(dict(outcomes))
    if mean_errors:
        clicked, automatic = np.transpose(mean_errors)
        click.echo(
            f"clear: {clicked.mean():.3f} px from clicks, {automatic.mean():.3f} px automatically; "
            f"a pair differs by at most {np.abs(clicked - automatic).max():.2f} px"
        )
    if blurred:
        errors, estimates = np.transpose(blurred)
        click.echo(
            f"blurred: error {errors.mean():.1f} px, mean estimate {np.nanmean(estimates):.1f} "
            f"px, which covers {np.mean(errors <= estimates):.1%} of {len(errors)} landmarks"
        )


if __name__ == "__main__":
    main()
