import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from common.errors import InputError
from common.io.source_image import SourceImage
from common.stderr import own_stderr

RGB_12_BIT = np.random.default_rng(0).integers(0, 2**12, (48, 64, 3), np.uint16)
RGB = (RGB_12_BIT >> 4).astype(np.uint8)
SMOOTH = (np.indices((48, 64)).sum(axis=0)[..., None] + [130, 50, 10]).astype(np.uint8)


def encode_lossless_jpeg(pixels, bits, photometric):
    color_space = {"RGB": "RGB", "YBR_FULL": "YCbCr"}.get(photometric, "GRAYSCALE")
    return imagecodecs.jpeg8_encode(
        pixels,
        lossless=True,
        predictor=1,
        bitspersample=bits,
        colorspace=color_space,
        outcolorspace=color_space,
    )


LOSSLESS_ENCODERS = {
    uid.ExplicitVRLittleEndian: None,
    uid.ImplicitVRLittleEndian: None,
    uid.DeflatedExplicitVRLittleEndian: None,
    uid.RLELossless: None,
    uid.JPEGLosslessSV1: encode_lossless_jpeg,
    uid.JPEGLSLossless: lambda pixels, *_: imagecodecs.jpegls_encode(
        pixels, out=2 * pixels.nbytes + 999
    ),
    uid.JPEG2000Lossless: lambda pixels, bits, _: imagecodecs.jpeg2k_encode(
        pixels, reversible=True, codecformat="j2k", bitspersample=bits, mct=False
    ),
}


def make_dataset(pixels, photometric, syntax=uid.ExplicitVRLittleEndian, stream=None):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(pixels, photometric, 8 if pixels.itemsize == 1 else 12)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    if encode := LOSSLESS_ENCODERS.get(syntax):
        codes = pixels.view(f"u{pixels.itemsize}") & (2**dataset.BitsStored - 1)
        source = pixels if syntax == uid.JPEG2000Lossless else codes
        stream = encode(np.ascontiguousarray(source), dataset.BitsStored, photometric)
    if stream:
        dataset.PixelData = encapsulate([bytes(stream)])
        dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


@pytest.fixture
def save_and_read(tmp_path):
    def save_and_read_dataset(dataset):
        dataset.save_as(tmp_path / "IM0001", enforce_file_format=True)
        return SourceImage(tmp_path / "IM0001").pixels

    return save_and_read_dataset


