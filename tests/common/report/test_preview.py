import numpy as np

from common.report.preview import render_preview


def test_preview_is_independent_of_bit_depth(retina):
    expected = render_preview(retina).astype(int)
    for copy in (retina.astype(np.uint16) * 16, retina / 255):
        assert np.abs(render_preview(copy) - expected).max() <= 1


def test_preview_keeps_every_pixel_of_a_large_photograph():
    image = np.full((2000, 3000), 240, np.uint8)
    image[:, 1::2] = 0
    np.testing.assert_array_equal(render_preview(image), image)
    assert render_preview(image, max_side_px=300).shape == (200, 300)
