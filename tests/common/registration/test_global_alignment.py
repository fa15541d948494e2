import cv2
import numpy as np
import pytest
import skimage.data

import fundusnet
import sdrn
from benchmarks.robustness import perturbations
from benchmarks.robustness.modalities import simulate_modality
from benchmarks.robustness.perturbations import AnnotatedImage
from benchmarks.robustness.perturbed_pairs import (
    MAX_RELATIVE_ERROR,
    compute_relative_error,
    select_visible_landmarks,
)
from common.datasets.demo import synthesize_moving_image
from common.preprocessing.appearance import has_retinal_appearance
from common.preprocessing.image import load_preprocessed_image


@pytest.fixture
def images(known_pair, landmarks):
    return [
        AnnotatedImage(known_pair[0], landmarks[:, :2]),
        AnnotatedImage(known_pair[1], landmarks[:, 2:]),
    ]


def compute_registration_error(fixed, moving):
    fixed, moving = select_visible_landmarks(fixed, moving)
    result = sdrn.register(fixed.image, moving.image)
    return compute_relative_error(result.transform.map_points(moving.points), fixed)


@pytest.mark.parametrize("image_index", [0, 1])
@pytest.mark.parametrize("perturb", perturbations.SINGLE_IMAGE_PERTURBATIONS)
def test_perturbed_image_registers(images, perturb, image_index):
    images[image_index] = perturb(images[image_index], 0.8, np.random.default_rng(image_index))
    assert compute_registration_error(*images) < MAX_RELATIVE_ERROR / 5


def test_two_angiograms_register(images):
    pair = [
        perturbations.simulate_angiogram(image, 0.5, np.random.default_rng(seed))
        for seed, image in enumerate(images)
    ]
    assert compute_registration_error(*pair) < MAX_RELATIVE_ERROR / 5


@pytest.mark.parametrize("perturb", perturbations.STATIC_PERTURBATIONS)
def test_static_artifacts_do_not_bias_registration(images, perturb):
    assert (
        compute_registration_error(
            *(perturb(image, 0.6, np.random.default_rng(0)) for image in images)
        )
        < MAX_RELATIVE_ERROR / 5
    )


@pytest.mark.parametrize("perturb", perturbations.STATIC_PERTURBATIONS)
def test_mirrored_image_with_same_artifacts_is_rejected(images, perturb):
    pair = [images[0], perturbations.flip_horizontally(images[1], 1, None)]
    with pytest.raises(sdrn.RegistrationError):
        sdrn.register(*(perturb(image, 0.8, np.random.default_rng(0)).image for image in pair))


def test_identical_images_give_identity_transform(retina, landmarks):
    points = landmarks[:, :2]
    np.testing.assert_allclose(
        sdrn.register(retina, retina).transform.map_points(points), points, atol=0.02
    )


@pytest.mark.parametrize("name", ["astronaut", "brick", "camera", "coffee", "coins", "page"])
def test_non_retinal_images_are_rejected(name):
    image = getattr(skimage.data, name)()
    with pytest.raises(sdrn.RegistrationError, match="looks like a retina"):
        sdrn.register(image, synthesize_moving_image(image)[0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(32, 32), (400, 500, 3), (40, 3000)])
@pytest.mark.parametrize("value", [0, 128, 255])
def test_blank_images_are_rejected(retina, shape, value):
    blank = np.full(shape, value, np.uint8)
    for pair in ((blank, blank), (retina, blank)):
        with pytest.raises(sdrn.RegistrationError):
            sdrn.register(*pair)


def test_small_overlap_registers_and_insufficient_overlap_is_rejected(retina):
    large = cv2.resize(retina, None, fx=2, fy=2)[300:1100]
    left = large[:, 100:800]
    result = sdrn.register(left, large[:, 550:1250])
    np.testing.assert_allclose(result.transform.map_points([[100, 400]]), [[550, 400]], atol=0.5)
    assert result.quality["overlap_share"] == pytest.approx(250 / 700, abs=0.04)
    with pytest.raises(sdrn.RegistrationError, match="overlap"):
        sdrn.register(left, large[:, 760:1400])


@pytest.mark.parametrize("modality", ["oct_angiogram", "autofluorescence", "infrared"])
def test_gray_modality_has_retinal_appearance(retina, modality):
    image = simulate_modality(retina, modality, np.random.default_rng(0))
    for pixels in (image, image[230:450, 40:260]):
        assert has_retinal_appearance(load_preprocessed_image(pixels))


def test_alignment_extrapolates_into_haze(known_pair, landmarks):
    fixed, moving, _ = known_pair
    noise = np.random.default_rng(0).normal(0, 1.5, (720, 360, 1))
    hazy = moving.copy()
    hazy[:, 360:] = (np.array([200, 90, 60]) + noise) * (moving[:, 360:, :1] > 30)
    mapped = sdrn.register(fixed, hazy, global_only=True).transform.map_points(landmarks[:, 2:])
    # The known motion is not quadratic, so a fit to one half cannot be exact in the other.
    assert np.linalg.norm(mapped - landmarks[:, :2], axis=1).max() < MAX_RELATIVE_ERROR * 720


@pytest.mark.parametrize("is_dark", [False, True])
def test_segmentation_registers_with_photograph(known_pair, landmarks, is_dark):
    vessels = fundusnet.segment(known_pair[1]) ^ is_dark
    result = sdrn.register(known_pair[0], vessels, global_only=True)
    mapped = result.transform.map_points(landmarks[:, 2:])
    assert np.linalg.norm(mapped - landmarks[:, :2], axis=1).mean() < 2
