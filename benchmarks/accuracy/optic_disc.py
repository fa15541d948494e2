"""Measure whether a cup that widens by 32% in area keeps that growth after registration.

Usage: python -m benchmarks.accuracy.optic_disc DATA [--package P] [--step N] [--no-preserve-disc]

The cup's position is independent of the detector. In RIDB it is the moving image's brightest spot.
In FIRE, whose discs are often no brighter than the retina, it is model-labelled. The cup's earlier
area is measured with the transform of the unchanged color pair.
"""

import importlib
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.accuracy.changes import load_unseen_pairs
from common.errors import RegistrationError
from common.geometry.transform import Transform
from common.preprocessing.contrast import compute_masked_blur
from common.preprocessing.morphology import erode_mask
from common.preprocessing.resizing import downsample

AREA_RATIO = 1.32
ACCEPTED_RATIOS = (1.27, 1.37)
CUP_RADIUS = 0.033  # after the growth, as a fraction of the field of view's width
WARP_RADIUS = 0.08  # same unit: the displacement falls to 0 here
CROP_SIDES = (0.22, 0.45)  # same unit
VARIANTS = ("color", "gray", "inverted", "cropped")
# The disc's center in the moving image, as fractions of its size. One pair's overlap has no disc.
FIRE_DISC_CENTERS = {
    "A01": (0.673, 0.531),
    "A06": (0.648, 0.561),
    "P37": (0.429, 0.495),
    "S46": (0.276, 0.52),
    "P03": (0.719, 0.311),
    "S71": (0.291, 0.48),
    "S57": (0.684, 0.49),
    "P49": (0.694, 0.464),
    "P19": (0.286, 0.464),
    "P25": (0.408, 0.444),
    "P27": (0.367, 0.439),
    "P29": (0.378, 0.51),
    "P32": (0.536, 0.439),
    "P34": (0.439, 0.663),
    "P36": (0.398, 0.464),
    "P39": (0.49, 0.444),
    "P48": (0.296, 0.469),
    "S03": (0.699, 0.546),
    "S42": (0.296, 0.52),
    "S45": (0.296, 0.5),
    "S53": (0.684, 0.551),
    "S64": (0.306, 0.52),
}


def find_cup_center(name, moving, field_of_view):
    """Return the `x, y` of the cup in the moving image of the pair `name`, or None."""
    if name[0].isalpha():
        center = FIRE_DISC_CENTERS.get(name)
        return center and np.multiply(center, moving.shape[1::-1])
    gray = downsample(moving.mean(axis=2, dtype=np.float32), 4)
    mask, width = field_of_view.resize(gray.shape).make_mask(), field_of_view.width / 4
    center, surround = (compute_masked_blur(gray, mask, s * width) for s in (0.025, 0.07))
    contrast = (center - surround) * erode_mask(mask, round(0.04 * width))
    return 4 * np.array(cv2.minMaxLoc(contrast)[3]) + 1.5


def make_circle(center, radius):
    return center + radius * np.exp(2j * np.pi * np.arange(90) / 90).view(float).reshape(-1, 2)


def widen_cup(moving, field_of_view, center):
    """Return the image with a wider cup, and the cup's outline after and before the growth."""
    width, shrinkage = field_of_view.width, 1 - AREA_RATIO**-0.5

    def map_to_source(points):
        distance = np.linalg.norm(points - center, axis=1, keepdims=True) / width
        phase = np.interp(distance, (CUP_RADIUS, WARP_RADIUS), (0, np.pi / 2))
        return points - shrinkage * np.cos(phase) ** 2 * (points - center)

    outline = make_circle(center, CUP_RADIUS * width)
    warp = Transform.from_function(field_of_view, field_of_view, map_to_source)
    return warp.warp(moving), outline, map_to_source(outline)


def convert_image(image, variant, field_of_view, center, crop_side):
    """Return `image` as the named `variant`, and the position of its top-left pixel."""
    if variant == "cropped":
        half_side = crop_side * field_of_view.width / 2
        left, top, right, bottom = np.r_[center - half_side, center + half_side].clip(0).astype(int)
        return image[top:bottom, left:right], np.array([left, top])
    if variant != "color":
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if variant == "inverted":
        image = (255 - image) * field_of_view.make_mask()
    return image, np.zeros(2)


def generate_variants(fixed, moving, reference_transform, center, rng, variants=VARIANTS):
    """Yield a variant's name, its two images, the cup's moving outline, and its earlier area."""
    widened, outline, earlier_outline = widen_cup(moving, reference_transform.moving, center)
    earlier_area = compute_area(reference_transform.map_points(earlier_outline))
    crop_side = rng.uniform(*CROP_SIDES)
    fixed_center, moving_center = rng.normal(
        (reference_transform.map_points(center), center), 0.01 * reference_transform.moving.width
    )
    for variant in variants:
        fixed_image, _ = convert_image(
            fixed, variant, reference_transform.fixed, fixed_center, crop_side
        )
        moving_image, origin = convert_image(
            widened, variant, reference_transform.moving, moving_center, crop_side
        )
        yield variant, fixed_image, moving_image, outline - origin, earlier_area


def compute_area(outline):
    return cv2.contourArea(np.float32(outline))


@click.command(help=__doc__)
@click.argument("data_directory", metavar="DATA", type=Path)
@click.option("--package", type=click.Choice(["sdrn", "fundusnet"]), default="sdrn")
@click.option("--preserve-disc/--no-preserve-disc", default=True)
@click.option("--step", type=click.IntRange(1), default=1, help="Use every Nth pair.")
def main(data_directory, step, package, preserve_disc):
    register = importlib.import_module(package).register
    rng, ratios = np.random.default_rng(2), {variant: [] for variant in VARIANTS}
    low, high = ACCEPTED_RATIOS
    for name, fixed, moving in load_unseen_pairs(data_directory, step):
        reference_transform = register(fixed, moving).transform
        if (center := find_cup_center(name, moving, reference_transform.moving)) is None:
            continue
        for variant, *images, outline, earlier_area in generate_variants(
            fixed, moving, reference_transform, center, rng
        ):
            try:
                transform = register(*images, preserve_disc=preserve_disc).transform
                ratio = compute_area(transform.map_points(outline)) / earlier_area
            except RegistrationError:
                ratio = np.nan
            ratios[variant].append(ratio)
            if not low <= ratio <= high:
                click.echo(f"{name}, {variant}: {ratio:.3f}")
    for variant, values in ratios.items():
        click.echo(
            f"{variant}: {sum(low <= x <= high for x in values)} of {len(values)} within {low} to "
            f"{high}, {np.isnan(values).sum()} refused; median {np.nanmedian(values):.3f}, "
            f"from {np.nanmin(values):.3f} to {np.nanmax(values):.3f}"
        )


if __name__ == "__main__":
    main()
