from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from benchmarks.robustness.modalities import simulate_modality
from common.io.encoding import write_image
from common.models.config import REFINEMENT_AUGMENTATION, Augmentation
from common.preprocessing.contrast import CONTRAST_LIMIT
from common.training.consistency import compute_hidden_motion_loss, predict_fields
from common.training.examples import prepare_examples
from common.training.modalities import CandidateSelection, add_occlusions, simulate_modalities
from common.training.random_buffer import RandomBuffer, draw_samples
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN

NO_AUGMENTATION = Augmentation(shift=0, rotation=0, stretch=0, elastic=0)
PAIR_COUNT, CROP, VESSEL_COLUMN = 200, 64, 20
DOWNSAMPLE_FACTORS = np.ones((PAIR_COUNT, 1, 1, 1), np.float32)


def make_random_buffer(augmentation):
    return RandomBuffer(draw_samples(augmentation, CROP, PAIR_COUNT, np.random.default_rng(0)))


def make_vessel_images():
    """Return a batch of one dark vertical vessel on weak noise."""
    vessel = -3 * np.exp(-((np.arange(CROP) - VESSEL_COLUMN) ** 2) / 4)
    noise = np.random.default_rng(1).normal(0, 0.2, (PAIR_COUNT, CROP, CROP))
    return np.float32(vessel + noise)[..., None]


def simulate_pair(images, probability):
    augmentation = replace(NO_AUGMENTATION, modality_probability=probability)
    random_buffer = make_random_buffer(augmentation)
    pair = simulate_modalities([images, images], DOWNSAMPLE_FACTORS, augmentation, random_buffer)
    return np.array(pair)


def compute_correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_disabled_augmentation_consumes_no_samples():
    images, random_buffer = [make_vessel_images()] * 2, make_random_buffer(NO_AUGMENTATION)
    assert simulate_modalities(images, 1, NO_AUGMENTATION, random_buffer) is images
    assert add_occlusions(images, NO_AUGMENTATION, random_buffer) == (images, None)
    assert random_buffer.used_count == 0


def list_simulated_images(images):
    pair = simulate_pair(images, 0.5)
    return pair[(pair != images).any(axis=(2, 3, 4))][..., 0]


def test_each_image_is_simulated_independently_with_modality_probability():
    images = make_vessel_images()
    is_changed = (simulate_pair(images, 0.4) != images).any(axis=(2, 3, 4))
    assert is_changed.mean() == pytest.approx(0.4, abs=0.07)
    assert is_changed.all(axis=0).mean() == pytest.approx(0.16, abs=0.07)


def test_batch_of_one_pair_is_simulated_with_the_same_probability():
    images, augmentation = [make_vessel_images()[:1]] * 2, REFINEMENT_AUGMENTATION
    candidates = CandidateSelection(images, make_random_buffer(augmentation))
    candidates.random_buffer = make_random_buffer(augmentation)
    assert np.mean(candidates.sample_event(0.3)) == pytest.approx(0.3, abs=0.07)


def test_simulated_vessel_keeps_its_position_and_is_sometimes_bright():
    simulated = list_simulated_images(make_vessel_images())
    offsets = np.arange(-5, 6)
    profiles = simulated.mean(axis=1)[:, VESSEL_COLUMN + offsets]
    darkness = np.maximum(-profiles.mean(axis=0), 0)
    assert np.average(offsets, weights=darkness) == pytest.approx(0, abs=0.05)
    assert 0.05 < (profiles[:, 3:8].mean(axis=1) > 0).mean() < 0.3
    assert np.abs(simulated).max() <= CONTRAST_LIMIT + 1e-5


def test_blank_crop_stays_nearly_blank():
    assert np.abs(list_simulated_images(0 * make_vessel_images())).max() < 0.5


def test_hidden_mask_marks_the_pixels_where_the_images_are_uncorrelated():
    noise = np.random.default_rng(1).standard_normal((PAIR_COUNT, CROP, CROP, 1), np.float32)
    images = 3 * gaussian_filter(noise, (0, 1, 1, 0))
    augmentation = replace(NO_AUGMENTATION, occlusion_probability=0.3)

    pair, mask = add_occlusions([images, images], augmentation, make_random_buffer(augmentation))

    (fixed, moving), is_hidden = np.array(pair), np.asarray(mask) > 0
    assert 0.03 < is_hidden.mean() < 0.3
    assert abs(compute_correlation(fixed[is_hidden], moving[is_hidden])) < 0.05
    assert compute_correlation(fixed[~is_hidden], moving[~is_hidden]) > 0.6
    assert (fixed != images).any(axis=(1, 2, 3)).mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize(("bias", "expected_loss"), [(0, 0), (1.5, 0.1 * 2 * 3**2)])
def test_antisymmetry_loss_measures_only_the_symmetric_part(bias, expected_loss):
    fixed, moving = np.random.default_rng(0).standard_normal((2, 6, 4, 4, 1), np.float32)

    def regressor(pairs):
        return [pairs - pairs[..., ::-1] + bias]

    (field,), loss = predict_fields(regressor, [fixed, moving], 0.1)

    np.testing.assert_allclose(field[..., :1], fixed - moving + bias, atol=1e-6)
    assert float(loss) == pytest.approx(expected_loss, abs=1e-5)


def test_hidden_motion_loss_counts_only_hidden_cells():
    field = np.full((2, 2, 2, 2), (3, 4), np.float32)
    hidden_mask = np.zeros((2, 16, 16, 1), np.float32)
    hidden_mask[0, :8, :8] = 1
    np.testing.assert_allclose(compute_hidden_motion_loss(field, hidden_mask), [0.1 * 25 / 4, 0])


@pytest.mark.parametrize("method", [SDRN, FUNDUSNET], ids=lambda method: method.package)
def test_angiogram_examples_have_dark_vessels_and_are_aligned(method, known_pair, tmp_path):
    for name, image in zip(("fixed", "moving"), known_pair[:2], strict=True):
        write_image(tmp_path / f"{name}.png", image)
        angiogram = simulate_modality(image, "late_angiogram", np.random.default_rng(0))
        write_image(tmp_path / f"{name}-angiogram.png", angiogram)
    (tmp_path / "pairs.csv").write_text(
        "fixed,moving\nfixed.png,\nfixed-angiogram.png,\n"
        "fixed.png,moving-angiogram.png\nfixed-angiogram.png,moving.png\n"
    )
    preset = method.get_preset("default")

    data = prepare_examples([tmp_path / "pairs.csv"], preset, preset.settings)

    photograph, *examples = (
        np.float32(data.cache.get_view(example.levels[2].location)[:, 90:260, 90:260])
        for example in data.examples
    )
    assert [len(example) for example in examples] == [1, 2, 2]
    for planes in np.concatenate(examples):
        for channel in (0, 1):  # the network's input and the structure image
            assert compute_correlation(planes[..., channel], photograph[0, ..., channel]) > 0.3
