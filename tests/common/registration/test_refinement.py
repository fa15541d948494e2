import cv2
import numpy as np
import pytest

from benchmarks.accuracy import changes
from common.errors import InputError


def test_large_local_deformation_is_recovered(package, known_pair):
    fixed, moving, truth = known_pair
    deformed, *probes = changes.add_gaussian_bump(moving, truth, np.random.default_rng(3))
    result = package.register(fixed, deformed)
    assert changes.compute_recovered_fraction(result.global_transform, truth, *probes) < 0.4
    assert changes.compute_recovered_fraction(result.transform, truth, *probes) > 0.9
    assert result.quality["folded"] == 0


def test_large_deformation_beside_changed_lesions_is_recovered(package, known_pair):
    rng, center, truth = np.random.default_rng(0), np.array([330, 520]), known_pair[2]
    fixed, moving = changes.add_changed_lesions(*known_pair, center, rng)
    deformed, *probes = changes.add_gaussian_bump(moving, truth, rng, center)
    transform = package.register(fixed, deformed).transform
    assert changes.compute_recovered_fraction(transform, truth, *probes) > 0.9


@pytest.mark.parametrize("kind", changes.LESION_COLOR_GAINS)
def test_grown_lesion_keeps_its_area(package, known_pair, kind):
    *lesion_pair, outline = changes.add_growing_lesion(*known_pair, np.random.default_rng(4), kind)
    transform = package.register(*lesion_pair).transform
    assert abs(changes.compute_area_error(transform, known_pair[2], outline)) < 0.05


def test_estimated_error_bounds_true_error_and_increases_where_vessels_differ(package, known_pair):
    fixed, moving, truth = known_pair
    result = package.register(fixed, moving)
    true_error = np.linalg.norm(result.transform.field() - truth.field(), axis=2)
    assert np.isnan(result.error[~result.overlap]).all()
    assert (true_error <= result.error)[result.overlap].mean() > 0.85

    corrupted = fixed.copy()
    corrupted[420:580, 300:460] = fixed[420:580, 300:460][::-1, ::-1]
    error = package.register(corrupted, moving).error
    assert error[460:540, 340:420].mean() > 2 * result.error[460:540, 340:420].mean()


def test_random_network_output_never_gives_folded_result(package, known_pair):
    rng = np.random.default_rng(0)

    def predict_random_field(inputs):
        _, height, width, _ = inputs["fixed"].shape
        return {"field": 6 * rng.standard_normal((1, height // 8, width // 8, 2))}

    try:
        field = package.register(*known_pair[:2], model=predict_random_field).transform.field()
    except package.RegistrationError as error:
        assert "folds" in error.reason
    else:
        (dx_dy, dx_dx), (dy_dy, dy_dx) = np.gradient(field[..., 0]), np.gradient(field[..., 1])
        assert ((1 + dx_dx) * (1 + dy_dy) - dx_dy * dy_dx).min() > 0


def test_zero_field_preserves_global_alignment(package, known_pair):
    def predict_zero_field(inputs):
        assert all(x.dtype == np.float32 and x.shape[1] % 32 == 0 for x in inputs.values())
        return {"field": np.zeros((*inputs["fixed"].shape[:3], 2))}

    actual = package.register(*known_pair[:2], model=predict_zero_field).transform
    expected = package.register(*known_pair[:2], global_only=True).transform
    np.testing.assert_allclose(actual.field(), expected.field(), atol=1e-3)


@pytest.mark.parametrize(
    ("make_output", "message"),
    [
        (lambda x: {"moved": x}, '"field"'),
        (lambda x: x, "shape"),
        (lambda x: {"field": x}, "shape"),
        (lambda x: {"field": np.tile(x * np.nan, 2)}, "NaN"),
    ],
)
def test_invalid_model_output_raises_input_error(package, known_pair, make_output, message):
    with pytest.raises(InputError, match=message):
        package.register(*known_pair[:2], model=lambda inputs: make_output(inputs["fixed"]))


def test_static_text_does_not_bias_field(package, retina):
    shift = np.array([24, -18])
    pair = [retina.copy(), np.roll(retina, shift[::-1], axis=(0, 1))]
    for image in pair:
        for origin in ((200, 300), (200, 340)):
            cv2.putText(image, "OD 2026/03 K7 W5", origin, 0, 1.2, (255,) * 3, 2, cv2.LINE_AA)
    residuals = np.linalg.norm(package.register(*pair).transform.field() - shift, axis=2)
    assert residuals[260:350, 200:520].max() < 1.5


def test_field_error_is_bounded_where_one_image_has_no_vessels(package, known_pair):
    fixed, moving, truth = known_pair
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 12, (720, 720)), None, 2)
    shadow = cv2.GaussianBlur(cv2.circle(np.zeros((720, 720)), (450, 300), 130, 1, -1), None, 15)
    background = cv2.GaussianBlur(fixed, None, 30) + noise[..., None]
    shaded = (fixed + shadow[..., None] * (background - fixed)).clip(0, 255).astype(np.uint8)
    residuals = np.linalg.norm(
        package.register(shaded, moving).transform.field() - truth.field(), axis=2
    )
    assert residuals[shadow > 0.5].max() < 8
