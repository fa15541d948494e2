"""Detecting mislabelled visits, which are refused yet match the patient's other (fellow) eye."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from common.datasets.visits import Visit, normalize_eye_name
from common.errors import InputError, RegistrationError
from common.filesystem import atomic_output_file, write_json
from common.jobs.batch_job import BatchJob
from common.jobs.executors import WorkerCrashError
from common.jobs.input_file import compute_hash
from common.jobs.reference_selection import remove_refinement
from common.jobs.result_cache import ResultCacheEntry
from common.jobs.series_task import EyeTask, read_reference_name
from common.jobs.task import Records
from common.report.result_record import RECORD_FILENAME, ResultRecord

MAX_COMPARISONS = 3  # For each image, so that the time stays linear in the number of visits.
VISIT_PREFIX = "probably mislabelled: it matches the patient's other eye; against this eye, "
REFERENCE_PREFIX = (
    "the reference is probably mislabelled: it matches the patient's other eye; against it, "
)


@dataclass(frozen=True)
class FellowEyeTask:
    """The comparison of one refused visit with the fellow eye. It implements `Task`.

    `comparisons` has a prefix for the refusal's reason, and the fixed and moving image whose match
    justifies it. `key` is a hash of those images, which lets a rerun skip the comparisons.
    """

    job: BatchJob
    entry: ResultCacheEntry
    refusal: ResultRecord
    comparisons: Sequence[tuple[str, Path, Path]]
    key: str

    @property
    def entries(self) -> list[ResultCacheEntry]:
        return [self.entry]

    @property
    def output_paths(self) -> list[Path]:
        return []

    def load_records(self) -> Records | None:
        is_current = (self.refusal.fellow_eye_key or "") == self.key
        return {self.entry.directory: self.refusal} if is_current else None

    def __call__(self) -> Records:
        reason = (self.refusal.reason or "").removeprefix(VISIT_PREFIX)
        reason = self._find_prefix() + reason.removeprefix(REFERENCE_PREFIX)
        record = replace(self.refusal, reason=reason, fellow_eye_key=self.key or None)
        # If the record can't be stored, the next run repeats the comparisons.
        with (
            suppress(InputError),
            atomic_output_file(self.entry.directory / RECORD_FILENAME) as temporary_path,
        ):
            write_json(temporary_path, record.to_dict())
        return {self.entry.directory: record}

    def create_retry_task(self, error: WorkerCrashError) -> None:
        return None

    def _find_prefix(self) -> str:
        registrar = remove_refinement(self.job.create_worker_registrar())
        for prefix, fixed, moving in self.comparisons:
            with suppress(RegistrationError):
                registrar.register(registrar.load_image(fixed), registrar.load_image(moving))
                return prefix
        return ""


def create_fellow_eye_tasks(eye_tasks: Sequence[EyeTask], records: Records) -> list[FellowEyeTask]:
    """Return a task for each refused visit whose comparison is missing or outdated."""
    registered_by_patient: dict[str, list[tuple[Visit, str]]] = defaultdict(list)
    for eye_task in eye_tasks:
        for visit, entry in zip(eye_task.visits, eye_task.entries, strict=True):
            record = records[entry.directory]
            if (patient := _get_patient_key(visit)) and record.status == "registered":
                registered_by_patient[patient].append((visit, _get_content_hash(record)))
    tasks = (
        task
        for eye_task in eye_tasks
        for task in _create_tasks_for_eye(eye_task, records, registered_by_patient)
    )
    return [task for task in tasks if not task.load_records()]


def _create_tasks_for_eye(
    eye_task: EyeTask, records: Records, registered_by_patient: dict[str, list[tuple[Visit, str]]]
) -> Iterator[FellowEyeTask]:
    statuses = [records[entry.directory].status for entry in eye_task.entries]
    if "refused" not in statuses:
        return
    reference_name = read_reference_name(eye_task.directory)
    reference_index = replace(eye_task, reference_name=reference_name).stored_reference_index
    if reference_index is None:
        return
    # A reference that no visit has matched may itself be the mislabelled image.
    is_reference_suspect = statuses.count("registered") == 1
    for visit, entry in zip(eye_task.visits, eye_task.bind_entries(reference_index), strict=True):
        if (record := records[entry.directory]).status != "refused":
            continue
        suspects = {VISIT_PREFIX: visit}
        if is_reference_suspect:
            suspects[REFERENCE_PREFIX] = eye_task.visits[reference_index]
        comparisons, hashes = [], []
        for prefix, suspect in suspects.items():
            candidates = registered_by_patient.get(_get_patient_key(suspect), [])
            for fellow, content_hash in _select_fellow_visits(suspect, candidates):
                if fellow.path and suspect.path:
                    comparisons.append((prefix, fellow.path, suspect.path))
                    hashes.append((prefix, content_hash))
        key = compute_hash(hashes) if hashes else ""
        yield FellowEyeTask(eye_task.job, entry, record, comparisons, key)


def _select_fellow_visits(
    visit: Visit, candidates: Sequence[tuple[Visit, str]]
) -> list[tuple[Visit, str]]:
    """Return the fellow eye's visits that are most likely to match `visit`, with their hashes."""
    fellows = [
        (other, content_hash)
        for other, content_hash in candidates
        if other.eye != visit.eye
        and not (visit.laterality and other.laterality == visit.laterality)
    ]
    return sorted(fellows, key=lambda item: visit.compare_acquisition(item[0]))[:MAX_COMPARISONS]


def _get_patient_key(visit: Visit) -> str:
    return normalize_eye_name(visit.get_cell("patient"))


def _get_content_hash(record: ResultRecord) -> str:
    return record.resume.input_hashes.get("moving", "") if record.resume else ""
