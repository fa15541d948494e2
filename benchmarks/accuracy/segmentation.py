"""Choose `segment`'s settings on CHASE_DB1, and report on DRIVE's test photographs.

Usage: python -m benchmarks.accuracy.segmentation DATA [--choose]
"""

import itertools
from pathlib import Path

import click
import numpy as np
from PIL import Image

from common.analysis.metrics import compute_dice
from common.io.source_image import SourceImage
from common.preprocessing.image import load_preprocessed_image
from common.preprocessing.morphology import erode_mask
from fundusnet import iuwt
from fundusnet.vessels import SegmentationConfig, segment_image


def read_mask(path):
    return np.asarray(Image.open(path).convert("L")) > 127


def load_drive(data_directory):
    """Return each image's path, its first observer's vessel map, and its field of view mask."""
    path_lists = (
        sorted((data_directory / "drive" / name).iterdir())
        for name in ("images", "1st_manual", "mask")
    )
    return [
        (image, read_mask(expected), read_mask(mask))
        for image, expected, mask in zip(*path_lists, strict=True)
    ]


def segment_with_bankhead_settings(path, mask):
    """Segment by IUWT with its authors' settings for DRIVE."""
    green, eroded_mask = SourceImage(path).pixels[..., 1], erode_mask(mask.astype(np.uint8), 3)
    return iuwt.segment_vessels(
        green, eroded_mask, vessel_fraction=0.15, min_object_area=75, min_hole_area=20
    )


def segment_with_defaults(path, mask):
    return segment_image(load_preprocessed_image(path))


def compute_drive_scores(data_directory, method):
    """Return the mean accuracy and Dice of `method(path, mask)` inside the mask."""
    pairs = [
        (method(path, mask)[mask], expected[mask])
        for path, expected, mask in load_drive(data_directory)
    ]
    return np.mean(
        [
            (np.mean(predicted == expected), compute_dice(predicted, expected))
            for predicted, expected in pairs
        ],
        axis=0,
    )


def search_settings(data_directory):
    """Print each setting's Dice against both observers, who drew vessels of different widths."""
    paths = sorted((data_directory / "chase").glob("*.jpg"))
    images = [load_preprocessed_image(path) for path in paths]
    annotations = [
        [read_mask(p.with_name(f"{p.stem}_{n}HO.png")) for n in ("1st", "2nd")] for p in paths
    ]
    for values in itertools.product((520, 560, 600), (0.13, 0.15, 0.17), (75, 150, 250)):
        predicted = [segment_image(image, SegmentationConfig(*values)) for image in images]
        scores = [
            compute_dice(vessel_map, expected)
            for vessel_map, observer_maps in zip(predicted, annotations, strict=True)
            for expected in observer_maps
        ]
        click.echo(f"{SegmentationConfig(*values)}: Dice {np.mean(scores):.4f}")


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--choose", "search", is_flag=True)
def main(data_directory, search):
    if search:
        search_settings(data_directory)
    for method in (segment_with_bankhead_settings, segment_with_defaults):
        click.echo(
            "{}: accuracy {:.4f}, Dice {:.4f}".format(
                method.__name__, *compute_drive_scores(data_directory, method)
            )
        )


if __name__ == "__main__":
    main()
