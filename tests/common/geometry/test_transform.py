from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from common.errors import InputError
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform

FIXED, MOVING = FieldOfView.from_shape((150, 210)), FieldOfView.from_shape((260, 200))


def make_random_mapping(seed):
    """Return a similarity transform with a sinusoidal displacement, from fixed to moving."""
    rng = np.random.default_rng(seed)
    factor = rng.uniform(0.6, 1.5) * np.exp(1j * rng.uniform(-np.pi, np.pi))
    phase = rng.uniform(0, 6, 2)

    def to_moving(points):
        z = factor * ((points - (105, 75)) @ [1, 1j]) + 100 + 130j
        return np.column_stack([z.real, z.imag]) + 2 * np.sin(points[:, ::-1] / 25 + phase)

    return to_moving


@pytest.fixture(params=range(5))
def transform(request):
    return Transform.from_function(FIXED, MOVING, make_random_mapping(request.param))


def test_translation_maps_points_opposite_to_field():
    shift = Transform.from_function(FIXED, FIXED, lambda points: points + (3, -2))
    np.testing.assert_allclose(shift.field()[40, 50], (3, -2), atol=1e-4)
    np.testing.assert_allclose(shift.map_points([[10, 10]]), [[7, 12]], atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_warp_matches_scipy_bilinear_resampling(seed):
    image = ndimage.gaussian_filter(np.random.default_rng(seed).random(MOVING.shape), 2)
    x, y = make_random_mapping(seed)(np.indices(FIXED.shape)[::-1].reshape(2, -1).T).T
    expected = ndimage.map_coordinates(image, [y, x], order=1, cval=np.nan).reshape(FIXED.shape)
    moved = Transform.from_function(FIXED, MOVING, make_random_mapping(seed)).warp(image)
    is_finite = np.isfinite(expected)
    assert is_finite.mean() > 0.4
    np.testing.assert_allclose(moved[is_finite], expected[is_finite], atol=1e-4)


@pytest.mark.parametrize("inverse", [False, True])
def test_warp_is_consistent_with_map_points(transform, inverse):
    transform = transform.inverse() if inverse else transform
    dot = np.flip(transform.moving.shape) / 2 + (7.3, -4.6)
    y, x = np.indices(transform.moving.shape)
    moved = transform.warp(np.exp(-((x - dot[0]) ** 2 + (y - dot[1]) ** 2) / 4))
    center = ndimage.center_of_mass(moved)[::-1]
    np.testing.assert_allclose(center, transform.map_points([dot])[0], atol=0.05)


def test_inverse_round_trips_inside_and_outside_frames(transform):
    points = np.random.default_rng(0).uniform(-300, 600, (2000, 2))
    round_trip = transform.inverse().map_points(transform.map_points(points))
    np.testing.assert_allclose(round_trip, points, atol=1e-3)


@pytest.mark.parametrize("inverse", [False, True])
def test_saved_transform_warps_identically(transform, inverse, tmp_path):
    transform = transform.inverse() if inverse else transform
    image = np.random.default_rng(0).integers(256, size=(*transform.moving.shape, 3), dtype="u1")
    transform.save(tmp_path / "t.npz")
    np.testing.assert_array_equal(
        Transform.load(tmp_path / "t.npz").warp(image), transform.warp(image)
    )


def test_file_for_large_image_is_under_one_megabyte(tmp_path):
    frame = FieldOfView.from_shape((10_000, 10_000))
    Transform.from_function(frame, frame, np.copy).save(tmp_path / "t.npz")
    assert (tmp_path / "t.npz").stat().st_size < 1e6


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,), (6,)])
def test_warp_preserves_dtype_and_channels(dtype, channels):
    image = np.random.default_rng(0).integers(100, size=FIXED.shape + channels).astype(dtype)
    moved = Transform.from_function(FIXED, FIXED, lambda points: points + (3, 0)).warp(image)
    assert moved.dtype == image.dtype
    np.testing.assert_allclose(moved[:, :-3], image[:, 3:], atol=0.01)
    assert not moved[:, -3:].any()


@pytest.mark.parametrize("labels", [[False, True], np.uint8([0, 7, 200]), [0, -5, 2**40 + 1]])
def test_label_warp_introduces_no_new_values(transform, labels):
    image = np.random.default_rng(0).choice(labels, MOVING.shape)
    moved = transform.warp(image, labels=True)
    assert moved.dtype == image.dtype
    assert set(np.unique(moved)) == set(labels)


def test_then_composes_transforms_in_order(transform):
    shift = Transform.from_function(FIXED, FIXED, lambda points: 0.9 * points + 5)
    points = np.array([[100.0, 130], [90, 120]])
    expected = shift.map_points(transform.map_points(points))
    np.testing.assert_allclose(transform.then(shift).map_points(points), expected, atol=0.01)


def test_folded_returns_reflected_fraction(transform):
    def reflect_left_quarter(points):
        return np.column_stack([np.abs(points[:, 0] - 52), points[:, 1]])

    assert transform.folded() == 0
    assert Transform.from_function(FIXED, FIXED, reflect_left_quarter).folded() == pytest.approx(
        0.25, abs=0.01
    )


def test_map_points_accepts_nan_and_empty_input(transform):
    mapped = transform.map_points([[np.nan, 1], [100, 130]])
    assert np.isnan(mapped[0]).all() and np.isfinite(mapped[1]).all()
    assert transform.map_points(np.empty((0, 2))).shape == (0, 2)


def test_shape_errors_report_expected_and_actual_shapes(transform):
    with pytest.raises(InputError, match=r"200x260.*\(150, 210\)"):
        transform.warp(np.zeros(FIXED.shape))
    with pytest.raises(InputError, match=r"\(n, 2\), got \(2, 3\)"):
        transform.map_points(np.zeros((2, 3)))


def test_format_1_file_maps_points_unchanged():
    stored = Transform.load(Path(__file__).parent / "stored/format-1.npz")
    assert (stored.fixed.shape, stored.moving.shape) == ((40, 60), (80, 120))
    np.testing.assert_allclose(stored.map_points([[23, 41], [203, -19]]), [[10, 20], [100, -10]])
