"""Pairs of other modalities and fields, generated from one photograph with known geometry."""

import cv2
import numpy as np
import pytest

import sdrn
from benchmarks.robustness import perturbations
from benchmarks.robustness.modalities import simulate_modality
from benchmarks.robustness.perturbations import AnnotatedImage
from common.datasets.demo import DEMO_IMAGE_PATH
from common.geometry.coordinates import compute_scale_factors, rescale_points
from common.io.source_image import SourceImage
from common.preprocessing.image import load_preprocessed_image
from common.registration.config import DEFAULT_CONFIG
from common.registration.global_alignment import estimate_global_alignment, select_alignment
from common.registration.initializers.correlation import generate_correlation_candidates


@pytest.fixture(scope="module")
def photograph():
    return SourceImage(DEMO_IMAGE_PATH).pixels


@pytest.fixture(scope="module")
def angiogram(photograph):
    return simulate_modality(photograph, "indocyanine_angiogram", np.random.default_rng(0))


def sample_field(image, side, shape):
    """Return a square near the disc at `shape`, and points in `image` and in the result."""
    origin = np.array([250, 330])
    square = image[origin[1] : origin[1] + side, origin[0] : origin[0] + side]
    points = np.array([[0.2, 0.2], [0.8, 0.2], [0.5, 0.5], [0.2, 0.8], [0.8, 0.8]]) * side
    field = cv2.resize(square, shape[::-1], interpolation=cv2.INTER_AREA)
    return field, points + origin, rescale_points(points, compute_scale_factors((side,) * 2, shape))


def compute_mean_distance(first, second):
    return np.linalg.norm(first - second, axis=1).mean()


@pytest.mark.parametrize(("angle", "working_width"), [(-20, 704), (20, 512), (7, 1024)])
def test_correlation_alone_recovers_rotation(retina, angle, working_width):
    points = np.random.default_rng(0).uniform(200, 520, (20, 2))
    angiogram = simulate_modality(retina, "late_angiogram", np.random.default_rng(0))
    moving = perturbations.rotate_on_larger_canvas(AnnotatedImage(angiogram, points), angle)
    images = [
        load_preprocessed_image(retina),
        load_preprocessed_image(moving.image, working_width=working_width),
    ]
    alignment = select_alignment(*images, generate_correlation_candidates(*images), DEFAULT_CONFIG)
    transform = alignment.to_source_transform(alignment.working)
    assert compute_mean_distance(transform.map_points(moving.points), points) < 1


@pytest.mark.parametrize(
    ("side", "shape"), [(400, (304, 304)), (270, (400, 400)), (600, (128, 512)), (600, (512, 97))]
)
def test_small_or_unevenly_sampled_field_registers_in_both_directions(
    photograph, angiogram, side, shape
):
    field, points, field_points = sample_field(angiogram, side, shape)
    forward, backward = sdrn.register(photograph, field), sdrn.register(field, photograph)
    for transform in (forward.transform, backward.transform.inverse()):
        mapped = transform.global_transform.map_points(field_points)
        assert compute_mean_distance(mapped, points) < 1.5
        assert compute_mean_distance(transform.map_points(field_points), mapped) < 5
    for result in (forward, backward):
        assert result.quality["initialization"] == "correlation"
        assert result.quality["verified"] is True
        assert result.quality["matches"] == result.quality["folded"] == 0
        assert np.isfinite(result.error[result.overlap]).mean() > 0.9


def test_pair_is_resampled_to_one_isotropic_resolution(photograph, angiogram):
    field, *_ = sample_field(angiogram, 450, (128, 512))
    fixed = load_preprocessed_image(photograph)
    alignment = estimate_global_alignment(fixed, load_preprocessed_image(field))
    assert alignment.fixed.scale > 1.7 * fixed.scale
    corners = alignment.quadratic(np.array([[150, 150], [151, 150], [150, 151]]))
    np.testing.assert_allclose(corners[1:] - corners[0], np.eye(2), atol=0.03)


def test_small_field_of_mirrored_eye_is_refused(photograph, angiogram):
    field, *_ = sample_field(angiogram, 400, (304, 304))
    with pytest.raises(sdrn.RegistrationError, match="different eyes") as raised:
        sdrn.register(photograph, field[::-1])
    assert raised.value.evidence["verified"] is False


@pytest.mark.parametrize("perturb", perturbations.STATIC_PERTURBATIONS)
def test_crop_of_other_eye_with_same_artifacts_is_refused(retina, perturb):
    fixed, moving = (
        perturb(AnnotatedImage(image, None), 1, np.random.default_rng(0)).image
        for image in (retina, retina[::-1])
    )
    with pytest.raises(sdrn.RegistrationError):
        sdrn.register(fixed, moving[150:500, 120:470], global_only=True)


def test_ordinary_pair_computes_no_orientation_field(known_pair):
    images = list(map(load_preprocessed_image, known_pair[:2]))
    assert estimate_global_alignment(*images).collect_metrics()["initialization"] == "features"
    assert not any("orientation_pyramid" in vars(image) for image in images)
