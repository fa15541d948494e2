"""Opening image files. The file signature selects the decoder, never the file name."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from common.errors import InputError, is_out_of_memory
from common.filesystem import translate_os_errors
from common.io.formats import jpeg, raster
from common.io.formats.decoded_image import DecodedImage
from common.io.image_validation import SIZE_LIMIT_MESSAGE
from common.stderr import suppress_native_stderr

DICOM_PREAMBLE_BYTES = 128  # bytes before "DICM", which may hold another format's signature
SIGNATURE_BYTES = DICOM_PREAMBLE_BYTES + len(b"DICM")
# Without a preamble, a file starts with a tag of group 2 or 8.
DICOM_DATASET_SIGNATURES = (b"\2\0\0\0UL", b"\2\0\1\0OB", b"\x08\0", b"\0\x08\0")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
UNKNOWN_FORMAT_MESSAGE = "not an image in a known format, such as JPEG, PNG, TIFF or DICOM"


@contextmanager
def translate_decoder_errors(name: str) -> Iterator[None]:
    """Convert any decoder exception to an `InputError` that names the image."""
    with suppress_native_stderr():
        try:
            yield
        except InputError:
            raise
        except Image.DecompressionBombError as error:  # Pillow's limit is above ours.
            raise InputError(f"{name}: the image is {SIZE_LIMIT_MESSAGE}") from error
        except Exception as error:  # A damaged file makes decoders raise nearly any type.
            if is_out_of_memory(error):
                raise InputError(f"{name}: not enough memory to read the image") from error
            raise InputError(f"{name}: the image is cut short or damaged") from error


def open_image(name: str, *, any_channels: bool = False) -> DecodedImage | jpeg.Jpeg:
    """Return the pixels of the file at the path `name`, or a `Jpeg` that is decoded on demand.

    `any_channels` accepts a TIFF with more than `MAX_CHANNELS`.
    """
    with translate_os_errors(name):
        try:
            mode = Path(name).stat().st_mode
        except ValueError as error:  # a null byte, or a character that can't be encoded
            raise InputError(f"{name!r}: not a possible path on this system") from error
        if not stat.S_ISREG(mode):
            file_type = "a directory" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise InputError(f"{name}: expected an image file, but it is {file_type}")
        with Path(name).open("rb") as file:
            leading_bytes = file.read(SIGNATURE_BYTES)
            file.seek(0)
            with translate_decoder_errors(name):
                return _read_by_signature(name, file, leading_bytes, any_channels)


def has_dicom_signature(leading_bytes: bytes) -> bool:
    """Return whether a file's first `SIGNATURE_BYTES` are DICOM, with or without a preamble."""
    has_preamble = leading_bytes[DICOM_PREAMBLE_BYTES:SIGNATURE_BYTES] == b"DICM"
    return has_preamble or leading_bytes.startswith(DICOM_DATASET_SIGNATURES)


def has_image_signature(leading_bytes: bytes) -> bool:
    """Return whether a file's first `SIGNATURE_BYTES` are of a readable format other than DICOM."""
    is_jpeg_or_tiff = leading_bytes.startswith((jpeg.SIGNATURE, *TIFF_SIGNATURES))
    return is_jpeg_or_tiff or bool(raster.SIGNATURE.match(leading_bytes))


def _read_by_signature(
    name: str, file: BinaryIO, leading_bytes: bytes, any_channels: bool
) -> DecodedImage | jpeg.Jpeg:
    if not leading_bytes:
        raise InputError(f"{name}: the file is empty")
    if has_dicom_signature(leading_bytes):
        from common.io.formats.dicom import read_dicom

        return read_dicom(name, file)
    if leading_bytes.startswith(jpeg.SIGNATURE):
        return jpeg.open_jpeg(name, file)
    if leading_bytes.startswith(TIFF_SIGNATURES):
        from common.io.formats.tiff import read_tiff

        return read_tiff(name, file, leading_bytes, any_channels)
    if raster.SIGNATURE.match(leading_bytes):
        return raster.read_raster(name, file, leading_bytes)
    raise InputError(f"{name}: {UNKNOWN_FORMAT_MESSAGE}")
