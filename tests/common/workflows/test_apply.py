import re
from itertools import product
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

import sdrn
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.io.encoding import write_image
from common.io.source_image import SourceImage

FIXED, MOVING = (60, 90), (70, 80)
SHIFT = Transform.from_function(
    FieldOfView.from_shape(FIXED), FieldOfView.from_shape(MOVING), lambda points: points + [10, -5]
)
BEND = Transform.from_function(
    SHIFT.fixed, SHIFT.moving, lambda p: p * [0.8, 1.1] + [3, 1] + 2 * np.sin(p[:, ::-1] / 11)
)
NOISE = np.random.default_rng(0).integers(0, 256, (*MOVING, 3), np.uint8)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHIFT.save("shift.npz")
    BEND.save("bend.npz")
    write_image(tmp_path / "noise.png", NOISE)
    return tmp_path


def apply_to_table(working_directory, text, **options):
    (working_directory / "in.csv").write_text(text, encoding="utf-8")
    sdrn.apply("shift.npz", "in.csv", "out.csv", overwrite=True, **options)
    return (working_directory / "out.csv").read_text(encoding="utf-8-sig").splitlines()


def test_apply_then_inverse_restores_image(cli):
    assert cli("apply", "shift.npz", "noise.png", "-o", "there.png").exit_code == 0
    assert cli("apply", "shift.npz", "there.png", "-o", "back.TIF", "--inverse").exit_code == 0
    np.testing.assert_array_equal(SourceImage("there.png").pixels[5:, :70], NOISE[:55, 10:])
    np.testing.assert_array_equal(SourceImage("back.TIF").pixels[:55, 10:], NOISE[:55, 10:])


def test_warped_pixel_matches_mapped_point(working_directory):
    dot = np.zeros(MOVING, np.float32)
    dot[30, 50] = 1
    (working_directory / "dot.csv").write_text("x,y\n50,30\n")
    moved = sdrn.apply(BEND, dot, labels=False)
    centroid = [np.average(axis, weights=moved) for axis in np.indices(FIXED)[::-1]]
    np.testing.assert_allclose(sdrn.apply(BEND, "dot.csv").points, [centroid], atol=0.15)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_palette_indices_and_colors_are_preserved(suffix):
    indices, colors = NOISE[..., 0] % 4, [0, 0, 0, 255, 0, 0, 255, 0, 0, 0, 0, 255]
    image = Image.fromarray(indices)
    image.putpalette(colors)
    image.save(f"in.{suffix}", transparency=0)
    sdrn.apply(BEND, f"in.{suffix}", f"out.{suffix}", labels=True)
    with Image.open(f"out.{suffix}") as moved:
        assert (moved.mode, moved.getpalette()[:12]) == ("P", colors)
        assert moved.info.get("transparency") == (0 if suffix == "png" else None)
        np.testing.assert_array_equal(moved, BEND.warp(indices, labels=True))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_labels_of_any_integer_type_keep_their_values(dtype):
    values = np.array([np.iinfo(dtype).min, 0, 7, np.iinfo(dtype).max - 1], dtype)
    tifffile.imwrite("in.tif", values[NOISE[..., 0] % 4])
    sdrn.apply(BEND, "in.tif", "out.tif", labels=True)
    moved = tifffile.imread("out.tif")
    assert moved.dtype == dtype
    assert set(moved.flat) == set(values)


def test_table_keeps_other_columns_and_gains_inside_column(cli, working_directory):
    (working_directory / "in.csv").write_text(
        'id,Y,note,x\n007,20,"a, b",30.5\n2,20,=1+1,5\n3,-2,,30\n4,,<i>,30\n'
    )
    result = cli("apply", "shift.npz", "in.csv", "-o", "out.csv")
    assert "1 of 4 points are inside" in result.stdout
    assert (working_directory / "out.csv").read_text(encoding="utf-8-sig").splitlines() == [
        "id,Y,note,x,inside",
        '007,25.0000,"a, b",20.5000,true',
        "2,25.0000,'=1+1,-5.0000,false",  # the fixed image doesn't show it
        "3,3.0000,,20.0000,false",  # the moving image doesn't
        "4,,<i>,,false",
    ]


