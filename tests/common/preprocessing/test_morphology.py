import numpy as np
import pytest
from scipy import ndimage

from common.preprocessing.morphology import make_disc_kernel, open_mask


@pytest.mark.parametrize("thickness", [7, 15, 21, 29])
def test_open_mask_matches_scipy(thickness):
    noise = np.random.default_rng(thickness).normal(size=(120, 150))
    mask, disc = ndimage.gaussian_filter(noise, thickness / 2) > 0, make_disc_kernel(thickness)
    expected = ndimage.binary_dilation(ndimage.binary_erosion(mask, disc, border_value=1), disc)
    assert 0 < expected.sum() < mask.sum()
    np.testing.assert_array_equal(open_mask(mask.view(np.uint8), thickness), expected)
