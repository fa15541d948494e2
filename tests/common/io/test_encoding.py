import imagecodecs
import numpy as np
import pytest
import SimpleITK
from PIL import Image

from common.errors import InputError
from common.io.encoding import encode_image, get_lossless_suffix, write_image
from common.io.source_image import SourceImage

NOISE = np.random.default_rng(0).integers(0, 2**16, (48, 64, 4), np.uint16)
RGB = NOISE[..., :3].astype(np.uint8)
CHANNELS = [0, slice(2), slice(3), slice(4)]


@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2"])
def test_libpng_decodes_encoded_png(channels, dtype):
    image = np.tile(NOISE, (12, 9, 1)).astype(dtype)[::-1, :, channels]  # more than one strip
    decoded = imagecodecs.png_decode(encode_image(image, ".png"))
    assert decoded.itemsize == image.itemsize
    np.testing.assert_array_equal(decoded, image)


@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
def test_lossless_format_preserves_dtype_and_values(tmp_path, channels, dtype):
    image = (NOISE[..., channels] / 7 - (0 if dtype[0] == "u" else 100)) % 127
    image = (image if dtype[0] == "u" else image - 50).astype(dtype)
    path = tmp_path / f"a{get_lossless_suffix(image)}"
    assert path.suffix == (".png" if dtype in ("u1", "u2") else ".tif")
    write_image(path, image)
    np.testing.assert_array_equal(SourceImage(path).pixels, image, strict=True)
    if path.suffix == ".tif":
        libtiff_pixels = imagecodecs.tiff_decode(path.read_bytes())
        np.testing.assert_array_equal(libtiff_pixels, image, strict=True)


@pytest.mark.parametrize(("dtype", "channels"), [("f4", 0), ("f4", slice(3)), ("i2", 0)])
def test_itk_decodes_encoded_tiff(tmp_path, dtype, channels):
    image = (NOISE[..., channels] / 7 - 100).astype(dtype)
    write_image(tmp_path / "a.tif", image)
    decoded = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / "a.tif"))
    np.testing.assert_array_equal(decoded, image, strict=True)


@pytest.mark.parametrize("suffix", [".PNG", ".tiff", ".bmp", ".ppm", ".WebP", ".jpg"])
def test_pillow_decodes_channels_in_rgb_order(tmp_path, suffix):
    image = np.full_like(RGB, (200, 100, 30)) if suffix == ".jpg" else RGB
    write_image(tmp_path / f"a{suffix}", image)
    with Image.open(tmp_path / f"a{suffix}") as decoded:
        np.testing.assert_allclose(np.asarray(decoded, int), image, atol=suffix == ".jpg")


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm", ".bmp"])
def test_boolean_mask_is_encoded_as_0_and_255(tmp_path, suffix):
    write_image(tmp_path / f"a{suffix}", RGB[..., :1] > 99)
    with Image.open(tmp_path / f"a{suffix}") as decoded:
        np.testing.assert_array_equal(decoded, np.where(RGB[..., 0] > 99, 255, 0))


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("a.png", RGB / 255, "a .png file can't hold float64 pixels; use .tif"),
        ("a.png", RGB.astype(np.int16), "can't hold int16 pixels; use .tif"),
        ("a.jpg", NOISE[..., :3], "can't hold uint16 pixels; use .png"),
        ("a.jpg", NOISE.astype(np.uint8), "can't hold 4 channels; use .png"),
        ("a.webp", RGB[..., 0], "can't hold a grey image"),
        ("a.webp", np.zeros((1, 16384, 3), np.uint8), "can't hold a side over 16383 px"),
        ("a.dcm", RGB, "expected a name that ends in one of .png, .tif"),
        ("a", RGB, "expected a name that ends in"),
        ("a.png", np.zeros((9, 9, 5), np.uint8), "can't hold 5 channels; use .tif"),
        ("a.tif", RGB.astype(complex), "got the type complex128"),
    ],
)
def test_incompatible_format_is_rejected(tmp_path, name, image, cause):
    with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
        write_image(tmp_path / name, image)
    assert not list(tmp_path.iterdir())
