import numpy as np
import pytest
from scipy import ndimage

from benchmarks.accuracy.segmentation import compute_drive_scores
from common.io.source_image import SourceImage
from common.preprocessing.morphology import erode_mask
from sdrn import jerman, line_operator


def make_dark_line(depth=0.2):
    return np.tile(0.5 - depth * np.exp(-((np.arange(64) - 32.0) ** 2) / 4), (64, 1))


def test_jermans_response_worked_by_hand():
    # λρ = 0.5·8 = 4. At λ₂ = 1 the response is 27·1·3/125.
    vesselness = jerman.compute_vesselness(np.array([-3.0, 0, 1, 2, 8]), tau=0.5)
    np.testing.assert_allclose(vesselness, [0, 0, 81 / 125, 1, 1])


def test_curvature_is_the_larger_eigenvalue_of_scipys_hessian():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((64, 64)), 5)
    yy, xy, xx = (
        ndimage.gaussian_filter(image, 2, order=o, truncate=8) for o in ((2, 0), (1, 1), (0, 2))
    )
    values = np.linalg.eigvalsh(4 * np.stack([xx, xy, xy, yy], axis=-1).reshape(64, 64, 2, 2))
    expected = np.where(values.sum(axis=-1) > 0, values[..., 1], values[..., 0])
    is_unambiguous = np.abs(values.sum(axis=-1)) > 0.2 * np.abs(expected).max()
    is_unambiguous[:10] = is_unambiguous[-10:] = is_unambiguous[:, :10] = is_unambiguous[
        :, -10:
    ] = False
    np.testing.assert_allclose(
        jerman.compute_principal_curvature(image, 2)[is_unambiguous],
        expected[is_unambiguous],
        rtol=0.06,
    )


def test_response_is_one_for_any_dark_vessel_and_zero_for_constant_image():
    mask = np.ones((64, 64), np.float32)
    for depth in (0.02, 0.4):
        enhanced = jerman.enhance_vessels(make_dark_line(depth), mask)
        assert enhanced[32, 32] == pytest.approx(1) and enhanced[32, 10] < 1e-3
    assert jerman.enhance_vessels(1 - make_dark_line(), mask)[32, 32] == 0
    assert not jerman.enhance_vessels(make_dark_line(0), mask).any()


@pytest.mark.parametrize("line", [np.eye(31), np.tile(np.arange(31) == 15, (31, 1))])
def test_line_strength_worked_by_hand(line):
    # The line's mean is 0.3 below the background, and it fills 15 of the window's 225 pixels.
    assert line_operator.compute_line_strength(1 - 0.3 * line)[15, 15] == pytest.approx(
        0.28, abs=1e-6
    )


def test_border_is_not_segmented_as_vessel():
    y, x = np.indices((256, 256))
    mask = (np.hypot(x - 128, y - 128) < 110).astype(np.float32)
    assert not line_operator.segment_vessels(0.5 * mask, mask).any()


def test_line_operator_reaches_expected_dice_on_drive(data):
    def segment_image(path, mask):
        eroded_mask = erode_mask(mask.astype("u1"), 3).astype(
            "f4"
        )  # DRIVE's masks include the dark rim
        return line_operator.segment_vessels(
            SourceImage(path).pixels[..., 1] / np.float32(255), eroded_mask
        )

    assert compute_drive_scores(data, segment_image)[1] > 0.66
