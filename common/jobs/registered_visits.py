"""Reading the registered visits of one eye from the output of a series."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.geometry.transform import Transform
from common.io.review import REVIEW_FILENAME
from common.io.tables import read_table
from common.jobs.manifest import JobManifest
from common.jobs.series_task import read_reference_name
from common.jobs.summary import MEASUREMENT_COLUMN, TABLE_FILENAME
from common.jobs.verdicts import Review, find_exclusion, read_job_review
from common.log import logger
from common.report.result_files import REGISTERED_FILENAMES, TRANSFORM_FILENAME
from common.report.result_record import read_result_record
from common.types import Array

# Of the reference's retina. A smaller shared region means that the visits show different fields.
MIN_SHARED_FRACTION = 0.25


@dataclass(frozen=True)
class RegisteredVisit:
    directory: Path
    caption: str
    acquisition: tuple[str, str]  # The modality and the field.
    is_rejected: bool

    @cached_property
    def overlap(self) -> Array:
        return Transform.load(self.directory / TRANSFORM_FILENAME).overlap()

    def find_image(self) -> Path:
        for name in REGISTERED_FILENAMES:
            if (self.directory / name).is_file():
                return self.directory / name
        raise InputError(
            f"{self.directory}: the registered image is missing; run series without --no-images"
        )


def read_comparable_visits(directory: Path) -> list[RegisteredVisit]:
    """Return two or more registered visits of the one eye in `directory`, in date order.

    They are not rejected, and have the reference's modality and field if two of them do.
    """
    all_visits = _read_eye_visits(directory)
    visits = [visit for visit in all_visits if not visit.is_rejected]
    rejected_count = len(all_visits) - len(visits)
    if len(visits) < 2:
        raise InputError(
            f"{directory}: expected two or more registered visits, got {len(visits)}"
            + (f" and {rejected_count} that the review rejects" if rejected_count else "")
        )
    if rejected_count:
        logger.info(f"Rejected visits left out: {rejected_count}.")
    acquisition = _get_reference(all_visits).acquisition
    selected = [visit for visit in visits if visit.acquisition == acquisition]
    if not 1 < len(selected) < len(visits):
        return visits
    logger.info(f"Images of another modality or field left out: {len(visits) - len(selected)}.")
    return selected


def compute_shared_mask(visits: Sequence[RegisteredVisit]) -> Array:
    """Return the retina that all `visits` show or, if that is too little, the reference's."""
    reference_mask = _get_reference(visits).overlap
    shared_mask = reference_mask.copy()
    for visit in visits:
        if visit.overlap.shape != shared_mask.shape:
            raise InputError(f"{visit.directory}: registered to another image; run series again")
        shared_mask &= visit.overlap
    is_sufficient = np.count_nonzero(shared_mask) >= MIN_SHARED_FRACTION * np.count_nonzero(
        reference_mask
    )
    return shared_mask if is_sufficient else reference_mask


def _read_eye_visits(directory: Path) -> list[RegisteredVisit]:
    resolved = directory.resolve()
    job_directory = resolved if (resolved / TABLE_FILENAME).is_file() else resolved.parent
    table_path, review_path = job_directory / TABLE_FILENAME, job_directory / REVIEW_FILENAME
    if not (resolved.is_dir() and table_path.is_file()):
        raise InputError(f"{directory}: expected the output of series, or an eye's directory in it")
    table = read_table(table_path, ("eye", "date", "status", "folder"))
    review = Review()
    if review_path.exists():
        manifest = JobManifest(job_directory, table_path, overwrite=False)
        review = read_job_review(review_path, manifest)
    columns = ("folder", "status", "date", "modality", "field", MEASUREMENT_COLUMN)
    visits_by_eye: dict[Path, list[RegisteredVisit]] = {}
    for name, status, date, modality, field, measurement in zip(
        *map(table.get_column, columns), strict=True
    ):
        eye_directory = (job_directory / name).parent
        if resolved not in (job_directory, eye_directory) or status in ("refused", "error"):
            continue
        visits = visits_by_eye.setdefault(eye_directory, [])
        caption = date or f"Visit {len(visits) + 1}"
        caption += "" if status == "registered" else f" ({status})"
        exclusion = find_exclusion(
            name, review, lambda name: read_result_record(job_directory / name)
        )
        acquisition = modality.casefold(), field.casefold()
        is_rejected = "rejected" in (measurement, exclusion)
        visits.append(RegisteredVisit(job_directory / name, caption, acquisition, is_rejected))
    if len(visits_by_eye) > 1:
        raise InputError(
            f"{directory}: the series has {len(visits_by_eye)} eyes; pass the directory of one, "
            f"such as {directory / next(iter(visits_by_eye)).name}"
        )
    return next(iter(visits_by_eye.values()), [])


def _get_reference(visits: Sequence[RegisteredVisit]) -> RegisteredVisit:
    name = read_reference_name(visits[0].directory.parent)
    return next((visit for visit in visits if visit.directory.name == name), visits[0])
