"""The job behind `batch` and `series`, which runs the tasks that have no valid stored result."""

import hashlib
import importlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from common import __version__
from common.errors import InputError
from common.filesystem import compute_file_hash
from common.geometry.coordinates import INPUT_SIZE_MULTIPLE
from common.jobs.cluster import validate_worker_version
from common.jobs.executors import WorkerCrashError, iterate_completed, open_executor
from common.jobs.input_file import InputFile, compute_hash
from common.jobs.manifest import MANIFEST_FILENAME, JobManifest
from common.jobs.result_cache import ResultCacheEntry
from common.jobs.summary import SummaryRow, write_summary_files
from common.jobs.task import Records, Task
from common.log import logger
from common.models.litert_cache import load_litert_model
from common.models.method import Method
from common.models.network import predict_field
from common.models.run_directory import Run
from common.progress import create_progress_bar
from common.registration.registrar import Model, Registrar
from common.types import PathLike, Row


@dataclass(frozen=True)
class BatchJob:
    """The settings that all tasks share.

    Paths are absolute, because a cluster's workers have their own working directories.
    `source_path` is the job's table, or else its first image. `pretrained_directory` is the
    directory of shipped weights, relative to their package.
    """

    source_path: Path
    output_directory: Path
    registrar: Registrar
    write_images: bool
    overwrite: bool
    pretrained_directory: Path | None
    version: str
    needs_global_fit: bool = False

    @classmethod
    def create(
        cls,
        method: Method,
        source_path: Path,
        output: PathLike,
        preset: str | None,
        model: Model,
        global_only: bool,
        preserve_disc: bool,
        no_images: bool,
        overwrite: bool,
    ) -> BatchJob:
        model = Path(model).absolute() if isinstance(model, str | os.PathLike) else model
        registrar = Registrar.create(
            method, preset=preset, model=model, global_only=global_only, preserve_disc=preserve_disc
        )
        registrar.network  # noqa: B018  Convert or reject the model once, not in every worker.
        run, package_directory = registrar.run, _get_package_directory(method)
        pretrained_directory = (
            run.directory.relative_to(package_directory)
            if isinstance(run, Run) and run.directory.is_relative_to(package_directory)
            else None
        )
        return cls(
            source_path,
            Path(output).absolute(),
            registrar,
            not no_images,
            overwrite,
            pretrained_directory,
            __version__,
        )

    def create_entry(self, directory: str, inputs: Mapping[str, InputFile]) -> ResultCacheEntry:
        """Return a row's entry. `directory` is relative to the output directory."""
        return ResultCacheEntry(
            self.output_directory / directory,
            self._model_hash,
            inputs,
            self.write_images,
            self.overwrite,
            self._path_labels,
            self.needs_global_fit,
        )

    def create_worker_registrar(self) -> Registrar:
        """Return the registrar, with the shipped weights of the installation that runs this call.

        Raises on a worker of another release, or without the shared storage.
        """
        validate_worker_version(__version__, self.version)
        if not (self.output_directory / MANIFEST_FILENAME).is_file():
            raise InputError(
                f"the worker cannot access {self.output_directory}; it needs shared storage"
            )
        registrar = self.registrar
        if not (isinstance(registrar.run, Run) and self.pretrained_directory):
            return registrar
        directory = _get_package_directory(registrar.method) / self.pretrained_directory
        if directory == registrar.run.directory:
            return registrar
        run = replace(registrar.run, directory=directory)
        registrar = replace(registrar, run=run, load_network=partial(load_litert_model, run))
        if replace(self, registrar=registrar)._model_hash != self._model_hash:
            raise InputError("the worker has other shipped weights; install the same release on it")
        return registrar

    def run(
        self,
        manifest: JobManifest,
        tasks: Sequence[Task],
        workers: int | None,
        scheduler: str | None,
        create_followup_tasks: Callable[[Records], Sequence[Task]] = lambda _: (),
        process_records: Callable[[Executor, Records], None] | None = None,
    ) -> Records:
        """Run the incomplete tasks, then those that revise their records. Return all records."""
        has_model_object = bool(self.registrar.load_network and not self.registrar.run)
        if has_model_object and scheduler:
            _validate_picklable(self.registrar)
        with open_executor(workers, scheduler, in_process=has_model_object) as executor:
            manifest.acquire_output_directory(tasks)
            records: Records = {}
            pending_tasks = []
            for task in create_progress_bar(tasks, "checking results"):
                for entry in task.entries:
                    for file in entry.inputs.values():
                        file.read_signature(manifest.content_hashes)
                if not self.overwrite and (cached_records := task.load_records()):
                    records |= cached_records
                else:
                    pending_tasks.append(task)
            row_count = sum(len(task.entries) for task in tasks)
            if records:
                logger.info(f"Keeping {len(records)} of {row_count} results from an earlier run.")
            with create_progress_bar(
                None, "registering", total=row_count, initial=len(records)
            ) as progress_bar:
                for task_records in self._run_tasks(executor, pending_tasks):
                    records |= task_records
                    progress_bar.update(len(task_records))
                    self._log_failures(task_records)
            for task_records in self._run_tasks(executor, list(create_followup_tasks(records))):
                self._log_failures(
                    {
                        directory: record
                        for directory, record in task_records.items()
                        if record.reason != records[directory].reason
                    }
                )
                records |= task_records
            manifest.save_content_hashes(tasks, records)
            if process_records:  # It reuses the workers, which are slow to start.
                process_records(executor, records)
        return records

    def _run_tasks(self, executor: Executor, tasks: list[Task]) -> Iterator[Records]:
        while tasks:
            completed_tasks, tasks = iterate_completed(executor, tasks), []
            for task, future in completed_tasks:
                error = future.exception()
                if _is_worker_crash(error) and (
                    retry_task := task.create_retry_task(WorkerCrashError())
                ):
                    tasks.append(retry_task)
                else:
                    yield _record_task_failure(task, error) if error else future.result()

    def write_summary(
        self,
        command: str,
        rows: Sequence[SummaryRow],
        records: Records,
    ) -> list[Row]:
        """Write `results.csv` and `report.html`, and return the table's rows."""
        title = f"{self.registrar.method.package} {command}"
        return write_summary_files(self.output_directory, title, rows, records)

    def _log_failures(self, records: Records) -> None:
        for directory, record in records.items():
            if record.status != "registered":
                name = directory.relative_to(self.output_directory)
                reason = record.reason_with_paths or record.reason
                logger.warning(f"{name}: {record.status}: {reason}")

    @cached_property
    def _path_labels(self) -> dict[Path, str]:
        run = self.registrar.run
        labels = {self.source_path: "the table", self.output_directory: "OUTPUT"}
        return labels | ({run.path: "MODEL"} if run else {})

    @cached_property
    def _model_hash(self) -> str:
        registrar = self.registrar
        preset, network = registrar.preset, registrar.network
        weights_hash = None
        if registrar.run:
            weights_hash = compute_hash(
                compute_file_hash(registrar.run.weights_path),
                registrar.run.settings.format_cache_key(),
            )
        elif network:
            # A function has no weights file and may call a server, so hash its output.
            size = preset.pipeline.input_size or 2 * INPUT_SIZE_MULTIPLE
            probe = np.random.default_rng(0).random((size, size), np.float32)
            field = predict_field(network, probe, np.roll(probe, 1, axis=1), 1)
            weights_hash = hashlib.sha256(field.tobytes()).hexdigest()
        return compute_hash(
            __version__,
            registrar.method.package,
            preset.name,
            weights_hash,
            registrar.preserve_disc,
        )


def _get_package_directory(method: Method) -> Path:
    return Path(importlib.import_module(method.package).__path__[0])


def _is_worker_crash(error: BaseException | None) -> bool:
    # Dask raises KilledWorker once a task has used up its retries on other workers.
    return isinstance(error, WorkerCrashError) or type(error).__name__ == "KilledWorker"


def _record_task_failure(task: Task, error: BaseException) -> Records:
    """Return the task's records, writing `error` for each row that it had not completed."""
    cause = WorkerCrashError() if _is_worker_crash(error) else error
    return {
        entry.directory: entry.load_record() or entry.write_failure(cause) for entry in task.entries
    }


def _validate_picklable(registrar: Registrar) -> None:
    import cloudpickle

    try:
        cloudpickle.dumps(registrar)
    except Exception as error:  # The exception's type depends on the unpicklable object.
        raise InputError(f"the model can't be sent to a cluster: {error}") from error
