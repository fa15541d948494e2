import numpy as np
import pytest
from scipy import ndimage
from skimage.metrics import mean_squared_error, structural_similarity

from common.analysis.metrics import compute_dice, compute_mse, compute_ssim


def test_dice_matches_manual_calculation():
    assert compute_dice(
        np.array([1, 1, 1, 0], bool), np.array([0, 1, 0, 1], bool)
    ) == pytest.approx(2 / 5)
    assert compute_dice(np.zeros(4, bool), np.zeros(4, bool)) == 0


@pytest.mark.parametrize("binary", [False, True])
def test_ssim_and_mse_match_scikit_image(binary):
    first = ndimage.gaussian_filter(np.random.default_rng(0).random((60, 80)), 1)
    pair = [image > 0.5 if binary else image for image in (first, np.roll(first, 1, axis=1))]
    floats = [image.astype(float) for image in pair]
    assert compute_ssim(*pair) == pytest.approx(structural_similarity(*floats, data_range=1))
    assert compute_mse(*pair) == pytest.approx(mean_squared_error(*floats))