@pytest.mark.parametrize("syntax", LOSSLESS_ENCODERS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(
    ("photometric", "stored", "expected"),
    [
        ("RGB", RGB, RGB),
        ("RGB", RGB_12_BIT, RGB_12_BIT),
        ("MONOCHROME2", RGB[..., 0], RGB[..., 0]),
        ("MONOCHROME1", 255 - RGB[..., 0], RGB[..., 0]),
        ("MONOCHROME1", 4095 - RGB_12_BIT[..., 0], RGB_12_BIT[..., 0]),
        (
            "MONOCHROME2",
            RGB_12_BIT[..., 0].view(np.int16) - 2048,
            RGB_12_BIT[..., 0].view(np.int16) - 2048,
        ),
        (
            "MONOCHROME1",
            2047 - RGB_12_BIT[..., 0].view(np.int16),
            RGB_12_BIT[..., 0].view(np.int16) - 2048,
        ),
    ],
)
def test_lossless_dicom_preserves_pixels(save_and_read, syntax, photometric, stored, expected):
    np.testing.assert_array_equal(
        save_and_read(make_dataset(stored, photometric, syntax)), expected, strict=True
    )


@pytest.mark.parametrize("syntax", LOSSLESS_ENCODERS, ids=lambda syntax: syntax.keyword)
def test_ybr_becomes_rgb(save_and_read, syntax):
    stored = convert_color_space(RGB, "RGB", "YBR_FULL")
    np.testing.assert_allclose(
        save_and_read(make_dataset(stored, "YBR_FULL", syntax)).astype(int), RGB, atol=1
    )


@pytest.mark.parametrize(
    ("photometric", "color_space"), [("YBR_FULL_422", "YCbCr"), ("RGB", "RGB"), ("RGB", "YCbCr")]
)
def test_baseline_jpeg_is_converted_once_even_when_mislabelled(
    save_and_read, photometric, color_space
):
    stream = imagecodecs.jpeg8_encode(SMOOTH, level=98, colorspace="RGB", outcolorspace=color_space)
    dataset = make_dataset(SMOOTH, "RGB", uid.JPEGBaseline8Bit, stream)
    dataset.PhotometricInterpretation = photometric
    np.testing.assert_allclose(save_and_read(dataset).astype(int), SMOOTH, atol=3)


def test_jpeg_2000_color_transform_is_inverted_once(save_and_read):
    stream = imagecodecs.jpeg2k_encode(RGB, reversible=True, codecformat="j2k", mct=True)
    dataset = make_dataset(RGB, "RGB", uid.JPEG2000, stream)
    dataset.PhotometricInterpretation = "YBR_RCT"
    np.testing.assert_array_equal(save_and_read(dataset), RGB)


def test_ybr_in_twelve_bits_stays_in_range(save_and_read):
    stored = np.full((32, 32, 3), (4000, 2048, 3048), np.uint16)
    assert save_and_read(make_dataset(stored, "YBR_FULL"))[0, 0].tolist() == [4095, 3286, 4000]


def test_ybr_422_chroma_is_upsampled(save_and_read):
    dataset = make_dataset(RGB, "RGB")
    dataset.PhotometricInterpretation = "YBR_FULL_422"
    dataset.PixelData = bytes([100, 120, 128, 178]) * (48 * 32)
    assert save_and_read(dataset)[5, 2:4].tolist() == [[170, 64, 100], [190, 84, 120]]


def test_planar_color_is_interleaved(save_and_read):
    dataset = make_dataset(RGB, "RGB")
    dataset.PlanarConfiguration, dataset.PixelData = 1, RGB.transpose(2, 0, 1).tobytes()
    np.testing.assert_array_equal(save_and_read(dataset), RGB)


def test_palette_is_converted_to_rgb(save_and_read):
    dataset = make_dataset(RGB[..., 0], "PALETTE COLOR")
    palette = RGB_12_BIT.reshape(-1, 3)[:256] * 16
    for name, values in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", values.tobytes())
    np.testing.assert_array_equal(save_and_read(dataset), palette[RGB[..., 0]], strict=True)


def test_dataset_without_file_meta_is_read(tmp_path):
    dataset = make_dataset(RGB, "RGB")
    del dataset.file_meta
    dataset.save_as(tmp_path / "bare", implicit_vr=True)
    np.testing.assert_array_equal(SourceImage(tmp_path / "bare").pixels, RGB)


@pytest.mark.parametrize(
    "syntax", [uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
def test_compressed_dataset_without_file_meta_is_read(tmp_path, syntax):
    dataset = make_dataset(RGB, "RGB", syntax)
    del dataset.file_meta
    dataset["PixelData"].is_undefined_length = True
    dataset.save_as(tmp_path / "bare", implicit_vr=False)
    np.testing.assert_array_equal(SourceImage(tmp_path / "bare").pixels, RGB)


@pytest.mark.parametrize("has_file_meta", [True, False])
def test_jpeg_with_subsampled_chroma_is_ycbcr_despite_rgb_label(tmp_path, has_file_meta):
    stream = imagecodecs.jpeg8_encode(SMOOTH, level=98, subsampling="420")
    without_jfif = stream[:2] + stream[stream.index(b"\xff\xdb") :]
    dataset = make_dataset(SMOOTH, "RGB", uid.JPEGBaseline8Bit, without_jfif)
    dataset["PixelData"].is_undefined_length = True
    if not has_file_meta:
        del dataset.file_meta
    dataset.save_as(tmp_path / "a.dcm", implicit_vr=False, enforce_file_format=has_file_meta)
    np.testing.assert_allclose(SourceImage(tmp_path / "a.dcm").pixels.astype(int), SMOOTH, atol=3)


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
def test_high_throughput_jpeg_2000_is_read(save_and_read, syntax):
    stream = imagecodecs.htj2k_encode(RGB, reversible=True)
    np.testing.assert_array_equal(save_and_read(make_dataset(RGB, "RGB", syntax, stream)), RGB)


def test_multi_frame_error_names_file(save_and_read):
    with pytest.raises(InputError, match="IM0001: it holds 2 frames"):
        save_and_read(make_dataset(np.stack([RGB, RGB]), "RGB"))


def test_oversized_image_is_rejected_from_header(save_and_read):
    dataset = make_dataset(RGB, "RGB")
    dataset.Rows = dataset.Columns = 20000
    with pytest.raises(InputError, match="20000x20000 px is over the limit of 100 megapixels"):
        save_and_read(dataset)


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_stream_larger_than_header_is_rejected(save_and_read, syntax):
    dataset = make_dataset(RGB, "RGB", syntax)
    dataset.Rows = 40
    with pytest.raises(InputError, match="cut short or damaged"):
        save_and_read(dataset)


def test_video_and_dataset_without_pixels_are_rejected(save_and_read):
    dataset = make_dataset(RGB, "RGB", uid.MPEG2MPML, b"video ")
    with pytest.raises(InputError, match="DICOM stored as MPEG2 .* export it uncompressed"):
        save_and_read(dataset)
    del dataset.PixelData
    with pytest.raises(InputError, match="holds no image"):
        save_and_read(dataset)


@pytest.mark.parametrize("syntax", LOSSLESS_ENCODERS, ids=lambda syntax: syntax.keyword)
@own_stderr()
def test_truncated_file_raises_without_console_output(tmp_path, capfd, syntax):
    path = tmp_path / "a.dcm"
    make_dataset(RGB, "RGB", syntax).save_as(path, enforce_file_format=True)
    data = path.read_bytes()
    for length in (132, 300, len(data) // 2, len(data) - 20):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="a.dcm: .*cut short"):
            SourceImage(path)
    assert capfd.readouterr() == ("", "")
