import json
from functools import partial

import numpy as np
import pytest

import sdrn
from benchmarks.accuracy import optic_disc
from common.io.encoding import write_image

DISC_CENTER = np.array([115.0, 328.0])  # in the `retina` fixture


@pytest.fixture(scope="module")
def generate_cup_variants(known_pair):
    moving, fixed, _ = known_pair
    transform = sdrn.register(fixed, moving).transform
    return partial(optic_disc.generate_variants, fixed, moving, transform, DISC_CENTER)


@pytest.fixture(scope="module")
def cup_variants(generate_cup_variants):
    """For each variant: two images, the widened cup's outline, and the cup's earlier area."""
    variants = generate_cup_variants(np.random.default_rng(0))
    return {name: values for name, *values in variants}


def measure_growth(result, outline, earlier_area):
    return optic_disc.compute_area(result.transform.map_points(outline)) / earlier_area


@pytest.mark.parametrize("variant", optic_disc.VARIANTS)
def test_widened_cup_keeps_its_growth(package, cup_variants, variant):
    fixed, moving, *cup = cup_variants[variant]
    assert 1.27 < measure_growth(package.register(fixed, moving), *cup) < 1.37


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_widened_cup_keeps_its_growth_in_other_crops(generate_cup_variants, seed):
    [(_, fixed, moving, *cup)] = generate_cup_variants(np.random.default_rng(seed), ["cropped"])
    assert 1.27 < measure_growth(sdrn.register(fixed, moving), *cup) < 1.37


def test_no_preserve_disc_erases_growth_and_reports_area_change(cup_variants):
    fixed, moving, *cup = cup_variants["color"]
    result = sdrn.register(fixed, moving, preserve_disc=False)
    assert measure_growth(result, *cup) < 1.15
    assert result.quality["max_area_change"] > 1.2
    assert result.disc_outline is None


def test_disc_outline_surrounds_disc(known_pair):
    outline = sdrn.register(*known_pair[:2]).disc_outline
    assert np.linalg.norm(outline.mean(axis=0) - DISC_CENTER) < 20
    assert 100 < np.ptp(outline[:, 0]) < 170


def test_field_without_disc_is_unconstrained(known_pair):
    crops = [image[150:560, 260:620] for image in known_pair[:2]]
    result = sdrn.register(*crops)
    assert result.disc_outline is None
    expected = sdrn.register(*crops, preserve_disc=False).transform
    np.testing.assert_array_equal(result.transform.field(), expected.field())


def test_batch_recomputes_result_when_preserve_disc_changes(cup_variants, tmp_path):
    for name, image in zip(("fixed", "moving"), cup_variants["color"], strict=False):
        write_image(tmp_path / f"{name}.png", image)
    table = tmp_path / "pairs.csv"
    table.write_text("pair,fixed,moving\ncup,fixed.png,moving.png\n")
    transforms = []
    for preserve_disc in (True, False):
        sdrn.batch(table, tmp_path / "out", preserve_disc=preserve_disc, no_images=True, workers=1)
        transforms.append(sdrn.Transform.load(tmp_path / "out/cup/transform.npz"))
    assert np.abs(transforms[0].field() - transforms[1].field()).max() > 2
    assert json.loads((tmp_path / "out/cup/result.json").read_text())["max_area_change"] > 1.2
