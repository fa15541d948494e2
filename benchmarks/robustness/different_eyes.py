"""Align pairs of different eyes across modalities. Every pair must be refused.

Usage: python -m benchmarks.robustness.different_eyes DATA
       [--pairs 2000] [--seed 1] [--static-only] [--table FILE]

Both packages accept a pair by its global alignment alone, so no network runs. The fellow eyes are
not random, and only seed 1 includes them. Two eyes that share static artifacts, such as a hair on
the lens, are the hardest kind. In the table, the edited file's name is followed by its edit.
"""

import itertools
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.robustness.perturbations import AnnotatedImage
from benchmarks.robustness.static_artifacts import ARTIFACTS, EDITS, add_static_artifact
from common.cli.console import configure_console
from common.datasets.pairs import read_pairs
from common.errors import RegistrationError
from common.io.source_image import SourceImage
from common.io.tables import write_table
from common.preprocessing.image import load_preprocessed_image
from common.progress import create_progress_bar
from common.registration.global_alignment import estimate_global_alignment

MAX_WIDTH = 1024  # px: larger images are reduced, and still exceed the working size
STATIC_SIDE = 704  # px: two images get the same size, so that they can share artifacts
STATIC_PAIRS_PER_GROUP = 6
GROUP_SIZE = 12  # images that are paired with each other, so that each is preprocessed once
TABLE_COLUMNS = ("kind", "fixed", "moving", "significance", "vessel_agreement", "reason")


def list_eyes(data_directory):
    """Return, for each data set or modality, the image paths of each of its eyes."""
    eyes = defaultdict(lambda: defaultdict(list))
    for name in ("fire", "multimodal"):
        for pair in read_pairs(data_directory / name / "pairs.csv"):
            eyes[name if name == "fire" else pair.category][pair.eye] += pair.get_image_paths()
    for name in ("idrid", "chase"):
        eyes[name] = {path: [path] for path in sorted((data_directory / name).glob("*.jpg"))}
    for path in sorted((data_directory / "ridb").glob("*.JPG")):
        eyes["ridb"][path.stem.split("_")[1]].append(path)
    return {name: list(paths_by_eye.values()) for name, paths_by_eye in eyes.items()}


@cache
def load_pixels(path):
    image = SourceImage(path)
    pixels = image.downsample(2 ** int(np.log2(max(1, image.shape[1] / MAX_WIDTH))))
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def sample_paths(eyes, count, rng):
    """Return images of `count` different eyes. The larger data sets count as 20 eyes."""
    items = [(paths, min(1, 20 / len(group))) for group in eyes.values() for paths in group]
    weights = np.array([weight for _, weight in items])
    indices = rng.choice(len(items), count, replace=False, p=weights / weights.sum())
    return [rng.choice(items[index][0]) for index in indices]


def crop_randomly(pixels, rng):
    height, width = pixels.shape[:2]
    side = max(96, round(min(height, width) * rng.uniform(1 / 6, 1 / 2)))
    left, top = (np.array([width, height]) * rng.uniform(0.3, 0.7, 2) - side / 2).astype(int)
    return pixels[top : top + side, left : left + side]


