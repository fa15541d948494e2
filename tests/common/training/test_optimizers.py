import keras
import numpy as np
import pytest
from scipy.linalg import polar

from common.training.optimizers import ConvolutionMuon, orthogonalize


def take_step(optimizer, gradient):
    variable = keras.Variable(np.zeros_like(gradient))
    optimizer.apply([keras.ops.convert_to_tensor(gradient)], [variable])
    return variable.numpy()


def test_orthogonalize_approximates_the_polar_factor():
    matrix = np.float32(np.random.default_rng(0).normal(size=(72, 8)) * np.geomspace(1, 20, 8))
    assert np.linalg.norm(orthogonalize(matrix) - polar(matrix)[0], 2) < 0.35


@pytest.mark.parametrize("gradient_scale", [1e-4, 1, 0])
def test_muon_step_has_a_fixed_size_and_opposes_the_gradient(gradient_scale):
    gradient = np.float32(np.random.default_rng(0).normal(size=(3, 3, 8, 8)))
    step = take_step(ConvolutionMuon(0.5), gradient_scale * gradient)
    assert np.mean(step * gradient) == pytest.approx(-0.1 * bool(gradient_scale), rel=0.25)


@pytest.mark.parametrize("shape", [(8,), (3, 3, 8, 2)])
def test_muon_updates_biases_and_output_layers_as_adam_does(shape):
    gradient = np.float32(np.random.default_rng(0).normal(size=shape))
    steps = (take_step(kind(0.5), gradient) for kind in (ConvolutionMuon, keras.optimizers.Adam))
    np.testing.assert_array_equal(*steps)
