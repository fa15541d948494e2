"""Tests of `register` with each input format and each kind of input or output failure."""

import os
import struct
import subprocess
import sys

import cv2
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from common.io.source_image import SourceImage

PATIENT = "Doe^Jane"
TOLERANCE_PX = 0.3  # mean landmark distance from the reference transform


def make_pillow_writer(mode="RGB", *, rotated=False, **options):
    def save(path, image):
        exif = Image.Exif()
        exif.update({0x010E: PATIENT, 0x0112: 6 if rotated else 1})
        stored = Image.fromarray(np.rot90(image) if rotated else image)
        stored = stored.quantize() if mode == "P" else stored.convert(mode)
        stored.save(path, exif=exif, **options)

    return save


def write_dicom(path, pixels, photometric, bits):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography16BitImageStorage
    dataset.PatientName = PATIENT
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.save_as(path, enforce_file_format=True)


def scale_to_12_bits(image):
    return image.astype(np.uint16) * 16


# The writer, and the output's dtype, channel shape and intensity scale relative to the reference.
FORMAT_CASES = {
    "turned é.JPG": (make_pillow_writer(rotated=True, quality=95), "u1", (3,), 1),
    "cmyk.jpg": (make_pillow_writer("CMYK", quality=95), "u1", (3,), 1),
    "alpha.png": (make_pillow_writer("RGBA", compress_level=1), "u1", (4,), 1),
    "palette.bmp": (make_pillow_writer("P"), "u1", (3,), 1),
    "lossy.webp": (make_pillow_writer(quality=95, method=0), "u1", (3,), 1),
    "grey.pgm": (lambda path, image: cv2.imwrite(path, image[..., 1]), "u1", (), 1),
    "twelve.png": (
        lambda p, image: cv2.imwrite(p, scale_to_12_bits(image[..., ::-1])),
        "u2",
        (3,),
        16,
    ),
    "float.tif": (
        lambda path, image: tifffile.imwrite(
            path, image / np.float32(255), photometric="rgb", description=PATIENT
        ),
        "f4",
        (3,),
        1 / 255,
    ),
    "IM0001": (
        lambda path, image: write_dicom(
            path, 4095 - scale_to_12_bits(image[..., 1]), "MONOCHROME1", 12
        ),
        "u2",
        (),
        16,
    ),
    "signed.dcm": (
        lambda path, image: write_dicom(
            path, scale_to_12_bits(image[..., 1]).view("i2"), "MONOCHROME2", 16
        ),
        "i2",
        (),
        16,
    ),
}
_reference_results = {}


@pytest.fixture
def reference_result(package, pair_files):
    if package not in _reference_results:
        _reference_results[package] = package.register(*pair_files[:2], global_only=True)
    return _reference_results[package]


def get_png_chunk_types(data):
    offset, chunk_types = 8, set()
    while offset < len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        offset += length + 12
        chunk_types.add(chunk_type)
    return chunk_types


def assert_single_error_line(result, path, cause):
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"error: {path}: ") and result.stderr.count("\n") == 1
    assert cause in result.stderr


@pytest.mark.parametrize("name", FORMAT_CASES)
def test_each_format_matches_reference_and_keeps_dtype_without_metadata(
    cli, package, reference_result, known_pair, pair_files, landmarks, tmp_path, name
):
    save, dtype, channels, scale = FORMAT_CASES[name]
    save(tmp_path / name, known_pair[1])
    output_directory = tmp_path / "out"
    result = cli(
        "register", pair_files[0], tmp_path / name, "-o", output_directory, "--global-only"
    )
    assert (result.exit_code, result.stderr) == (0, "")

    mapped = package.Transform.load(output_directory / "transform.npz").map_points(landmarks[:, 2:])
    residuals = np.linalg.norm(
        mapped - reference_result.transform.map_points(landmarks[:, 2:]), axis=1
    )
    assert residuals.mean() < TOLERANCE_PX
    (written,) = output_directory.glob("registered.*")
    moved = SourceImage(written).pixels
    assert (moved.dtype, moved.shape) == (dtype, reference_result.moved.shape[:2] + channels)
    color, expected = (
        (moved[..., :3], reference_result.moved)
        if channels
        else (moved, reference_result.moved[..., 1])
    )
    assert np.abs(color / scale - expected).mean() < 3

    for path in output_directory.iterdir():
        data = path.read_bytes()
        assert PATIENT.encode() not in data and name.encode() not in data
        if path.suffix == ".png":
            assert get_png_chunk_types(data) == {b"IHDR", b"IDAT", b"IEND"}
        elif path.suffix == ".tif":
            with tifffile.TiffFile(path) as tiff:
                assert not any(isinstance(tag.value, str) for tag in tiff.pages[0].tags)


@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_float_array_matches_reference_transform(
    package, reference_result, known_pair, landmarks, scale
):
    moving = np.asfortranarray(known_pair[1][..., 1:2] * float(scale))
    result = package.register(known_pair[0], moving, global_only=True)
    mapped, expected = (
        r.transform.map_points(landmarks[:, 2:]) for r in (result, reference_result)
    )
    assert np.linalg.norm(mapped - expected, axis=1).mean() < TOLERANCE_PX
    assert (result.moved.dtype, result.moved.shape) == (np.float64, moving.shape)


@pytest.mark.parametrize(
    ("create_file", "cause"),
    [
        (lambda path, _: None, "No such file"),
        (lambda path, _: path.mkdir(), "it is a directory"),
        (lambda path, _: path.touch(), "the file is empty"),
        (lambda path, _: path.write_text("fixed,moving\n"), "not an image"),
        (lambda path, data: path.write_bytes(data[:-999]), "cut short or damaged"),
        (lambda path, _: Image.new("RGB", (8, 8)).save(path), "8x8 px is too small"),
    ],
)
def test_invalid_file_prints_one_error_line_and_writes_nothing(
    cli, pair_files, tmp_path, capfd, create_file, cause
):
    path = tmp_path / "bad.png"
    create_file(path, pair_files[1].read_bytes())
    result = cli("register", path, pair_files[1], "-o", tmp_path / "out", "--global-only")
    assert_single_error_line(result, path, cause)
    assert not (tmp_path / "out").exists()
    assert capfd.readouterr() == ("", "")


def test_uncreatable_output_directory_prints_one_error_line(cli, pair_files, tmp_path):
    (tmp_path / "file").touch()
    output_directory = tmp_path / "file" / "out"
    result = cli("register", *pair_files[:2], "-o", output_directory, "--global-only")
    assert_single_error_line(result, output_directory, "Not a directory")


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="needs permissions to apply")
def test_read_only_output_directory_prints_one_error_line(cli, pair_files, tmp_path):
    (tmp_path / "out").mkdir(0o500)
    result = cli("register", *pair_files[:2], "-o", tmp_path / "out", "--global-only")
    assert_single_error_line(result, tmp_path / "out", "Permission denied")


@pytest.mark.skipif(os.name != "posix", reason="needs a file size limit")
def test_write_failure_prints_one_error_line_and_keeps_previous_result(
    package, pair_files, tmp_path
):
    (tmp_path / "result.json").write_text("earlier")
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000));"
        f"from {package.__name__}.__main__ import main; main()"
    )
    arguments = ["register", *pair_files[:2], "-o", tmp_path, "--global-only", "--overwrite"]
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (1, f"error: {tmp_path}: File too large\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "result.json": "earlier"
    }
