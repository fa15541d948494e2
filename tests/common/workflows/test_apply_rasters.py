from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage

import sdrn
from common.geometry.field_of_view import FieldOfView
from common.geometry.label_maps import warp_label_map
from common.io.raster_layer import detect_label_map

SHAPE = (120, 160)
FRAME = FieldOfView.from_shape(SHAPE)
SHIFT = sdrn.Transform.from_function(FRAME, FRAME, lambda points: points + [20, 0])
BEND = sdrn.Transform.from_function(FRAME, FRAME, lambda p: p + 3 * np.sin(p[:, ::-1] / 17) + 4.3)
SHRINK = sdrn.Transform.from_function(FieldOfView.from_shape((40, 54)), FRAME, lambda p: 3 * p + 1)
Y, X = np.indices(SHAPE)
MASK = np.zeros(SHAPE, np.uint8)
MASK[20:50, 60:90], MASK[70:90, 12:32] = 1, 4  # `SHIFT` cuts 8 of label 4's 20 columns.
SHIFTED_MASK = np.pad(MASK[:, 20:], [(0, 0), (0, 20)])
GRID_IDS = (Y // 10 * 16 + X // 10 + 1).astype(np.uint16)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_orientation(transform, orientation):
    return replace(transform, moving=replace(transform.moving, orientation=orientation))


def make_stored_pixels(displayed, orientation):
    image = Image.fromarray(displayed)
    image.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)  # the inverse
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    "pixels",
    [
        MASK,
        MASK > 0,
        MASK.astype(np.float32),
        np.dstack([MASK * 60, MASK == 1, MASK * 0]).astype(np.uint8),
        GRID_IDS,
        GRID_IDS * ((X % 10 < 3) & (Y % 10 < 3)),
        GRID_IDS * ((X % 10 == 0) & (Y % 10 == 0)),
    ],
    ids=["classes", "boolean", "float", "colors", "superpixels", "instances", "dots"],
)
def test_label_map_is_detected_and_gains_no_value(pixels):
    def get_values(array):
        return set(map(tuple, np.atleast_3d(array).reshape(X.size, -1).tolist()))

    assert detect_label_map(pixels)
    background = get_values(np.zeros_like(pixels))
    assert get_values(sdrn.apply(BEND, pixels)) <= get_values(pixels) | background


def test_continuous_images_are_not_label_maps(retina):
    sparse_heatmap = np.zeros((720, 720), np.float32)
    sparse_heatmap[3:6, 3:6] = 0.5
    for pixels in (
        retina,
        retina[..., 1] * np.uint16(257),
        retina[..., 1].astype(np.float32),
        cv2.resize(retina[..., 1], None, fx=4, fy=4),
        np.asarray(Image.fromarray(retina).quantize().convert("RGB")),
        np.indices((720, 720))[0] // 8,
        sparse_heatmap,
        np.pad(retina[::4, ::4, 1], 400, constant_values=255),
    ):
        assert not detect_label_map(pixels)


def test_command_states_detection_and_lost_fraction(cli):
    SHIFT.save("shift.npz")
    image = Image.fromarray(MASK)
    image.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 0])
    image.save("mask.png")
    assert cli("apply", "shift.npz", "mask.png", "-o", "out.png").stderr.splitlines() == [
        "mask.png: detected a label map; --no-labels would interpolate it",
        "mask.png: lost in the fixed frame: 40% of label 4",
    ]
    np.testing.assert_array_equal(Image.open("out.png"), SHIFTED_MASK)
    assert not cli("apply", "shift.npz", "mask.png", "-o", "rgb.png", "--no-labels").stderr
    assert Image.open("rgb.png").mode == "RGB"


def test_small_labels_and_spots_keep_a_pixel_when_shrunk():
    mask = MASK.copy()
    mask[30, 75], mask[99, 99], mask[99, 129] = 7, 1, 1  # None of these is sampled.
    assert not (SHRINK.warp(mask, labels=True) - SHRINK.warp(MASK, labels=True)).any()
    moved, lost_fractions = warp_label_map(SHRINK, mask)
    assert (moved[10, 25], moved[33, 33], moved[33, 43]) == (7, 1, 1)
    assert np.count_nonzero(moved != SHRINK.warp(MASK, labels=True)) == 3
    assert lost_fractions == {1: 0, 4: 0, 7: 0}


