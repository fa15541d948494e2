"""DICOM images. This module is imported only when one is read."""

from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, get_decoder
from pydicom.pixels.decoders.base import Decoder

from common.errors import InputError
from common.io.formats import jpeg
from common.io.formats.decoded_image import DecodedImage
from common.io.formats.dicom_header import get_pixel_size
from common.io.formats.ycbcr import convert_ycbcr_to_rgb
from common.io.image_validation import validate_layout, validate_single_frame
from common.types import Array

DEFER_BYTES = 2**16  # longer values stay on disk until the header has been checked
PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
JPEG_2000 = (
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
JPEG_2000_SIGNATURES = (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")

# pydicom's own plugins for lossless JPEG need GDCM or a GPL library. This module is a plugin
# instead, made of this table, `is_available` and `decode_frame`.
DECODER_DEPENDENCIES = dict.fromkeys(
    (*LOSSY_JPEG, *LOSSLESS_JPEG, *JPEG_LS, *JPEG_2000), ("imagecodecs",)
)


def read_dicom(name: str, file: BinaryIO) -> DecodedImage:
    """Return the stored values, without windowing or rescaling, with black as the minimum."""
    dataset = pydicom.dcmread(file, defer_size=DEFER_BYTES, force=True)
    return DecodedImage(_decode_pixels(name, dataset), pixel_size=get_pixel_size(dataset))


def _decode_pixels(name: str, dataset: pydicom.Dataset) -> Array:
    validate_single_frame(name, int(dataset.get("NumberOfFrames") or 1), "frames")
    if not any(element in dataset for element in PIXEL_ELEMENTS):
        raise InputError(f"{name}: the DICOM file holds no image, or is cut short")
    shape = (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    validate_layout(name, shape)
    pixels, pixel_properties = _create_decoder(name, dataset).as_array(dataset, raw=True)
    validate_single_frame(name, pixels.size // int(np.prod(shape)), "frames")
    if pixel_properties["photometric_interpretation"] in ("YBR_FULL", "YBR_FULL_422"):
        return convert_ycbcr_to_rgb(pixels, dataset.BitsStored)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(pixels, dataset)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        if pixels.dtype.kind == "u":
            return 2**dataset.BitsStored - 1 - pixels
        return ~pixels if pixels.dtype.kind == "i" else pixels.max() - pixels
    return pixels


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(data: bytes, runner: Any) -> bytes:
    """Decode one frame for pydicom, and set the resulting pixel layout on its `runner`."""
    # The fixed buffer makes decoding fail if the stream is larger than the validated header.
    output_buffer: Any = bytearray(
        runner.frame_length(unit="pixels") * (runner.bits_allocated // 8)
    )
    is_color = runner.samples_per_pixel == 3
    if runner.transfer_syntax in JPEG_2000:
        pixels = imagecodecs.jpeg2k_decode(data, planar=False, out=output_buffer)
    elif runner.transfer_syntax in JPEG_LS:
        pixels = imagecodecs.jpegls_decode(data, out=output_buffer)
        if is_color and pixels.shape[0] == 3:
            pixels = np.moveaxis(pixels, 0, -1)
        if runner.pixel_representation:  # JPEG-LS is unsigned, so extend the sign bit.
            unused_bit_count = max(0, 8 * pixels.itemsize - runner.bits_stored)
            pixels = (pixels.view(f"i{pixels.itemsize}") << unused_bit_count) >> unused_bit_count
    elif is_color:
        # libjpeg converts as it decodes, but only from lossy streams.
        needs_conversion = runner.transfer_syntax in LOSSY_JPEG and (
            "YBR" in runner.photometric_interpretation
            or jpeg.parse_frame_header(data).is_subsampled
        )
        stored_color_space = "YCbCr" if needs_conversion else "RGB"
        pixels = imagecodecs.jpeg8_decode(
            data, colorspace=stored_color_space, outcolorspace="RGB", out=output_buffer
        )
        if needs_conversion:
            runner.set_option("photometric_interpretation", "RGB")
    else:
        pixels = imagecodecs.jpeg8_decode(data, out=output_buffer)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()


def _create_decoder(name: str, dataset: pydicom.Dataset) -> Decoder:
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = _infer_transfer_syntax(dataset)
    syntax = dataset.file_meta.TransferSyntaxUID
    if is_available(syntax):
        decoder = Decoder(syntax)  # a private instance leaves pydicom's global decoders unchanged
        decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
        return decoder
    if syntax == uid.RLELossless or syntax in uid.UncompressedTransferSyntaxes:
        return get_decoder(syntax)
    raise InputError(f"{name}: DICOM stored as {syntax.name} can't be read; export it uncompressed")


def _infer_transfer_syntax(dataset: pydicom.Dataset) -> uid.UID:
    """Return the syntax of a dataset that lacks the file meta information, from its encoding."""
    if "PixelData" not in dataset or not dataset["PixelData"].is_undefined_length:
        is_implicit, is_little_endian = dataset.original_encoding
        if is_implicit:
            return uid.ImplicitVRLittleEndian
        return uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
    stream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    if stream.startswith(JPEG_2000_SIGNATURES):
        return uid.JPEG2000
    if not stream.startswith(jpeg.SIGNATURE):
        return uid.RLELossless
    marker = jpeg.parse_frame_header(stream).marker
    if marker == jpeg.JPEG_LS_MARKER:
        return uid.JPEGLSNearLossless
    if marker in jpeg.LOSSLESS_MARKERS:
        return uid.JPEGLossless
    return uid.JPEGBaseline8Bit if marker == jpeg.BASELINE_MARKER else uid.JPEGExtended12Bit
