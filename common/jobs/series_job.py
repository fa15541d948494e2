"""The job that `series` and `measure` share."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from common.datasets.visits import Visit
from common.jobs.batch_job import BatchJob
from common.jobs.fellow_eye import create_fellow_eye_tasks
from common.jobs.manifest import JobManifest
from common.jobs.series_plan import create_eye_tasks
from common.jobs.series_task import EyeTask, read_reference_name
from common.jobs.summary import SummaryRow
from common.jobs.task import Records
from common.types import Row


@dataclass(frozen=True)
class SeriesJob:
    """A job with a task for each eye. Creating it assigns the directories, and writes nothing."""

    job: BatchJob
    manifest: JobManifest
    tasks: Sequence[EyeTask]

    @classmethod
    def create(cls, job: BatchJob, eyes: Sequence[Sequence[Visit]]) -> Self:
        manifest = JobManifest(job.output_directory, job.source_path, overwrite=job.overwrite)
        return cls(job, manifest, create_eye_tasks(job, manifest, eyes))

    def run(
        self,
        workers: int | None,
        scheduler: str | None,
        process_records: Callable[[Executor, Records], None] | None = None,
    ) -> Records:
        create_followup_tasks = partial(create_fellow_eye_tasks, self.tasks)
        return self.job.run(
            self.manifest, self.tasks, workers, scheduler, create_followup_tasks, process_records
        )

    def write_summary(
        self,
        command: str,
        records: Records,
        pictures: Mapping[Path, Mapping[str, str]] | None = None,
    ) -> list[Row]:
        """Write the table and the report. `pictures` has `SummaryRow.pictures` by directory."""
        references = {
            task.directory / name
            for task in self.tasks
            if (name := read_reference_name(task.directory))
        }
        rows = [
            SummaryRow(
                {"eye": visit.eye, "image": visit.image, "date": visit.date},
                visit.other_cells,
                entry,
                visit.table_line,
                entry.directory in references,
                (pictures or {}).get(entry.directory),
            )
            for task in self.tasks
            for visit, entry in zip(task.visits, task.entries, strict=True)
        ]
        return self.job.write_summary(command, rows, records)
