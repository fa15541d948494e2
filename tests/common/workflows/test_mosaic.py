import json
from itertools import pairwise

import cv2
import numpy as np
import pytest

import sdrn
from benchmarks.accuracy.mosaics import compute_aspect_ratio
from benchmarks.accuracy.synthetic_views import synthesize_view
from common.analysis.evaluation import compute_mean_distance
from common.datasets.demo import DEMO_IMAGE_PATH
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import read_pairs
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from common.workflows.mosaic import MAX_VIEWS

VIEW_SIZE = 640
OFFSETS = [(-0.22, 0), (0, -0.03), (0.22, 0)]  # the outer two barely overlap


@pytest.fixture(scope="module")
def samples():
    pixels = SourceImage(DEMO_IMAGE_PATH).pixels
    return [
        synthesize_view(pixels, offset, 0.48, VIEW_SIZE, seed)
        for seed, offset in enumerate(OFFSETS)
    ]


@pytest.fixture(scope="module")
def views(samples):
    return [view for view, _ in samples]


@pytest.fixture(scope="module")
def three_view_mosaic(views):
    return sdrn.mosaic(views)


@pytest.fixture(scope="module")
def two_view_mosaic(views):
    return sdrn.mosaic(views[:2], global_only=True)


@pytest.fixture
def view_paths(views, tmp_path):
    """Two views with the same file stem, and a mirrored image that matches neither."""
    paths = [tmp_path / "a/eye (1).png", tmp_path / "b/Eye (1).png", tmp_path / "other.png"]
    for path, image in zip(paths, [*views[:2], views[1][:, ::-1].copy()], strict=True):
        path.parent.mkdir(exist_ok=True)
        write_image(path, image)
    return paths


def compute_seam_error(result, samples):
    """Return the mean distance in the mosaic between corresponding points of adjacent views."""
    errors = []
    for (first, (_, a)), (second, (_, b)) in pairwise(
        zip(result.transforms.values(), samples, strict=True)
    ):
        p = np.mgrid[:VIEW_SIZE:20, :VIEW_SIZE:20].reshape(2, -1).T
        q = b.inverse().map_points(a.map_points(p))
        in_overlap = first.moving.contains(p) & second.moving.contains(q)
        errors.append(
            compute_mean_distance(
                first.map_points(p[in_overlap]) - second.map_points(q[in_overlap])
            )
        )
    return np.mean(errors)


def test_middle_view_is_central_and_translated_by_whole_pixels(three_view_mosaic):
    assert three_view_mosaic.central == "view-2"
    points = np.array([[40, 300], [320, 320], [500, 90]])
    shifts = three_view_mosaic.transforms["view-2"].map_points(points) - points
    np.testing.assert_allclose(shifts, np.tile(np.rint(shifts[0]), (3, 1)), atol=1e-3)


def test_network_reduces_seam_error_below_global_alignment(three_view_mosaic, views, samples):
    error = compute_seam_error(three_view_mosaic, samples)
    assert error < 0.5
    assert error < 0.7 * compute_seam_error(sdrn.mosaic(views, global_only=True), samples)
    assert max(three_view_mosaic.mean_residuals.values()) < 0.3


def test_outer_views_keep_aspect_ratio_and_do_not_fold(three_view_mosaic):
    for transform in three_view_mosaic.transforms.values():
        assert transform.folded() == 0
        assert compute_aspect_ratio(transform) < 1.08


def test_each_transform_maps_its_view_onto_mosaic(three_view_mosaic, views):
    def compute_high_pass(image):
        green = image[..., 1].astype(np.float32)
        return green - cv2.GaussianBlur(green, None, 4)

    for view, transform in zip(views, three_view_mosaic.transforms.values(), strict=True):
        inner = cv2.erode(transform.overlap().view(np.uint8), np.ones((41, 41))) > 0
        assert inner.sum() == pytest.approx(np.pi * (0.485 * VIEW_SIZE - 25) ** 2, rel=0.1)
        pair = (
            compute_high_pass(transform.warp(view))[inner],
            compute_high_pass(three_view_mosaic.image)[inner],
        )
        assert np.corrcoef(*pair)[0, 1] > 0.93


def test_mosaic_has_no_visible_seam_or_border(views, samples):
    shadow = np.linspace(0.6, 1, VIEW_SIZE)[:, None, None]
    result = sdrn.mosaic([(views[0] * shadow).astype(np.uint8), *views[1:]])
    # The ratio to the views' source image must contain only smooth illumination.
    central = result.transforms["view-2"]
    truth = samples[1][1].inverse().then(central).warp(SourceImage(DEMO_IMAGE_PATH).pixels)
    red, true_red = (cv2.GaussianBlur(x[..., 0] + 1.0, None, 3) for x in (result.image, truth))
    covered = (result.image[..., 0] > 0) & central.warp(np.ones((VIEW_SIZE, VIEW_SIZE), bool))
    inner = cv2.erode(covered.view(np.uint8), np.ones((31, 31))) > 0
    gradient = np.hypot(*np.gradient(np.log(red / true_red)))
    assert gradient[inner].max() < 0.011  # per px


