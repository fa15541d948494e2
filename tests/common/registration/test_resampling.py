import numpy as np
import pytest
from scipy import ndimage

from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.registration.resampling import Resampler


@pytest.mark.parametrize("factor", [1, 2, 4, 8])
def test_resampler_matches_scipy_at_each_level(factor):
    field_of_view = FieldOfView.from_shape((96, 160))
    matrix, shift = np.array([[0.9, 0.05], [-0.04, 0.85]]), np.array([9.3, 11.6])
    working = Transform.from_function(
        field_of_view, field_of_view, lambda points: points @ matrix.T + shift, cells=(12, 20)
    )
    plane = np.random.default_rng(0).random((96 // factor, 160 // factor), np.float32)
    points = (np.indices(plane.shape)[::-1].transpose(1, 2, 0) + 0.5) * factor - 0.5
    x, y = ((points @ matrix.T + shift + 0.5) / factor - 0.5).transpose(2, 0, 1)
    expected = ndimage.map_coordinates(plane, [y, x], order=1, mode="grid-constant")
    np.testing.assert_allclose(Resampler.create(working, factor)(plane), expected, atol=1e-4)
