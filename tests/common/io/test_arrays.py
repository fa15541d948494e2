import tracemalloc

import numpy as np
import pytest
from PIL import Image

from common.errors import InputError
from common.io.source_image import SourceImage

RGB = np.random.default_rng(0).integers(0, 128, (48, 64, 3), np.uint8)
MEANS = RGB.reshape(12, 4, 16, 4, 3).mean(axis=(1, 3))
DTYPES = ["u1", "i1", "u2", ">u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", ">f4", "f8"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_numeric_dtype_is_preserved_and_downsampled(dtype):
    image = SourceImage(RGB.astype(dtype))
    assert image.pixels.dtype == np.dtype(dtype).newbyteorder("=")
    np.testing.assert_array_equal(image.pixels, RGB)
    np.testing.assert_allclose(image.downsample(4), MEANS, atol=0.5)


def test_downsample_does_not_round_floats_or_booleans():
    np.testing.assert_allclose(SourceImage(RGB / 255).downsample(4), MEANS / 255, atol=1e-6)
    stripes = np.indices((32, 32))[0] % 4 == 0
    np.testing.assert_array_equal(SourceImage(stripes).downsample(4), np.full((8, 8, 1), 0.25))


def test_negative_values_are_offset_only_when_downsampled():
    image = SourceImage(RGB.astype(np.int16) - 1000)
    assert image.pixels.min() == -1000
    np.testing.assert_allclose(image.downsample(4), MEANS)


@pytest.mark.parametrize(
    ("channels", "expected_channels"),
    [(1, [1]), ([1], [1]), ([1, 0], [1]), ([0, 1, 2, 0], [0, 1, 2])],
)
def test_pixels_keep_all_channels_and_downsample_drops_alpha(channels, expected_channels):
    image = SourceImage(RGB[..., channels])
    np.testing.assert_array_equal(image.pixels, RGB[..., channels], strict=True)
    np.testing.assert_array_equal(image.downsample(1), RGB[..., expected_channels], strict=True)
    np.testing.assert_allclose(image.downsample(4), MEANS[..., expected_channels], atol=0.5)


def test_read_only_array_view_is_copied():
    owner = np.asfortranarray(RGB[::-1])
    view = owner[::-1]
    view.flags.writeable = False
    image = SourceImage(view)
    owner[:] = 0
    assert image.fingerprint == SourceImage(RGB).fingerprint


def test_downsample_blocks_start_at_origin_for_odd_sizes():
    y, x = np.indices((1101, 1003), np.float32)
    downsampled = SourceImage(np.dstack([x, y, x])).downsample(4)
    assert downsampled.shape == (276, 251, 3)
    np.testing.assert_allclose(downsampled[0, :-1, 0], np.arange(250) * 4 + 1.5)
    np.testing.assert_allclose(downsampled[:, 0, 1], [*(np.arange(275) * 4 + 1.5), 1100])


def test_downsample_allocates_no_full_size_copy():
    image = np.ones((2000, 2000, 4), np.float16)
    tracemalloc.start()
    try:
        assert SourceImage(image).downsample(8).shape == (250, 250, 3)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * image.nbytes


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.where(RGB == 5, np.nan, RGB), "it holds NaN"),
        (np.where(RGB == 5, -np.inf, RGB), "it holds infinite values"),
        (RGB.transpose(2, 0, 1), r"shape \(3, 48, 64\) has its channels first"),
        (RGB[None, ..., 0], "channels first"),
        (RGB[None], r"got shape \(1, 48, 64, 3\)"),
        (RGB.ravel(), r"got shape \(9216,\)"),
        (np.zeros((48, 64, 5)), "expected 1 to 4 channels"),
        (np.zeros((0, 0)), "0x0 px is too small"),
        (RGB[:31], "64x31 px is too small"),
        (np.broadcast_to(0.0, (10001, 10000)), "over the limit of 100 megapixels"),
        (np.broadcast_to(0.0, (32, 32767)), "over the limit of 32766 px a side"),
        (RGB.astype(complex), "got the type complex128"),
        (RGB.astype(object), "got the type object"),
        (Image.fromarray(RGB), r"got Image; pass np.asarray\(image\)"),
        (None, "expected a path or a NumPy array, got NoneType$"),
        (b"\xff\xd8", "got bytes"),
    ],
)
def test_invalid_array_error_names_role_and_cause(source, cause):
    with pytest.raises(InputError, match=f"^the moving array: .*{cause}"):
        SourceImage(source, "the moving array")
