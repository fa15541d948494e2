"""JPEG, which can be decoded at a half, a quarter or an eighth of its size."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin

from common.io.formats.jpeg_scans import omit_refinement_scans
from common.io.image_validation import raise_decoding_failure, validate_single_frame, validate_size
from common.io.orientation import Orientation
from common.types import Array, Shape

SIGNATURE = b"\xff\xd8\xff"
END_OF_IMAGE = b"\xff\xd9"
SCALE_FLAGS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,  # These set the scale alone: colour is another bit.
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
MP_ENTRIES_TAG = 0xB002  # the tag that lists the pictures of a multi-picture (MPO) file
# The namespaces by which ISO 21496-1, Ultra HDR and Apple mark an appended HDR gain map.
GAIN_MAP_NAMESPACES = (b"urn:iso:std:iso:ts:21496", b"hdr-gain-map", b"hdrgainmap")
BASELINE_MARKER, JPEG_LS_MARKER = 0xC0, 0xF7
LOSSLESS_MARKERS = (0xC3, 0xC7, 0xCB, 0xCF)
FRAME_MARKERS = {*range(0xC0, 0xD0), JPEG_LS_MARKER} - {0xC4, 0xC8, 0xCC}  # ITU-T T.81, table B.1


class FrameHeader(NamedTuple):
    """A stream's start-of-frame marker. Only YCbCr is stored with `is_subsampled` components."""

    marker: int
    is_subsampled: bool


@dataclass(frozen=True, eq=False)
class Jpeg:
    data: bytes
    stored_shape: Shape
    is_grayscale: bool
    orientation: Orientation
    progressive_tables: list[list[int]]  # the quantization tables of a progressive file, or none

    @property
    def shape(self) -> Shape:
        return self.orientation.get_displayed_shape(self.stored_shape)

    def get_decoder_scale(self, factor: int) -> int:
        """Return the largest divisor of `factor` by which the decoder can downsample.

        The decoder's blocks start at the stored origin. Along an axis that is displayed in reverse,
        they align with the displayed origin only if the block size divides the axis length.
        """
        return math.gcd(
            factor, max(SCALE_FLAGS), *self.orientation.get_reversed_axis_lengths(self.stored_shape)
        )

    def decode(self, scale: int) -> Array:
        color_flag = cv2.IMREAD_GRAYSCALE if self.is_grayscale else cv2.IMREAD_COLOR_RGB
        flags = SCALE_FLAGS[scale] | color_flag | cv2.IMREAD_IGNORE_ORIENTATION
        data = self.data
        if self.progressive_tables:
            data = omit_refinement_scans(data, self.progressive_tables, scale)
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if pixels is None:
            raise_decoding_failure(self.stored_shape)
        return self.orientation.orient_pixels(pixels)


def open_jpeg(name: str, file: BinaryIO) -> Jpeg:
    """Validate the header and load the bytes, without decoding them."""
    header = JpegImagePlugin.jpeg_factory(file)  # `Image.open` would import four more plugins.
    first_scan_offset = file.tell()
    width, height = header.size
    validate_size(name, width, height)
    tables = (
        list(getattr(header, "quantization", {}).values()) if "progressive" in header.info else []
    )
    is_grayscale = header.mode == "L"
    orientation = Orientation.from_exif(header.info.get("exif", b""))
    validate_single_frame(name, _count_frames(header), "frames")
    file.seek(0)
    data = file.read()
    # Without this check, the zero padding of an incomplete download would decode as pixels.
    if data.rfind(END_OF_IMAGE, first_scan_offset) < 0:
        raise EOFError("the end-of-image marker is missing")
    return Jpeg(data, (height, width), is_grayscale, orientation, tables)


def parse_frame_header(stream: bytes) -> FrameHeader:
    """Parse the frame header of a JPEG or JPEG-LS `stream` inside a DICOM or TIFF file."""
    offset = 2
    while True:
        offset = stream.index(0xFF, offset)
        marker = stream[offset + 1]
        if marker in FRAME_MARKERS:
            sampling_factors = stream[offset + 11 : offset + 10 + 3 * stream[offset + 9] : 3]
            return FrameHeader(marker, len(set(sampling_factors)) > 1)
        is_padding = marker == 0xFF
        offset += 1 if is_padding else 2 + int.from_bytes(stream[offset + 2 : offset + 4])


def _count_frames(header: Image.Image) -> int:
    """Count frames, excluding gain maps, and previews, which are thumbnails or are smaller."""
    frame_count, area = 1, math.prod(header.size)
    for index, entry in enumerate(getattr(header, "mpinfo", {}).get(MP_ENTRIES_TAG, [])):
        if index and "Thumbnail" not in entry["Attribute"]["MPType"]:
            # Image editors remove the appended frames but keep their entries.
            with suppress(OSError, SyntaxError, ValueError):
                header.seek(index)
                frame_count += math.prod(header.size) >= area and not _is_gain_map(header)
    return frame_count


def _is_gain_map(header: Image.Image) -> bool:
    metadata = b"".join(segment for _, segment in getattr(header, "applist", [])).lower()
    return any(namespace in metadata for namespace in GAIN_MAP_NAMESPACES)
