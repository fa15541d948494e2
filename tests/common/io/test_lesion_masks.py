import json

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage

from common.errors import InputError
from common.geometry.field_of_view import FieldOfView
from common.io.encoding import write_image
from common.io.lesion_masks import read_lesion_mask, repair_polygons

SHAPE = (60, 80)
IMAGE = FieldOfView.from_shape(SHAPE)
DISC = cv2.circle(np.zeros(SHAPE, np.uint8), (30, 25), 12, 1, -1)


def read_areas(path, image=IMAGE, **options):
    lesions = read_lesion_mask(path, image, **options).lesions
    return {label: sorted(shapely.area(polygons)) for label, polygons in lesions.items()}


def write_geojson(path, *geometries):
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": geometry.__geo_interface__}
        for name, geometry in geometries
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize("seed", range(8))
def test_lesions_equal_scipy_components_in_count_and_area(seed, tmp_path):
    mask = np.random.default_rng(seed).random(SHAPE) < 0.1 + 0.1 * seed
    mask[0, 0] = False
    write_image(tmp_path / "mask.png", mask.astype(np.uint8))
    polygons = repair_polygons(read_lesion_mask(tmp_path / "mask.png", IMAGE).lesions["1"])
    components, _ = ndimage.label(mask, np.ones((3, 3)))
    assert sorted(shapely.area(polygons)) == sorted(np.bincount(components.ravel())[1:])
    y, x = np.indices(SHAPE)
    np.testing.assert_array_equal(shapely.contains_xy(shapely.union_all(polygons), x, y), mask)


@pytest.mark.parametrize(
    ("pixels", "label"),
    [
        (DISC * 255, "255"),
        (DISC.astype(np.uint16) * 300, "300"),
        (DISC.astype(np.float32), "1"),
        (np.dstack([DISC * 255] * 3), "255"),
        (np.dstack([DISC * 255, DISC * 0, DISC * 16]), "#ff0010"),
        (np.dstack([DISC * 0] * 3 + [DISC * 255]), "1"),
        (np.dstack([DISC * 0 + 255] * 3 + [DISC * 255]), "255"),
        (np.dstack([DISC * 7] * 3 + [DISC * 0 + 255]), "7"),
    ],
)
def test_every_encoding_of_a_mask_gives_its_pixel_count(pixels, label, tmp_path):
    write_image(tmp_path / "mask.tif", pixels)
    assert read_areas(tmp_path / "mask.tif") == {label: [DISC.sum()]}


@pytest.mark.parametrize(
    ("indices", "palette", "label"),
    [(DISC, [0, 0, 0, 128, 0, 0], "1"), (1 - DISC, [255, 255, 255, 0, 0, 0], "255")],
)
def test_palette_mask_keeps_black_as_background(indices, palette, label, tmp_path):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    image.save(tmp_path / "mask.png")
    assert read_areas(tmp_path / "mask.png") == {label: [DISC.sum()]}


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("mask.jpg", DISC * 255, "not a label map"),
        ("mask.png", cv2.GaussianBlur(DISC * 255, (3, 3), 0), "not a label map"),
        ("mask.tif", DISC * np.float32(0.9), "not a label map"),
        ("mask.png", (1 - DISC) * 255, "looks inverted"),
        ("mask.png", DISC[:50], "is 80x50 px"),
        ("mask.png", DISC.repeat(2, 0).repeat(2, 1), "--rescale"),
    ],
)
def test_ambiguous_mask_is_refused_with_the_cause(name, pixels, message, tmp_path):
    write_image(tmp_path / name, np.ascontiguousarray(pixels))
    with pytest.raises(InputError, match=message):
        read_areas(tmp_path / name)


def test_rescaled_mask_is_measured_in_image_pixels(tmp_path):
    write_image(tmp_path / "mask.png", DISC.repeat(2, 0).repeat(2, 1))
    assert read_areas(tmp_path / "mask.png", rescale=True) == {"1": [DISC.sum()]}


def test_mask_in_the_stored_frame_is_rotated_with_its_image(tmp_path):
    write_image(tmp_path / "mask.png", np.ascontiguousarray(np.rot90(DISC)))
    image = FieldOfView(SHAPE, IMAGE.outline, orientation=6)
    (polygon,) = read_lesion_mask(tmp_path / "mask.png", image).lesions["1"]
    assert polygon.centroid.coords[0] == pytest.approx((30, 25))


def test_outlines_are_merged_by_label_without_their_holes(tmp_path):
    path = write_geojson(
        tmp_path / "mask.geojson",
        ("GA", shapely.box(0, 0, 10, 10)),
        ("ga ", shapely.box(5, 0, 15, 10)),
        ("GA", shapely.box(20, 20, 30, 30) - shapely.box(22, 22, 24, 24)),
        ("crossed", shapely.Polygon([(40, 0), (50, 10), (50, 0), (40, 10)])),
        ("fovea", shapely.Point(3, 3)),
    )
    assert read_areas(path) == {"GA": [96, 150], "crossed": [25, 25]}
    assert "1 point(s) or line(s)" in read_lesion_mask(path, IMAGE).notes[0]


def test_labelme_rectangle_has_its_area(tmp_path):
    shapes = [{"label": "GA", "shape_type": "rectangle", "points": [[2, 3], [12, 8]]}]
    content = {"shapes": shapes, "imageHeight": 60, "imageWidth": 80}
    (tmp_path / "mask.json").write_text(json.dumps(content))
    assert read_areas(tmp_path / "mask.json") == {"GA": [50]}


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (shapely.LineString([(0, 0), (9, 0), (9, 9)]), "only points or lines"),
        (shapely.box(50, 50, 200, 200), "far outside"),
    ],
)
def test_unmeasurable_outline_is_refused(geometry, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_areas(write_geojson(tmp_path / "mask.geojson", ("GA", geometry)))
