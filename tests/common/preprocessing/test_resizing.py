import cv2
import numpy as np
import pytest

from common.preprocessing.resizing import resize_by_area


@pytest.mark.parametrize("shape", [(704, 704), (97, 211), (45, 8), (160, 64)])
@pytest.mark.parametrize("factor", [3, 5, 10])
def test_resize_by_area_matches_opencv(shape, factor):
    plane = np.random.default_rng(factor).random(shape, np.float32)
    size = [max(1, length // factor) for length in shape[::-1]]
    expected = cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(resize_by_area(plane, *size), expected, atol=1e-5)
