"""Assigning the directories of a series, and finding the reference that each eye already has."""

from collections import Counter
from collections.abc import Sequence

from common.datasets.visits import Visit, normalize_eye_name
from common.jobs.batch_job import BatchJob
from common.jobs.directory_names import Claim, Owner, sanitize_filename
from common.jobs.input_file import InputFile, compute_hash, compute_paths_hash, get_landmarks_input
from common.jobs.manifest import JobManifest, join_directory
from common.jobs.series_task import EYE_FILES, EyeTask, read_reference_name
from common.log import logger
from common.progress import create_progress_bar
from common.report.result_files import TRANSFORM_FILENAME
from common.report.result_record import read_result_record


def create_eye_tasks(
    job: BatchJob, manifest: JobManifest, eyes: Sequence[Sequence[Visit]]
) -> list[EyeTask]:
    """Return a task for each eye, in the directories that `manifest` assigns to it."""
    claims_by_eye = [
        _create_visit_claims(manifest, visits)
        for visits in create_progress_bar(eyes, "listing eyes")
    ]
    manifest.identify_job([claim for claims in claims_by_eye for claim in claims])
    if job.source_path == eyes[0][0].path:
        directories = [""]  # A list of images has no eye to name a directory after.
        _release_replaced_stems(manifest, claims_by_eye[0])
    else:
        eye_claims = [
            Claim(
                Owner(compute_hash(normalize_eye_name(visits[0].eye)), ""),
                visits[0].eye,
                [name.partition("/")[0] for claim in claims for name in claim.format_1_names],
            )
            for visits, claims in zip(eyes, claims_by_eye, strict=True)
        ]
        directories = manifest.assign_directories("", eye_claims)
    return [
        _create_eye_task(job, manifest, *values)
        for values in zip(directories, eyes, claims_by_eye, strict=True)
    ]


def _create_visit_claims(manifest: JobManifest, visits: Sequence[Visit]) -> list[Claim]:
    """Return the claims, whose `format_1_names` are relative to the output directory."""
    # Format 1 hashed each visit's path with its reference's, and the reference's with itself.
    references = [
        visit.path for visit in visits if manifest.find_format_1_directories(visit.path, visit.path)
    ]
    return [
        Claim(
            Owner("", compute_paths_hash(visit.path)),
            visit.path.stem if visit.path else "",
            [
                directory
                for reference in references
                for directory in manifest.find_format_1_directories(reference, visit.path)
            ],
        )
        for visit in visits
    ]


def _release_replaced_stems(manifest: JobManifest, claims: Sequence[Claim]) -> None:
    """Release each directory whose image has left the list, if a new image has its stem.

    The files in it are then foreign, so replacing them needs `overwrite`.
    """
    owners = manifest.owners[""]
    listed_owners, stored_owners = {claim.owner for claim in claims}, set(owners.values())
    format_1_names = {name for claim in claims for name in claim.format_1_names}
    for claim in claims:
        name = sanitize_filename(claim.stem)
        is_new = claim.owner not in stored_owners and not claim.format_1_names
        if is_new and owners.get(name) not in listed_owners and name not in format_1_names:
            owners.pop(name, None)


def _create_eye_task(
    job: BatchJob,
    manifest: JobManifest,
    directory: str,
    visits: Sequence[Visit],
    claims: Sequence[Claim],
) -> EyeTask:
    reference_name = None if job.overwrite else _find_reference(manifest, directory, visits)
    local_claims = [
        claim._replace(format_1_names=_select_names(claim.format_1_names, directory))
        for claim in claims
    ]
    names = manifest.assign_directories(directory, local_claims, EYE_FILES)
    entries = [
        job.create_entry(
            join_directory(directory, name),
            {
                "moving": InputFile(visit.path, visit.image),
                **get_landmarks_input(visit.landmarks, visit.other_cells),
            },
        )
        for name, visit in zip(names, visits, strict=True)
    ]
    for name, visit in zip(names, visits, strict=True):
        if visit.is_marked_reference and reference_name not in (None, name):
            logger.warning(
                f"{directory}: the reference stays {reference_name}, as in the earlier run; pass "
                f"--overwrite to register every visit to {name}"
            )
    return EyeTask(job, job.output_directory / directory, visits, entries, reference_name)


def _select_names(directories: Sequence[str], parent: str) -> list[str]:
    """Return the names of those `directories` that are directly inside `parent`."""
    parts = (directory.rpartition("/") for directory in directories)
    return [name for directory_parent, _, name in parts if directory_parent == parent]


def _find_reference(manifest: JobManifest, directory: str, visits: Sequence[Visit]) -> str | None:
    """Return the directory name of the eye's stored reference, or None if it has none.

    The name is "" if there are results whose reference can't be identified among `visits`.
    """
    eye_directory = manifest.output_directory / directory
    if (reference_name := read_reference_name(eye_directory)) is not None:
        return reference_name
    owners = manifest.owners[directory]
    registered_names = [
        name for name in owners if (eye_directory / name / TRANSFORM_FILENAME).exists()
    ]
    if not registered_names:
        return None
    votes: Counter[str] = Counter()
    for name in registered_names:
        # The reference is not compared with itself.
        if (record := read_result_record(eye_directory / name)) and (
            "vessel_agreement" not in record.metrics
        ):
            votes[name] = 0
    # Format 1 may have left former references behind. The last one has the most visits.
    for reference in visits:
        own_directories = manifest.find_format_1_directories(reference.path, reference.path)
        for name in _select_names(own_directories, directory):
            votes[name] = sum(
                bool(manifest.find_format_1_directories(reference.path, visit.path))
                for visit in visits
            )
    return votes.most_common(1)[0][0] if votes else ""
