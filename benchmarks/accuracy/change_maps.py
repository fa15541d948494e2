"""Measure the false change that `change.png` shows beside a lesion that doubled in area.

Usage: python -m benchmarks.accuracy.change_maps DATA

Lesions are painted into aligned real pairs. The false change is what the painting adds to the map
in rings of unchanged retina around the lesion, and each lesion is scored by its worst ring.
"""

from pathlib import Path

import click
import cv2
import numpy as np

import sdrn
from benchmarks.accuracy.changes import load_unseen_pairs
from common.analysis.change_map import compute_relative_change
from common.preprocessing.image import DEFAULT_WORKING_WIDTH

DIAMETERS = (0.05, 0.12, 0.25)  # of the grown lesion, as fractions of the field of view's width
GAINS = (0.5, 0.75, 1.3, 1.7)  # of the brightness inside the lesion
EDGE_SIGMA = 1.5  # working px
RING_EDGES = (6, 15, 30, 50, 80)  # working px outside the grown lesion
PAIR_STRIDE = 3


def load_aligned_pairs(data_directory):
    """Yield the fixed and the moved green channel and their overlap, at the working size."""
    for index, images in enumerate(load_unseen_pairs(data_directory)):
        if index % PAIR_STRIDE == 0:
            result = sdrn.register(*images)
            scale = DEFAULT_WORKING_WIDTH / result.transform.fixed.width
            fixed, moved, coverage = (
                cv2.resize(
                    np.float32(plane), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
                )
                for plane in (images[0][..., 1], result.moved[..., 1], result.overlap)
            )
            yield fixed, moved, coverage > 0.99


def measure_false_change(fixed, moved, overlap, diameter, gain, compute=compute_relative_change):
    """Return the worst ring's mean false change, as a fraction of the true change's strength."""
    clearance = cv2.distanceTransform(np.pad(overlap, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    center = np.unravel_index(clearance.argmax(), clearance.shape)
    distance = np.linalg.norm(np.indices(overlap.shape) - np.reshape(center, (2, 1, 1)), axis=0)
    radius = diameter * DEFAULT_WORKING_WIDTH / 2
    painted = [
        image * cv2.GaussianBlur(np.where(distance < limit, gain, 1.0), None, EDGE_SIGMA)
        for image, limit in ((fixed, radius / np.sqrt(2)), (moved, radius))
    ]
    added = compute(*painted, overlap, 1) - compute(fixed, moved, overlap, 1)
    strength = abs(np.nanmedian(added[(distance > radius / np.sqrt(2)) & (distance < radius)]))
    ring_indices = np.digitize(distance - radius, RING_EDGES)
    false_changes = [
        np.nanmean(np.abs(added[ring_indices == i])) for i in range(1, len(RING_EDGES))
    ]
    return max(false_changes) / strength


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
def main(data_directory):
    pairs = list(load_aligned_pairs(data_directory))
    for diameter in DIAMETERS:
        ratios = [measure_false_change(*pair, diameter, gain) for pair in pairs for gain in GAINS]
        click.echo(
            f"{len(ratios)} lesions {diameter:.0%} across: false change {np.mean(ratios):.1%} of "
            f"the true change, {max(ratios):.1%} at worst; {np.sum(np.less(ratios, 0.1))} under 10%"
        )


if __name__ == "__main__":
    main()
