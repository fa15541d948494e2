"""Listing the files of a camera's export, and reading each one's labels without its pixels."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from common.datasets.path_pattern import PathPattern, remove_suffix
from common.errors import InputError
from common.io.decoding import (
    SIGNATURE_BYTES,
    UNKNOWN_FORMAT_MESSAGE,
    has_dicom_signature,
    has_image_signature,
)
from common.log import logger

SAMPLE_BYTES = 4096  # From the middle of a file, where even an uncompressed image shows retina.
MASK_NAME = re.compile(r"(^|[-_. ])(mask|seg|segmentation)\d*($|[-_. ])", re.IGNORECASE)
# A table's reader trims spaces and quotation marks, and treats a backslash as a separator.
UNREPRESENTABLE_PATH = re.compile(r'[\\\r\n\ud800-\udfff]|[\s"]$')


@dataclass(eq=False)
class ExportFile:
    """One image. `path` is relative to the export, and copies have the same `identity`.

    `labels` has the values for the table by column, and `path_labels` the text in the path.
    """

    path: str
    identity: str | bytes
    is_dicom: bool
    labels: dict[str, str] = field(default_factory=dict)
    path_labels: dict[str, str] = field(default_factory=dict)
    mask_path: str = ""


def log_exclusion(path: str, reason: str) -> None:
    logger.warning(f"{format_path(path)}: left out: {reason}")


def format_path(path: str) -> str:
    return path if path.isprintable() else ascii(path)


def list_export_files(directory: Path) -> Iterator[str]:
    """Yield the relative path of each file, following links. Log whatever can't be listed."""
    first_path_by_directory: dict[str, str] = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        real_path = os.path.realpath(directory / prefix)
        if (first_path := first_path_by_directory.setdefault(real_path, prefix)) != prefix:
            log_exclusion(prefix, f"the same directory as {format_path(first_path or './')}")
            continue
        try:
            with os.scandir(real_path) as iterator:
                entries = sorted(iterator, key=lambda entry: entry.name)
        except OSError as error:
            log_exclusion(prefix or "./", error.strerror or str(error))
            continue
        subdirectories = []
        for entry in entries:
            path = prefix + entry.name
            try:
                if entry.is_dir():
                    subdirectories.append(path + "/")
                elif entry.is_file():
                    yield path
                else:
                    log_exclusion(path, "a broken link, a pipe or a device")
            except OSError as error:
                log_exclusion(path, error.strerror or str(error))
        pending += reversed(subdirectories)


def read_export_file(directory: Path, path: str, pattern: PathPattern | None) -> ExportFile:
    """Return the image at `path`, or raise `InputError` with the reason that it is no visit."""
    if UNREPRESENTABLE_PATH.search(path):
        raise InputError("a table can't hold this path; rename the file")
    try:
        with open(f"{directory}/{path}", "rb") as file:  # noqa: PTH123  Creating a `Path` is slow.
            leading_bytes = file.read(SIGNATURE_BYTES)
            file.seek(0)
            if is_dicom := has_dicom_signature(leading_bytes):
                from common.datasets.dicom_labels import read_dicom_labels

                labels, instance_uid = read_dicom_labels(file)
            elif has_image_signature(leading_bytes):
                labels, instance_uid = {}, ""
            else:
                raise InputError(UNKNOWN_FORMAT_MESSAGE)
            identity = instance_uid or _hash_sample(file)
    except OSError as error:
        raise InputError(error.strerror or str(error)) from error
    path_labels = pattern.match(path) if pattern else None
    patient = (path_labels or {}).get("patient", "")  # An ID such as `SEG-01` marks no mask.
    stem = remove_suffix(path.rpartition("/")[2])
    if not is_dicom and MASK_NAME.search(stem.replace(patient, "")):
        raise InputError("it is named like a mask, and --mask-pattern doesn't select it")
    if not is_dicom and path_labels is None:
        raise InputError(
            "the path doesn't match --pattern" if pattern else "not DICOM, so it needs --pattern"
        )
    return ExportFile(path, identity, is_dicom, labels, path_labels or {})


def _hash_sample(file: BinaryIO) -> bytes:
    size = file.seek(0, os.SEEK_END)
    file.seek(size // 2)
    return hashlib.sha256(str(size).encode() + file.read(SAMPLE_BYTES)).digest()
