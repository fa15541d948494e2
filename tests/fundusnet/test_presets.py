from dataclasses import replace

import numpy as np

from common.preprocessing.image import load_preprocessed_image
from fundusnet.presets import DEFAULT


def test_default_settings_train_on_the_input_of_inference(retina):
    image = load_preprocessed_image(retina)
    np.testing.assert_array_equal(
        DEFAULT.compute_training_input(image, DEFAULT.settings), DEFAULT.compute_input(image)
    )


def test_fine_tuning_takes_the_smoothness_of_a_network_with_another_stride():
    settings = DEFAULT.settings
    same_stride = replace(settings, smoothness=1.0)
    assert settings.copy_architecture_from(same_stride).smoothness == settings.smoothness
    assert settings.copy_architecture_from(replace(same_stride, stride=2)).smoothness == 1.0
