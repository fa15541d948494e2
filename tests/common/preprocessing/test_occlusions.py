"""Eyelids, lashes and glare are excluded, and lesions are not."""

from functools import partial

import cv2
import numpy as np
import pytest

import sdrn
from common.geometry.transform import Transform
from common.preprocessing.image import load_preprocessed_image
from tests.support.artifacts import add_eyelid, add_lashes, add_spot

ENCODINGS = {
    "rgb": lambda image: image,
    "bgr": lambda image: image[..., ::-1],
    "12-bit": lambda image: image * np.uint16(16),
    "gray": lambda image: image[..., 1],
}


def add_eyelid_with_lashes(photograph):
    covered, is_eyelid = add_eyelid(photograph, depth=0.2)
    covered, is_lash = add_lashes(covered, start=0.18, length=0.2)
    return covered, is_eyelid | is_lash


OCCLUSIONS = {
    "eyelid": add_eyelid,
    "half": partial(add_eyelid, depth=0.5, angle=100, softness=0.03, texture=0.02),
    "blurred": partial(add_eyelid, color=(240, 200, 170), depth=0.25, angle=180, softness=0.07),
    "dark": partial(add_eyelid, color=(45, 28, 22), angle=30, softness=0.02),
    "lashes": add_lashes,
    "eyelid with lashes": add_eyelid_with_lashes,
    "glare": partial(
        add_spot, color=(255, 255, 255), center=(0.6, 0.3), radius=0.05, softness=0.03
    ),
}
LESIONS = {
    "hemorrhage": partial(add_spot, color=(70, 12, 8), center=(0.5, 0.5), radius=0.2),
    "blood to the rim": partial(add_eyelid, color=(80, 12, 8), depth=0.4, angle=180),
    "atrophy at the rim": partial(add_spot, color=(240, 215, 170), center=(0.5, 0.16), radius=0.16),
    "exudate": partial(add_spot, color=(255, 240, 150), center=(0.6, 0.4), radius=0.03),
    "pigment": partial(add_spot, color=(25, 20, 15), center=(0.8, 0.7), radius=0.08),
}


@pytest.mark.parametrize(
    ("kind", "encoding"),
    [(kind, "rgb") for kind in OCCLUSIONS]
    + [
        ("eyelid", "gray"),
        ("lashes", "gray"),
        ("glare", "bgr"),
        ("dark", "bgr"),
        ("half", "12-bit"),
    ],
)
def test_occlusion_is_excluded_and_clear_retina_is_not(retina, kind, encoding):
    covered, is_hidden = OCCLUSIONS[kind](retina)
    image = load_preprocessed_image(ENCODINGS[encoding](covered))
    mask = image.field_of_view.make_mask()
    is_clear = (covered == retina).all(axis=2) & (retina[..., 0] > 100)
    assert mask[is_hidden].mean() < 0.1
    assert mask[is_clear].mean() > 0.93
    x, y = np.rint(image.to_working(np.argwhere(is_hidden & (mask == 0))[:, ::-1])).astype(int).T
    assert (
        image.mask[y.clip(0, len(image.mask) - 1), x.clip(0, image.mask.shape[1] - 1)].mean() < 0.02
    )


@pytest.mark.parametrize(
    ("kind", "encoding"),
    [(kind, "rgb") for kind in LESIONS]
    + [("blood to the rim", "bgr"), ("hemorrhage", "gray"), ("atrophy at the rim", "gray")],
)
def test_lesion_is_not_excluded(retina, kind, encoding):
    image = load_preprocessed_image(ENCODINGS[encoding](LESIONS[kind](retina)[0]))
    assert image.field_of_view.exclusion_mask is None


def test_overexposed_center_of_yellow_lesion_is_not_glare(retina):
    image, _ = add_spot(retina, (255, 240, 160), (0.6, 0.4), 0.05)
    image, _ = add_spot(image, (255, 255, 255), (0.6, 0.4), 0.02)
    assert load_preprocessed_image(image).field_of_view.exclusion_mask is None


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_clear_photograph_has_no_exclusion_mask(retina, encoding):
    assert load_preprocessed_image(ENCODINGS[encoding](retina)).field_of_view.exclusion_mask is None


@pytest.mark.parametrize("encoding", ["rgb", "gray"])
def test_crops_around_optic_disc_are_retina_throughout(retina, encoding):
    rng = np.random.default_rng(0)
    for _ in range(15):
        top, left = rng.integers((210, 50), (330, 120))
        height, width = rng.integers(100, 260, 2)
        crop = ENCODINGS[encoding](retina[top : top + height, left : left + width])
        assert load_preprocessed_image(crop).field_of_view.make_mask().mean() > 0.99


