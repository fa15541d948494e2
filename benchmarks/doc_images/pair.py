"""Render the images of the README, `docs/register.md` and `docs/segment.md`.

Usage: python -m benchmarks.doc_images.pair
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np

import fundusnet
import sdrn
from common.datasets.demo import DEMO_IMAGE_PATH
from common.io.source_image import SourceImage

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "docs/images"
HEIGHT = 480  # px


def save_image(name, image):
    scale = HEIGHT / len(image)
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    cv2.imwrite(OUTPUT_DIRECTORY / name, small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])


def main():
    with tempfile.TemporaryDirectory() as directory:
        sdrn.demo(directory)
        save_image("overlay.jpg", SourceImage(Path(directory, "overlay.png")).pixels)
    source_image = SourceImage(DEMO_IMAGE_PATH).pixels
    vessels = np.dstack([fundusnet.segment(source_image) * np.uint8(255)] * 3)
    save_image("segment.jpg", np.hstack([source_image, vessels]))


if __name__ == "__main__":
    main()
