"""Tests on real photographs, which need the directory named by RETINA_DATA."""

import numpy as np
import pytest

from common.analysis.evaluation import AUC_LIMIT, compute_landmark_residuals
from common.datasets.demo import synthesize_moving_image
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.io.source_image import SourceImage

TARGETS = {"sdrn": (0.97, 1.3, 0.75), "fundusnet": (0.96, 1.5, 0.85)}


def compute_mean_error(transform, landmarks):
    return np.linalg.norm(compute_landmark_residuals(transform, landmarks), axis=1).mean()


def test_fire_accuracy_meets_targets(package, data):
    rows = []
    for pair in read_pairs(data / "fire/pairs.csv"):
        result, landmarks = package.register(*pair.get_image_paths()), load_pair_landmarks(pair)
        rows.append(
            [compute_mean_error(t, landmarks) for t in (result.transform, result.global_transform)]
        )
    errors, global_errors = np.array(rows).T
    min_auc, max_error, max_error_ratio = TARGETS[package.__name__]
    assert (errors[:, None] < np.arange(1, AUC_LIMIT + 1)).mean() >= min_auc
    assert (
        errors.mean() <= min(max_error, max_error_ratio * global_errors.mean())
        and global_errors.mean() <= 2
    )


@pytest.mark.parametrize(
    "names",
    [
        *((f"field/slo{n}_macula.tif", f"field/slo{n}_disc.tif") for n in (1, 2, 3)),
        ("field/dim_1.jpg", "field/dim_2.jpg"),
        ("ridb/IM000001_7.JPG", "ridb/IM000002_7.JPG"),
    ],
)
def test_difficult_pairs_are_inverse_consistent(package, data, names):
    forward, backward = (package.register(*(data / n for n in names[::step])) for step in (1, -1))
    points = np.argwhere(forward.overlap)[::997, ::-1]
    residuals = forward.transform.map_points(backward.transform.map_points(points)) - points
    assert np.linalg.norm(residuals, axis=1).mean() < 0.002 * forward.transform.fixed.width


def test_photograph_registers_with_angiogram(package, data):
    result = package.register(data / "field/angio_1.jpg", data / "field/angio_2.jpg")
    landmarks = np.hstack([np.loadtxt(data / f"field/angio_{n}.txt") for n in (1, 2)])
    # Several were clipped to the frame, so they no longer mark the same point in both images.
    clipped = ((landmarks < 1) | (landmarks > (718, 574, 718, 574))).any(axis=1)
    assert (
        compute_mean_error(result.transform, landmarks[~clipped])
        < 0.01 * result.transform.fixed.width
    )


@pytest.mark.parametrize("name", ["odd_dark.png", "odd_cropped.png"])
def test_atypical_images_register_with_synthetic_moving_image(package, data, name):
    fixed = SourceImage(data / "field" / name).pixels
    moving, true_transform = synthesize_moving_image(fixed)
    result = package.register(fixed, moving)
    assert 0.2 < result.overlap.mean() < 0.6
    assert np.abs(result.transform.field() - true_transform.field())[result.overlap].mean() < 0.5


@pytest.mark.parametrize(
    "names",
    [
        ("field/phone_1.jpg", "field/phone_2.jpg"),
        ("field/phone_2.jpg", "field/phone_3.jpg"),
        ("field/slo1_disc.tif", "field/slo2_disc.tif"),
        ("chase/Image_01L.jpg", "chase/Image_01R.jpg"),
        ("ridb/IM000001_9.JPG", "ridb/IM000001_10.JPG"),
    ],
)
def test_reflections_and_other_eyes_are_refused(package, data, names):
    with pytest.raises(package.RegistrationError):
        package.register(*(data / name for name in names))
