"""Measure `measure`: areas, growth and spot matching on real series, and its time over `series`.

Usage: python -m benchmarks.accuracy.lesions FIRE [--eyes N] [--repeats N] [--keep DIRECTORY]

Lesions are defined in each eye's first image. A quadratic fit to FIRE's landmarks carries them into
the other visits, so the truth owes nothing to this project's registration. Those visits are then
magnified by 8%, up and down in turn.
"""

import tempfile
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path

import click
import cv2
import numpy as np
import shapely

from benchmarks.accuracy.changes import LESION_COLOR_GAINS
from benchmarks.performance.measure import compare_commands
from common.analysis.lesions import find_changes, measure_mask
from common.datasets.pairs import read_pairs
from common.geometry.quadratic import QuadraticTransform
from common.geometry.transform import Transform
from common.io.encoding import write_image
from common.io.lesion_masks import read_lesion_mask
from common.io.source_image import SourceImage
from common.io.tables import read_table, write_table

SIDE_PX, FIELD_WIDTH_PX, MM_PER_PX = 2912, 2750, 0.0047
MAX_VISIT_COUNT, VISIT_INTERVAL_DAYS = 4, 365
MAGNIFICATIONS = (1.08, 0.92)
INITIAL_AREA_MM2, GROWTH_MM2_PER_YEAR = 2.5, 1.5
SPOT_RADIUS_PX = 0.002 * FIELD_WIDTH_PX
SPOT_COUNT, SPOT_SPACING_PX, SPOT_PROBABILITY = 60, 30, 0.6
ATROPHY_LABEL, SPOT_LABEL = 1, 2
ANGLES = np.linspace(0, 2 * np.pi, 360, endpoint=False)


def list_series(fire_directory):
    """Return, for each eye, the pairs of its first image that has two or more wide overlaps."""
    pairs_by_image = defaultdict(list)
    for pair in read_pairs(fire_directory):
        if pair.category != "P":
            pairs_by_image[pair.eye, pair.fixed].append(pair)
    series = {}
    for (eye, _), pairs in pairs_by_image.items():
        if len(pairs) >= 2:
            series.setdefault(eye, pairs[: MAX_VISIT_COUNT - 1])
    return series


def make_outline(center, radii):
    return center + np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) * np.reshape(radii, (-1, 1))


def sample_spots(region, rng):
    spots = np.empty((0, 2))
    for point in rng.uniform(0, SIDE_PX, (20_000, 2)):
        is_apart = (np.hypot(*(spots - point).T) > SPOT_SPACING_PX).all()
        if len(spots) < SPOT_COUNT and is_apart and shapely.contains_xy(region, *point):
            spots = np.vstack([spots, point])
    return spots


def paint_outline(image, mask, outline, label, gains):
    """Mark the pixels whose centers lie inside `outline`."""
    (left, top), (right, bottom) = outline.min(axis=0).astype(int), outline.max(axis=0).astype(int)
    y, x = np.mgrid[top : bottom + 2, left : right + 2]
    is_inside = shapely.contains_xy(shapely.Polygon(outline), x, y)
    y, x = y[is_inside], x[is_inside]
    mask[y, x], image[y, x] = label, (image[y, x] * np.array(gains)).clip(0, 255)


