import base64
import io
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.measure import points_in_poly

import sdrn
from common.geometry.field_of_view import FieldOfView
from common.io.annotations.files import read_annotations

FRAME = FieldOfView.from_shape((120, 160))
BEND = sdrn.Transform.from_function(FRAME, FRAME, lambda p: p + 3 * np.sin(p[:, ::-1] / 17) + 4.3)
# A plain resize, which doubles coordinates exactly if they start at the pixel's corner.
DOUBLE = sdrn.Transform.from_function(
    FieldOfView.from_shape((240, 320)), FRAME, lambda points: (points + 0.5) / 2 - 0.5
)


def make_ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def make_labelme(*shapes, **entries):
    image = {"imagePath": "Surname.jpg", "imageData": "AAAA", "imageHeight": 120, "imageWidth": 160}
    return {"version": "5.5.0", "shapes": list(shapes), **image, **entries}


def make_shape(shape_type, points, **entries):
    return {"label": "drusen", "shape_type": shape_type, "points": points, "group_id": 3, **entries}


def compute_area(region):
    outline, *holes = (cv2.contourArea(ring.astype(np.float32)) for ring in region.rings)
    return outline - sum(holes)


@pytest.fixture
def write_json(tmp_path):
    def write_content(content):
        (tmp_path / "in.json").write_text(json.dumps(content), encoding="utf-8-sig")
        return tmp_path / "in.json"

    return write_content


@pytest.mark.parametrize("as_collection", [True, False])
def test_multipolygon_with_hole_covers_the_moved_mask(write_json, tmp_path, as_collection):
    polygons = [
        [make_ring(20, 20, 110, 100), make_ring(40, 40, 70, 60)],
        [make_ring(120, 30, 150, 90)],
    ]
    properties = {"objectType": "annotation", "classification": {"name": "Atrophie géographique"}}
    geometry = {"type": "MultiPolygon", "coordinates": polygons}
    features = [{"type": "Feature", "id": "a", "geometry": geometry, "properties": properties}]
    content = {"type": "FeatureCollection", "features": features} if as_collection else features
    moved = sdrn.apply(BEND, write_json(content), tmp_path / "out.geojson")
    (feature,) = moved["features"] if as_collection else moved
    assert (feature["id"], feature["properties"]) == ("a", properties)
    centers, covered = np.indices(FRAME.shape)[::-1].reshape(2, -1).T, np.zeros(120 * 160, bool)
    regions = read_annotations(tmp_path / "out.geojson").get_regions()
    for label, rings in regions:
        assert label == "Atrophie géographique"
        for ring in rings:
            np.testing.assert_array_equal(ring[0], ring[-1])
            covered ^= points_in_poly(centers, ring)
    mask = np.zeros(FRAME.shape, bool)
    mask[20:100, 20:110], mask[40:60, 40:70], mask[30:90, 120:150] = True, False, True
    contours = [ring.astype(np.float32) for region in regions for ring in region.rings]
    # The two may differ only where a pixel's center is practically on an outline.
    for point in centers[covered != sdrn.apply(BEND, mask).ravel()].tolist():
        assert min(abs(cv2.pointPolygonTest(ring, point, True)) for ring in contours) < 0.02


def test_geojson_origin_is_the_pixel_corner_and_stale_keys_are_removed(write_json, caplog):
    geometries = [
        {"type": "Point", "coordinates": [10, 20, 7]},
        {"type": "MultiPoint", "coordinates": [[1, 2], [170, 4]]},
        {"type": "LineString", "coordinates": [[0, 0], [4, 0]]},
    ]
    nucleus = {"type": "Polygon", "coordinates": [make_ring(5, 5, 6, 6)], "isEllipse": True}
    collection = {"type": "GeometryCollection", "geometries": geometries}
    feature = {
        "type": "Feature",
        "bbox": [0] * 4,
        "geometry": collection,
        "nucleusGeometry": nucleus,
    }
    moved = sdrn.apply(DOUBLE, write_json(feature))
    assert [geometry["coordinates"] for geometry in moved["geometry"]["geometries"]] == [
        [20, 40, 7],
        [[2, 4], [340, 8]],
        [[0, 0], [4, 0], [8, 0]],
    ]
    assert moved["nucleusGeometry"] == {
        "type": "Polygon",
        "coordinates": [make_ring(10, 10, 12, 12)],
    }
    assert "bbox" not in moved
    assert "1 of 4 outlines extend outside the fixed frame" in caplog.text


def test_labelme_shapes_are_moved_without_the_embedded_image(write_json, tmp_path):
    patch, file = np.ones((20, 30), np.uint8), io.BytesIO()
    patch[5:10, 5:15] = 0
    Image.fromarray(patch).save(file, "PNG")
    content = make_labelme(
        make_shape("polygon", [[10, 10], [50, 10], [10, 40]]),
        make_shape("rectangle", [[80, 60], [60, 20]]),
        make_shape("circle", [[100, 80], [103, 84]]),
        make_shape("mask", [[30, 70], [59, 89]], mask=base64.b64encode(file.getvalue()).decode()),
        make_shape("line", [[1, 1], [9, 1]]),
        make_shape("point", [[5, 6]]),
    )
    moved = sdrn.apply(DOUBLE, write_json(content), tmp_path / "out.json")
    assert (moved["imageHeight"], moved["imageWidth"], moved["imageData"]) == (240, 320, None)
    assert "Surname" not in (tmp_path / "out.json").read_text()
    shapes = moved["shapes"]
    assert [shape["shape_type"] for shape in shapes] == ["polygon"] * 3 + [
        "mask",
        "linestrip",
        "point",
    ]
    assert {(shape["label"], shape["group_id"]) for shape in shapes} == {("drusen", 3)}
    assert (shapes[3]["points"], shapes[5]["points"]) == ([[60, 140], [119, 179]], [[10, 12]])
    areas = [
        compute_area(region) for region in read_annotations(tmp_path / "out.json").get_regions()
    ]
    assert areas == pytest.approx(4 * np.array([600, 800, 25 * np.pi, 550]), rel=0.02)


def test_labelme_size_settles_frame_and_resolution(write_json):
    rotated = replace(DOUBLE, moving=replace(FRAME, orientation=6))
    content = make_labelme(make_shape("point", [[20, 60]]), imageHeight=320, imageWidth=240)
    moved = sdrn.apply(rotated, write_json(content), rescale=True)
    assert moved["shapes"][0]["points"] == [[2 * (320 - 60), 2 * 20]]
    with pytest.raises(sdrn.InputError, match="--frame displayed or --frame stored"):
        sdrn.apply(rotated, write_json({"type": "Point", "coordinates": [1, 2]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"type": "Poly', "not valid JSON"),
        ('{"status": "registered"}', "expected GeoJSON or a LabelMe file"),
        ('{"type": "Polygon"}', "lacks the key 'coordinates'"),
        ('{"type": "Polygon", "coordinates": [[1, 2]]}', "malformed"),
        ('{"type": "Point", "coordinates": [1, NaN]}', "finite x, y positions"),
        ('{"shapes": [{"shape_type": "cuboid"}]}', "unknown shape_type 'cuboid'"),
        (json.dumps(make_labelme(imageWidth=99)), "is 99x120 px"),
    ],
)
def test_invalid_annotation_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(sdrn.InputError, match=f"a.json.*{message}"):
        sdrn.apply(BEND, tmp_path / "a.json")
