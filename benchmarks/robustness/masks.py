"""Measure what the masks exclude from real images, and how many simulated occluders they find."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.accuracy.occluders import add_blood, add_eyelid, add_haze
from benchmarks.robustness.modalities import simulate_modality
from common.io.source_image import SourceImage
from common.preprocessing.contrast import compute_masked_blur
from common.preprocessing.field_of_view import detect_field_of_view
from common.preprocessing.image import load_preprocessed_image
from common.preprocessing.morphology import erode_mask

IMAGE_SETS = {
    "FIRE": "fire/images/*.jpg",
    "IDRiD": "idrid/*.jpg",
    "CHASE_DB1": "chase/*.jpg",
    "RIDB": "ridb/*.JPG",
    "DRIVE": "drive/images/*",
    "multimodal, without uwf": "multimodal/images/[!u]*",
    "uwf": "multimodal/images/uwf*",
}
OCCLUDED_FRACTIONS = (0.1, 0.5)  # the range of the field that an occluder hides
MIN_RECALL = 0.9  # of an occluder's opaque pixels, for it to count as excluded
OCCLUDED_SIDE = 1024  # px: the size of the occluded photographs
CROP_SETS = {"IDRiD": 6, "CHASE_DB1": 2, "RIDB": 4, "multimodal, without uwf": 1}  # every Nth image
CROP_FRACTIONS = (1 / 6, 1 / 2)  # the range of a crop's sides, over the field's width
MAX_LOST_FRACTION = 0.02  # of a crop's retina: allows for the rounding of an outline


def report_real_images(data_directory):
    click.echo("| set | images | with an exclusion | several fields | excluded fractions |")
    click.echo("|---|---|---|---|---|")
    for name, pattern in IMAGE_SETS.items():
        paths, fractions, multiple_count = sorted(data_directory.glob(pattern)), [], 0
        for path in paths:
            image = load_preprocessed_image(path)
            multiple_count += image.content.field_count > 1
            if image.field_of_view.exclusion_mask is not None:
                outline_area = replace(image.field_of_view, exclusion_mask=None).make_mask().sum()
                fraction = 1 - image.field_of_view.make_mask().sum() / outline_area
                fractions.append(f"{path.stem} {fraction:.1%}")
        cells = (name, len(paths), len(fractions), multiple_count, ", ".join(fractions))
        click.echo(f"| {' | '.join(map(str, cells))} |")


def generate_crop_boxes(image, field_of_view, rng):
    """Yield boxes around the brightest spot, the darkest spot, and a random point of the retina.

    The first is usually the optic disc or an exudate, and the second the fovea or a hemorrhage.
    """
    gray = cv2.resize(np.atleast_3d(image).mean(axis=2, dtype=np.float32), (128, 128))
    mask = field_of_view.resize(gray.shape).make_mask()
    contrast = compute_masked_blur(gray, mask, 2) - compute_masked_blur(gray, mask, 10)
    candidates = np.argwhere(erode_mask(mask, 8))
    values = contrast[*candidates.T]
    for index in (values.argmax(), values.argmin(), rng.integers(len(values))):
        sides = (field_of_view.width * rng.uniform(*CROP_FRACTIONS, 2)).astype(int)
        center = candidates[index] / gray.shape * image.shape[:2]
        top, left = (center - sides * rng.uniform(0.2, 0.8, 2)).clip(0).astype(int)
        yield np.s_[top : top + sides[0], left : left + sides[1]]


def generate_crops(data_directory, seed):
    """Yield a crop's set, its name, its pixels, and the retina that the whole image has there."""
    rng = np.random.default_rng(seed)
    for set_name, step in CROP_SETS.items():
        for path in sorted(data_directory.glob(IMAGE_SETS[set_name]))[::step]:
            pixels = SourceImage(path).pixels
            field_of_view = detect_field_of_view(np.atleast_3d(pixels))
            is_retina = erode_mask(field_of_view.make_mask(), round(field_of_view.width / 50)) > 0
            variants = [(set_name, pixels)]
            if set_name in ("CHASE_DB1", "RIDB"):
                angiogram = simulate_modality(pixels, "oct_angiogram", rng)
                variants.append(("simulated OCT angiograms", angiogram))
            for name, image in variants:
                for box in generate_crop_boxes(image, field_of_view, rng):
                    crop = np.atleast_3d(image[box])
                    yield name, path.stem, crop, is_retina[box]
                    if np.ptp(crop, axis=2).any():
                        yield name, f"{path.stem} (gray)", crop[..., 1], is_retina[box]


def add_round_crops(crops):
    """Yield `crops`, each followed by a copy in a round aperture if it shows only retina."""
    for set_name, name, crop, is_retina in crops:
        yield set_name, name, crop, is_retina
        side = min(is_retina.shape)
        if is_retina[:side, :side].all():
            radii = np.hypot(*(np.indices((side, side)) - side / 2)) / (side / 2)
            masked = np.atleast_3d(crop)[:side, :side] * (radii < 1)[..., None]
            yield "in a round aperture", name, masked, radii < 0.95


def report_crops(data_directory, seed):
    counts, failures = Counter(), defaultdict(list)
    for set_name, name, crop, is_retina in add_round_crops(generate_crops(data_directory, seed)):
        image = load_preprocessed_image(crop)
        counts[set_name] += 1
        lost_fraction = 1 - image.field_of_view.make_mask()[is_retina].mean()
        if image.content.field_count > 1:
            failures[set_name].append(f"{name} {image.content.field_count} fields")
        elif lost_fraction > MAX_LOST_FRACTION:
            failures[set_name].append(f"{name} {lost_fraction:.0%}")
    click.echo("\n| set | crops | with retina lost, or several fields | lost fractions |")
    click.echo("|---|---|---|---|")
    for name, count in counts.items():
        click.echo(f"| {name} | {count} | {len(failures[name])} | {', '.join(failures[name])} |")


def report_occluders(data_directory, seed):
    rng, recalls, losses = np.random.default_rng(seed), defaultdict(list), defaultdict(list)
    for path in sorted(data_directory.glob(IMAGE_SETS["FIRE"])):
        photograph = cv2.resize(SourceImage(path).downsample(2), (OCCLUDED_SIDE,) * 2)
        is_retina = load_preprocessed_image(photograph).field_of_view.make_mask() > 0
        for add_occluder in (add_eyelid, add_blood, add_haze):
            color, opacity = add_occluder(photograph, rng.uniform(*OCCLUDED_FRACTIONS), rng)
            gray = cv2.cvtColor(color, cv2.COLOR_RGB2GRAY)
            for encoding, pixels in (("color", color), ("gray", gray)):
                is_excluded = load_preprocessed_image(pixels).field_of_view.make_mask() == 0
                key = f"{add_occluder.__name__.removeprefix('add_')}, {encoding}"
                recalls[key].append(is_excluded[opacity > 0.9].mean())
                losses[key].append(is_excluded[is_retina & (opacity == 0)].mean())
    click.echo("\n| occluder | images | excluded | clear retina lost: mean, worst |")
    click.echo("|---|---|---|---|")
    for key, values in recalls.items():
        click.echo(
            f"| {key} | {len(values)} | {sum(value > MIN_RECALL for value in values)} "
            f"| {np.mean(losses[key]):.1%}, {max(losses[key]):.1%} |"
        )


@click.command()
@click.argument("data_directory", type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=1)
def main(data_directory, seed):
    """Print the exclusions in real images, in their crops, and under simulated occluders."""
    report_real_images(data_directory)
    report_crops(data_directory, seed)
    report_occluders(data_directory, seed)


if __name__ == "__main__":
    main()
