"""Measure the accuracy of mosaics of FIRE's P eyes, and the cost of a mosaic of nine views.

Usage: python -m benchmarks.accuracy.mosaics DATA

FIRE has no eye with nine spread-out views, so those are synthesized from one of its images.
"""

import importlib
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from types import ModuleType

import click
import cv2
import numpy as np

from benchmarks.accuracy.synthetic_views import synthesize_view
from benchmarks.performance.timing import get_script_path, time_command
from common.analysis.evaluation import compute_mean_distance
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import Pair, read_pairs
from common.filesystem import compute_file_hash
from common.geometry.transform import Transform
from common.io.encoding import write_image
from common.io.source_image import SourceImage

VIEW_SIDE = 2912  # px, as in FIRE
VIEW_FRACTION = 0.42  # a view's width, as a fraction of the source image's
VIEW_STEP = 0.19  # spacing of the views in the same unit, which gives 44% overlap
REGISTER_RUNS = 3


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--package", type=click.Choice(["sdrn", "fundusnet"]), default="sdrn")
@click.option("--only", type=click.Choice(["accuracy", "cost"]))
@click.option(
    "--keep",
    "output_directory",
    type=click.Path(path_type=Path),
    help="Directory to keep the mosaics in.",
)
def main(data: Path, package: str, only: str | None, output_directory: Path | None) -> None:
    pairs = [pair for pair in read_pairs(data) if pair.category == "P"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        if only != "accuracy":
            measure_cost(
                package,
                pairs[0].get_image_paths()[0],
                (output_directory or Path(temporary_directory)) / "nine",
            )
        if only != "cost":
            measure_accuracy(importlib.import_module(package), pairs, output_directory)


def measure_accuracy(
    package: ModuleType, pairs: Sequence[Pair], output_directory: Path | None
) -> None:
    """Print each eye's mean distance between corresponding landmarks, in the mosaic's pixels."""
    print("eye       views  left out  pairs  mosaic px  pairwise px  stretch  folded")
    all_errors = []
    for eye in dict.fromkeys(pair.eye for pair in pairs):
        eye_pairs = [pair for pair in pairs if pair.eye == eye]
        files = {
            compute_file_hash(path): path for pair in eye_pairs for path in pair.get_image_paths()
        }
        result = package.mosaic(
            files.values(), output_directory and output_directory / eye, overwrite=True
        )
        errors = []
        for pair in eye_pairs:
            first, second = (
                result.transforms.get(files[compute_file_hash(path)].stem)
                for path in pair.get_image_paths()
            )
            if first and second:
                fixed, moving = np.hsplit(load_pair_landmarks(pair), 2)
                pairwise_transform = package.register(*pair.get_image_paths()).transform
                residuals = first.map_points(fixed) - second.map_points(moving)
                errors.append(
                    [
                        compute_mean_distance(residuals),
                        compute_mean_distance(fixed - pairwise_transform.map_points(moving)),
                    ]
                )
        all_errors += errors
        joint, pairwise = np.mean(errors, axis=0)
        transforms = result.transforms.values()
        print(
            f"{eye:10}{len(files):5}{len(result.left_out):10}{len(errors):7}{joint:11.2f}"
            f"{pairwise:13.2f}{max(map(compute_aspect_ratio, transforms)):9.2f}"
            f"{max(transform.folded() for transform in transforms):8.1%}"
        )
    joint, pairwise = np.mean(all_errors, axis=0)
    print(
        f"{len(all_errors)} of {len(pairs)} pairs: {joint:.2f} px in mosaics, "
        f"{pairwise:.2f} pairwise"
    )


def compute_aspect_ratio(transform: Transform) -> float:
    """Return the axis ratio of a view's outline in the mosaic, which is 1 for a circle."""
    outline = transform.map_points(transform.moving.outline)
    widths = cv2.fitEllipse(outline.astype(np.float32))[1]
    return max(widths) / min(widths)


def measure_cost(package: str, image_path: Path, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    pixels = SourceImage(image_path).pixels
    views = [output_directory / f"view{index}.jpg" for index in range(9)]
    steps = product((-VIEW_STEP, 0, VIEW_STEP), repeat=2)
    for seed, (path, offset) in enumerate(zip(views, steps, strict=True)):
        write_image(path, synthesize_view(pixels, offset, VIEW_FRACTION, VIEW_SIDE, seed)[0])

    def time_subcommand(subcommand: str, images: Sequence[Path]) -> tuple[float, float]:
        return time_command(
            get_script_path(package),
            subcommand,
            *images,
            "-o",
            output_directory / subcommand,
            "--overwrite",
        )

    register_cost = min(time_subcommand("register", views[3:5]) for _ in range(REGISTER_RUNS))
    mosaic_cost = time_subcommand("mosaic", views)
    for name, (seconds, peak_megabytes) in {
        "register": register_cost,
        "mosaic of nine": mosaic_cost,
    }.items():
        print(
            f"{name}: {seconds:.1f} s, {seconds / register_cost[0]:.1f}×, {peak_megabytes:.0f} MB"
        )


if __name__ == "__main__":
    main()