def test_every_label_is_either_kept_or_reported_lost():
    mask = np.zeros(SHAPE, np.int32)
    mask[50:62, 50:62] = np.arange(1, 145).reshape(12, 12)
    moved, lost_fractions = warp_label_map(SHRINK, mask)
    lost_labels = {label for label, fraction in lost_fractions.items() if fraction == 1}
    assert lost_labels
    assert lost_labels == set(range(1, 145)) - set(moved.flat)


def test_unmeasured_region_keeps_its_area_and_spoils_no_neighbor():
    thickness = (200.5 + X).astype(np.float32)
    thickness[40:70, 50:90] = np.nan
    tifffile.imwrite("thickness.tif", thickness)
    sdrn.apply(BEND, "thickness.tif", "out.tif")
    moved, (x, y) = tifffile.imread("out.tif"), np.moveaxis(BEND.field(), -1, 0) + [X, Y]
    nearest = ndimage.map_coordinates(thickness, [y, x], order=0, mode="grid-constant", cval=np.nan)
    assert np.mean(np.isnan(moved) != np.isnan(nearest)) < 1e-3
    assert np.nanmax(np.abs(moved - (200.5 + x))) <= 0.51
    assert np.nanmedian(np.abs(moved - (200.5 + x))) < 0.01


@pytest.mark.parametrize("channel_count", [2, 5, 40])
def test_any_number_of_channels_is_moved(channel_count):
    channels = np.random.default_rng(0).integers(0, 4096, (channel_count, *SHAPE), np.uint16)
    tifffile.imwrite("in.tif", channels, imagej=True, metadata={"axes": "CYX"})
    moved = sdrn.apply(BEND, "in.tif", "out.tif")
    np.testing.assert_array_equal(moved, np.dstack([BEND.warp(plane) for plane in channels]))
    np.testing.assert_array_equal(sdrn.read_image("out.tif"), moved)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_mask_frame_is_inferred_from_size_or_required(orientation):
    transform, stored = with_orientation(SHIFT, orientation), make_stored_pixels(MASK, orientation)
    for frame, mask in (("stored", stored), ("displayed", MASK)):
        np.testing.assert_array_equal(sdrn.apply(transform, mask, frame=frame), SHIFTED_MASK)
        if stored.shape != SHAPE:
            np.testing.assert_array_equal(sdrn.apply(transform, mask), SHIFTED_MASK)
        else:
            with pytest.raises(sdrn.InputError, match="--frame displayed or --frame stored"):
                sdrn.apply(transform, mask)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_on_stored_pixels_are_moved(tmp_path, orientation):
    ((y, x),) = np.argwhere(make_stored_pixels((X == 50) & (Y == 30), orientation))
    (tmp_path / "a.csv").write_text(f"x,y\n{x},{y}\n")
    moved = sdrn.apply(with_orientation(SHIFT, orientation), "a.csv", frame="stored")
    np.testing.assert_allclose(moved.points, [[30, 30]], atol=1e-3)


def test_input_with_its_own_orientation_tag_needs_no_frame():
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(MASK[::-1, ::-1]).save("mask.png", exif=exif)
    np.testing.assert_array_equal(sdrn.apply(with_orientation(SHIFT, 3), "mask.png"), SHIFTED_MASK)


def test_rescale_moves_the_same_frame_at_its_own_resolution():
    doubled, expected = (np.kron(mask, np.ones((2, 2), "u1")) for mask in (MASK, SHIFTED_MASK))
    with pytest.raises(sdrn.InputError, match="320x240 px.*pass --rescale"):
        sdrn.apply(SHIFT, doubled)
    np.testing.assert_array_equal(sdrn.apply(SHIFT, doubled, rescale=True), expected)
    stored = make_stored_pixels(doubled, 6)
    moved = sdrn.apply(with_orientation(SHIFT, 6), stored, rescale=True)
    np.testing.assert_array_equal(moved, expected)
    with pytest.raises(sdrn.InputError, match="moves images of 160x120 px$"):
        sdrn.apply(SHIFT, doubled[:200], rescale=True)
