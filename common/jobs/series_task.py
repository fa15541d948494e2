"""The task that registers all visits of one eye, and writes the files that describe the eye."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from common.datasets.visits import Visit
from common.filesystem import (
    TEMPORARY_PREFIX,
    atomic_output_directory,
    atomic_output_file,
    recover_directory,
    translate_os_errors,
    write_json,
)
from common.io.encoding import write_image
from common.jobs.batch_job import BatchJob
from common.jobs.executors import WorkerCrashError
from common.jobs.input_file import compute_hash
from common.jobs.result_cache import ResultCacheEntry
from common.jobs.series_registration import SeriesRegistration
from common.jobs.task import Records

SERIES_FILENAME = "series.json"
SHARED_REGION_FILENAME = "shared.png"
EYE_FILES = (SERIES_FILENAME, SHARED_REGION_FILENAME)
# This file holds the index of the visit in progress, which identifies it after a worker crash.
CURRENT_VISIT_PATH = Path(f"{TEMPORARY_PREFIX}visit", "index")


@dataclass(frozen=True)
class EyeTask:
    """The registration of one eye's visits. It implements `Task`.

    One worker processes the whole eye, so that the reference is read and preprocessed once.
    `reference_name` is the directory of the reference that an earlier run used, if any.
    `crashed_visits` maps the index of each visit on which a worker crashed to the error message.
    """

    job: BatchJob
    directory: Path
    visits: Sequence[Visit]
    entries: Sequence[ResultCacheEntry]
    reference_name: str | None
    crashed_visits: Mapping[int, str] = field(default_factory=dict)

    @property
    def output_paths(self) -> list[Path]:
        return [self.directory / name for name in EYE_FILES]

    @property
    def stored_reference_index(self) -> int | None:
        """The index of the visit that `reference_name` names, or None if there is no such visit."""
        names = [entry.directory.name for entry in self.entries]
        return names.index(self.reference_name) if self.reference_name in names else None

    def bind_entries(self, reference_index: int) -> list[ResultCacheEntry]:
        """Return the entries, with the visit at `reference_index` as their fixed image."""
        reference = self.entries[reference_index]
        cache_key = compute_hash(reference.cache_key, reference.directory.name)
        fixed_input = {"fixed": reference.inputs["moving"]}
        return [
            replace(entry, cache_key=cache_key, inputs={**fixed_input, **entry.inputs})
            for entry in self.entries
        ]

    def load_records(self) -> Records | None:
        reference_index = self.stored_reference_index
        if reference_index is None or any(visit.error_message for visit in self.visits):
            return None
        if self.visits[reference_index].landmarks:  # That is an error in its row.
            return None
        records = {}
        for entry in self.bind_entries(reference_index):
            if not (record := entry.load_record()):
                return None
            records[entry.directory] = record
        with suppress(OSError, ValueError, LookupError, TypeError):  # Missing or damaged.
            series_path, shared_region_path = self.output_paths
            is_current = json.loads(series_path.read_bytes())["key"] == _compute_eye_key(records)
            if is_current and (shared_region_path.exists() or not self.job.write_images):
                return records
        return None

    def __call__(self) -> Records:
        registration = SeriesRegistration(self, self.job.create_worker_registrar())
        with translate_os_errors(self.directory):
            recover_directory(self.directory)
            (self.directory / CURRENT_VISIT_PATH.parent).mkdir(parents=True, exist_ok=True)
        registration.register_visits()
        records = {
            entry.directory: registration.records[index] for index, entry in enumerate(self.entries)
        }
        if registration.registered_indices:
            self._write_summary(registration, records)
        recover_directory(self.directory)
        return records

    def create_retry_task(self, error: WorkerCrashError) -> EyeTask | None:
        """Return a task for the same eye that skips the visit on which the worker crashed."""
        with suppress(OSError, ValueError):
            crashed_index = int((self.directory / CURRENT_VISIT_PATH).read_text())
            if crashed_index not in self.crashed_visits:
                return replace(
                    self, crashed_visits={**self.crashed_visits, crashed_index: str(error)}
                )
        return None

    def write_current_visit(self, index: int) -> None:
        with suppress(OSError):  # On a full disk, the stored results must still be reported.
            (self.directory / CURRENT_VISIT_PATH).write_text(str(index))

    def write_reference(self, index: int) -> None:
        """Record the reference, before any result in its frame is written."""
        with atomic_output_file(self.directory / SERIES_FILENAME) as temporary_path:
            write_json(temporary_path, {"reference": self.entries[index].directory.name})

    def _write_summary(self, registration: SeriesRegistration, records: Records) -> None:
        indices = registration.registered_indices
        has_image = self.job.write_images or (
            self.output_paths[1].exists() and not self.job.overwrite
        )
        with atomic_output_directory(self.directory, replaces=EYE_FILES) as temporary_path:
            if has_image:
                shared_region = registration.load_transform(indices[0]).overlap()
                for index in indices[1:]:
                    shared_region &= registration.load_transform(index).overlap()
                write_image(temporary_path / SHARED_REGION_FILENAME, shared_region)
            summary = {
                "reference": self.entries[registration.reference_index].directory.name,
                "visits": len(self.visits),
                "registered": len(indices),
                "key": _compute_eye_key(records),
            }
            write_json(temporary_path / SERIES_FILENAME, summary)


def read_reference_name(eye_directory: Path) -> str | None:
    """Return the directory name of the reference that `series.json` records, if any."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # Missing, damaged or of format 1.
        return str(json.loads((eye_directory / SERIES_FILENAME).read_bytes())["reference"])
    return None


def _compute_eye_key(records: Records) -> str:
    """Hash every visit's state, on which a refusal and the shared region depend."""
    return compute_hash(
        [(path.name, record.status, record.resume) for path, record in sorted(records.items())]
    )
