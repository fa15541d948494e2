import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from common.errors import InputError
from common.io.source_image import SourceImage
from common.stderr import own_stderr

RGB = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP", "GIF", "JPEG2000"]
# Refusing a file may take 50 MB more than the imports did. Its pixels would take 300 MB or more.
MEMORY_LIMITED_SCRIPT = """
import resource, sys
import common.io.formats.tiff
from common.errors import InputError
from common.io.source_image import SourceImage
from common.stderr import own_stderr

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 50 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        with own_stderr():
            SourceImage(path).downsample(8)
    except InputError as error:
        print(error)
"""


def encode_with_pillow(image_format, pixels=RGB, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def encode_with_header_size(image_format, width, height):
    """Return a small file whose header declares `width` and `height`."""
    data = bytearray(encode_with_pillow(image_format))
    if image_format == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    elif image_format == "PNG":
        struct.pack_into(">II", data, 16, width, height)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif image_format == "BMP":
        struct.pack_into("<ii", data, 18, width, height)
    elif image_format == "WEBP":
        struct.pack_into("<HH", data, 26, width, height)
    elif image_format == "PPM":
        return data.replace(b"64 48", b"%d %d" % (width, height), 1)
    else:
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            for tag, length in (("ImageWidth", width), ("ImageLength", height)):
                struct.pack_into("<I", data, tiff.pages[0].tags[tag].valueoffset, length)
    return data


@pytest.mark.parametrize(
    ("image_format", "options"),
    [(image_format, {}) for image_format in FORMATS]
    + [("JPEG", {"progressive": True}), ("TIFF", {"compression": "tiff_lzw"})],
)
@own_stderr()
def test_truncated_file_raises_without_console_output(tmp_path, capfd, image_format, options):
    data, path = encode_with_pillow(image_format, **options), tmp_path / "cut"
    for length in (20, 100, len(data) // 2, len(data) * 9 // 10):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="cut: the image is cut short or damaged$"):
            SourceImage(path).downsample(4)
    assert capfd.readouterr() == ("", "")


def test_zero_padded_jpeg_is_rejected(tmp_path):
    data = encode_with_pillow("JPEG")
    (tmp_path / "a.jpg").write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(InputError, match="cut short or damaged"):
        SourceImage(tmp_path / "a.jpg").downsample(4)


@own_stderr()
def test_decoder_warnings_are_hidden_in_own_stderr(tmp_path, capfd):
    data = encode_with_pillow("PNG")
    bad_checksum = struct.pack(">I", 3) + b"tEXta\0b" + bytes(4)
    (tmp_path / "a.png").write_bytes(data[:-12] + bad_checksum + data[-12:])
    (tmp_path / "a.jpg").write_bytes(
        encode_with_pillow("JPEG").replace(b"\xff\xda", b"\0\0\xff\xda", 1)
    )
    np.testing.assert_array_equal(SourceImage(tmp_path / "a.png").pixels, RGB)
    assert SourceImage(tmp_path / "a.jpg").downsample(2).shape == (24, 32, 3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"\xff", "not an image"),
        (b"BMI,age\n22.5,61\n24.0,58\n", "not an image"),
        (b"<!doctype html><title>Sign in</title>", "not an image"),
        *[
            (encode_with_pillow(image_format, RGB[:2, :3]), "3x2 px is too small")
            for image_format in FORMATS
        ],
        (encode_with_pillow("WEBP", RGB[:2, :3], lossless=True), "3x2 px is too small"),
        (encode_with_pillow("WEBP", RGB[:2, :3, [0, 1, 2, 0]]), "3x2 px is too small"),
        (encode_with_pillow("TIFF", np.full((32, 32), np.nan, np.float32)), "it holds NaN"),
        (
            encode_with_header_size("PNG", 40000, 100),
            "40000x100 px is over the limit of 32766 px a side",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_path_and_cause(tmp_path, content, cause):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=f"a.jpg: {cause}"):
        SourceImage(tmp_path / "a.jpg")


def test_invalid_path_error_names_cause(tmp_path):
    for path, cause in [
        (tmp_path / "absent.jpg", "absent.jpg: No such file"),
        (tmp_path, "but it is a directory"),
        ("a\0.jpg", "not a possible path"),
    ]:
        with pytest.raises(InputError, match=cause):
            SourceImage(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    with pytest.raises(InputError, match="a pipe or a device"):
        SourceImage(tmp_path / "a.jpg")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limit")
def test_oversized_image_is_rejected_from_header_under_memory_limit(tmp_path):
    paths = []
    for image_format in ("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP"):
        for side in (10001, 16000):
            paths.append(tmp_path / f"{side}.{image_format}")
            paths[-1].write_bytes(encode_with_header_size(image_format, side, side))
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *paths]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stderr == ""
    for path, line in zip(paths, process.stdout.splitlines(), strict=True):
        assert line.startswith(f"{path}: ")
        assert line.endswith("over the limit of 100 megapixels; scale it down")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limit")
def test_valid_image_under_memory_limit_names_memory(tmp_path):
    image = Image.new("RGB", (5000, 5000))
    image.save(tmp_path / "a.jpg", progressive=True)
    image.save(tmp_path / "a.png", compress_level=1)
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, tmp_path / "a.jpg", tmp_path / "a.png"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines == [f"{path}: not enough memory to read the image" for path in command[3:]]
