"""Generate a small cohort with growing lesions from the bundled photograph.

Usage: python examples/make_cohort.py DIRECTORY

Each visit is a DICOM file with a mask beside it, at its own position and magnification. The true
growth is printed, for comparison with `measure`. docs/study.md walks through the rest.
"""

import argparse
from datetime import date
from pathlib import Path

import cv2
import numpy as np
import pydicom
from pydicom import uid

import sdrn
from common.datasets.demo import DEMO_IMAGE_PATH

SIDE_PX = 900
MM_PER_PX = 0.0145  # at the first visit; the files don't record the later changes of magnification
DATES = (date(2021, 3, 15), date(2022, 2, 28), date(2023, 4, 3), date(2024, 3, 11))
GROWTH_BY_EYE = {("P01", "L"): 1.5, ("P01", "R"): 0.8, ("P02", "L"): 2.4}  # mm² a year
INITIAL_AREA_MM2 = 2.5
ATROPHY_COLOR = (240, 190, 120)


def draw_atrophy(area_mm2, lobe_phase):
    """Return a mask of a lobed lesion at the macula, in the first visit's frame."""
    y, x = np.mgrid[:SIDE_PX, :SIDE_PX] - 0.5 * SIDE_PX
    angle = np.arctan2(y, x)
    radius = np.hypot(x, y) / (1 + 0.18 * np.sin(3 * angle + lobe_phase) + 0.07 * np.cos(5 * angle))
    return (radius <= np.sort(radius, axis=None)[round(area_mm2 / MM_PER_PX**2)]).astype(np.float32)


def write_dicom(path, pixels, patient, laterality, day):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.Modality, dataset.PatientID, dataset.ImageLaterality = "OP", patient, laterality
    dataset.AcquisitionDate = f"{day:%Y%m%d}"
    dataset.PixelSpacing = [MM_PER_PX, MM_PER_PX]
    dataset.set_pixel_data(np.ascontiguousarray(pixels), "RGB", 8)
    dataset.save_as(path, enforce_file_format=True)


def write_cohort(directory):
    rng = np.random.default_rng(0)
    photograph = cv2.resize(
        sdrn.read_image(DEMO_IMAGE_PATH), (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA
    )
    for (patient, laterality), growth in GROWTH_BY_EYE.items():
        (directory / patient).mkdir(parents=True, exist_ok=True)
        retina = photograph if laterality == "L" else photograph[:, ::-1]
        lobe_phase = rng.uniform(0, 2 * np.pi)
        for day in DATES:
            area_mm2 = INITIAL_AREA_MM2 + growth * (day - DATES[0]).days / 365.25
            mask = draw_atrophy(area_mm2, lobe_phase)
            opacity = 0.7 * cv2.GaussianBlur(mask, (0, 0), 1.5)[..., None]
            image = (retina * (1 - opacity) + opacity * ATROPHY_COLOR).astype(np.uint8)
            if day != DATES[0]:
                center = SIDE_PX / 2 + rng.uniform(-200, 200, 2)
                motion = cv2.getRotationMatrix2D(
                    center, rng.uniform(-5, 5), rng.uniform(0.92, 1.08)
                )
                image, mask = (cv2.warpAffine(item, motion, mask.shape) for item in (image, mask))
            stem = directory / patient / f"{laterality}_{day}"
            write_dicom(f"{stem}.dcm", image, patient, laterality, day)
            cv2.imwrite(f"{stem}_mask.png", np.uint8(mask > 0.5) * 255)
        print(f"{patient} {laterality}: {growth} mm2 a year")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory to write the export to")
    write_cohort(parser.parse_args().directory)
