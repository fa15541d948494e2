"""Reading a visit's labels from a DICOM header. This module is imported only when one is read."""

from contextlib import suppress
from datetime import date
from typing import BinaryIO

import pydicom
from pydicom import uid
from pydicom.tag import Tag

from common.datasets.laterality import parse_laterality
from common.errors import InputError
from common.io.dates import VALID_YEARS
from common.io.formats.dicom_header import FUNCTIONAL_GROUPS, PIXEL_SIZE_KEYWORDS, get_pixel_size

# In order of precedence: a study can begin before the day on which its image is acquired.
DATE_KEYWORDS = ("AcquisitionDateTime", "AcquisitionDate", "ContentDate", "SeriesDate", "StudyDate")
LATERALITY_KEYWORDS = ("ImageLaterality", "Laterality")
# The parser skips every other element, including the patient's name and birth date.
TAG_BY_KEYWORD = {
    keyword: Tag(keyword)
    for keyword in (
        *("PatientID", "Modality", "SOPInstanceUID", "Rows", "NumberOfFrames"),
        *DATE_KEYWORDS,
        *LATERALITY_KEYWORDS,
        *PIXEL_SIZE_KEYWORDS,
    )
}
TAGS = list(TAG_BY_KEYWORD.values())
NON_FUNDUS_CLASSES: dict[str, str] = {
    uid.OphthalmicTomographyImageStorage: "an OCT cross-section",
    uid.SegmentationStorage: "a segmentation",
}


def read_dicom_labels(file: BinaryIO) -> tuple[dict[str, str], str]:
    """Return the labels that the header has, by column, and its SOP Instance UID.

    Raises `InputError` with the reason if the file can't be a visit.
    """
    try:
        dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True, specific_tags=TAGS)
        return _extract_labels(dataset), _get_text(dataset, "SOPInstanceUID")
    except InputError:
        raise
    except Exception as error:  # A damaged file makes the parser raise nearly any type.
        raise InputError("the DICOM header is cut short or damaged") from error


def _extract_labels(dataset: pydicom.Dataset) -> dict[str, str]:
    if TAG_BY_KEYWORD["Rows"] not in dataset:
        raise InputError("the DICOM file holds no image, or is cut short")
    if description := NON_FUNDUS_CLASSES.get(_get_text(dataset, "SOPClassUID")):
        raise InputError(f"the DICOM file is {description}")
    if (frame_count := int(_get_text(dataset, "NumberOfFrames") or 1)) > 1:
        raise InputError(f"the DICOM file has {frame_count} frames, expected one")
    pixel_size = get_pixel_size(dataset)
    labels = {
        "patient": _get_text(dataset, "PatientID"),
        "laterality": _get_laterality(dataset),
        "date": _get_date(dataset),
        "modality": _get_text(dataset, "Modality"),
        "mm_per_px": str(pixel_size.mm_per_px) if pixel_size else "",
    }
    return {name: text for name, text in labels.items() if text}


def _get_text(dataset: pydicom.Dataset, keyword: str) -> str:
    """Return an element's text. Decoding ASCII directly is ten times as fast as pydicom."""
    element = dataset.get_item(TAG_BY_KEYWORD[keyword])
    value = element.value if element is not None else None
    if isinstance(value, bytes):
        is_plain = value.isascii() and b"\x1b" not in value  # ESC switches the character set.
        value = value.decode() if is_plain else dataset[keyword].value
    return str(value or "").strip("\0 ")


def _get_laterality(dataset: pydicom.Dataset) -> str:
    terms = {_get_text(dataset, keyword) for keyword in LATERALITY_KEYWORDS} - {""} or {
        str(item.get("FrameLaterality", ""))
        for keyword in FUNCTIONAL_GROUPS
        for group in dataset.get(keyword) or ()
        for item in group.get("FrameAnatomySequence") or ()
    }
    lateralities = {laterality for term in terms if (laterality := parse_laterality(term))}
    if len(lateralities) > 1:
        raise InputError("contradiction: the DICOM header has both R and L as laterality")
    return next(iter(lateralities), "")


def _get_date(dataset: pydicom.Dataset) -> str:
    for keyword in DATE_KEYWORDS:
        # Before DICOM 3.0, a date was written as 2024.01.31.
        text = _get_text(dataset, keyword).replace(".", "").replace("-", "")[: len("YYYYMMDD")]
        with suppress(ValueError):
            if text and (value := date.fromisoformat(text)).year in VALID_YEARS:
                return value.isoformat()
    return ""
