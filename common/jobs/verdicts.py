"""Applying the verdicts of a review to the results of a series."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from common.io.review import Verdict, read_review
from common.jobs.manifest import JobManifest, join_directory
from common.jobs.result_cache import compute_result_id
from common.jobs.task import Records
from common.report.result_files import TRANSFORM_FILENAME
from common.report.result_record import ResultRecord, read_result_record


@dataclass(frozen=True)
class Review:
    """The verdicts of a job's visits. The keys are directories, relative to the job's output.

    `result_ids` has the result that each `accept` judged, or "" if that has been replaced. A visit
    that had no result yet is absent until `bind_review`.
    """

    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    result_ids: dict[str, str] = field(default_factory=dict)


def read_job_review(path: Path, manifest: JobManifest) -> Review:
    """Read the review before the job runs. It may also name visits that have left the table."""
    directories = [
        join_directory(parent, name)
        for parent, owners in manifest.owners.items()
        for name, owner in owners.items()
        if owner.paths_hash  # An eye has no paths.
    ]
    review = Review(read_review(path, directories))
    for name, verdict in review.verdicts.items():
        directory = manifest.output_directory / name
        transform_path = directory / TRANSFORM_FILENAME
        if verdict != "accept" or not transform_path.exists():
            continue
        is_judged = transform_path.stat().st_mtime <= path.stat().st_mtime
        if is_judged and (record := read_result_record(directory)):
            review.result_ids[name] = compute_result_id(record)
        else:  # The same result may have been written again.
            review.result_ids[name] = manifest.acceptances.get(name, "")
    return review


def bind_review(review: Review, records: Records, manifest: JobManifest) -> None:
    """Tie the acceptances of visits that had no result to their first one, and store them all."""
    for name, verdict in review.verdicts.items():
        if verdict == "accept" and (record := records.get(manifest.output_directory / name)):
            review.result_ids.setdefault(name, compute_result_id(record))
    manifest.save_acceptances(review.result_ids)


def find_exclusion(
    directory: str,
    review: Review,
    get_record: Callable[[str], ResultRecord | None],
) -> Literal["rejected", "unverified"] | None:
    """Return why the visit in the relative `directory` must not be used, or None if it may be.

    A visit without a verdict follows the visit through which its transform was composed. The
    acceptance of another result is no verdict, but a rejection stays.
    """
    visited = set()
    while directory not in visited:
        visited.add(directory)
        record = get_record(directory)
        if review.verdicts.get(directory) == "reject":
            return "rejected"
        if not record or review.result_ids.get(directory) == compute_result_id(record):
            break
        if record.status == "unverified":
            return "unverified"
        if record.via:
            directory = str(PurePosixPath(directory).with_name(record.via))
    return None
