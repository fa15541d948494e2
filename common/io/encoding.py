"""Encoding images in their own dtype and range, with no metadata except the pixel size."""

from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from common.errors import InputError
from common.io.formats.png import encode_png
from common.io.pixel_size import PixelSize
from common.types import Array

JPEG_QUALITY = 95  # keeps the finest vessels
WEBP_LOSSLESS = 101  # OpenCV takes a quality above 100 to mean lossless


class ImageFormat(NamedTuple):
    """The limits of a file format, and its encoder parameters if OpenCV writes it."""

    dtypes: tuple[str, ...]
    channel_counts: Container[int]
    max_side: int = 2**31 - 1  # px
    opencv_parameters: tuple[int, ...] = ()


INTEGER_DTYPES = tuple(f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64))
PNG = ImageFormat(("uint8", "uint16"), (1, 2, 3, 4))
TIFF = ImageFormat((*INTEGER_DTYPES, "float16", "float32", "float64"), range(1, 2**16))
JPEG = ImageFormat(("uint8",), (1, 3), 65500, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))
FORMATS = {
    ".png": PNG,
    ".tif": TIFF,
    ".tiff": TIFF,
    ".jpg": JPEG,
    ".jpeg": JPEG,
    ".bmp": ImageFormat(("uint8",), (1, 3)),
    ".ppm": ImageFormat(("uint8", "uint16"), (3,)),
    ".pgm": ImageFormat(("uint8", "uint16"), (1,)),
    ".webp": ImageFormat(("uint8",), (3,), 16383, (cv2.IMWRITE_WEBP_QUALITY, WEBP_LOSSLESS)),
}


def get_lossless_suffix(image: Array) -> str:
    fits_png = (
        image.dtype.name in (*PNG.dtypes, "bool")
        and np.atleast_3d(image).shape[2] in PNG.channel_counts
    )
    return ".png" if fits_png else ".tif"


def can_encode(image: Array, suffix: str) -> bool:
    try:
        _select_format(image.view(np.uint8) if image.dtype == np.bool_ else image, suffix.lower())
    except InputError:
        return False
    return True


def encode_image(image: Array, suffix: str, pixel_size: PixelSize | None = None) -> bytes:
    """Return the encoded file. A boolean image is encoded as 0 and 255.

    Only PNG and TIFF record `pixel_size`.

    Raises `InputError` if the format would change the image's dtype or channel count.
    """
    if image.dtype == np.bool_:
        image = image * np.uint8(255)
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    image_format = _select_format(image, suffix.lower())
    if image_format is PNG:
        return encode_png(image, pixel_size)
    if image_format is TIFF:
        from common.io.formats.tiff import encode_tiff

        return encode_tiff(image, pixel_size)
    image = image.astype(image.dtype.newbyteorder("="), copy=False)
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, image, image_format.opencv_parameters)[1].tobytes()


def write_image(path: Path, image: Array, pixel_size: PixelSize | None = None) -> None:
    """Write `image` in the format that the suffix of `path` selects.

    `path` is usually inside `atomic_output_directory`, which reports OS errors with the final
    path. For the same reason, error messages from here contain only the file name.
    """
    try:
        data = encode_image(image, path.suffix, pixel_size)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    path.write_bytes(data)


def _select_format(image: Array, suffix: str) -> ImageFormat:
    if suffix not in FORMATS:
        raise InputError(
            f"expected a name that ends in one of {', '.join(FORMATS)}, got {suffix!r}"
        )
    channel_count = np.atleast_3d(image).shape[2]
    if image.ndim not in (2, 3) or not image.size or channel_count not in TIFF.channel_counts:
        raise InputError(
            f"expected (height, width) or (height, width, channels), got shape {image.shape}"
        )
    if image.dtype.name not in TIFF.dtypes:
        raise InputError(f"expected integers or floats, got the type {image.dtype}")
    image_format = FORMATS[suffix]
    if image.dtype.name not in image_format.dtypes:
        unsupported_property = f"{image.dtype.name} pixels"
    elif channel_count not in image_format.channel_counts:
        unsupported_property = "a grey image" if channel_count == 1 else f"{channel_count} channels"
    elif max(image.shape) > image_format.max_side:
        unsupported_property = f"a side over {image_format.max_side} px"
    else:
        return image_format
    raise InputError(
        f"a {suffix} file can't hold {unsupported_property}; use {get_lossless_suffix(image)}"
    )
