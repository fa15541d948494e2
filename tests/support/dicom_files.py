"""Small DICOM files with a camera's header."""

import numpy as np
import pydicom
from pydicom import uid


def write_dicom_visit(path, **attributes):
    """Write a valid 8 x 8 image. An attribute that is None is omitted."""
    dataset = pydicom.Dataset()
    defaults = {
        "SOPClassUID": uid.OphthalmicPhotography8BitImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "Doe^Jane",
        "PatientBirthDate": "19470203",
        "PatientID": "007",
        "ImageLaterality": "R",
        "AcquisitionDateTime": "20240131103000",
        "StudyDate": "20240130",
        "Modality": "OP",
    }
    dataset.set_pixel_data(np.eye(8, dtype=np.uint8), "MONOCHROME2", 8)
    for keyword, value in (defaults | attributes).items():
        if value is not None:
            setattr(dataset, keyword, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
