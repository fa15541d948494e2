"""PNG, BMP, PPM, WebP, GIF and JPEG 2000.

Pillow reads the header. OpenCV reads the pixels, because Pillow reduces 16-bit colour to 8 bits.
"""

import re
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image

from common.io.formats.decoded_image import DecodedImage
from common.io.image_validation import raise_decoding_failure, validate_single_frame, validate_size
from common.io.orientation import Orientation
from common.io.pixel_size import PixelSize

SIGNATURE = re.compile(
    rb"\x89PNG|BM.{12}[\x0c-\x7c]\0\0\0|P[1-6]\s|RIFF....WEBP|GIF8|\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    re.DOTALL,
)
PILLOW_FORMATS = ["PNG", "BMP", "PPM", "WEBP", "GIF", "JPEG2000"]
PNG_GRAY_ALPHA = re.compile(rb"\x89PNG.{21}\x04", re.DOTALL)  # colour type 4


def read_raster(name: str, file: BinaryIO, leading_bytes: bytes) -> DecodedImage:
    if leading_bytes.startswith(b"RIFF"):
        # Pillow allocates a WebP's canvas when it opens the file, so validate the size first.
        validate_size(name, *_parse_webp_size(leading_bytes))
    header = Image.open(file, formats=PILLOW_FORMATS)
    validate_size(name, *header.size)
    validate_single_frame(name, getattr(header, "n_frames", 1), "frames")
    file.seek(0)
    data = np.frombuffer(file.read(), np.uint8)
    pixels, metadata_types, metadata = cv2.imdecodeWithMetadata(data, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise_decoding_failure(header.size)
    if PNG_GRAY_ALPHA.match(leading_bytes):
        pixels = pixels[..., ::3]  # OpenCV repeats the grey as blue, green and red.
    elif pixels.ndim == 3 and header.mode == "L":
        pixels = pixels[..., 0]
    elif pixels.ndim == 3:
        has_alpha = pixels.shape[2] == 4 and header.has_transparency_data
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA if has_alpha else cv2.COLOR_BGR2RGB)
    exif = dict(zip(np.ravel(metadata_types), metadata, strict=True)).get(
        cv2.IMAGE_METADATA_EXIF, b""
    )
    pixel_size = PixelSize.from_dpi(*header.info.get("dpi", (0, 0)))
    return DecodedImage(pixels, Orientation.from_exif(bytes(exif)), pixel_size)


def _parse_webp_size(leading_bytes: bytes) -> tuple[int, int]:
    """Parse the width and height from an extended, lossless or lossy first chunk (RFC 9649)."""
    if len(leading_bytes) < 30:
        raise EOFError("the first WebP chunk is truncated")
    if leading_bytes[12:16] == b"VP8X":
        fields, bit_count, size_offset = leading_bytes[24:30], 24, 1
    elif leading_bytes[12:16] == b"VP8L":
        fields, bit_count, size_offset = leading_bytes[21:25], 14, 1
    else:
        fields, bit_count, size_offset = leading_bytes[26:30], 16, 0
    height, width = divmod(int.from_bytes(fields, "little"), 2**bit_count)
    return width + size_offset, height % 2**bit_count + size_offset
