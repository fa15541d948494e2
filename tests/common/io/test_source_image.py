import hashlib
import io
import pickle
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from common.errors import InputError
from common.io.source_image import SourceImage

NOISE = np.random.default_rng(0).integers(0, 2**16, (48, 64, 4), np.uint16)
RGB_16_BIT = NOISE[..., :3]
RGBA = (NOISE >> 8).astype(np.uint8)
RGB, GRAY = RGBA[..., :3], RGBA[..., 0]


def make_smooth_image(height, width):
    """Return a pattern with strong gradients that is smooth enough to survive JPEG encoding."""
    y, x = np.mgrid[:height, :width]
    return np.rint(128 + 60 * np.sin(x / 6) + 60 * np.cos(y / 5)).astype(np.uint8)


def make_exif(orientation):
    block = Image.Exif()
    block[0x0112] = orientation
    return block


def assert_decoded_pixels(path, expected, tolerance=0):
    image = SourceImage(path)
    assert image.shape == expected.shape[:2]
    assert (image.pixels.shape, image.pixels.dtype) == (expected.shape, expected.dtype)
    assert np.abs(image.pixels.astype(float) - expected).max() <= tolerance


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [(suffix, RGB) for suffix in ("png", "tif", "bmp", "ppm", "webp", "jp2")]
    + [(suffix, GRAY) for suffix in ("png", "tif", "bmp", "pgm")]
    + [(suffix, RGBA) for suffix in ("png", "tif", "webp")]
    + [(suffix, RGBA[..., :2]) for suffix in ("png", "tif")]
    + [(suffix, RGB_16_BIT[..., 0] >> 4) for suffix in ("png", "tif", "pgm")],
)
def test_lossless_formats_preserve_pixels(tmp_path, suffix, pixels):
    path = tmp_path / f"Ängström 眼 1.{suffix.upper()}"
    Image.fromarray(pixels).save(path, lossless=True, exact=True)
    assert_decoded_pixels(path, pixels)
    assert SourceImage(str(path)).fingerprint == SourceImage(pixels).fingerprint


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
def test_color_preserves_16_bits(tmp_path, suffix):
    cv2.imwrite(tmp_path / f"a.{suffix}", RGB_16_BIT[..., ::-1])
    assert_decoded_pixels(tmp_path / f"a.{suffix}", RGB_16_BIT)


@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_preserves_16_bits(tmp_path, channels):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(NOISE[..., :channels].copy()))
    assert_decoded_pixels(tmp_path / "a.png", NOISE[..., :channels])


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "gif"])
def test_palette_is_converted_to_rgb(tmp_path, suffix):
    image = Image.fromarray(RGB).quantize(200)
    image.save(tmp_path / f"a.{suffix}")
    assert_decoded_pixels(tmp_path / f"a.{suffix}", np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_one_bit_image_decodes_as_0_and_255(tmp_path, suffix):
    Image.fromarray(GRAY > 128).save(tmp_path / f"a.{suffix}")
    assert_decoded_pixels(tmp_path / f"a.{suffix}", (GRAY > 128) * np.uint8(255))


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [
        ("jpg", "RGB", {"progressive": True}),
        ("jpg", "CMYK", {}),
        ("tif", "CMYK", {}),
        ("tif", "YCbCr", {}),
        ("tif", "YCbCr", {"compression": "jpeg"}),
        ("tif", "RGB", {"compression": "jpeg"}),
    ],
)
def test_other_color_spaces_are_converted_to_rgb(tmp_path, suffix, mode, options):
    color = make_smooth_image(48, 64)[..., None] // 2 + np.array([120, 40, 0], np.uint8)
    options = options | ({"quality": 98} if suffix == "jpg" or options else {})
    Image.fromarray(color).convert(mode).save(tmp_path / f"a.{suffix}", **options)
    assert_decoded_pixels(tmp_path / f"a.{suffix}", color, tolerance=4)


