"""What transform format 2 adds: the global fit, exclusion masks and orientations."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform

FRAME = FieldOfView.from_shape((80, 120))
POINTS = np.array([[30.0, 20.0], [90.0, 60.0]])


def make_transform(shift, global_shift, fixed=FRAME):
    transform = Transform.from_function(fixed, FRAME, lambda points: points + shift)
    return transform.with_global_fit(lambda points: points + global_shift)


def test_inverse_composition_and_resizing_carry_the_global_fit():
    first, second = make_transform(3, 2), make_transform(7, 5)
    for transform, expected in (
        (first, POINTS - 2),
        (first.inverse(), POINTS + 2),
        (first.then(second), POINTS - 7),
        (first.inverse().then(second), POINTS - 3),
        (first.resize((160, 240), (160, 240)), POINTS - 4),
    ):
        assert transform.global_transform.map_points(POINTS) == pytest.approx(expected, abs=1e-3)
    assert first.then(replace(second, global_grid=None)).global_transform is None


def test_file_keeps_global_fit_exclusion_mask_and_orientation(tmp_path):
    top_left_quadrant = np.array([[True, False], [False, False]])
    fixed = replace(FRAME, exclusion_mask=top_left_quadrant, orientation=6)
    make_transform(0, 2, fixed).inverse().save(tmp_path / "t.npz")
    loaded = Transform.load(tmp_path / "t.npz").inverse()
    assert loaded.global_transform.map_points(POINTS) == pytest.approx(POINTS - 2, abs=1e-3)
    assert (loaded.fixed.orientation, loaded.moving.orientation) == (6, None)
    assert loaded.fixed.contains(POINTS).tolist() == [False, True]
    expected_overlap = np.ones((80, 120), bool)
    expected_overlap[:40, :60] = False
    assert np.array_equal(loaded.overlap(), expected_overlap)


def test_format_1_opens_without_them():
    loaded = Transform.load(Path(__file__).parent / "stored/format-1.npz")
    assert loaded.global_transform is None
    assert loaded.fixed.exclusion_mask is None
    assert loaded.fixed.orientation is None
