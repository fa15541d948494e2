import cv2
import numpy as np
import pytest

import sdrn
from benchmarks.accuracy.occluders import OCCLUDERS
from common.registration.evidence import Evidence, regularize_field

GRID_SHAPE = (80, 80)


def make_evidence(confidence, tensor=(1, 0, 1)):
    confidence = np.float32(confidence)
    return Evidence(confidence, confidence, confidence, confidence[..., None] * np.float32(tensor))


def compute_field_error(transform, truth):
    return np.linalg.norm(transform.field() - truth.field(), axis=2)


def test_regularized_field_follows_evidence_and_decays_without_it():
    has_evidence = np.indices(GRID_SHAPE)[1] < 30
    field = np.where(has_evidence[..., None], (3, -2), (40, 40)).astype(np.float32)
    regularized = regularize_field(field, make_evidence(has_evidence))
    np.testing.assert_allclose(regularized[:, :28], field[:, :28], atol=0.05)
    assert np.abs(regularized[:, 65:]).max() < 0.01
    assert np.abs(np.diff(regularized, axis=1)).max() < 0.5


def test_regularized_field_ignores_displacement_along_parallel_vessels():
    field = np.full((*GRID_SHAPE, 2), (4, 0), np.float32)
    diagonal_vessels = make_evidence(np.ones(GRID_SHAPE), tensor=(1, 1, 1))
    np.testing.assert_allclose(regularize_field(field, diagonal_vessels), 2, atol=1e-3)


@pytest.mark.parametrize("add_occluder", OCCLUDERS)
def test_occluded_region_is_no_worse_than_global_alignment(package, known_pair, add_occluder):
    fixed, moving, truth = known_pair
    occluded, opacity = add_occluder(fixed, 0.45, np.random.default_rng(1))
    result = package.register(occluded, moving)
    error, global_error = (
        compute_field_error(transform, truth)
        for transform in (result.transform, result.global_transform)
    )
    is_retina = truth.overlap() & (fixed[..., 0] > 30)
    is_degraded = error - global_error > 0.0035 * result.transform.fixed.width
    assert is_degraded[is_retina].mean() < 0.005
    assert (error <= result.error)[result.overlap].mean() > 0.85
    assert np.isfinite(result.error[is_retina & (opacity == 0)]).mean() > 0.85


@pytest.mark.parametrize("global_only", [False, True])
def test_estimated_error_grows_with_distance_from_matching_vessels(known_pair, global_only):
    fixed, moving, _ = known_pair
    # The vessels are shuffled and not removed, so that the region still counts as retina. They
    # are blurred too, because so many clear vessels without a match are a reason to refuse.
    corrupted = np.hstack([fixed[:, :380], cv2.GaussianBlur(fixed[::-1, 380:], None, 12)])
    error = sdrn.register(corrupted, moving, global_only=global_only).error
    clear, near, far = (np.nanmean(error[150:280, x : x + 30]) for x in (250, 410, 570))
    assert 1.5 * clear < near < far / 1.2


def test_global_only_estimate_bounds_local_motion(known_pair):
    fixed, moving, truth = known_pair
    result = sdrn.register(fixed, moving, global_only=True)
    error = compute_field_error(result.transform, truth)
    is_deformed = result.overlap & (error > 2)
    assert is_deformed.sum() > 5000
    assert (error <= result.error)[is_deformed].mean() > 0.85
    assert np.nanmedian(result.error) < 1.5
    assert result.quality["max_area_change"] < 1.01
