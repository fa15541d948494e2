from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from common.models.config import REFINEMENT_AUGMENTATION, Augmentation
from common.preprocessing.contrast import CONTRAST_LIMIT
from common.training.augmentation import (
    add_synthetic_lesions,
    apply_random_degradation,
    apply_random_warp,
)
from common.training.random_buffer import RandomBuffer, draw_samples

NO_AUGMENTATION = Augmentation(shift=0, rotation=0, stretch=0, elastic=0)
PAIR_COUNT, CROP, MARGIN = 300, 32, 8
DOWNSAMPLE_FACTORS = np.ones((PAIR_COUNT, 1, 1, 1), np.float32)
TEXTURE = np.random.default_rng(1).uniform(-1, 1, (PAIR_COUNT, CROP, CROP, 1)).astype(np.float32)


def make_random_buffer(augmentation):
    return RandomBuffer(draw_samples(augmentation, CROP, PAIR_COUNT, np.random.default_rng(0)))


def compute_motion(motion_scale=1.0, **changes):
    """Return each pixel's displacement and its position relative to the center, as `x + iy`."""
    augmentation = replace(NO_AUGMENTATION, **changes)
    grid = np.float32(np.dstack(np.meshgrid(*[np.arange(CROP + 2 * MARGIN)] * 2)))
    moved = np.asarray(
        apply_random_warp(
            np.tile(grid, (PAIR_COUNT, 1, 1, 1)),
            CROP,
            motion_scale,
            augmentation,
            make_random_buffer(augmentation),
        )
    )
    center = grid[MARGIN:-MARGIN, MARGIN:-MARGIN] @ [1, 1j]
    return moved @ [1, 1j] - center, center - center.mean()


def test_pooled_samples_are_standard_normal_and_independent_between_pairs():
    samples = make_random_buffer(REFINEMENT_AUGMENTATION).samples
    assert stats.kstest(samples[:, 0], "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(samples) - np.eye(PAIR_COUNT)).max() < 0.1


def test_zero_motion_returns_central_crop():
    assert not compute_motion()[0].any()


def test_shift_is_rigid_and_scales_with_motion_scale():
    shift, _ = compute_motion(0.5, shift=3)
    assert shift.std(axis=(1, 2)).max() < 1e-4
    assert [shift.real.std(), shift.imag.std()] == pytest.approx([1.5, 1.5], rel=0.12)


def test_rotation_is_about_the_center():
    shift, positions = compute_motion(rotation=0.05)
    rotation = (positions + shift) / positions
    np.testing.assert_allclose(np.abs(rotation), 1, atol=1e-4)
    assert np.angle(rotation).std(axis=(1, 2)).max() < 1e-4
    assert np.angle(rotation).std() == pytest.approx(0.05, rel=0.12)


def test_stretch_is_affine():
    shift, _ = compute_motion(stretch=0.03)
    assert np.abs(np.diff(shift, 2, axis=2)).max() < 1e-4
    assert np.diff(shift, axis=2).real.std() == pytest.approx(0.03, rel=0.12)


def test_elastic_deformation_is_smooth():
    shift = compute_motion(elastic=1, elastic_spacing=16)[0].real
    assert shift[:, 8, 8].std() == pytest.approx(1, rel=0.12)
    assert 0.01 < np.abs(np.diff(shift, 2, axis=2)).max() < 0.1


def test_blur_is_applied_with_blur_probability():
    augmentation = replace(NO_AUGMENTATION, blur_probability=0.4)
    degraded = np.asarray(
        apply_random_degradation(
            TEXTURE, DOWNSAMPLE_FACTORS, augmentation, make_random_buffer(augmentation)
        )
    )
    assert (degraded != TEXTURE).any(axis=(1, 2, 3)).mean() == pytest.approx(0.4, abs=0.07)
    assert np.diff(degraded, axis=1).std() < 0.9 * np.diff(TEXTURE, axis=1).std()


def test_noise_decreases_with_downsample_factor():
    augmentation = replace(NO_AUGMENTATION, max_noise=0.5)
    fine, coarse = (
        np.asarray(
            apply_random_degradation(
                0 * TEXTURE, n * DOWNSAMPLE_FACTORS, augmentation, make_random_buffer(augmentation)
            )
        )
        for n in (1, 4)
    )
    assert 0.2 < fine.std() < 0.5
    np.testing.assert_allclose(fine, 4 * coarse, atol=1e-6)


def test_lesions_differ_between_the_two_images_and_stay_in_range():
    augmentation = replace(NO_AUGMENTATION, max_lesion_count=1)
    first, second = map(
        np.asarray,
        add_synthetic_lesions(
            [TEXTURE, TEXTURE], DOWNSAMPLE_FACTORS, augmentation, make_random_buffer(augmentation)
        ),
    )
    assert (first != second).any(axis=(1, 2, 3)).mean() == pytest.approx(0.5, abs=0.08)
    assert np.abs(first).max() <= CONTRAST_LIMIT + 1e-5
