"""Measure how FIRE's landmark error changes when both images are saved in another format.

Usage: python -m benchmarks.robustness.file_formats FIRE [--package sdrn]

It uses one pair of every third eye.
"""

import importlib
import tempfile
from pathlib import Path

import click
import numpy as np
from PIL import Image

from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.geometry.coordinates import rescale_points
from common.io.encoding import write_image
from common.io.source_image import SourceImage


def save_with_exif_rotation(pixels, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(path, quality=95, exif=exif)


WRITERS = {
    "quality-85.jpg": lambda pixels, path: Image.fromarray(pixels).save(path, quality=85),
    "exif-turned.jpg": save_with_exif_rotation,
    "cmyk.jpg": lambda pixels, path: Image.fromarray(pixels).convert("CMYK").save(path, quality=95),
    "12-in-16.png": lambda pixels, path: write_image(path, pixels * np.uint16(16)),
    "float.tif": lambda pixels, path: write_image(path, pixels / np.float32(255)),
    "gray.bmp": lambda pixels, path: Image.fromarray(pixels).convert("L").save(path),
    "palette.bmp": lambda pixels, path: Image.fromarray(pixels).quantize().save(path),
    "half-size.bmp": lambda pixels, path: Image.fromarray(pixels).reduce(2).save(path),
}


@click.command(help=__doc__)
@click.argument("fire", type=Path)
@click.option("--package", type=click.Choice(["sdrn", "fundusnet"]), default="sdrn")
def main(fire, package):
    register = importlib.import_module(package).register
    changes = {name: [] for name in WRITERS}
    for pair in list({pair.eye: pair for pair in read_pairs(fire)}.values())[::3]:
        images, landmarks = (
            [SourceImage(path) for path in pair.get_image_paths()],
            load_pair_landmarks(pair),
        )

        def compute_landmark_error(files, landmarks=landmarks, side=images[0].shape[0]):
            transform = register(*files).transform
            scale = transform.fixed.shape[0] / side
            fixed, moving = np.hsplit(rescale_points(landmarks, scale), 2)
            return np.linalg.norm(transform.map_points(moving) - fixed, axis=1).mean() / scale

        original_error = compute_landmark_error(pair.get_image_paths())
        with tempfile.TemporaryDirectory() as directory:
            for name, save in WRITERS.items():
                files = [Path(directory, f"{index}-{name}") for index in (1, 2)]
                for image, path in zip(images, files, strict=True):
                    save(image.pixels, path)
                changes[name].append(compute_landmark_error(files) - original_error)
    for name, values in changes.items():
        click.echo(f"{name}: {np.mean(values):+.2f} px on average, {max(values):+.2f} at worst")


if __name__ == "__main__":
    main()
