"""Generated pairs that `register` rejects for one specific reason."""

import cv2
import numpy as np
import pytest

import sdrn
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.registration.config import DEFAULT_CONFIG


def apply_quadratic_warp(image, strength):
    """Warp by the Jacobian determinant `(1 + 2 s x)(1 + s x)`, for x in [-1, 1] and strength s."""
    radius = len(image) / 2

    def to_moving(points):
        normalized = points / radius - 1
        return points + strength * radius * normalized * normalized[:, :1]

    field_of_view = FieldOfView.from_shape(image.shape[:2])
    return Transform.from_function(field_of_view, field_of_view, to_moving).warp(image)


def add_static_fibers(image):
    """Draw the same dark curves on every image. Unlike round dust, they resemble vessels."""
    rng = np.random.default_rng(0)
    transmission = np.ones(image.shape[:2], np.float32)
    for _ in range(130):
        start = rng.uniform(60, len(image) - 60, 2)
        points = start + np.cumsum(rng.normal(0, 6, 2) + rng.normal(0, 3, (10, 2)), axis=0)
        cv2.polylines(transmission, [points.astype(np.int32)], False, 0.8, 3)
    return (image * cv2.GaussianBlur(transmission, None, 1)[..., None]).astype(np.uint8)


def test_implausible_distortion_is_rejected_although_vessels_agree(retina):
    # The determinant varies by a factor of 2.1 at a strength of 0.12, and of 5 at 0.25.
    assert sdrn.register(apply_quadratic_warp(retina, 0.12), retina).quality["folded"] == 0
    with pytest.raises(sdrn.RegistrationError, match="bends the image more than an eye") as raised:
        sdrn.register(apply_quadratic_warp(retina, 0.25), retina)
    assert raised.value.evidence["vessel_agreement"] > 0.9


def test_pair_that_shares_only_static_artifacts_is_rejected(retina):
    with pytest.raises(sdrn.RegistrationError, match="only marks that stay put match") as raised:
        sdrn.register(add_static_fibers(retina), add_static_fibers(retina[::-1]))
    assert raised.value.evidence["vessel_agreement"] > DEFAULT_CONFIG.min_agreement


@pytest.mark.parametrize("edit", [lambda x: x[60:, 90:], lambda x: 255 - x[..., 1]])
def test_shared_artifacts_are_rejected_after_one_file_is_cropped_or_inverted(retina, edit):
    with pytest.raises(sdrn.RegistrationError, match="clear vessels that the other lacks"):
        sdrn.register(add_static_fibers(retina), edit(add_static_fibers(retina[::-1])))


def test_distortion_outside_overlap_is_not_a_reason(retina):
    # The overlap is a quarter of the width. Over the whole frame, the same quadratic folds.
    def to_retina(points):
        return points + np.column_stack([(points[:, 0] - 380) ** 2 / 650, np.zeros(len(points))])

    fixed = retina[160:560, 30:430]
    moving_frame = FieldOfView.from_shape((400, 400))
    moving = Transform.from_function(
        moving_frame, FieldOfView.from_shape(retina.shape[:2]), lambda x: to_retina(x + (345, 160))
    ).warp(retina)
    result = sdrn.register(fixed, moving, global_only=True)
    assert result.quality["overlap_share"] < 0.3 and result.quality["folded"] == 0
    points = np.array([[20.0, 100], [65, 300]])
    expected = to_retina(points + (345, 160)) - (30, 160)
    np.testing.assert_allclose(result.transform.map_points(points), expected, atol=1)


@pytest.mark.parametrize("role", ["fixed", "moving"])
@pytest.mark.parametrize(("noise", "cause"), [(0, "is blank"), (20, "shows no vessels")])
def test_refusal_names_image_at_fault(retina, role, noise, cause):
    image = np.random.default_rng(0).normal(128, noise, (500, 500))
    with pytest.raises(sdrn.RegistrationError, match=f"the {role} image {cause}"):
        sdrn.register(**{"fixed": retina, "moving": retina, role: image})
