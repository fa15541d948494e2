import numpy as np
import pytest

from common.preprocessing.image import load_preprocessed_image
from sdrn.equalise import LocalContrastNormalization
from sdrn.presets import compute_grayscale_input


def normalize_contrast(image):
    return np.asarray(LocalContrastNormalization()(image[None, ..., None].astype(np.float32)))[
        0, ..., 0
    ]


def test_output_is_nearly_invariant_to_illumination(retina):
    image = compute_grayscale_input(load_preprocessed_image(retina))
    shaded = image * np.linspace(0.5, 1, 256)
    assert (
        np.corrcoef(normalize_contrast(image).ravel(), normalize_contrast(shaded).ravel())[0, 1]
        > 0.97
    )


@pytest.mark.parametrize("level", [0, 0.5])
def test_uniform_disc_gives_no_border_response(level):
    disc = level * (np.hypot(*(np.indices((128, 128)) - 64)) < 50)
    assert np.abs(normalize_contrast(disc)).max() < 0.01