def write_eye(directory, eye, pairs, rng):
    """Write the visits. Return their table rows, the spots, and each visit's visible spots."""
    landmarks = [np.loadtxt(pair.points) for pair in pairs]
    hulls = [shapely.multipoints(points[:, :2]).convex_hull for points in landmarks]
    region = shapely.intersection_all(hulls)
    center = np.array(region.centroid.coords[0])
    lobes = 1 + 0.2 * np.sin(3 * ANGLES + rng.uniform(0, 2 * np.pi))
    unit_area = shapely.Polygon(make_outline(center, lobes)).area * MM_PER_PX**2
    radii = [np.sqrt(get_true_area(index) / unit_area) * lobes for index in range(len(pairs) + 1)]
    largest_lesion = shapely.Polygon(make_outline(center, radii[-1] + SPOT_SPACING_PX))
    spots = sample_spots(region - largest_lesion, rng)
    is_visible = rng.random((len(radii), len(spots))) < SPOT_PROBABILITY
    rows, first_sign = [], rng.integers(2)
    for index, path in enumerate([pairs[0].fixed, *(pair.moving for pair in pairs)]):
        image = SourceImage(path).pixels.copy()
        outlines = [make_outline(center, radii[index])]
        outlines += [make_outline(spot, SPOT_RADIUS_PX) for spot in spots[is_visible[index]]]
        if index:
            points = landmarks[index - 1]
            to_visit = QuadraticTransform.fit(
                points[:, :2], points[:, 2:], np.ones(len(points)), radius=SIDE_PX / 2
            )
            scale = MAGNIFICATIONS[(index + first_sign) % 2]
            zoom = cv2.getRotationMatrix2D((SIDE_PX / 2, SIDE_PX / 2), 0, scale)
            image = cv2.warpAffine(image, zoom, (SIDE_PX, SIDE_PX))
            outlines = [to_visit(outline) @ zoom[:, :2].T + zoom[:, 2] for outline in outlines]
        mask = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
        paint_outline(image, mask, outlines[0], ATROPHY_LABEL, LESION_COLOR_GAINS["bright"])
        for outline in outlines[1:]:
            paint_outline(image, mask, outline, SPOT_LABEL, LESION_COLOR_GAINS["dark"])
        stem = f"{eye}-{index}"
        write_image(directory / f"{stem}.jpg", image)
        write_image(directory / f"{stem}.png", mask)
        day = date(2020, 1, 1) + timedelta(VISIT_INTERVAL_DAYS * index)
        rows.append((eye, f"{stem}.jpg", day, f"{stem}.png", MM_PER_PX))
    return rows, spots, is_visible


def get_true_area(visit_index):
    return INITIAL_AREA_MM2 + GROWTH_MM2_PER_YEAR * visit_index * VISIT_INTERVAL_DAYS / 365.25


def classify_spots(directory, output_directory, eye, spots, is_visible):
    """Yield whether each spot of each pair of consecutive visits is classed correctly."""
    masks = []
    for index in range(len(is_visible)):
        transform = Transform.load(output_directory / eye / f"{eye}-{index}" / "transform.npz")
        mask = read_lesion_mask(directory / f"{eye}-{index}.png", transform.moving)
        masks.append(measure_mask(mask, transform, is_reference=not index))
    for index in range(1, len(masks)):
        changes = find_changes([masks[index - 1]], masks[index], str(SPOT_LABEL), FIELD_WIDTH_PX)
        is_new, is_resolved = (
            shapely.dwithin(shapely.points(spots)[:, None], polygons, SPOT_SPACING_PX / 2).any(1)
            for polygons in changes
        )
        before, after = is_visible[index - 1 : index + 1]
        is_correct = (is_new == (after & ~before)) & (is_resolved == (before & ~after))
        yield from is_correct[before | after]


def read_atrophy_values(path, columns):
    table = read_table(path, columns)
    return table.parse_numbers(columns)[np.array(table.get_column("label")) == str(ATROPHY_LABEL)]


def print_errors(name, ratios):
    errors = abs(ratios - 1)
    print(f"{name}, {len(errors)} values: mean error {errors.mean():.2%}, worst {errors.max():.2%}")


@click.command()
@click.argument("fire", type=click.Path(exists=True, path_type=Path))
@click.option("--eyes", "eye_count", type=int, help="Use only the first N eyes.")
@click.option("--repeats", default=1, help="Timed runs of each command.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new directory for the files.")
def main(fire, eye_count, repeats, keep):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = keep or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        rng, table_path = np.random.default_rng(0), directory / "visits.csv"
        series = list(list_series(fire).items())[:eye_count]
        eyes = {eye: write_eye(directory, eye, pairs, rng) for eye, pairs in series}
        rows = [row for eye_rows, _, _ in eyes.values() for row in eye_rows]
        write_table(table_path, ("eye", "image", "date", "mask", "mm_per_px"), rows)
        print(f"{len(eyes)} eyes, {len(rows)} visits")
        output_directory = compare_commands(table_path, directory, repeats)

        days, areas = read_atrophy_values(output_directory / "areas.csv", ("days", "area_mm2")).T
        print_errors("area", (areas / get_true_area(days / VISIT_INTERVAL_DAYS))[days > 0])
        growth = read_atrophy_values(output_directory / "growth.csv", ("growth_mm2_per_year",))
        print_errors("growth", growth / GROWTH_MM2_PER_YEAR)
        is_correct = [
            value
            for eye, (_, spots, is_visible) in eyes.items()
            for value in classify_spots(directory, output_directory, eye, spots, is_visible)
        ]
        print(f"spots: {sum(is_correct)} of {len(is_correct)} correct, {np.mean(is_correct):.1%}")


if __name__ == "__main__":
    main()
