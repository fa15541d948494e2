import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage, signal, stats

import sdrn
from common.nn import devices


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def compute_gradients(function, *arrays):
    """Return the gradient of the sum of `function`'s output with respect to each argument."""
    tensors = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        total = tf.reduce_sum(function(*tensors))
    gradients = tape.gradient(total, tensors, unconnected_gradients="zero")
    return [tf.convert_to_tensor(gradient).numpy() for gradient in gradients]


def warp_image(image, field):
    return sdrn.SpatialTransformer()([image, field])


# Between whole pixels, where the bilinear warp has a derivative.
FIELD = np.float32(
    np.round(2 * make_noise(2, 5, 7, 2)) + 0.5 + 0.3 * np.tanh(make_noise(2, 5, 7, 2, seed=1))
)
OBJECTS = {
    "SpatialTransformer": ((), [make_noise(2, 5, 7, 3), FIELD], (2, 5, 7, 3)),
    "BicubicUpsampling": ((4,), [make_noise(2, 3, 5, 2)], (2, 12, 20, 2)),
    "NCC": ((), [make_noise(2, 5, 7, 1), make_noise(2, 5, 7, 1, seed=1)], ()),
    "GradientLoss": ((), [FIELD, FIELD], ()),
    "BendingEnergy": ((), [FIELD, FIELD], ()),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_shape_gradient_and_saving(name, package, tmp_path):
    arguments, arrays, shape = OBJECTS[name]
    original = getattr(package, name)(*arguments)
    inputs = [keras.Input((None, None, array.shape[-1])) for array in arrays]
    is_layer = isinstance(original, keras.Layer)

    def call_object(item, *tensors):
        return item(list(tensors)) if is_layer and len(tensors) > 1 else item(*tensors)

    if is_layer:
        model = keras.Model(inputs, call_object(original, *inputs))
        sized = [keras.KerasTensor(array.shape) for array in arrays]
        assert call_object(original, *sized).shape == shape
    else:
        model = keras.Model(inputs, keras.layers.Add()(inputs))
        model.compile("sgd", original)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    copy = loaded.layers[-1] if is_layer else loaded.loss
    assert type(copy) is type(original)
    assert call_object(copy, *arrays).shape == shape
    np.testing.assert_array_equal(call_object(copy, *arrays), call_object(original, *arrays))

    def compute_weighted_sum(*tensors):
        return tf.reduce_sum(call_object(original, *tensors) * (2 + make_noise(*shape, seed=2)))

    step = 0.01
    for index, gradient in enumerate(compute_gradients(compute_weighted_sum, *arrays)):
        direction = make_noise(*gradient.shape, seed=3)
        forward, backward = (
            compute_weighted_sum(
                *(a + sign * step * direction if i == index else a for i, a in enumerate(arrays))
            )
            for sign in (1, -1)
        )
        slope = float(forward - backward) / (2 * step)
        assert np.sum(gradient * direction) == pytest.approx(slope, rel=0.005, abs=0.001)


def test_warp_matches_scipy_with_zeros_outside():
    image, field = make_noise(2, 9, 13, 2), 4 * make_noise(2, 9, 13, 2, seed=1)
    moved = warp_image(image, field).numpy()
    rows, columns = np.mgrid[:9, :13]
    for n, channel in np.ndindex(2, 2):
        positions = [rows + field[n, ..., 1], columns + field[n, ..., 0]]
        expected = ndimage.map_coordinates(
            image[n, ..., channel], positions, order=1, mode="grid-constant"
        )
        np.testing.assert_allclose(moved[n, ..., channel], expected, atol=1e-5)


def test_the_warp_and_its_gradients_by_hand():
    image = np.float32([[1, 2], [4, 8]]).reshape(1, 2, 2, 1)
    field = np.zeros((1, 2, 2, 2), np.float32)
    field[0, 0, 0] = 0.25, 0.5
    assert float(warp_image(image, field)[0, 0, 0, 0]) == (1.25 + 5) / 2
    by_image, by_field = compute_gradients(lambda *both: warp_image(*both)[0, 0, 0], image, field)
    np.testing.assert_allclose(by_image.squeeze(), [[0.375, 0.125], [0.375, 0.125]])
    np.testing.assert_allclose(by_field[0, 0, 0], [(1 + 4) / 2, 5 - 1.25])


def test_non_finite_field_reads_nothing_outside_the_image():
    field = np.float32([1e30, -np.inf, np.nan, 0]).repeat(2).reshape(1, 1, 4, 2)
    moved = warp_image(np.ones((1, 1, 4, 1), np.float32), field).numpy().ravel()
    np.testing.assert_array_equal(moved, [0, 0, np.nan, 1])


def test_coordinates_and_ncc_stay_float32_under_mixed_precision():
    """Above 2048, float16 can't represent every integer."""
    ramp = np.arange(3000, dtype=np.float32).reshape(1, 1, -1, 1)
    with devices.set_precision_policy(mixed=True):
        field = sdrn.BicubicUpsampling(1)(np.tile(np.float32([0.25, 0]), (1, 1, 3000, 1)))
        assert float(warp_image(ramp, field)[0, 0, 2501, 0]) == 2501.25
        assert float(sdrn.NCC()(ramp, ramp)) == pytest.approx(-1, abs=1e-6)


def test_upsampling_gives_keys_kernel_by_hand():
    """At distances of 1/4, 3/4, 5/4 and 7/4, the kernel is 111, 29, -9 and -3 in 128."""
    impulse = np.zeros((1, 7, 7, 1), np.float32)
    impulse[0, 3, 3] = 1
    line = np.float32([0, 0, 0, -3, -9, 29, 111, 111, 29, -9, -3, 0, 0, 0]) / 128
    layer = sdrn.BicubicUpsampling(2)
    np.testing.assert_allclose(layer(impulse)[0, ..., 0], np.outer(line, line), atol=1e-7)
    (gradient,) = compute_gradients(lambda x: layer(x)[0, 6, 6], impulse)
    taps = np.float32([0, -3, 29, 111, -9, 0, 0]) / 128
    np.testing.assert_allclose(gradient.squeeze(), np.outer(taps, taps), atol=1e-7)


def test_upsampling_matches_scipy_hermite_spline_with_aligned_centers():
    """Keys's kernel is the cubic whose slopes are central differences."""
    from scipy.interpolate import CubicHermiteSpline

    field = make_noise(1, 4, 6, 2)
    expected = field
    for axis in (1, 2):
        count = expected.shape[axis]
        knots = np.arange(-2, count + 2)
        values = expected.take(knots, axis, mode="clip")
        spline = CubicHermiteSpline(knots, values, np.gradient(values, axis=axis), axis=axis)
        expected = spline((np.arange(8 * count) + 0.5) / 8 - 0.5)
    np.testing.assert_allclose(sdrn.BicubicUpsampling(8)(field), expected, atol=1e-5)


def test_error_quotes_invalid_argument():
    with pytest.raises(ValueError, match=r"positive integer. Got 1\.5"):
        sdrn.BicubicUpsampling(1.5)
    with pytest.raises(ValueError, match=r"Got \(1, 4, 4, 1\) and \(1, 4, 4, 3\)"):
        warp_image(make_noise(1, 4, 4, 1), make_noise(1, 4, 4, 3))


def test_ncc_matches_pearson_for_any_gain_and_offset():
    from scipy.stats import pearsonr

    fixed = make_noise(3, 8, 9, 1)
    moved = fixed + make_noise(3, 8, 9, 1, seed=1)
    expected = pearsonr(fixed.reshape(3, -1), moved.reshape(3, -1), axis=1).statistic
    np.testing.assert_allclose(sdrn.NCC(reduction=None)(fixed, 7 * moved + 3), -expected, atol=1e-6)


def test_ncc_and_its_gradient_by_hand():
    """Centred, they are (-1, 0, 1) and (-1, 1, 0): r = 1/2, and dr/db = (a - r b) / 2."""
    fixed, moved = np.float32([[1, 2, 3], [1, 3, 2]]).reshape(2, 1, 1, 3, 1)
    assert float(sdrn.NCC()(fixed, moved)) == pytest.approx(-0.5)
    _, gradient = compute_gradients(sdrn.NCC(), fixed, moved)
    np.testing.assert_allclose(gradient.ravel(), [0.25, 0.25, -0.5], atol=1e-6)


@pytest.mark.parametrize("level", [0, 0.5, 255])
def test_a_blank_image_scores_zero_with_a_finite_gradient(level):
    blank = np.full((1, 8, 8, 1), level, np.float32)
    for pair in [(blank, blank), (make_noise(1, 8, 8, 1), blank)]:
        assert float(sdrn.NCC()(*pair)) == 0
        assert np.isfinite(compute_gradients(sdrn.NCC(), *pair)).all()


def test_the_gradient_loss_and_its_gradient_by_hand():
    """Down, the differences are 2 and 4; across, 1 and 3. Each pair is squared and averaged."""
    field = np.zeros((1, 2, 2, 2), np.float32)
    field[0, ..., 0] = [[0, 1], [2, 5]]
    assert float(sdrn.GradientLoss()(field, field)) == (4 + 16) / 2 + (1 + 9) / 2
    _, gradient = compute_gradients(sdrn.GradientLoss(), field, field)
    np.testing.assert_array_equal(gradient[0, ..., 0], [[-3, -3], [-1, 7]])
    assert float(sdrn.GradientLoss()(field[:, :1, :1], field[:, :1, :1])) == 0


def test_gradient_loss_matches_scipy_differences():
    field = make_noise(1, 6, 9, 2)
    vertical, horizontal = (ndimage.correlate1d(field[0], [-1, 1], axis) for axis in (0, 1))
    expected = (vertical[1:] ** 2).sum(-1).mean() + (horizontal[:, 1:] ** 2).sum(-1).mean()
    assert float(sdrn.GradientLoss()(field, field)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("window", [3, 9])
def test_local_ncc_matches_scipy_pearson_in_each_window(window):
    fixed = make_noise(2, 11, 13, 1)
    moved = (
        40
        + fixed * np.linspace(-1, 3, 13, dtype=np.float32)[:, None]
        + make_noise(2, 11, 13, 1, seed=1)
    )
    radius, expected = window // 2, np.zeros(fixed.shape[:3])
    for index, y, x in np.ndindex(expected.shape):
        square = (
            index,
            slice(max(y - radius, 0), y + radius + 1),
            slice(max(x - radius, 0), x + radius + 1),
        )
        expected[index, y, x] = stats.pearsonr(fixed[square].ravel(), moved[square].ravel())[0]
    loss = keras.losses.deserialize(keras.losses.serialize(sdrn.NCC(window=window, reduction=None)))
    np.testing.assert_allclose(loss(fixed, moved), -expected.mean((1, 2)), atol=3e-4)


def test_local_ncc_scores_flat_windows_zero_with_a_finite_gradient():
    image = np.full((1, 8, 20, 1), 0.7, np.float32)
    image[:, :, :9] = make_noise(1, 8, 9, 1)
    loss = sdrn.NCC(window=3)
    # The windows of 10 of the 20 columns reach the texture.
    assert float(loss(image, image)) == pytest.approx(-0.5, abs=2e-3)
    assert float(loss(0 * image, image)) == 0
    for pair in [(image, image), (0 * image, image)]:
        assert all(np.isfinite(gradient).all() for gradient in compute_gradients(loss, *pair))


@pytest.mark.parametrize("window", [0, 1, 4, 9.0, "9"])
def test_ncc_rejects_invalid_window(window):
    with pytest.raises(ValueError, match=f"Got {window!r}"):
        sdrn.NCC(window=window)


def test_bending_energy_by_hand():
    y, x = np.mgrid[:6, :7].astype(np.float32)
    affine = np.stack([2 * x - y + 3, x + 5 * y], axis=-1)
    quadratic = np.stack([x**2 + 3 * x * y, 2 * y**2], axis=-1)
    fields = np.stack([affine, affine + quadratic])
    # f_xx = 2, f_xy = 3 and f_yy = 4
    expected = [0, 2**2 + 2 * 3**2 + 4**2]
    np.testing.assert_allclose(sdrn.BendingEnergy(reduction=None)(fields, fields), expected)
    for size in (1, 2):  # SDRN's coarsest head, on a small crop
        assert float(sdrn.BendingEnergy()(fields, fields[:1, :size, :size])) == 0


def test_bending_energy_matches_scipy_second_differences():
    field = FIELD[0]
    kernels = [([[1, -2, 1]], 1), ([[1], [-2], [1]], 1), ([[1, -1], [-1, 1]], 2)]
    expected = sum(
        weight * np.square(signal.correlate2d(field[..., channel], kernel, "valid")).mean()
        for kernel, weight in kernels
        for channel in range(2)
    )
    assert float(sdrn.BendingEnergy()(FIELD[:1], FIELD[:1])) == pytest.approx(expected, rel=1e-5)