def test_cmyk_black_channel_scales_rgb(tmp_path):
    cmyk = np.full((32, 32, 4), (0, 255, 51, 102), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", cmyk, photometric="separated")
    assert_decoded_pixels(tmp_path / "a.tif", np.full((32, 32, 3), (153, 0, 122), np.uint8))


@pytest.mark.parametrize("dtype", ["uint16", "int16", "uint32", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    "options", [{"compression": "lzw"}, {"byteorder": ">"}, {"tile": (16, 16), "bigtiff": True}]
)
def test_tiff_preserves_dtype(tmp_path, dtype, options):
    pixels = (RGB_16_BIT / 16).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", **options)
    assert_decoded_pixels(tmp_path / "a.tif", pixels)


def test_planar_and_miniswhite_tiffs_are_decoded(tmp_path):
    planes = np.moveaxis(RGB_16_BIT, -1, 0)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    tifffile.imwrite(tmp_path / "b.tif", 255 - GRAY, photometric="miniswhite")
    assert_decoded_pixels(tmp_path / "a.tif", RGB_16_BIT)
    assert_decoded_pixels(tmp_path / "b.tif", GRAY)


def test_unsupported_color_space_error_names_it(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB, photometric="cielab")
    with pytest.raises(InputError, match="a.tif: the TIFF colour space CIELAB"):
        SourceImage(tmp_path / "a.tif")


def test_signature_selects_decoder_regardless_of_suffix(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", "PNG")
    assert_decoded_pixels(tmp_path / "a.jpg", RGB)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    image = Image.fromarray(RGB)
    image.save(tmp_path / f"a.{suffix}", exif=make_exif(orientation), lossless=True)
    image.getexif()[0x0112] = orientation
    assert_decoded_pixels(tmp_path / f"a.{suffix}", np.asarray(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("shape", [(96, 128), (97, 131), (98, 124)])
def test_downsampled_jpeg_blocks_align_in_every_orientation(tmp_path, orientation, shape):
    path = tmp_path / "a.jpg"
    Image.fromarray(make_smooth_image(*shape)).save(path, quality=98, exif=make_exif(orientation))
    with Image.open(path) as image:
        displayed = np.asarray(ImageOps.exif_transpose(image))
    assert_decoded_pixels(path, displayed)
    for factor in (1, 2, 4, 8, 16):
        row_count, column_count = np.array(displayed.shape) // factor
        blocks = displayed[: row_count * factor, : column_count * factor].reshape(
            row_count, factor, column_count, factor
        )
        downsampled = SourceImage(path).downsample(factor)
        assert downsampled.shape == (*np.ceil(np.divide(displayed.shape, factor)), 1)
        # A shift of one pixel would change these values by up to 12.
        assert (
            np.abs(downsampled[:row_count, :column_count, 0] - blocks.mean(axis=(1, 3))).max() < 2
        )


def test_corrupt_exif_is_ignored(tmp_path):
    Image.fromarray(make_smooth_image(48, 64)).save(
        tmp_path / "a.jpg", quality=98, exif=b"Exif\0\0nonsense"
    )
    assert_decoded_pixels(tmp_path / "a.jpg", make_smooth_image(48, 64), tolerance=2)


def test_jpeg_fingerprint_hashes_rgb_bytes(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as image:
        digest = hashlib.sha256(image.tobytes()).hexdigest()
    assert SourceImage(tmp_path / "a.jpg").fingerprint == f"64x48:{digest[:32]}"


@pytest.mark.parametrize("stripped", [False, True])
def test_jpeg_preview_is_ignored(tmp_path, stripped):
    image, file = Image.fromarray(make_smooth_image(96, 128)), io.BytesIO()
    image.save(file, "MPO", save_all=True, append_images=[image.reduce(2)], quality=98)
    data = file.getvalue()
    (tmp_path / "a.jpg").write_bytes(data[: data.rindex(b"\xff\xd8\xff")] if stripped else data)
    assert_decoded_pixels(tmp_path / "a.jpg", make_smooth_image(96, 128), tolerance=2)


@pytest.mark.parametrize(("first", "marked"), [(False, True), (True, True), (False, False)])
def test_tiff_thumbnail_is_ignored(tmp_path, first, marked):
    pages = [(RGB, 0), (RGB[:40, :40] if marked else RGB[::4, ::4], int(marked))]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for pixels, subfile_type in reversed(pages) if first else pages:
            tiff.write(pixels, subfiletype=subfile_type)
    assert_decoded_pixels(tmp_path / "a.tif", RGB)


@pytest.mark.parametrize("suffix", ["tif", "png", "webp", "gif", "mpo"])
def test_multi_frame_error_names_file(tmp_path, suffix):
    first, *others = (Image.fromarray(np.roll(RGB, shift, 0)) for shift in range(3))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=others)
    with pytest.raises(InputError, match=rf"a\.{suffix}: it holds 3 (pages|frames);"):
        SourceImage(tmp_path / f"a.{suffix}")


def test_imagej_stack_with_one_header_is_rejected(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GRAY] * 5), imagej=True, truncate=True)
    with pytest.raises(InputError, match="it holds 5 pages"):
        SourceImage(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "metadata",
    [
        b"\xff\xe2\0\x22urn:iso:std:iso:ts:21496:-1\0\0\0\0\0",
        b"\xff\xe1\0\x27http://ns.adobe.com/hdr-gain-map/1.0/",
    ],
)
def test_full_size_gain_map_is_ignored(tmp_path, metadata):
    image, file = Image.fromarray(make_smooth_image(96, 128)), io.BytesIO()
    image.save(file, "MPO", save_all=True, append_images=[image.convert("L")], quality=98)
    primary, signature, gain_map = file.getvalue().rpartition(b"\xff\xd8\xff")
    (tmp_path / "a.jpg").write_bytes(primary + signature[:2] + metadata + b"\xff" + gain_map)
    assert_decoded_pixels(tmp_path / "a.jpg", make_smooth_image(96, 128), tolerance=2)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_orientation_tag_is_recorded(tmp_path, suffix, orientation):
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}", exif=make_exif(orientation))
    assert SourceImage(tmp_path / f"a.{suffix}").orientation == orientation


def test_pickled_jpeg_omits_decoded_pixels(tmp_path):
    Image.fromarray(make_smooth_image(96, 128)).save(tmp_path / "a.jpg")
    image = SourceImage(tmp_path / "a.jpg")
    pixels, pickled = image.pixels, pickle.dumps(image)
    assert len(pickled) < pixels.nbytes / 4
    np.testing.assert_array_equal(pickle.loads(pickled).pixels, pixels)


def test_jpeg_decoding_imports_no_other_format_library(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    script = (
        "import sys; from common.io.source_image import SourceImage; import common.io.encoding;"
        "SourceImage(sys.argv[1]).downsample(2);"
        "print({'pydicom', 'tifffile', 'imagecodecs'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.jpg"], text=True)
    assert output.strip() == "set()"