@pytest.mark.parametrize(
    ("input_text", "expected"),
    [
        ("x;y\n30,5;20", "20,5000;25,0000;true"),
        ("x;y\n30.5;20", "20.5000;25.0000;true"),
        ("x;y\n30;20", "20,0000;25,0000;true"),
        ("x;y;size\n30;20;1.5", "20.0000;25.0000;1.5;true"),
        ("x;y;version\n30,5;20;1.5", "20,5000;25,0000;1.5;true"),
        ("x\ty\n30,5\t20", "20,5000\t25,0000\ttrue"),
    ],
)
def test_delimiter_and_decimal_separator_are_preserved(working_directory, input_text, expected):
    assert apply_to_table(working_directory, input_text)[1] == expected


def test_point_marked_outside_stays_outside(working_directory):
    lines = apply_to_table(working_directory, "x,inside,y\n20,TRUE,25\n20,false,25", inverse=True)
    assert lines == ["x,inside,y", "30.0000,true,20.0000", "30.0000,false,20.0000"]
    with pytest.raises(sdrn.InputError, match="row 2.*rename that column"):
        apply_to_table(working_directory, "x,y,inside\n20,25,macula")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("apply shift.npz noise.png -o out.png --inverse", "80x70 px, but this transform moves"),
        ("apply shift.npz noise.png -o out.jpg --labels", "expected one of .png, .tif"),
        ("apply shift.npz float.tif -o out.png", "can't hold float32 pixels; use .tif"),
        ("apply shift.npz valid.csv -o out.png", "for a table"),
        ("apply shift.npz in.csv -o out.csv --labels", "this is a table"),
        ("apply shift.npz in.csv -o out.csv", "row 3"),
        ("apply noise.png noise.png -o out.png", "not a transform"),
        ("apply shift.npz noise.png -o float.tif", "already exists"),
        ("apply shift.npz noise.png -o noise.png --overwrite", "is an input"),
        ("apply shift.npz noise.png -o . --overwrite", "is an input"),
        ("apply shift.npz noise.png float.tif -o out.png", "expected a directory for 2 inputs"),
        ("apply shift.npz noise.png -o out.png --frame stored", "doesn't record"),
        ("apply shift.npz in.csv -o out.csv --rescale", "records none"),
        ("field shift.npz -o out.nii --slicer", "for 3D Slicer, expected"),
        ("field shift.npz -o out.npy", ".nrrd, .mha, .nii, .nii.gz"),
    ],
)
def test_invalid_input_prints_one_error_line_and_changes_nothing(
    cli, working_directory, arguments, message
):
    (working_directory / "in.csv").write_text("x,y\n1,2\n3,left\n")
    (working_directory / "valid.csv").write_text("x,y\n1,2\n")
    tifffile.imwrite("float.tif", NOISE[..., 0].astype(np.float32))
    before = {path: path.read_bytes() for path in working_directory.iterdir()}
    result = cli(*arguments.split())
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert message in result.stderr
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == before


@pytest.mark.parametrize(
    ("suffix", "slicer"),
    [*product((".nrrd", ".mha"), (False, True)), (".nii", False), (".nii.gz", False)],
)
@pytest.mark.parametrize("inverse", [False, True])
def test_itk_resampling_with_exported_field_matches_warp(suffix, slicer, inverse):
    transform = BEND.inverse() if inverse else BEND
    image = np.random.default_rng(1).integers(0, 256, transform.moving.shape, np.uint8)
    sdrn.field("bend.npz", "field" + suffix, slicer=slicer, inverse=inverse)
    field = sitk.ReadImage("field" + suffix, sitk.sitkVectorFloat64)
    assert field.GetDimension() == field.GetNumberOfComponentsPerPixel() == 2 + slicer
    fixed = sitk.Image(field.GetSize(), sitk.sitkUInt8)
    moving = sitk.GetImageFromArray(image[None] if slicer else image)
    itk_image = sitk.Resample(
        moving, fixed, sitk.DisplacementFieldTransform(field), sitk.sitkLinear
    )
    difference = sitk.GetArrayFromImage(itk_image).squeeze().astype(int) - transform.warp(image)
    interior_mask = transform.warp(np.ones(image.shape, np.float32)) > 0.9999
    assert interior_mask.mean() > 0.7
    assert np.abs(difference[interior_mask]).max() <= 1


