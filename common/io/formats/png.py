"""Writing PNG. Deflate is most of the work, and ISA-L does it several times as fast as zlib."""

import struct

import numpy as np
from isal import isal_zlib

from common.io.pixel_size import PixelSize
from common.types import Array

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by channels: grey, grey and alpha, RGB, RGBA
FILTER_UP = 2  # subtracts the previous row: the cheapest filter, and as compact as the others
UNIT_METER = 1
COMPRESSION_LEVEL = 1  # as fast as 0, and a tenth smaller
STRIP_BYTES = 2**18  # bytes filtered per iteration, to fit the CPU cache


def encode_png(image: Array, pixel_size: PixelSize | None = None) -> bytes:
    """Encode `uint8` or `uint16` pixels with 1 to 4 channels as a PNG file."""
    image = np.atleast_3d(image)
    height, width, channel_count = image.shape
    header = struct.pack(">IIBB3x", width, height, 8 * image.itemsize, COLOR_TYPES[channel_count])
    parts = [SIGNATURE, *_encode_chunk(b"IHDR", header)]
    if pixel_size:
        pixels_per_meter = (round(1000 / length) for length in pixel_size)
        parts += _encode_chunk(b"pHYs", struct.pack(">IIB", *pixels_per_meter, UNIT_METER))
    compressor = isal_zlib.compressobj(COMPRESSION_LEVEL)
    row_bytes = width * channel_count * image.itemsize
    strip_height = max(1, STRIP_BYTES // row_bytes)
    previous_row = np.zeros(row_bytes, np.uint8)
    for start in range(0, height, strip_height):
        strip = np.ascontiguousarray(
            image[start : start + strip_height], image.dtype.newbyteorder(">")
        )
        rows = strip.reshape(len(strip), -1).view(np.uint8)
        scanlines = np.empty((len(rows), 1 + row_bytes), np.uint8)
        scanlines[:, 0] = FILTER_UP
        np.subtract(rows[0], previous_row, out=scanlines[0, 1:])
        np.subtract(rows[1:], rows[:-1], out=scanlines[1:, 1:])
        previous_row = rows[-1]
        if deflated := compressor.compress(scanlines.data):
            parts += _encode_chunk(b"IDAT", deflated)
    return b"".join(
        [*parts, *_encode_chunk(b"IDAT", compressor.flush()), *_encode_chunk(b"IEND", b"")]
    )


def _encode_chunk(chunk_type: bytes, data: bytes) -> list[bytes]:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(chunk_type))
    return [struct.pack(">I", len(data)), chunk_type, data, struct.pack(">I", checksum)]