def resize_to_square(pixels):
    """Return the central square of `pixels` as an `AnnotatedImage` of `STATIC_SIDE` px."""
    side = min(pixels.shape[:2])
    top, left = np.subtract(pixels.shape[:2], side) // 2
    square = pixels[top : top + side, left : left + side]
    resized = cv2.resize(square, (STATIC_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return AnnotatedImage(resized, np.empty((0, 2)))


def make_static_case(eyes, rng):
    """Return a case of two eyes with the same marks. Half of these come from one data set."""
    name = rng.choice([name for name, group in eyes.items() if len(group) > 1])
    paths = sample_paths({name: eyes[name]} if rng.random() < 0.5 else eyes, 2, rng)
    artifact, edit = (rng.choice(list(options)) for options in (ARTIFACTS, EDITS))
    seed = rng.integers(2**32)
    first, second = (
        add_static_artifact(resize_to_square(load_pixels(path)), artifact, seed) for path in paths
    )
    if rng.random() < 0.2:
        first = AnnotatedImage(cv2.cvtColor(first.image, cv2.COLOR_RGB2GRAY), first.points)
    pair = [load_preprocessed_image(sample.image) for sample in (first, EDITS[edit](second, rng))]
    step = rng.choice([1, -1])
    names = paths[0].name, f"{paths[1].name}, {edit}"
    return f"shared {artifact}", *names[::step], *pair[::step]


def generate_group_cases(eyes, rng):
    """Yield `(kind, fixed name, moving name, fixed, moving)` for one group of eyes."""
    paths = sample_paths(eyes, GROUP_SIZE, rng)
    pixels = [load_pixels(path) for path in paths]
    images = list(map(load_preprocessed_image, pixels))
    crops = [load_preprocessed_image(crop_randomly(image, rng)) for image in pixels]
    for first, second in itertools.combinations(range(GROUP_SIZE), 2):
        kind, pair = "whole images", [images[first], images[second]]
        if (second - first) % 2 == 0:
            kind, pair[first % 2] = "a crop", crops[(first, second)[first % 2]]
        yield kind, paths[first].name, paths[second].name, *pair

    names = paths[0].name, paths[1].name
    strip = cv2.resize(crop_randomly(pixels[1], rng), (512, 128))
    yield "512 x 128 px", *names, images[0], load_preprocessed_image(strip)
    yield "mirrored", names[0], names[0], images[0], load_preprocessed_image(pixels[0][:, ::-1])

    for _ in range(STATIC_PAIRS_PER_GROUP):
        yield make_static_case(eyes, rng)


def generate_fellow_eye_cases(data_directory):
    """Yield each left eye with its fellow, and with its fellow's mirror image."""
    for left in sorted((data_directory / "chase").glob("*L.jpg")):
        right = left.with_stem(left.stem[:-1] + "R")
        fixed = load_preprocessed_image(left)
        for kind, step in (("fellow eyes", 1), ("fellow eyes, one mirrored", -1)):
            moving = load_preprocessed_image(SourceImage(right).pixels[:, ::step])
            yield kind, left.name, right.name, fixed, moving


def generate_cases(data_directory, seed, *, static_only):
    """Yield cases without end."""
    eyes, rng = list_eyes(data_directory), np.random.default_rng(seed)
    if seed == 1 and not static_only:
        yield from generate_fellow_eye_cases(data_directory)
    while True:
        yield from [make_static_case(eyes, rng)] if static_only else generate_group_cases(eyes, rng)


def align_case(fixed, moving):
    """Return the metrics, and the reason for the refusal or None."""
    try:
        return estimate_global_alignment(fixed, moving).collect_metrics(), None
    except RegistrationError as error:
        return error.evidence, error.reason


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--pairs", "pair_count", default=2000)
@click.option("--seed", default=1)
@click.option(
    "--static-only", is_flag=True, help="Run only pairs that share dust, text or the like."
)
@click.option("--table", "table_path", type=Path, help="Write a row for each pair to this file.")
def main(data_directory, pair_count, seed, static_only, table_path):
    cases = generate_cases(data_directory, seed, static_only=static_only)
    rows, outcomes = [], defaultdict(list)
    for kind, *names, fixed, moving in create_progress_bar(
        itertools.islice(cases, pair_count), "different eyes", total=pair_count
    ):
        start = time.process_time()
        metrics, reason = align_case(fixed, moving)
        scores = [metrics.get(name, 0) for name in ("significance", "vessel_agreement")]
        rows.append([kind, *names, *scores, reason])
        for key in (kind, "all"):
            outcomes[key].append([reason is None, *scores, time.process_time() - start])
        if reason is None:
            click.echo(f"accepted: {kind}: {names}: {metrics}", err=True)
    if table_path:
        write_table(table_path, TABLE_COLUMNS, rows)
    click.echo("| kind | accepted | highest significance | highest agreement | mean time |")
    click.echo("|---" * 5 + "|")
    for kind, values in sorted(outcomes.items()):
        accepted, significance, agreement, duration = np.transpose(values)
        click.echo(
            f"| {kind} | {accepted.sum():.0f} of {len(accepted)} | {significance.max():.1f} "
            f"| {agreement.max():.2f} | {duration.mean():.2f} s |"
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with configure_console():
        main()
