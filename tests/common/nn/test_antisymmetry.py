import keras
import numpy as np
import pytest

from common.nn.model import get_regressor


@pytest.mark.usefixtures("eager_execution")
def test_default_network_stays_antisymmetric_under_any_loss(package, tmp_path):
    keras.utils.set_random_seed(0)
    widths, optimizer = {
        "sdrn": ((8, 7, 9, 2, 2), keras.optimizers.SGD(0.1)),
        "fundusnet": ((7, 4, 5), keras.optimizers.Adam(0.03)),
    }[package.__name__]
    package.build_model(widths=widths).save(tmp_path / "model.keras")
    regressor = get_regressor(keras.saving.load_model(tmp_path / "model.keras"))
    network = keras.Model(regressor.input, keras.tree.flatten(regressor.output)[0])
    # The two images differ in mean and deviation, and only one direction is trained.
    pairs = np.float32(np.random.default_rng(0).normal((0, 1), (1, 3), (4, 32, 32, 2)))
    network.compile(optimizer, "mse")
    for _ in range(3):
        network.train_on_batch(pairs, np.ones_like(network(pairs)))

    forward, backward = np.array(network(pairs)), np.array(network(pairs[..., ::-1]))

    assert np.abs(forward).mean() > 0.01
    np.testing.assert_allclose(forward, -backward, atol=1e-5)
