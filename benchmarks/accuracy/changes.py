"""Measure how registration handles known changes: a bump of motion, and a lesion that grows.

Usage: python -m benchmarks.accuracy.changes DATA [--package sdrn] [--step N]

The reference is the unchanged pair's transform, so only the effect of the change is measured.
"""

import importlib
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.weights.training_tables import list_ridb_pairs
from common.datasets.pairs import read_pairs
from common.geometry.transform import Transform
from common.io.source_image import SourceImage

BUMP_HEIGHT = 0.025  # fraction of the field of view's width
BUMP_SIGMA = 0.08  # same unit
LESION_WIDTH_RANGE = (0.02, 0.10)  # same unit
NEARBY_LESION_COUNT = 6
NEARBY_LESION_RADII = (0.01, 0.03)  # same unit
LESION_COLOR_GAINS = {
    "bright": (1.25, 1.7, 1.6),
    "dark": (0.7, 0.45, 0.5),
}  # per RGB channel


def sample_overlap_point(transform, rng, margin):
    """Return a random point of the moving image that lies well inside the overlap.

    `margin` is the clearance as a fraction of the field of view's width. It shrinks with each
    failed attempt.
    """
    ring = np.exp(2j * np.pi * np.arange(8) / 8).view(float).reshape(-1, 2)
    for attempt in range(10_000):
        point = rng.uniform(0, np.flip(transform.moving.shape))
        ring_points = point + ring * margin * transform.moving.width * (1 - attempt / 10_000)
        in_fixed_image = transform.fixed.contains(transform.map_points(ring_points))
        if in_fixed_image.all() and transform.moving.contains(ring_points).all():
            return point
    raise ValueError(f"no point has margin={margin} of overlap around it")


def add_gaussian_bump(moving, reference_transform, rng, center=None):
    """Return the warped image, and points within σ of the peak after and before the warp."""
    width = reference_transform.moving.width
    if center is None:
        center = sample_overlap_point(reference_transform, rng, 1.5 * BUMP_SIGMA)
    peak_displacement = BUMP_HEIGHT * width * np.exp(2j * np.pi * rng.random(1)).view(float)

    def map_to_source(points):
        distance = np.linalg.norm(points - center, axis=1, keepdims=True)
        return points + peak_displacement * np.exp(-((distance / (BUMP_SIGMA * width)) ** 2) / 2)

    offsets = np.mgrid[-1:1:9j, -1:1:9j].reshape(2, -1).T
    probe_points = center + offsets[np.linalg.norm(offsets, axis=1) <= 1] * BUMP_SIGMA * width
    bump = Transform.from_function(
        reference_transform.moving, reference_transform.moving, map_to_source
    )
    return bump.warp(moving), probe_points, map_to_source(probe_points)


def compute_recovered_fraction(transform, reference_transform, probe_points, source_points):
    """Return 1 minus the ratio of the mean residual to the mean added motion."""
    expected_points = reference_transform.map_points(source_points)
    residuals, added_motion = (
        np.linalg.norm(t.map_points(probe_points) - expected_points, axis=1)
        for t in (transform, reference_transform)
    )
    return 1 - residuals.mean() / added_motion.mean()


def add_growing_lesion(fixed, moving, reference_transform, rng, kind):
    """Return both images with an opaque lesion that doubles in area, and its moving outline."""
    radius = rng.uniform(*LESION_WIDTH_RANGE) * reference_transform.moving.width / 2
    center = sample_overlap_point(reference_transform, rng, LESION_WIDTH_RANGE[1])
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    radius_variation = 1 + sum(0.06 * np.sin(k * angles + rng.uniform(0, 7)) for k in (2, 3, 5))
    offsets = radius * (radius_variation * np.exp(1j * angles)).view(float).reshape(-1, 2)
    grown_outline = center + np.sqrt(2) * offsets
    painted_fixed = _draw_lesion(
        fixed,
        reference_transform.map_points(center + offsets),
        kind,
        reference_transform.fixed.width,
    )
    return (
        painted_fixed,
        _draw_lesion(moving, grown_outline, kind, reference_transform.moving.width),
        grown_outline,
    )


