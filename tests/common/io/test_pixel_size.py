import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from pydicom import uid

import sdrn
from common.io.encoding import write_image
from common.io.formats.dicom_header import PIXEL_SIZE_KEYWORDS, get_pixel_size
from common.io.pixel_size import PixelSize
from common.io.source_image import SourceImage

GRAY = np.zeros((40, 50), np.uint8)


def write_dicom(path, pixels=GRAY, **attributes):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(pixels, "RGB" if pixels.ndim == 3 else "MONOCHROME2", 8)
    dataset.update(attributes)
    dataset.save_as(path, enforce_file_format=True)


def make_functional_groups(spacing):
    group, measures = pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing = spacing
    group.PixelMeasuresSequence = [measures]
    return [group]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (1000, 2000), "resolutionunit": "centimeter"}, (0.01, 0.005)),
        ({"resolution": (2540, 2540), "resolutionunit": "inch"}, (0.01, 0.01)),
        ({"resolution": (0.25, 0.25), "imagej": True, "metadata": {"unit": "um"}}, (0.004, 0.004)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 6, "PhysicalSizeY": 7}}, (0.006, 0.007)),
        (
            {"resolution": (100, 200), "resolutionunit": 4, "extratags": [(274, "H", 1, 6)]},
            (0.005, 0.01),
        ),
        *[({"resolution": (dpi, dpi)}, None) for dpi in (0, 1, 72, 96, 150, 300, 600)],
        ({"resolution": (118, 118), "resolutionunit": "centimeter"}, None),
        ({"resolution": (900, 900), "resolutionunit": "none"}, None),
        ({}, None),
    ],
)
def test_tiff_calibration_is_read(tmp_path, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", GRAY, **options)
    assert SourceImage(tmp_path / "a.tif").pixel_size == pytest.approx(expected)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"PixelSpacing": [0.01, 0.02]}, (0.02, 0.01)),
        ({"SharedFunctionalGroupsSequence": make_functional_groups([0.01, 0.02])}, (0.02, 0.01)),
        ({"PixelSpacing": [1, 1]}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": ""}, None),
        ({"ImagerPixelSpacing": [0.01, 0.01]}, None),
        ({"PixelSpacing": [0.01, 0.01], "SOPClassUID": "1.2.840.10008.5.1.4.1.1.77.1.5.5"}, None),
    ],
)
def test_dicom_calibration_is_read_from_header_alone(tmp_path, attributes, expected):
    write_dicom(tmp_path / "a.dcm", **attributes)
    header = pydicom.dcmread(tmp_path / "a.dcm", specific_tags=PIXEL_SIZE_KEYWORDS)
    assert get_pixel_size(header) == SourceImage(tmp_path / "a.dcm").pixel_size == expected


def test_written_pixel_size_is_read_by_other_libraries(tmp_path):
    for name in ("a.png", "a.tif"):
        write_image(tmp_path / name, GRAY, PixelSize(0.01, 0.02))
        assert SourceImage(tmp_path / name).pixel_size == pytest.approx((0.01, 0.02))
    assert Image.open(tmp_path / "a.png").info["dpi"] == pytest.approx((2540, 1270))
    assert sitk.ReadImage(tmp_path / "a.tif").GetSpacing() == pytest.approx((0.01, 0.02))


def test_results_carry_fixed_calibration_orientation_and_no_identity(known_pair, tmp_path):
    fixed, moving = tmp_path / "fixed.dcm", tmp_path / "moving.tif"
    write_dicom(fixed, known_pair[0], PixelSpacing=[0.0125, 0.0125], PatientName="Surname")
    rotated = np.rot90(known_pair[1])
    tifffile.imwrite(moving, rotated, resolution=(5080, 5080), extratags=[(274, "H", 1, 6)])
    (tmp_path / "pairs.csv").write_text("pair,fixed,moving\nrow,fixed.dcm,moving.tif\n")
    sdrn.register(fixed, moving, tmp_path / "single", global_only=True)
    sdrn.batch(tmp_path / "pairs.csv", tmp_path / "job", global_only=True, workers=1)
    for directory in (tmp_path / "single", tmp_path / "job/row"):
        assert json.loads((directory / "result.json").read_text())["mm_per_px"] == 0.0125
        assert Image.open(directory / "registered.png").info == {"dpi": pytest.approx((2032, 2032))}
        assert not any(b"Surname" in path.read_bytes() for path in directory.iterdir())
        transform = sdrn.Transform.load(directory / "transform.npz")
        assert (transform.fixed.orientation, transform.moving.orientation) == (1, 6)
