import numpy as np
import pytest
from scipy import ndimage

from benchmarks.accuracy.segmentation import (
    compute_drive_scores,
    segment_with_bankhead_settings,
    segment_with_defaults,
)
from fundusnet import cca, iuwt


@pytest.fixture
def image():
    return np.random.default_rng(0).random((70, 90))


def test_levels_and_residual_sum_to_image(image):
    levels, residual = iuwt.decompose_image(image, 4)
    np.testing.assert_allclose(sum(levels) + residual, image, atol=1e-6)


def test_second_level_matches_scipy_dilated_filter(image):
    first = ndimage.convolve(image, np.outer(*[[1, 4, 6, 4, 1]] * 2) / 256)
    second = ndimage.convolve(first, np.outer(*[[1, 0, 4, 0, 6, 0, 4, 0, 1]] * 2) / 256)
    np.testing.assert_allclose(iuwt.compute_response(image, levels=[2]), first - second, atol=1e-6)


def test_cca_removes_small_objects_and_holes_at_published_sizes():
    moved = np.zeros((40, 60), np.float32)
    moved[2, 2:21] = moved[6, 2:22] = 1  # 19 px and 20 px
    moved[10, 2:40] = 19 / 255
    moved[20:35, 5:40] = 0.5
    moved[25, 10:14] = moved[30, 10:15] = 0  # holes of 4 px and 5 px
    expected = moved.copy()
    expected[2] = expected[10] = 0
    expected[25, 10:14] = 1
    np.testing.assert_array_equal(cca.postprocess_vessel_map(moved), expected)


def test_segmentation_reaches_published_scores_on_drive(data):
    accuracy, published = compute_drive_scores(data, segment_with_bankhead_settings)
    assert accuracy >= 0.935 and published >= 0.73
    assert compute_drive_scores(data, segment_with_defaults)[1] >= published - 0.01
