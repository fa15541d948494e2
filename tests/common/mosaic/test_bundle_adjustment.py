import numpy as np
import pytest

from common.errors import RegistrationError
from common.mosaic.bundle_adjustment import (
    PairCorrespondences,
    adjust_views,
    compute_mean_residuals,
    fit_quadratic_transforms,
)

SHAPE = (320, 320)
POINTS = np.mgrid[2:320:8, 2:320:8].reshape(2, -1).T.astype(float)
CENTER = np.array([[160.0, 160.0]])


def make_edge(first, second, target_points):
    in_overlap = ((target_points >= 0) & (target_points <= 319)).all(axis=1)
    return PairCorrespondences((first, second), (POINTS[in_overlap], target_points[in_overlap]))


def test_view_without_anchor_overlap_is_aligned_through_neighbor():
    edges = [make_edge(0, 1, POINTS - [200, 10]), make_edge(2, 1, POINTS + [190, -30])]
    meshes = adjust_views(dict.fromkeys(range(3), SHAPE), edges, 0)
    np.testing.assert_allclose(meshes[0](POINTS), POINTS, atol=1e-9)
    np.testing.assert_allclose(meshes[2](POINTS), POINTS + [390, -20], atol=1e-3)


def test_loop_closure_error_is_distributed():
    # The path through view 1 and the direct edge disagree by 3 px on the position of view 2.
    edges = [make_edge(0, 1, POINTS), make_edge(1, 2, POINTS), make_edge(0, 2, POINTS - [3, 0])]
    meshes = adjust_views(dict.fromkeys(range(3), SHAPE), edges, 0)
    np.testing.assert_allclose(meshes[1](CENTER) - CENTER, [[1, 0]], atol=0.05)
    np.testing.assert_allclose(meshes[2](CENTER) - CENTER, [[2, 0]], atol=0.05)
    assert compute_mean_residuals(meshes, edges)[1] == pytest.approx(1, abs=0.05)


def test_mesh_fits_local_deformation_without_distant_distortion():
    displacement = 4 * np.exp(
        -((POINTS - [260, 160]) ** 2).sum(axis=1, keepdims=True) / (2 * 30**2)
    )
    edges, shapes = [make_edge(0, 1, POINTS - [200, 0] + displacement)], {0: SHAPE, 1: SHAPE}
    meshes = adjust_views(shapes, edges, 0)
    assert compute_mean_residuals(fit_quadratic_transforms(shapes, edges, 0), edges)[1] > 0.5
    assert compute_mean_residuals(meshes, edges)[1] < 0.05
    np.testing.assert_allclose(meshes[1](np.array([[310.0, 160.0]])), [[510, 160]], atol=4)


def test_regularization_increases_until_mesh_does_not_fold():
    target_points = POINTS.copy()
    target_points[:, 0] += 40 * np.tanh((160 - POINTS[:, 0]) / 15)
    meshes = adjust_views({0: SHAPE, 1: SHAPE}, [make_edge(1, 0, target_points)], 0)
    assert meshes[1].compute_jacobian_determinant().min() > 0


def test_reflecting_edge_is_rejected():
    with pytest.raises(RegistrationError, match="fold"):
        adjust_views({0: SHAPE, 1: SHAPE}, [make_edge(0, 1, POINTS[:, ::-1])], 0)
