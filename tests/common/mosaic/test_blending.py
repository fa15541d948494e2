import numpy as np
import pytest

from common.mosaic.blending import (
    compute_illumination_offsets,
    compute_seam_weights,
    compute_signed_distance,
    match_exposure,
)


@pytest.fixture
def depths():
    """Three discs in a row, of which the outer two do not overlap."""
    y, x = np.mgrid[:140, :300]
    discs = [np.hypot(x - center, y - 70) < 60 for center in (70, 150, 230)]
    return np.stack([compute_signed_distance(disc.view(np.uint8)) for disc in discs])


def test_seam_is_narrow_and_centered_in_overlap(depths):
    weights = compute_seam_weights(depths)
    np.testing.assert_allclose(weights.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(weights[0, 70, [106, 110, 114]], [1, 0.5, 0], atol=1e-3)


def test_gains_invert_channel_exposures_along_chain(depths):
    exposures = np.float32([[1, 1, 1], [0.5, 0.6, 0.7], [2, 1.8, 1.5]])
    images = np.ones((*depths.shape, 3), np.float32) * 100 * exposures[:, None, None]
    np.testing.assert_allclose(match_exposure(images, depths, 0), 1 / exposures, rtol=0.01)


def test_zero_channel_has_finite_gain(depths):
    images = np.ones((*depths.shape, 3), np.float32) * np.float32([100, 50, 0])
    np.testing.assert_allclose(match_exposure(images, depths, 1), 1)


def test_illumination_offsets_equalize_seam_and_vanish_far_from_it(depths):
    images = np.full((*depths.shape, 1), 100, np.float32)
    images[1] += 20
    corrected = (images + compute_illumination_offsets(images, depths))[:, 70, :, 0]
    np.testing.assert_allclose(corrected[:2, 110], 110, atol=0.5)
    np.testing.assert_allclose([corrected[0, 50], corrected[1, 150]], [100, 120], atol=0.1)
