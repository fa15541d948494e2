"""The working resolution follows the caliber of the vessels."""

import cv2
import numpy as np
import pytest

import sdrn
from benchmarks.accuracy.ultra_widefield import (
    TOLERANCE_PX,
    add_motion,
    compute_block_residuals,
)
from common.datasets.demo import DEMO_IMAGE_PATH, synthesize_moving_image
from common.io.source_image import SourceImage
from common.preprocessing.image import DEFAULT_WORKING_WIDTH, load_preprocessed_image
from common.registration.global_alignment import estimate_global_alignment
from common.registration.zoom import zoom_to_vessel_caliber


def test_wide_field_is_enlarged_and_keeps_its_alignment(retina):
    """Mirrored copies around the photograph's center make its vessels thin for the field."""
    fixed = np.pad(retina[130:-130, 130:-130], [(440, 440), (440, 440), (0, 0)], "reflect")
    moving, _ = synthesize_moving_image(fixed, strength=0.3)
    alignment = estimate_global_alignment(*map(load_preprocessed_image, (fixed, moving)))
    zoomed = zoom_to_vessel_caliber(alignment)
    assert zoomed.fixed.working_field_of_view.width == pytest.approx(2 * DEFAULT_WORKING_WIDTH)
    points = np.random.default_rng(0).uniform(200, 1100, (50, 2))
    before, after = (x.to_source_transform(x.working).grid(points) for x in (alignment, zoomed))
    np.testing.assert_allclose(after, before, atol=0.1)


def test_photograph_with_many_pixels_is_not_enlarged():
    image = load_preprocessed_image(cv2.resize(SourceImage(DEMO_IMAGE_PATH).pixels, (2600, 2600)))
    alignment = estimate_global_alignment(image, image)
    assert zoom_to_vessel_caliber(alignment) is alignment


def test_block_residuals_measure_known_shift_in_either_polarity(retina):
    fixed = cv2.resize(retina[200:400, 130:-130, 1], (1536, 668))
    residuals = compute_block_residuals(fixed, 255 - np.roll(fixed, (3, 4), axis=(0, 1)))
    assert np.median(residuals) == pytest.approx(5, abs=0.1)


def test_real_ultra_widefield_pair_matches_in_detail(data):
    fixed, moving = (
        SourceImage(data / f"multimodal/images/uwf5_{role}.jpg").pixels
        for role in ("fixed", "moving")
    )
    residuals = compute_block_residuals(fixed, sdrn.register(fixed, add_motion(moving, 12)).moved)
    assert len(residuals) > 150
    assert (residuals < TOLERANCE_PX).mean() >= 0.9
