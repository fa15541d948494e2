import cv2
import numpy as np
import pytest

from common.analysis.metrics import compute_dice
from common.preprocessing.field_of_view import detect_field_of_view
from common.preprocessing.image import DEFAULT_WORKING_WIDTH, load_preprocessed_image


@pytest.fixture
def disc():
    return cv2.circle(np.zeros((600, 800), np.uint8), (420, 290), 250, 1, -1) > 0


@pytest.fixture
def texture(retina):
    return cv2.resize(retina[180:540, 180:540], (800, 600))


@pytest.mark.parametrize("margin", [0, 12, 128, 255])
@pytest.mark.parametrize("gray", [False, True])
def test_field_of_view_is_detected_with_any_margin_and_text(texture, disc, margin, gray):
    image = np.where(disc[..., None], texture, np.uint8(margin))
    cv2.putText(image, "OD 2019-04-01", (10, 70), 0, 1, (255 - margin,) * 3, 2)
    field_of_view = detect_field_of_view(image[..., 1:2] if gray else image)
    assert compute_dice(field_of_view.make_mask() > 0, disc) > 0.985
    assert field_of_view.width == pytest.approx(500, rel=0.015)


def test_black_corners_inside_white_margin_are_excluded(texture, disc):
    page = np.pad(texture * disc[..., None], ((60, 60), (60, 60), (0, 0)), constant_values=255)
    assert compute_dice(detect_field_of_view(page).make_mask() > 0, np.pad(disc, 60)) > 0.985


def test_field_of_view_is_detected_in_dark_image(texture, disc):
    assert (
        compute_dice(detect_field_of_view(texture * disc[..., None] // 16).make_mask() > 0, disc)
        > 0.985
    )


def test_field_of_view_covers_borderless_image(texture):
    assert detect_field_of_view(texture).make_mask().mean() > 0.99


def test_preprocessed_image_has_working_width_and_maps_to_source(texture, disc):
    image = load_preprocessed_image(texture * disc[..., None])
    assert image.working_field_of_view.width == pytest.approx(DEFAULT_WORKING_WIDTH, rel=1e-3)
    center = (np.flip(image.green.shape) - 1) / 2
    np.testing.assert_allclose(image.to_source(center), (420, 290), atol=2)


def test_saturated_pixels_in_dim_image_do_not_affect_field_of_view(texture, disc):
    image = texture * disc[..., None] * np.uint16(4)
    image[300:306, 400:406] = 65535
    assert compute_dice(detect_field_of_view(image).make_mask() > 0, disc) > 0.985
