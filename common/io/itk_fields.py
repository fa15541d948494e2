"""A dense field in the formats that ITK reads: NRRD, MetaImage and NIfTI-1.

The grid has unit spacing and starts at 0, with its axes along ITK's (left, posterior, superior).
ITK's physical points are therefore pixels. The vectors are float32.
"""

import struct
from collections.abc import Buffer, Callable, Iterable
from pathlib import Path

import numpy as np
from isal import isal_zlib

from common.errors import InputError
from common.types import Array

GZIP_LEVEL = 1  # higher levels take several times as long, and floats hardly shrink more
GZIP_WINDOW_BITS = 16 + isal_zlib.MAX_WBITS  # adding 16 selects the gzip container
NIFTI_HEADER_BYTES = 348
NIFTI_DATA_START = 352
NIFTI_FLOAT32 = 16
NIFTI_VECTOR = 1007  # ITK reads these unchanged; only some versions flip intent 1006
NIFTI_MILLIMETERS = 2
NIFTI_SCANNER_FRAME = 1

Chunks = list[Buffer]  # of a file, which are not joined because a field is large
Encoder = Callable[[Array], Chunks]


def get_field_encoder(path: Path, *, volume: bool) -> Encoder:
    """Return the field encoder that the suffix of `path` selects.

    A `volume` has one slice and `dz` = 0. It can't be NIfTI, because ITK drops a single slice.
    """
    encoders = {".nrrd": _encode_nrrd, ".mha": _encode_metaimage}
    if not volume:
        encoders |= {".nii": _encode_nifti, ".nii.gz": _encode_gzipped_nifti}
    encode = next((encoders[suffix] for suffix in encoders if path.name.endswith(suffix)), None)
    if not encode:
        purpose = "for 3D Slicer, " if volume else ""
        raise InputError(f"{path}: {purpose}expected a name that ends in {', '.join(encoders)}")
    if volume:
        return lambda field: encode(np.pad(field, [(0, 0), (0, 0), (0, 1)])[None])
    return encode


def _encode_nrrd(vectors: Array) -> Chunks:
    axis_count = vectors.ndim - 1
    directions = (f"({_join_integers(row, ',')})" for row in np.eye(axis_count, dtype=int))
    header = [
        "NRRD0004",
        "type: float",
        f"dimension: {vectors.ndim}",
        "space: left-posterior-superior" if axis_count == 3 else "space dimension: 2",
        f"sizes: {_join_integers(vectors.shape[::-1])}",
        f"space directions: none {' '.join(directions)}",
        f"space origin: ({_join_integers([0] * axis_count, ',')})",
        "kinds: vector" + " domain" * axis_count,
        "endian: little",
        "encoding: raw",
        "",
    ]
    return _prepend_header(header, vectors)


def _encode_metaimage(vectors: Array) -> Chunks:
    axis_count = vectors.ndim - 1
    header = [
        "ObjectType = Image",
        f"NDims = {axis_count}",
        "BinaryData = True",
        "BinaryDataByteOrderMSB = False",
        f"ElementSpacing = {_join_integers([1] * axis_count)}",
        f"DimSize = {_join_integers(vectors.shape[-2::-1])}",
        f"ElementNumberOfChannels = {axis_count}",
        "ElementType = MET_FLOAT",
        "ElementDataFile = LOCAL",
    ]
    return _prepend_header(header, vectors)


def _encode_nifti(vectors: Array) -> Chunks:
    height, width, component_count = vectors.shape
    header = bytearray(NIFTI_DATA_START)
    # NIfTI's axes point right and anterior, so ITK's are these rotated by 180 degrees about z.
    entries = {
        0: ("i", NIFTI_HEADER_BYTES),
        40: ("8h", 5, width, height, 1, 1, component_count, 1, 1),  # dim: the fifth is the vector
        68: ("3h", NIFTI_VECTOR, NIFTI_FLOAT32, 32),  # intent_code, datatype, bitpix
        76: ("8f", *[1] * 8),  # pixdim
        108: ("2f", NIFTI_DATA_START, 1),  # vox_offset, scl_slope
        123: ("b", NIFTI_MILLIMETERS),  # xyzt_units
        252: ("2h", NIFTI_SCANNER_FRAME, NIFTI_SCANNER_FRAME),  # qform_code, sform_code
        256: ("3f", 0, 0, 1),  # quatern_b, c, d
        280: ("12f", *np.diag([-1, -1, 1, 0])[:3].flat),  # srow_x, y, z
        344: ("4s", b"n+1"),  # magic
    }
    for offset, (struct_format, *values) in entries.items():
        struct.pack_into("<" + struct_format, header, offset, *values)
    return [header, _encode_raw(np.moveaxis(vectors, -1, 0))]


def _encode_gzipped_nifti(vectors: Array) -> Chunks:
    compressor = isal_zlib.compressobj(GZIP_LEVEL, wbits=GZIP_WINDOW_BITS)
    return [*map(compressor.compress, _encode_nifti(vectors)), compressor.flush()]


def _prepend_header(header: list[str], vectors: Array) -> Chunks:
    return ["".join(f"{line}\n" for line in header).encode("ascii"), _encode_raw(vectors)]


def _encode_raw(vectors: Array) -> Buffer:
    return np.ascontiguousarray(vectors, "<f4").data


def _join_integers(numbers: Iterable[int], separator: str = " ") -> str:
    return separator.join(map(str, numbers))
