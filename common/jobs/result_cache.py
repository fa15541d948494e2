"""The result directory of one row of a job, and whether its content is still valid."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.errors import InputError, RegistrationError
from common.filesystem import (
    atomic_output_directory,
    atomic_output_file,
    recover_directory,
    write_json,
)
from common.geometry.transform import Transform
from common.io.encoding import write_image
from common.jobs.input_file import InputFile, compute_hash, redact_paths, replace_paths
from common.models.method import Method
from common.registration.result import RegisteredPair
from common.report.html_report import (
    CHANGE_MAP_FILENAME,
    FIXED_PREVIEW_FILENAME,
    IMAGE_FILENAMES,
    MOVED_PREVIEW_FILENAME,
    MOVING_PREVIEW_FILENAME,
)
from common.report.overlay import get_overlay_layout
from common.report.preview import render_preview
from common.report.result_files import (
    RESULT_FILES,
    TRANSFORM_FILENAME,
    get_result_metrics,
    write_result_images,
)
from common.report.result_record import (
    RECORD_FILENAME,
    ResultRecord,
    ResumeMetadata,
    read_result_record,
)
from common.types import Array

ERROR_FILENAME = "error.json"  # The last run's error, beside a result from an earlier run.
IMAGE_ROLES = ("fixed", "moving")
ENTRY_FILES = (
    *RESULT_FILES,
    FIXED_PREVIEW_FILENAME,
    MOVED_PREVIEW_FILENAME,
    MOVING_PREVIEW_FILENAME,
    CHANGE_MAP_FILENAME,
    ERROR_FILENAME,
)


@dataclass(frozen=True)
class ResultCacheEntry:
    """The directory that holds one row's result.

    A stored result is valid if it has the same `cache_key`, which covers the model and the options,
    and was computed from the same content of `inputs`, whose keys are roles such as `fixed`.
    `path_labels` has the text that replaces each of the job's own paths in a stored message.
    With `needs_global_fit`, a transform that lacks its global fit is not valid.
    """

    directory: Path
    cache_key: str
    inputs: Mapping[str, InputFile]
    write_images: bool
    overwrite: bool
    path_labels: Mapping[Path, str]
    needs_global_fit: bool = False

    def read_stored_record(self) -> ResultRecord | None:
        """Return the stored result or refusal, even if it is outdated."""
        with suppress(OSError):
            if not (self.directory / RECORD_FILENAME).exists():
                recover_directory(self.directory)
        record = read_result_record(self.directory)
        return record if record and record.status != "error" else None

    def load_record(self) -> ResultRecord | None:
        """Return the stored record if it is valid. An error is never valid: it is retried."""
        record = self.read_stored_record()
        if not (
            record
            and record.resume
            and record.resume.cache_key == self.cache_key
            and (record.resume.has_images or not self.write_images)
            and all((self.directory / name).is_file() for name in record.resume.filenames)
            and all((input_hashes := self.compute_input_hashes()).values())
            and record.resume.input_hashes == input_hashes
            and (record.status == "refused" or not self.needs_global_fit or self._has_global_fit())
        ):
            return None
        with suppress(OSError):
            (self.directory / ERROR_FILENAME).unlink(missing_ok=True)
        return record

    def compute_input_hashes(self) -> dict[str, str]:
        """Call this before the inputs are read, so that a later change invalidates the result."""
        return {role: file.get_content_hash() for role, file in self.inputs.items()}

    def write_result(
        self,
        pair: RegisteredPair,
        method: Method,
        render_images: Callable[[RegisteredPair], Mapping[str, Array]],
        *,
        via: str | None = None,
        via_key: str | None = None,
    ) -> ResultRecord:
        """Replace the directory's content with the result of `pair`, and return its record.

        `render_images` returns additional images by filename. It is not called without images.
        """
        has_images = self.write_images or self._must_keep_images(MOVED_PREVIEW_FILENAME)
        layout = {}
        with self._replace_files() as temporary_path:
            pair.result.transform.save(temporary_path / TRANSFORM_FILENAME)
            if has_images:
                images = {"moved": pair.result.moved}
                if pair.result.metrics.get("initialization") == "landmarks":
                    images["moving"] = pair.moving.source.pixels  # To correct the landmarks on.
                layout = _write_previews(temporary_path, images) | get_overlay_layout(pair)
                for filename, image in render_images(pair).items():
                    write_image(temporary_path / filename, image)
                write_result_images(temporary_path, pair, method)
            record = ResultRecord.from_metrics(get_result_metrics(pair), via=via)
            record = replace(record, via_key=via_key)
            return self._write_resumable_record(temporary_path, record, has_images, layout)

    def write_failure(
        self, error: BaseException, load_images: Callable[[], Mapping[str, Array]] = dict
    ) -> ResultRecord:
        """Store a refusal, which is a result, or an error, and return its record.

        `load_images` returns the pixels that the report shows for a refusal, by their role.
        """
        if isinstance(error, RegistrationError):
            refusal = replace(ResultRecord.from_refusal(error), reason=self._redact(error.reason))
            has_images = self.write_images or self._must_keep_images(MOVING_PREVIEW_FILENAME)
            try:
                images = load_images() if has_images else {}
                with self._replace_files() as temporary_path:
                    layout = _write_previews(temporary_path, images)
                    return self._write_resumable_record(temporary_path, refusal, has_images, layout)
            except Exception as write_error:  # Any exception fails only this row.
                error = write_error
        return self._write_error(error)

    def find_landmark_previews(self) -> ResumeMetadata | None:
        """Return the metadata of a stored result whose previews show the current input images.

        A row whose landmarks are invalid is an error, and needs those previews to correct them.
        """
        stored = self.read_stored_record()
        resume = stored.resume if stored else None
        if not (resume and MOVING_PREVIEW_FILENAME in resume.filenames):
            return None
        is_current = all(
            resume.input_hashes.get(role) == file.get_content_hash()
            for role, file in self.inputs.items()
            if role in IMAGE_ROLES
        )
        return resume if is_current else None

    def _has_global_fit(self) -> bool:
        with suppress(InputError):
            return Transform.load(self.directory / TRANSFORM_FILENAME).global_grid is not None
        return False

    def _write_error(self, error: BaseException) -> ResultRecord:
        """Write `error` beside any stored result, and never in its place."""
        has_user_message = isinstance(error, InputError | RuntimeError)
        message = str(error) if has_user_message else f"{type(error).__name__}: {error}"
        spellings = {file.path: file.spelling for file in self.inputs.values() if file.path}
        record = ResultRecord(
            "error",
            self._redact(message),
            reason_with_paths=replace_paths(message, {**self.path_labels, **spellings}),
        )
        with suppress(InputError, OSError):  # The row must still appear in the summary.
            has_result = self.read_stored_record() or (self.directory / TRANSFORM_FILENAME).exists()
            filename = ERROR_FILENAME if has_result else RECORD_FILENAME
            with atomic_output_file(self.directory / filename) as temporary_path:
                write_json(temporary_path, record.to_dict())
        return record

    def _redact(self, message: str) -> str:
        roles = {
            file.path: f"the {role} file"
            for role, file in reversed(list(self.inputs.items()))
            if file.path
        }
        return redact_paths(message, {**self.path_labels, **roles})

    def _must_keep_images(self, filename: str) -> bool:
        """Return whether the stored result has `filename`, of inputs not known to have changed."""
        stored = None if self.overwrite else self.read_stored_record()
        return bool(
            stored
            and stored.resume
            and filename in stored.resume.filenames
            and stored.resume.input_hashes in ({}, self.compute_input_hashes())
        )

    def _write_resumable_record(
        self, directory: Path, record: ResultRecord, has_images: bool, layout: Mapping[str, Any]
    ) -> ResultRecord:
        """Add resume metadata that lists the files in `directory`, then write the record there."""
        filenames = sorted([RECORD_FILENAME, *(path.name for path in directory.iterdir())])
        resume = ResumeMetadata(
            self.cache_key, has_images, filenames, self.compute_input_hashes(), layout
        )
        record = replace(record, resume=resume)
        write_json(directory / RECORD_FILENAME, record.to_dict())
        return record

    def _replace_files(self) -> AbstractContextManager[Path]:
        recover_directory(self.directory)
        return atomic_output_directory(self.directory, replaces=ENTRY_FILES)


def compute_result_id(record: ResultRecord) -> str:
    """Return a hash of all that the result depends on, which a spreadsheet keeps as text."""
    resume = record.resume or ResumeMetadata("", has_images=False, filenames=[])
    inputs, via = sorted(resume.input_hashes.items()), (record.via, record.via_key or "")
    return "r" + compute_hash(record.status, via, resume.cache_key, inputs)


def _write_previews(directory: Path, images: Mapping[str, Array]) -> dict[str, Any]:
    """Write the `fixed`, `moving` and `moved` ones of `images`, and return their frames' sizes."""
    sizes = {}
    for role, pixels in images.items():
        write_image(directory / IMAGE_FILENAMES[role], render_preview(pixels))
        sizes["moving_size" if role == "moving" else "fixed_size"] = list(pixels.shape[1::-1])
    return sizes
