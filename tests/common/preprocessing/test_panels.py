"""Files with several panels, and a viewer's graphics."""

import cv2
import numpy as np
import pytest

import sdrn
from benchmarks.robustness.modalities import simulate_modality
from common.preprocessing.field_of_view import detect_fields
from common.preprocessing.image import load_preprocessed_image
from tests.support.artifacts import (
    draw_scan_lines,
    make_b_scan,
    make_infrared_view,
    make_oct_export,
)


@pytest.fixture(scope="module")
def infrared_view(retina):
    return make_infrared_view(retina)


@pytest.mark.parametrize(
    ("layout", "gap", "background", "scan_width", "curvature"),
    [
        ("right", 0, 0, 768, 0.3),
        ("left", 0, 0, 1024, 0.3),
        ("below", 0, 0, 496, 1),
        ("right", 12, 255, 768, 1),
        ("left", 10, 60, 512, 0),
    ],
)
def test_field_of_view_of_oct_export_is_its_en_face_panel(
    infrared_view, layout, gap, background, scan_width, curvature
):
    b_scan = make_b_scan(496, scan_width, curvature=curvature)
    export, origin = make_oct_export(
        draw_scan_lines(infrared_view), b_scan, layout, gap, background
    )
    field_of_view, field_count = detect_fields(export)
    assert field_count == 1
    np.testing.assert_allclose(field_of_view.outline.min(axis=0), origin, atol=8)
    np.testing.assert_allclose(field_of_view.outline.max(axis=0), origin + 496, atol=8)


@pytest.mark.parametrize(
    ("color", "pattern", "line_count", "suffix"),
    [
        ((0, 255, 0), "raster", 25, ".png"),
        ((0, 160, 0), "raster", 97, ".png"),
        ((0, 255, 0), "raster", 25, ".jpg"),
        ((0, 255, 255), "radial", 6, ".png"),
        ((255, 255, 255), "raster", 25, ".png"),
    ],
)
def test_oct_exports_register_on_vessels_not_on_scan_lines(
    infrared_view, color, pattern, line_count, suffix
):
    motion = cv2.getRotationMatrix2D((248, 248), 3, 1.04) + [[0, 0, 9], [0, 0, -6]]
    views = infrared_view, cv2.warpAffine(infrared_view, motion, (496, 496))
    exports = [
        make_oct_export(
            draw_scan_lines(view, color, pattern, line_count), make_b_scan(496, 768, seed)
        )[0]
        for seed, view in enumerate(views)
    ]
    exports = [
        cv2.imdecode(cv2.imencode(suffix, export)[1], cv2.IMREAD_COLOR) for export in exports
    ]
    result = sdrn.register(*exports, global_only=True)
    points = np.random.default_rng(0).uniform(80, 420, (30, 2))
    mapped = result.transform.map_points(points @ motion[:, :2].T + motion[:, 2])
    assert np.linalg.norm(mapped - points, axis=1).max() < 1
    assert not result.overlap[:, 500:].any()
    is_line = (
        np.abs(
            draw_scan_lines(infrared_view, color, pattern, line_count) - 1.0 * infrared_view
        ).max(axis=2)
        > 80
    )
    assert result.overlap[:496, :496][is_line].mean() < 0.1
    assert result.overlap[:496, :496][~is_line].mean() > 0.65


def test_green_scan_lines_on_color_photograph_are_interpolated(retina):
    clean, marked = map(
        load_preprocessed_image, (retina, draw_scan_lines(retina, pattern="radial"))
    )
    assert np.abs(marked.green - clean.green).max() < 0.25
    np.testing.assert_array_equal(marked.mask, clean.mask)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", ["separate", "touching", "cut", "borderless"])
def test_two_fields_are_counted(known_pair, kind, axis):
    def crop_view(view):
        if kind == "borderless":
            return make_infrared_view(view)
        return {"separate": view, "touching": view[8:-8, 8:-8], "cut": view[60:-60, 60:-60]}[kind]

    views = [
        crop_view(known_pair[0]),
        crop_view(np.ascontiguousarray(known_pair[0][::-1] // 5 * 4)),
    ]
    assert detect_fields(np.concatenate(views, axis)).field_count == 2


def test_grid_of_fields_is_counted(retina):
    assert detect_fields(np.tile(retina[8:-8, 8:-8], (2, 2, 1))).field_count == 4


@pytest.mark.parametrize("role", ["fixed", "moving"])
def test_refusal_names_image_with_two_fields(known_pair, role):
    images = {"fixed": known_pair[0], "moving": known_pair[1], role: np.hstack(known_pair[:2])}
    with pytest.raises(sdrn.RegistrationError, match=f"the {role} image holds two fields"):
        sdrn.register(**images)


def test_field_divided_by_shadow_is_one_field(retina):
    image = retina.copy()
    image[:, 340:380] = 0
    assert detect_fields(image).field_count == 1


def test_crops_of_oct_angiogram_are_one_whole_field(retina):
    rng = np.random.default_rng(0)
    angiogram = simulate_modality(cv2.resize(retina, (1400, 1400)), "oct_angiogram", rng)
    for height, width in [(97, 512), (512, 97), (300, 300), (400, 512), (200, 350)] * 4:
        top, left = rng.integers(250, 640, 2)
        image = load_preprocessed_image(angiogram[top : top + height, left : left + width])
        assert image.content.field_count == 1
        assert image.content.occlusion_mask is None
        assert image.field_of_view.make_mask().mean() > 0.95


def test_dark_side_of_crop_is_inside_field_of_view(retina):
    illumination = np.linspace(0, 1.3, 300).clip(max=1) ** 2 + 0.03
    shaded = (
        retina[200:500, 200:500] * (illumination * np.linspace(0.3, 1, 300)[:, None])[..., None]
    )
    assert detect_fields(shaded).field_of_view.make_mask().mean() > 0.99


def test_montage_is_one_field_without_its_concavities(retina):
    aperture = np.zeros(retina.shape[:2], np.uint8)
    for x in (220, 500):
        cv2.circle(aperture, (x, 360), 190, 1, -1)
    field_of_view, field_count = detect_fields(retina * aperture[..., None])
    assert field_count == 1
    points = np.array([[220.0, 360], [360, 360], [500, 360], [360, 190], [360, 530]])
    assert field_of_view.contains(points).tolist() == [True, True, True, False, False]


def test_field_of_view_spans_vessels_on_black(retina):
    vessels = cv2.morphologyEx(retina[..., 1], cv2.MORPH_BLACKHAT, np.ones((13, 13)))[
        150:-150, 150:-150
    ]
    field_of_view, field_count = detect_fields((vessels > 7)[..., None] * np.uint8(255))
    assert field_count == 1
    assert field_of_view.make_mask().mean() > 0.8


def test_mosaic_names_view_with_two_fields(known_pair):
    mosaic = sdrn.mosaic([*known_pair[:2], np.hstack(known_pair[:2])], global_only=True)
    assert list(mosaic.left_out) == ["view-3"]
    assert "holds two fields" in mosaic.left_out["view-3"]