def test_lesion_cut_by_border_of_crop_is_not_eyelid(retina):
    image, _ = add_spot(retina, (240, 215, 170), (0.7, 0.7), 0.15)
    assert load_preprocessed_image(image[200:504, 200:504]).field_of_view.exclusion_mask is None


def make_round_field(plane):
    radius = len(plane) / 2
    is_inside = np.hypot(*(np.indices(plane.shape) - radius)) < radius
    return (cv2.GaussianBlur(plane, None, 2) * is_inside).astype(np.uint8)


@pytest.mark.parametrize("kind", ["wide vessel", "optic cup"])
def test_structure_at_rim_of_narrow_round_field_is_not_eyelid(kind):
    plane = np.full((400, 400), 130, np.float32)
    for y in range(40, 240, 40):
        cv2.line(plane, (0, y), (400, y + 20), 90, 5)
    if kind == "wide vessel":
        cv2.line(plane, (0, 290), (400, 290), 60, 22)
    else:
        cv2.circle(plane, (200, 420), 75, 250, cv2.FILLED)
    assert load_preprocessed_image(make_round_field(plane)).field_of_view.exclusion_mask is None


def test_eyelid_of_widefield_image_is_excluded_and_retina_is_not(retina):
    green = cv2.resize(retina[130:590, 130:590, 1], (900, 720))
    x, y = np.meshgrid(np.arange(900), np.arange(720))
    is_field = (np.abs(x - 450) + np.abs(y - 360) < 720) & (np.abs(y - 360) < 350)
    is_eyelid = is_field & (x > 720 + 0.35 * y)
    clear = np.dstack([green, green, green // 10]) * is_field[..., None]
    assert load_preprocessed_image(clear).field_of_view.exclusion_mask is None
    covered = np.where(is_eyelid[..., None], np.uint8([220, 220, 20]), clear)
    mask = load_preprocessed_image(covered).field_of_view.make_mask()
    assert mask[is_eyelid].mean() < 0.05
    assert mask[is_field & ~is_eyelid].mean() > 0.96


@pytest.mark.parametrize("shape", [(40, 3000), (3000, 40), (300, 400), (34, 34)])
def test_widefield_colors_in_field_of_any_shape_are_not_excluded(shape):
    image = np.full((*shape, 3), (120, 110, 10), np.uint8)
    image[np.add.outer(*map(np.arange, shape)) < min(shape) / 2] = 0
    assert load_preprocessed_image(image).content.occlusion_mask is None


def test_eyelid_is_outside_overlap_and_has_no_error_estimate(known_pair, tmp_path):
    fixed, moving, truth = known_pair
    covered, is_eyelid = add_eyelid(moving)
    result = sdrn.register(fixed, covered)
    is_hidden = truth.warp(is_eyelid)
    is_clear = cv2.erode((truth.overlap() & ~is_hidden).view(np.uint8), np.ones((41, 41))) > 0
    is_clear &= (fixed[..., 0] > 100) & (truth.warp(moving)[..., 0] > 100)
    assert result.overlap[is_hidden].mean() < 0.001
    assert np.isnan(result.error[~result.overlap]).all()
    assert np.isfinite(result.error[is_clear]).mean() > 0.99
    result.transform.save(tmp_path / "transform.npz")
    assert (tmp_path / "transform.npz").stat().st_size < 400_000
    loaded = Transform.load(tmp_path / "transform.npz")
    np.testing.assert_array_equal(loaded.overlap(), result.overlap)
    assert loaded.moving.contains(np.array([[360.0, 100], [360, 400]])).tolist() == [False, True]


def test_mosaic_shows_retina_of_other_view_in_place_of_occlusions(known_pair):
    fixed, moving, _ = known_pair
    covered, _ = add_eyelid(fixed, color=(200, 200, 200))
    covered, _ = add_spot(covered, (255, 255, 255), (0.4, 0.6), 0.03)
    mosaic = sdrn.mosaic([covered, moving], global_only=True)
    assert mosaic.image[..., 2].max() < 180 > fixed[..., 2].max() - 20
    points = mosaic.transforms["view-1"].map_points([[360, 150], [288, 432]])
    x, y = np.rint(points).astype(int).T
    assert (mosaic.image[y, x, 0] > 100).all()