def add_changed_lesions(fixed, moving, reference_transform, center, rng):
    """Paint lesions around the moving image's `center`, each in one image or in both.

    The lesions leave most vessels visible. Those in both images move with a later bump.
    """
    width, images = reference_transform.moving.width, [fixed, moving]
    circle = np.exp(2j * np.pi * np.arange(30) / 30).view(float).reshape(-1, 2)
    for index in range(NEARBY_LESION_COUNT):
        position = center + circle[5 * index] * rng.uniform(0.5, 1.5) * BUMP_SIGMA * width
        outline = position + circle * rng.uniform(*NEARBY_LESION_RADII) * width
        kind = rng.choice(list(LESION_COLOR_GAINS))
        outlines = (reference_transform.map_points(outline), outline)
        for side in ((0,), (1,), (0, 1))[index % 3]:
            images[side] = _draw_lesion(images[side], outlines[side], kind, width)
    return images


def compute_area_error(transform, reference_transform, outline):
    measured_area, expected_area = (
        cv2.contourArea(np.float32(t.map_points(outline))) for t in (transform, reference_transform)
    )
    return measured_area / expected_area - 1


def _draw_lesion(image, outline, kind, width):
    opacity = cv2.fillPoly(
        np.zeros(image.shape[:2], np.float32), [np.int32(outline * 16)], 1, shift=4
    )
    color = image[opacity > 0].mean(axis=0) * LESION_COLOR_GAINS[kind]
    opacity = cv2.GaussianBlur(opacity, None, width / 1000)
    lesion_layer = np.full_like(image, color.clip(0, 255))
    return cv2.blendLinear(lesion_layer, image, opacity, 1 - opacity)


def load_unseen_pairs(data_directory, step):
    """Yield a name and two images of unseen eyes: RIDB's last four people, and FIRE's eyes."""
    fire = {pair.eye: pair for pair in read_pairs(data_directory / "fire/pairs.csv")}
    for pair in [*list_ridb_pairs(data_directory, range(9, 13))[1::3], *fire.values()][::step]:
        images = [SourceImage(path) for path in pair.get_image_paths()]
        yield pair.name, *(x.downsample(2 if min(x.shape) > 2000 else 1) for x in images)


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--package", type=click.Choice(["sdrn", "fundusnet"]), default="sdrn")
@click.option("--step", type=click.IntRange(1), default=1, help="Use every Nth pair.")
def main(data_directory, step, package):
    register = importlib.import_module(package).register
    rng, area_errors = np.random.default_rng(1), []
    recovered_fractions = {"alone": [], "beside changed lesions": []}
    for _, fixed, moving in load_unseen_pairs(data_directory, step):
        reference_transform = register(fixed, moving).transform
        center = sample_overlap_point(reference_transform, rng, 1.5 * BUMP_SIGMA)
        pairs = (
            (fixed, moving),
            add_changed_lesions(fixed, moving, reference_transform, center, rng),
        )
        for fractions, (first, second) in zip(recovered_fractions.values(), pairs, strict=True):
            bumped, *probes = add_gaussian_bump(second, reference_transform, rng, center)
            transform = register(first, bumped).transform
            fractions.append(compute_recovered_fraction(transform, reference_transform, *probes))
        for kind in LESION_COLOR_GAINS:
            *painted, outline = add_growing_lesion(fixed, moving, reference_transform, rng, kind)
            area_errors.append(
                abs(compute_area_error(register(*painted).transform, reference_transform, outline))
            )
    for name, fractions in recovered_fractions.items():
        click.echo(
            f"{len(fractions)} bumps {name}: {np.mean(fractions):.1%} recovered; median "
            f"{np.median(fractions):.1%}, {min(fractions):.1%} at worst"
        )
    click.echo(
        f"{len(area_errors)} lesions: area off by {np.mean(area_errors):.1%}, "
        f"{max(area_errors):.1%} at worst; "
        f"{np.sum(np.array(area_errors) <= 0.05)} within 5%"
    )


if __name__ == "__main__":
    main()
