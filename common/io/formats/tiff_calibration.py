"""The pixel size of a TIFF, from OME-XML, ImageJ's unit or the resolution tags."""

from typing import Any
from xml.etree import ElementTree

import tifffile
from tifffile import RESUNIT

from common.io.pixel_size import MM_PER_INCH, PixelSize

# ImageJ escapes the micro sign, and its users also type the Greek letter or a word.
MICROMETER_NAMES = ("µm", "μm", r"\u00b5m", "um", "micron", "microns", "micrometer", "micrometre")
MM_PER_UNIT = {"nm": 1e-6, "mm": 1, "cm": 10, "m": 1000} | dict.fromkeys(MICROMETER_NAMES, 1e-3)
MM_PER_RESOLUTION_UNIT = {
    RESUNIT.INCH: MM_PER_INCH,
    RESUNIT.CENTIMETER: 10,
    RESUNIT.MILLIMETER: 1,
    RESUNIT.MICROMETER: 1e-3,
}


def get_pixel_size(tiff: tifffile.TiffFile, page: Any) -> PixelSize | None:
    """Return the calibration of `page`. Invalid metadata gives None, as the pixels are usable."""
    try:
        return _get_ome_pixel_size(tiff) or _get_tag_pixel_size(tiff, page)
    except ElementTree.ParseError, LookupError, TypeError, ValueError, ZeroDivisionError:
        return None


def _get_ome_pixel_size(tiff: tifffile.TiffFile) -> PixelSize | None:
    if not tiff.ome_metadata:
        return None
    element = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels[@PhysicalSizeX]")
    if element is None:
        return None
    x, y = (
        float(element.attrib[key]) * MM_PER_UNIT[element.get(f"{key}Unit", "µm")]
        for key in ("PhysicalSizeX", "PhysicalSizeY")
    )
    return PixelSize.from_mm(x, y)


def _get_tag_pixel_size(tiff: tifffile.TiffFile, page: Any) -> PixelSize | None:
    fractions = (page.tags[name].value for name in ("XResolution", "YResolution"))
    x, y = (denominator / numerator for numerator, denominator in fractions)  # units per px
    imagej_unit = str((tiff.imagej_metadata or {}).get("unit")).lower()
    if unit_mm := MM_PER_UNIT.get(imagej_unit):
        return PixelSize.from_mm(x * unit_mm, y * unit_mm)
    unit_inches = MM_PER_RESOLUTION_UNIT[page.resolutionunit] / MM_PER_INCH
    return PixelSize.from_dpi(1 / (x * unit_inches), 1 / (y * unit_inches))
