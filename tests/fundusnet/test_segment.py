import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import fundusnet
from common.analysis.metrics import compute_dice
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from fundusnet.__main__ import main


def test_the_map_has_the_images_size_and_does_not_depend_on_it(retina):
    small = fundusnet.segment(retina)
    large = fundusnet.segment(
        np.pad(cv2.resize(retina, None, fx=3, fy=3), ((0, 0), (300, 0), (0, 0)))
    )
    assert small.dtype == bool and large.shape == (2160, 2460)
    assert 0.06 < small.mean() < 0.12
    assert compute_dice(small, large[1::3, 301::3]) > 0.92
    assert retina[small, 1].mean() < cv2.medianBlur(retina, 31)[small, 1].mean() - 5


@pytest.mark.parametrize(("noise", "noise_sigma"), [(0, 1), (2, 0.3), (10, 0.3), (30, 2)])
@pytest.mark.parametrize("shading", [0, 60])
def test_an_image_without_vessels_gives_an_empty_map(noise, noise_sigma, shading):
    radius = np.hypot(*(np.indices((800, 800)) - 400)) / 380
    speckle = cv2.GaussianBlur(
        np.random.default_rng(0).normal(0, noise, radius.shape), None, noise_sigma
    )
    image = (130 - shading * radius**2 + speckle) * (radius < 1)
    assert not fundusnet.segment(image.astype(np.uint8)).any()


def test_command_disambiguates_equal_stems_and_reports_unreadable_file(retina, tmp_path):
    images = {tmp_path / "a/eye.png": retina, tmp_path / "b/eye.png": retina[::-1].copy()}
    for path, image in images.items():
        path.parent.mkdir()
        write_image(path, image)
    arguments = ["segment", str(tmp_path / "gone.jpg"), *map(str, images), "-o", str(tmp_path)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 1 and "gone.jpg" in result.stderr
    for name, image in zip(("eye.png", "eye-2.png"), images.values(), strict=True):
        np.testing.assert_array_equal(
            SourceImage(tmp_path / name).pixels, 255 * fundusnet.segment(image)
        )
    assert "--overwrite" in CliRunner().invoke(main, arguments).stderr


def test_a_map_never_replaces_its_photograph(retina, tmp_path):
    write_image(tmp_path / "eye.png", retina)
    with pytest.raises(fundusnet.InputError, match="is an input"):
        fundusnet.segment(tmp_path / "eye.png", tmp_path, overwrite=True)
