import numpy as np
from scipy.sparse.linalg import lsqr

from common.analysis import illumination


def test_poisson_solution_has_the_least_squares_differences(monkeypatch):
    monkeypatch.setattr(illumination, "SOLVER_TOLERANCE", 1e-8)
    rng, shape = np.random.default_rng(0), (7, 10)
    identity = np.eye(np.prod(shape)).reshape(*shape, -1)
    operators = [np.diff(identity, axis=axis) for axis in (0, 1)]
    steps = [rng.normal(size=operator.shape[:2]) for operator in operators]
    weights = [(rng.random(step.shape) > 0.1).astype(np.float32) for step in steps]
    is_used = np.concatenate([weight.ravel() for weight in weights]) > 0
    matrix = np.vstack([operator.reshape(-1, np.prod(shape)) for operator in operators])[is_used]
    target = np.concatenate([step.ravel() for step in steps])[is_used]
    expected = lsqr(matrix, target, atol=1e-10, btol=1e-10)[0]
    solution = illumination._solve_poisson(steps, weights)
    np.testing.assert_allclose(matrix @ solution.ravel(), matrix @ expected, atol=1e-3)
