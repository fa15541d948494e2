"""TIFF of any numeric dtype. This module is imported only when one is read or written."""

import io
import math
import struct
from typing import Any, BinaryIO

import cv2
import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from common.errors import InputError
from common.io.formats.decoded_image import DecodedImage
from common.io.formats.jpeg import parse_frame_header
from common.io.formats.tiff_calibration import get_pixel_size
from common.io.formats.ycbcr import convert_ycbcr_to_rgb
from common.io.image_validation import MAX_CHANNELS, validate_layout, validate_single_frame
from common.io.orientation import ORIENTATION_TAG, Orientation
from common.io.pixel_size import PixelSize
from common.types import Array

DECODED_AS_RGB = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
CANON_RAW_SIGNATURE = b"CR\2"  # follows the TIFF header; no tag marks this format's sensor data
MM_PER_CM = 10


def read_tiff(name: str, file: BinaryIO, leading_bytes: bytes, any_channels: bool) -> DecodedImage:
    """Read the largest page, or the pages that the metadata declares as channels of one image."""
    with tifffile.TiffFile(file) as tiff:
        main_pages: list[Any] = list(tiff.pages)
        pages = [*main_pages, *(child for parent in main_pages for child in parent.pages or ())]
        is_canon_raw = leading_bytes[8:].startswith(CANON_RAW_SIGNATURE)
        if is_canon_raw or any(other.photometric in RAW_PHOTOMETRICS for other in pages):
            raise InputError(f"{name}: it is a camera's raw file; export it as PNG, TIFF or JPEG")
        page = max(pages, key=_get_page_area)
        is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED
        shape = (page.imagelength, page.imagewidth)
        validate_layout(name, (*shape, page.samplesperpixel - is_cmyk), any_channels=any_channels)
        if np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
            raise EOFError("the pixel data extends past the end of the file")
        plane_count, channel_series = _count_planes(tiff, pages, page)
        if channel_series and (any_channels or plane_count <= MAX_CHANNELS):
            validate_layout(name, (*shape, plane_count), any_channels=any_channels)
            pixels = np.moveaxis(channel_series.asarray(maxworkers=1).squeeze(), 0, -1)
        else:
            validate_single_frame(name, plane_count, "pages")
            pixels = _decode_page(name, tiff, page)
        # A file that starts with a preview, as a DNG does, has its orientation there.
        tag = page.tags.valueof(ORIENTATION_TAG, pages[0].tags.valueof(ORIENTATION_TAG))
        return DecodedImage(pixels, Orientation.from_tag(tag), get_pixel_size(tiff, page))


def encode_tiff(image: Array, pixel_size: PixelSize | None = None) -> bytes:
    """Encode `image` as one uncompressed page, which every TIFF reader supports."""
    channel_count = np.atleast_3d(image).shape[2]
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        image,
        photometric="rgb" if channel_count in (3, 4) else "minisblack",
        planarconfig="contig" if channel_count > 1 else None,
        extrasamples=["unassalpha"] if channel_count in (2, 4) else None,
        resolution=(MM_PER_CM / pixel_size.x, MM_PER_CM / pixel_size.y) if pixel_size else None,
        resolutionunit="centimeter" if pixel_size else None,
        metadata=None,
        software=False,
    )
    return file.getvalue()


def _get_page_area(page: Any) -> int:
    return page.imagelength * page.imagewidth


def _count_planes(tiff: tifffile.TiffFile, pages: list[Any], page: Any) -> tuple[int, Any]:
    """Return the number of full-size planes, and their series if all are channels of `page`."""
    # Not every writer marks its thumbnails and pyramid levels, which round odd sides up.
    max_preview_area = math.ceil(page.imagelength / 2) * math.ceil(page.imagewidth / 2)
    page_count = sum(
        not (other.is_reduced or other.is_mask) and _get_page_area(other) > max_preview_area
        for other in pages
    )
    # ImageJ and tifffile can store a stack behind a single page's header.
    declared_count = (tiff.imagej_metadata or {}).get("images", 1)
    plane_count = max(page_count, page.imagedepth, declared_count)
    if tiff.is_imagej or tiff.is_ome or tiff.is_shaped:
        for series in tiff.series:
            if series.keyframe.offset == page.offset:
                plane_count = max(plane_count, series.size // page.size)
                is_channel_stack = series.axes == "CYX" and series.shape[0] == plane_count > 1
                if is_channel_stack and page.samplesperpixel == 1:
                    return plane_count, series
    return plane_count, None


def _decode_page(name: str, tiff: tifffile.TiffFile, page: Any) -> Array:
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    subsampling = page.tags.valueof("YCbCrSubSampling", (1, 1))
    if is_ycbcr and page.compression not in DECODED_AS_RGB and max(subsampling) > 1:
        return _decode_subsampled_ycbcr(tiff, page)
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    is_rgb_jpeg = page.compression == COMPRESSION.JPEG and page.photometric == PHOTOMETRIC.RGB
    if is_rgb_jpeg and page.samplesperpixel == 3 and not page.is_jfif:
        tiff.filehandle.seek(page.dataoffsets[0])
        if parse_frame_header(tiff.filehandle.read(page.databytecounts[0])).is_subsampled:
            return convert_ycbcr_to_rgb(pixels, page.bitspersample)
    return _convert_photometric(name, page, pixels)


def _decode_subsampled_ycbcr(tiff: tifffile.TiffFile, page: Any) -> Array:
    """Decode with libtiff, because tifffile upsamples chroma only in JPEG."""
    tiff.filehandle.seek(0)
    data = bytearray(tiff.filehandle.read())
    # Make `page` the first directory, and upright, so that libtiff returns its stored pixels.
    struct.pack_into(tiff.tiff.offsetformat, data, 8 if tiff.is_bigtiff else 4, page.offset)
    if tag := page.tags.get(ORIENTATION_TAG):
        struct.pack_into(f"{tiff.byteorder}H", data, tag.valueoffset, 1)
    return imagecodecs.tiff_decode(data, asrgb=True)[..., :3]


def _convert_photometric(name: str, page: Any, pixels: Array) -> Array:
    """Convert the stored samples to grey or RGB."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        colors = page.colormap.T
        # The colormap has 16 bits. Writers store 8-bit values times 1, 256 or 257.
        if colors.max() < 256:
            return colors.astype(np.uint8)[pixels.astype(np.uint16)]
        if not (colors % 256).any() or not (colors % 257).any():
            colors = (colors >> 8).astype(np.uint8)
        return colors[pixels.astype(np.uint16)]
    white_level = 1 if pixels.dtype.kind == "f" else 2**page.bitspersample - 1
    if pixels.dtype == np.bool_:
        pixels, white_level = pixels * np.uint8(255), 255
    if page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        return pixels
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        gray = np.atleast_3d(pixels)[..., 0]
        gray[:] = ~gray if pixels.dtype.kind == "i" else white_level - gray
        return pixels
    if page.photometric == PHOTOMETRIC.SEPARATED:
        inverted_black = white_level - pixels[..., 3]
        planes = [
            cv2.multiply(white_level - pixels[..., i], inverted_black, scale=1 / white_level)
            for i in range(3)
        ]
        return np.dstack(planes)
    if page.photometric == PHOTOMETRIC.YCBCR:
        if page.compression in DECODED_AS_RGB:
            return pixels
        return convert_ycbcr_to_rgb(pixels, page.bitspersample)
    space = getattr(page.photometric, "name", page.photometric)
    raise InputError(f"{name}: the TIFF colour space {space} can't be read; save it as RGB")
