import numpy as np
import pytest

from common.analysis.change_map import compute_relative_change


@pytest.mark.parametrize(("radius", "gain"), [(30, 1.6), (60, 0.6), (100, 1.3)])
def test_grown_lesion_draws_no_band_on_unchanged_retina(retina, radius, gain):
    green, distance = retina[..., 1], np.hypot(*np.ogrid[-360:360, -360:360])
    first = green * np.where(distance < 0.7 * radius, gain, 1)
    later = green * np.where(distance < radius, gain, 1) * np.linspace(0.5, 0.9, 720)
    change = compute_relative_change(first, later, distance < 340, 1)
    strength = np.median(change[(distance > 0.7 * radius) & (distance < radius)])
    assert strength == pytest.approx(gain - 1, rel=0.3)
    for band in (distance < 0.7 * radius - 5, (distance > radius + 5) & (distance < radius + 20)):
        assert np.abs(change[band]).mean() < abs(strength) / 10


@pytest.mark.parametrize("value", [0, 100])
def test_uniform_images_have_no_change(value):
    image = np.full((20, 30), value, np.uint8)
    change = compute_relative_change(image, image, np.ones(image.shape, bool), 1)
    assert np.abs(change[8:12, 8:22]).max() < 1e-5
