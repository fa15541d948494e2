"""The image of `docs/study.md`, from that page's output.

Usage: python -m benchmarks.doc_images.study STUDY
"""

import sys
from pathlib import Path

import numpy as np

import sdrn
from benchmarks.doc_images.mosaic import OUTPUT_DIRECTORY, resize_panel
from common.io.encoding import write_image

PICTURES = ("P02_L/outlines.png", "P02_L/areas.png", "growth.png")

if __name__ == "__main__":
    panels = [resize_panel(sdrn.read_image(Path(sys.argv[1], name))) for name in PICTURES]
    write_image(OUTPUT_DIRECTORY / "study.jpg", np.hstack(panels))
