"""A study: the masks of a series, measured and summarized."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path

from common.analysis.growth import AreaRow, GrowthRow, collect_area_series, compute_growth
from common.analysis.lesions import get_label_sort_key
from common.datasets.mask_columns import MASK_COLUMN
from common.datasets.visits import Visit
from common.errors import InputError
from common.filesystem import atomic_output_directory, atomic_output_file, validate_output_paths
from common.io.input_frame import FrameName
from common.io.lesion_masks import DEFAULT_LABEL
from common.io.tables import write_table
from common.jobs.batch_job import BatchJob
from common.jobs.calibration import select_pixel_size
from common.jobs.executors import WorkerCrashError, iterate_completed, submit_task
from common.jobs.input_file import redact_paths, replace_paths
from common.jobs.measurement_task import (
    EYE_PICTURES,
    NO_LABEL,
    EyeMeasurement,
    MaskedVisit,
    MeasurementTask,
    write_growth_plot,
)
from common.jobs.series_task import EyeTask, read_reference_name
from common.jobs.summary import MEASUREMENT_COLUMN
from common.jobs.task import Records
from common.jobs.verdicts import Review, find_exclusion
from common.log import logger
from common.progress import create_progress_bar
from common.report.result_record import ResultRecord

AREAS_FILENAME, GROWTH_FILENAME, GROWTH_PLOT_FILENAME = "areas.csv", "growth.csv", "growth.png"
STUDY_FILES = (AREAS_FILENAME, GROWTH_FILENAME, GROWTH_PLOT_FILENAME)


@dataclass
class Study:
    """Measures the registered visits of `eye_tasks`.

    `mask_paths` is keyed by the text of a `mask` cell.
    `measure_eyes` fills the other attributes. `pictures` has, for each visit's directory, the
    relative paths of the pictures that include its eye, by their stems.
    """

    job: BatchJob
    eye_tasks: Sequence[EyeTask]
    mask_paths: Mapping[str, Path]
    review: Review
    frame: FrameName | None
    rescale: bool
    areas: list[AreaRow] = field(default_factory=list)
    growth: list[GrowthRow] = field(default_factory=list)
    pictures: dict[Path, dict[str, str]] = field(default_factory=dict)

    def validate_outputs(self, review_path: Path | None) -> None:
        """Raise `InputError` if the study would replace an input, or a file that is not its own."""
        output_directory = self.job.output_directory
        image_paths = [visit.path for task in self.eye_tasks for visit in task.visits]
        paths = (self.job.source_path, review_path, *image_paths, *self.mask_paths.values())
        inputs = [path for path in paths if path and "\0" not in str(path)]
        outputs = [output_directory / name for name in STUDY_FILES]
        outputs += (task.directory / name for task in self.eye_tasks for name in EYE_PICTURES)
        is_continuation = self._count_stored_rows() is not None
        validate_output_paths(
            outputs, overwrite=self.job.overwrite or is_continuation, inputs=inputs
        )

    def measure_eyes(self, executor: Executor, records: Records) -> None:
        """Write the study's files, and add each visit's measurement status to its record."""
        stored_row_count = self._count_stored_rows()
        if stored_row_count is None:  # The header marks the pictures as the study's after a kill.
            with atomic_output_file(self.job.output_directory / AREAS_FILENAME) as path:
                write_table(path, AreaRow._fields, [])
        tasks = {task.directory: self._create_task(task, records) for task in self.eye_tasks}
        results: dict[str, EyeMeasurement] = {}
        pending_tasks = list(filter(None, tasks.values()))
        completed_tasks = iterate_completed(executor, pending_tasks)
        for task, future in create_progress_bar(
            completed_tasks, "measuring", total=len(pending_tasks)
        ):
            if error := future.exception():
                errors = {visit.directory: str(error) or repr(error) for visit in task.visits}
                results[task.eye] = EyeMeasurement(errors=errors)
            else:
                results[task.eye] = future.result()
        for eye_task in self.eye_tasks:
            result = results.get(eye_task.visits[0].eye, EyeMeasurement())
            self._collect_result(eye_task, result, records)
        has_errors = any(
            "error" in (record.status, record.metrics[MEASUREMENT_COLUMN])
            for record in records.values()
        )
        if stored_row_count and has_errors and not self.areas:
            logger.warning(
                f"Nothing could be measured, so {AREAS_FILENAME}, {GROWTH_FILENAME} and the "
                "pictures are still those of the earlier run."
            )
            return
        self._label_empty_eyes()
        self._write_files(executor)
        self._remove_outdated_pictures()

    def _count_stored_rows(self) -> int | None:
        """Return the row count of the stored `areas.csv`, or None if it is absent or foreign."""
        with suppress(OSError), (self.job.output_directory / AREAS_FILENAME).open("rb") as file:
            if file.readline().strip() == ",".join(AreaRow._fields).encode():
                return sum(1 for _ in file)
        return None

    def _must_draw(self, path: Path) -> bool:
        """Return whether to draw `path`. Without images, one that exists is kept up to date."""
        return self.job.write_images or (path.exists() and not self.job.overwrite)

    def _create_task(self, task: EyeTask, records: Records) -> MeasurementTask | None:
        """Return the task for the eye's measurable visits, and record the status of the others."""
        statuses = {
            entry.directory: self._get_status(visit, entry.directory, records)
            for visit, entry in zip(task.visits, task.entries, strict=True)
        }
        visits = []
        for visit, (directory, status) in zip(task.visits, statuses.items(), strict=True):
            records[directory] = _add_status(records[directory], status)
            if status == "measured":
                mask_path = self.mask_paths[visit.get_cell(MASK_COLUMN)]
                visits.append(MaskedVisit(self._get_name(directory), visit.date, mask_path))
        if not visits:
            return None
        reference_name = read_reference_name(task.directory)
        assert reference_name  # It is recorded before any result in its frame.
        reference_directory = task.directory / reference_name
        reference = task.visits[list(statuses).index(reference_directory)]
        metrics = records[self.job.output_directory / visits[0].directory].metrics
        try:
            pixel_size = select_pixel_size(task.visits, reference, metrics)
        except InputError as error:
            pixel_size, reason = None, f"the eye has no millimetres: {error}"
            records[reference_directory] = _add_status(
                records[reference_directory], "error", reason, reason
            )
            logger.warning(f"{self._get_name(reference_directory)}: {reason}")
        return MeasurementTask(
            self.job.output_directory,
            reference.eye,
            self._get_name(reference_directory),
            visits,
            date.fromisoformat(task.visits[0].date[:10]),
            pixel_size,
            self.frame,
            self.rescale,
            self._must_draw(task.directory / EYE_PICTURES[0]),
        )

    def _get_status(self, visit: Visit, directory: Path, records: Records) -> str:
        has_mask = visit.get_cell(MASK_COLUMN) in self.mask_paths
        if not records[directory].has_transform:
            return "not registered" if has_mask else "no mask"
        name = self._get_name(directory)
        exclusion = find_exclusion(
            name, self.review, lambda name: records.get(self.job.output_directory / name)
        )
        if exclusion and self.review.verdicts.get(name) == "accept":
            logger.warning(
                f"{name}: the review's accept is older than this result, so it does not apply; "
                "look at the result, and save the review again"
            )
        if exclusion == "rejected":  # `animate` reads this, also for a visit without a mask.
            return exclusion
        return (exclusion or "measured") if has_mask else "no mask"

    def _collect_result(self, task: EyeTask, result: EyeMeasurement, records: Records) -> None:
        self.areas += result.rows
        for warning in result.warnings:
            logger.warning(warning)
        picture_paths = [task.directory / name for name in EYE_PICTURES]
        for visit, entry in zip(task.visits, task.entries, strict=True):
            name = self._get_name(entry.directory)
            if result.has_pictures:
                self.pictures[entry.directory] = {
                    path.stem: self._get_name(path) for path in picture_paths
                }
            if message := result.errors.get(name):
                spelling = visit.get_cell(MASK_COLUMN)
                path, reason = self.mask_paths[spelling], f"not measured: {message}"
                reason_with_paths = replace_paths(reason, {path: spelling})
                records[entry.directory] = _add_status(
                    records[entry.directory],
                    "error",
                    redact_paths(
                        reason, {self.job.output_directory: "OUTPUT", path: "the mask file"}
                    ),
                    reason_with_paths,
                )
                logger.warning(f"{name}: {reason_with_paths}")

    def _remove_outdated_pictures(self) -> None:
        """Remove the pictures that were not drawn again, since they would contradict the tables."""
        for task in self.eye_tasks:
            for name in () if task.entries[0].directory in self.pictures else EYE_PICTURES:
                with suppress(OSError):
                    (task.directory / name).unlink()

    def _label_empty_eyes(self) -> None:
        """Give an eye whose masks are all empty a zero for each label of the other eyes."""
        labels = sorted({row.label for row in self.areas} - {NO_LABEL}, key=get_label_sort_key)
        self.areas = [
            row._replace(label=label)
            for row in self.areas
            for label in ([row.label] if row.label != NO_LABEL else labels or [DEFAULT_LABEL])
        ]

    def _write_files(self, executor: Executor) -> None:
        all_series = collect_area_series(self.areas)
        self.growth = list(map(compute_growth, all_series))
        longitudinal_series = [series for series in all_series if len(series.years) > 1]
        has_plot = self._must_draw(self.job.output_directory / GROWTH_PLOT_FILENAME)
        with atomic_output_directory(self.job.output_directory, replaces=STUDY_FILES) as directory:
            write_table(directory / AREAS_FILENAME, AreaRow._fields, self.areas)
            write_table(directory / GROWTH_FILENAME, GrowthRow._fields, self.growth)
            if has_plot and longitudinal_series:
                # A worker has already imported Matplotlib.
                plot = partial(
                    write_growth_plot, directory / GROWTH_PLOT_FILENAME, longitudinal_series
                )
                try:
                    submit_task(executor, plot).result()
                except WorkerCrashError as error:
                    raise InputError(f"{GROWTH_PLOT_FILENAME}: {error}") from error
                for paths in self.pictures.values():
                    paths["growth"] = GROWTH_PLOT_FILENAME

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self.job.output_directory).as_posix()


def _add_status(
    record: ResultRecord, status: str, reason: str = "", reason_with_paths: str = ""
) -> ResultRecord:
    """Return `record` with its measurement `status`, and any `reason` after its own."""
    own_reason_with_paths = record.reason_with_paths or record.reason
    return replace(
        record,
        metrics={**record.metrics, MEASUREMENT_COLUMN: status},
        reason="; ".join(filter(None, (record.reason, reason))),
        reason_with_paths="; ".join(filter(None, (own_reason_with_paths, reason_with_paths))),
    )