@pytest.mark.parametrize("filename", ["rotated.jpg", "rotated.tif", "color.dcm", "inverted.dcm"])
def test_documented_itk_recipe_matches_apply(filename):
    if filename.startswith("rotated"):
        exif = Image.Exif()
        exif[0x0112] = 6
        Image.fromarray(np.rot90(NOISE)).save(filename, exif=exif)
    else:
        dataset = pydicom.Dataset()
        dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
        dataset.PixelSpacing = [0.01, 0.01]
        arguments = (NOISE, "RGB") if filename == "color.dcm" else (NOISE[..., 0], "MONOCHROME1")
        dataset.set_pixel_data(*arguments, 8)
        dataset.save_as(filename, enforce_file_format=True)
    sdrn.field(BEND, "field.nrrd")
    manual = (Path(__file__).parents[3] / "docs/apply.md").read_text(encoding="utf-8")
    recipe = re.search(r"```python\n(import SimpleITK.*?)```", manual, re.DOTALL)[1]
    namespace = {}
    exec(recipe.replace("visit2.jpg", filename), namespace)
    itk_image = sitk.GetArrayFromImage(namespace["moved"]).astype(int)
    np.testing.assert_allclose(itk_image, sdrn.apply(BEND, filename), atol=1)


def test_several_inputs_are_written_under_their_own_names(cli, working_directory):
    (working_directory / "points.csv").write_text("x,y\n30,20\n")
    (working_directory / "fovea.geojson").write_text('{"type": "Point", "coordinates": [30, 20]}')
    Image.fromarray(NOISE[..., 0] // 128 * 255).save("vessels.gif")
    inputs = ["noise.png", "points.csv", "fovea.geojson", "vessels.gif"]
    assert cli("apply", "shift.npz", *inputs, "-o", "moved").exit_code == 0
    assert {path.name for path in Path("moved").iterdir()} == {*inputs[:3], "vessels.png"}
    image, points, fovea, _ = sdrn.apply(SHIFT, inputs)
    np.testing.assert_array_equal(sdrn.read_image("moved/noise.png"), image)
    np.testing.assert_allclose([points.points[0], fovea["coordinates"]], [[20, 25]] * 2, atol=1e-3)
    assert "already exists" in cli("apply", "shift.npz", *inputs, "-o", "moved").stderr
    assert cli("apply", "shift.npz", "noise.png", "-o", "moved", "--overwrite").exit_code == 0
    assert len(sdrn.apply(SHIFT, [NOISE], "arrays")) == 1
    assert Path("arrays/1.png").exists()


@pytest.mark.parametrize(
    ("second_input", "message"), [("absent.png", "No such file"), ("./noise.png", "two inputs")]
)
def test_failed_input_leaves_no_output_of_the_others(second_input, message):
    with pytest.raises(sdrn.InputError, match=message):
        sdrn.apply(SHIFT, ["noise.png", second_input], "moved")
    assert not Path("moved").exists()


def test_field_command_replaces_file_only_with_overwrite(cli):
    assert cli("field", "shift.npz", "-o", "field.nrrd").exit_code == 0
    assert cli("field", "bend.npz", "-o", "field.nrrd").exit_code == 1
    assert sitk.ReadImage("field.nrrd")[3, 4] == pytest.approx((10, -5), abs=1e-4)
    assert cli("field", "shift.npz", "-o", "field.nrrd", "--inverse", "--overwrite").exit_code == 0
    assert sitk.ReadImage("field.nrrd")[3, 4] == pytest.approx((-10, 5), abs=1e-4)


@pytest.mark.parametrize("suffix", [".bmp", ".ppm", ".webp"])
def test_other_lossless_formats_keep_the_moved_pixels(known_pair, tmp_path, suffix):
    moved = sdrn.apply(known_pair[2], known_pair[1], tmp_path / f"moved{suffix}")
    np.testing.assert_array_equal(SourceImage(tmp_path / f"moved{suffix}").pixels, moved)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
def test_maximum_integer_does_not_overflow(known_pair, dtype):
    max_value = np.iinfo(dtype).max
    moved = sdrn.apply(known_pair[2], np.full((720, 720), max_value, dtype))
    assert moved[360, 360] == pytest.approx(max_value, rel=1e-6)


def test_invalid_argument_type_raises_input_error(known_pair, tmp_path):
    for call in (
        lambda: sdrn.apply(known_pair[2], None),
        lambda: sdrn.mosaic([known_pair[0], None]),
        lambda: sdrn.batch([("a.jpg", "b.jpg")], tmp_path),
    ):
        with pytest.raises(sdrn.InputError, match="expected a path"):
            call()
    with pytest.raises(sdrn.InputError, match="map_points"):
        sdrn.apply(known_pair[2], np.ones((3, 2)))
