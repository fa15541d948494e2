"""The interface between a job and its units of work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from common.jobs.executors import WorkerCrashError
from common.jobs.result_cache import ResultCacheEntry
from common.report.result_record import ResultRecord

Records = dict[Path, ResultRecord]  # The key is the entry's directory.


class Task(Protocol):
    """The unit of work that is sent to one worker."""

    @property
    def entries(self) -> Sequence[ResultCacheEntry]:
        """One entry for each row that the task computes."""

    @property
    def output_paths(self) -> Sequence[Path]:
        """The files that the task writes outside its entries' directories."""

    def load_records(self) -> Records | None:
        """Return the stored records, or None if any part of the task must still run."""

    def __call__(self) -> Records:
        """Compute and write the missing results, and return the record of every entry."""

    def create_retry_task(self, error: WorkerCrashError) -> Task | None:
        """Return the work that remains after a worker crashed on this task, if any."""
