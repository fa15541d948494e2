import numpy as np
import pytest

from common.geometry.quadratic import QuadraticTransform

POINTS = np.random.default_rng(0).uniform(0, 100, (30, 2))


def fit_quadratic(targets):
    return QuadraticTransform.fit(POINTS, targets, np.ones(30), radius=50, regularization_weight=0)


def test_transform_follows_tangent_beyond_bounds():
    # x - x² / 400 folds at 200. At 100 its value is 75, and its slope 0.5.
    fitted = fit_quadratic(POINTS - POINTS**2 / 400)
    bounded = QuadraticTransform(fitted.coefficients, 50, np.array([[0, 0], [100, 100]]))
    points = np.array([[40.0, 100], [500, -20]])
    np.testing.assert_allclose(bounded(points), [[36, 75], [275, -20]], atol=1e-4)


def test_scale_and_angle_of_similarity():
    targets = (POINTS @ [1, 1j]) * 2.5 * np.exp(0.3j)
    quadratic = fit_quadratic(np.column_stack([targets.real, targets.imag]))
    assert quadratic.compute_scale_and_angle(np.array([10, 20])) == pytest.approx((2.5, 0.3))
