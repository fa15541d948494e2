import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from common.errors import InputError
from common.io.source_image import SourceImage

RGB = np.random.default_rng(0).integers(0, 256, (71, 95, 3), np.uint8)
CHANNELS = np.moveaxis(RGB, -1, 0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def write_after_preview(path, pixels, **options):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(RGB[::2, ::2], subfiletype=1, subifds=1, metadata=None)
        tiff.write(pixels, metadata=None, **options)


def test_image_in_subifd_is_read_instead_of_preview(path):
    write_after_preview(path, RGB)
    np.testing.assert_array_equal(SourceImage(path).pixels, RGB)


@pytest.mark.parametrize(("pixels", "photometric"), [(RGB[..., 0], "cfa"), (RGB, "linear_raw")])
def test_sensor_data_is_rejected_as_raw(path, pixels, photometric):
    write_after_preview(path, pixels, photometric=photometric)
    with pytest.raises(InputError, match="a.tif: it is a camera's raw file"):
        SourceImage(path)


def test_unmarked_pyramid_with_odd_sides_is_read(path):
    with tifffile.TiffWriter(path) as tiff:
        for step in (1, 2, 4):
            tiff.write(RGB[::step, ::step])
    np.testing.assert_array_equal(SourceImage(path).pixels, RGB)


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {}]
)
def test_declared_channel_pages_are_read_as_channels(path, options):
    tifffile.imwrite(path, CHANNELS, photometric="minisblack", metadata={"axes": "CYX"}, **options)
    np.testing.assert_array_equal(SourceImage(path).pixels, RGB)


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize(("axes", "imagej"), [("QYX", False), ("TYX", True), ("ZYX", True)])
def test_stack_is_rejected(path, axes, imagej, truncate):
    options = {"metadata": {"axes": axes}, "imagej": imagej, "truncate": truncate}
    tifffile.imwrite(path, CHANNELS, photometric="minisblack", **options)
    with pytest.raises(InputError, match="it holds 3 pages"):
        SourceImage(path)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_subsampled_ycbcr_is_read(path, orientation):
    blocks = Image.fromarray(RGB[:24, :32] // 2 + 60)
    y, cb, cr = np.moveaxis(np.asarray(blocks.convert("YCbCr")), -1, 0)
    data_units = np.dstack([y, y, y, y, cb, cr]).tobytes()  # one for each 2x2 block
    tifffile.imwrite(
        path,
        iter([data_units]),
        shape=(48, 64, 3),
        dtype="u1",
        photometric="ycbcr",
        compression="zlib",
        extratags=[(274, "H", 1, orientation)],
    )
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(1)
        tiff.pages[0].tags["YCbCrSubSampling"].overwrite((2, 2))
    expected = blocks.resize((64, 48), Image.Resampling.NEAREST)
    expected.getexif()[274] = orientation
    np.testing.assert_allclose(
        SourceImage(path).pixels.astype(int), ImageOps.exif_transpose(expected), atol=3
    )


@pytest.mark.parametrize("has_jfif", [True, False])
def test_jpeg_with_subsampled_chroma_is_ycbcr_despite_rgb_label(path, has_jfif):
    pixels = np.full((48, 64, 3), (200, 90, 20), np.uint8)
    stream = imagecodecs.jpeg8_encode(pixels, level=98, subsampling="420")
    if not has_jfif:
        stream = stream[:2] + stream[stream.index(b"\xff\xdb") :]
    tifffile.imwrite(path, iter([stream]), shape=pixels.shape, dtype="u1", compression="jpeg")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(2)
    np.testing.assert_allclose(SourceImage(path).pixels.astype(int), pixels, atol=3)