def test_mosaic_is_independent_of_view_order(views, two_view_mosaic):
    reversed_mosaic = sdrn.mosaic(views[1::-1], global_only=True)
    np.testing.assert_array_equal(reversed_mosaic.image, two_view_mosaic.image)
    assert reversed_mosaic.central != two_view_mosaic.central


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint16, 16), (np.float32, 1 / 255)])
def test_mosaic_preserves_dtype_and_range(views, two_view_mosaic, dtype, scale):
    gray_views = [view[..., 1].astype(dtype) * dtype(scale) for view in views[:2]]
    result = sdrn.mosaic(gray_views, global_only=True)
    assert (result.image.dtype, result.image.ndim) == (dtype, 2)
    assert result.image.max() <= np.max(gray_views)
    center = result.transforms[result.central].map_points([VIEW_SIZE // 2] * 2).round().astype(int)
    expected = gray_views[int(result.central[-1]) - 1][VIEW_SIZE // 2, VIEW_SIZE // 2]
    assert result.image[center[1], center[0]] == pytest.approx(expected, rel=0.05)


def test_mosaic_excludes_unmatched_view(cli, package, view_paths, two_view_mosaic, tmp_path):
    output_directory = tmp_path / "out"
    outcome = cli("mosaic", *view_paths, "-o", output_directory, "--global-only")
    assert outcome.exit_code == 3
    assert "left out other: it matches no other view" in outcome.stderr
    assert "joined 2 of 3 views" in outcome.stdout
    names = {"mosaic.png", "mosaic.json", "eye (1).npz", "Eye (1)-2.npz"}
    assert {path.name for path in output_directory.iterdir()} == names
    record = json.loads((output_directory / "mosaic.json").read_text())["views"]
    assert [view["status"] for view in record.values()] == ["registered", "registered", "refused"]
    np.testing.assert_array_equal(
        SourceImage(output_directory / "mosaic.png").pixels, two_view_mosaic.image
    )
    saved = package.Transform.load(output_directory / "Eye (1)-2.npz")
    np.testing.assert_array_equal(
        saved.grid.targets, two_view_mosaic.transforms["view-2"].grid.targets
    )


def test_mosaic_is_replaced_completely_and_only_with_overwrite(view_paths, tmp_path):
    output_directory = tmp_path / "out"
    sdrn.mosaic(view_paths[:2], output_directory, global_only=True)
    (output_directory / "mine.npz").touch()
    with pytest.raises(sdrn.InputError, match="already exists"):
        sdrn.mosaic(view_paths[:2], output_directory)
    with pytest.raises(sdrn.InputError, match="is an input"):
        sdrn.mosaic(
            [output_directory / "mosaic.png", view_paths[0]], output_directory, overwrite=True
        )
    with pytest.raises(sdrn.RegistrationError, match="no two of the views match"):
        sdrn.mosaic(view_paths[1:], output_directory, global_only=True, overwrite=True)
    assert {path.name for path in output_directory.iterdir()} == {"mosaic.json", "mine.npz"}
    assert json.loads((output_directory / "mosaic.json").read_text())["status"] == "refused"


def test_invalid_input_writes_nothing(view_paths, tmp_path, monkeypatch):
    monkeypatch.setattr("common.mosaic.frame.MAX_PIXELS", VIEW_SIZE**2)
    cases = {
        "got 1": view_paths[0],
        f"got {MAX_VIEWS + 1}": view_paths[:1] * (MAX_VIEWS + 1),
        "absent.png": [view_paths[0], tmp_path / "absent.png"],
        "scale the views down": view_paths[:2],
    }
    for message, images in cases.items():
        with pytest.raises(sdrn.InputError, match=message):
            sdrn.mosaic(images, tmp_path / "out", global_only=True)
    assert not (tmp_path / "out").exists()


def test_real_landmarks_align_within_two_pixels(data):
    pairs = [pair for pair in read_pairs(data / "fire/pairs.csv") if pair.eye == "eye08"]
    pairs = [pair for pair in pairs if pair.category == "P"]
    transforms = sdrn.mosaic({path for pair in pairs for path in pair.get_image_paths()}).transforms
    for pair in pairs:
        sides = zip(pair.get_image_paths(), np.hsplit(load_pair_landmarks(pair), 2), strict=True)
        first, second = (transforms[path.stem].map_points(points) for path, points in sides)
        assert compute_mean_distance(first - second) < 2


def test_signed_range_gives_same_colors(known_pair):
    unsigned = sdrn.mosaic(known_pair[:2], global_only=True).image
    signed = sdrn.mosaic([image / 127.5 - 1 for image in known_pair[:2]], global_only=True).image
    means = [
        image[200:500, 200:500].mean(axis=(0, 1)) for image in (unsigned, 127.5 * (signed + 1))
    ]
    np.testing.assert_allclose(*means, atol=2)
