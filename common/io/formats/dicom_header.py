"""DICOM attributes that are read without the pixel data."""

import pydicom
from pydicom import uid

from common.io.pixel_size import PixelSize

# Their scale varies across the image, so no single pixel size describes them.
WIDE_FIELD_CLASSES = (
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
)
FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
# What `get_pixel_size` reads, for the `specific_tags` of `pydicom.dcmread`.
PIXEL_SIZE_KEYWORDS = ("SOPClassUID", "PixelSpacing", *FUNCTIONAL_GROUPS)


def get_pixel_size(dataset: pydicom.Dataset) -> PixelSize | None:
    """Return the Pixel Spacing, or None if it is absent, invalid or of a wide-field class.

    Imager Pixel Spacing is ignored, because it is measured on the sensor and not on the retina.
    """
    if dataset.get("SOPClassUID") in WIDE_FIELD_CLASSES:
        return None
    pixel_measures = (
        item
        for keyword in FUNCTIONAL_GROUPS
        for group in dataset.get(keyword) or ()
        for item in group.get("PixelMeasuresSequence") or ()
    )
    for item in (dataset, *pixel_measures):
        try:
            row_spacing, column_spacing = map(float, item.PixelSpacing)
        except AttributeError, TypeError, ValueError:
            continue
        return PixelSize.from_mm(column_spacing, row_spacing)
    return None
