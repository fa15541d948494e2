"""Registering the visits of one eye to its reference image."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from common.analysis.change_map import compute_relative_change
from common.errors import InputError, RegistrationError
from common.geometry.transform import Transform
from common.io.landmarks import load_landmarks
from common.jobs.reference_selection import Match, select_reference
from common.preprocessing.image import PreprocessedImage
from common.registration.modality import describe_modality_mismatch
from common.registration.registrar import Registrar
from common.registration.result import RegisteredPair, RegistrationResult
from common.report.change_map import render_change_map
from common.report.html_report import CHANGE_MAP_FILENAME
from common.report.result_files import TRANSFORM_FILENAME
from common.report.result_record import ResultRecord
from common.types import Array

if TYPE_CHECKING:
    from common.jobs.series_task import EyeTask

MAX_CACHED_IMAGES = 3  # The reference, an intermediate and a visit, whatever the series' length.
REFERENCE_LANDMARKS_MESSAGE = (
    "this is the eye's reference image, so it cannot have landmarks; move the landmarks cell to "
    "the row of the other image, with the reference as image 1"
)


class SeriesRegistration:
    """Registers each visit to the reference, directly or through the fewest other visits."""

    def __init__(self, task: EyeTask, registrar: Registrar) -> None:
        self.task = task
        self.registrar = registrar
        self.records: dict[int, ResultRecord] = {}
        self.reference_index = -1
        self._entries = task.entries
        self._refusals: dict[tuple[int, int], RegistrationError] = {}  # By fixed and moving index.
        self._images: dict[int, PreprocessedImage] = {}  # The least recently used is first.

    @property
    def registered_indices(self) -> list[int]:
        return sorted(index for index, record in self.records.items() if record.has_transform)

    def list_pending_indices(self) -> list[int]:
        return [index for index in range(len(self._entries)) if index not in self.records]

    def register_visits(self) -> None:
        """Fill `records`, with an item for every visit."""
        task = self.task
        for index, visit in enumerate(task.visits):
            if error_message := visit.error_message or task.crashed_visits.get(index):
                self.records[index] = task.entries[index].write_failure(InputError(error_message))
        try:
            self._register_reference()
        except InputError as error:
            for index in self.list_pending_indices():
                self.records[index] = self._entries[index].write_failure(error)
            return
        for index in self.list_pending_indices():
            with self.record_failures(index):
                if not self._load_stored_result(index):
                    self._save_result(index, self._register_directly(index))
        self._register_indirectly()
        for index in self.list_pending_indices():
            self._save_failure(index)

    @contextmanager
    def record_failures(self, index: int) -> Iterator[None]:
        """Record an exception as the visit's error. A refusal leaves the visit pending."""
        try:
            self.task.write_current_visit(index)
            yield
        except RegistrationError:
            pass
        except Exception as error:  # Any exception fails only this visit.
            # The message may name an intermediate visit, whose path must not be stored either.
            entry = self._entries[index]
            labels = {visit.path: "another visit" for visit in self.task.visits if visit.path}
            entry = replace(entry, path_labels={**labels, **entry.path_labels})
            self.records[index] = entry.write_failure(error)

    def register(self, fixed_index: int, fixed: PreprocessedImage, index: int) -> RegisteredPair:
        """Register the visit at `index` to `fixed`. A refused pair is not attempted again."""
        if (fixed_index, index) not in self._refusals:
            try:
                return self.registrar.register(fixed, self.get_image(index))
            except RegistrationError as refusal:
                self._refusals[fixed_index, index] = _copy_refusal(refusal)
        raise _copy_refusal(self._refusals[fixed_index, index])

    def get_image(self, index: int) -> PreprocessedImage:
        image = self._images.pop(index, None)
        if image is None:
            if len(self._images) == MAX_CACHED_IMAGES:
                del self._images[next(key for key in self._images if key != self.reference_index)]
            self._entries[index].compute_input_hashes()
            image = self.registrar.load_image(self.task.visits[index].path or "")
        self._images[index] = image
        return image

    def load_transform(self, index: int) -> Transform:
        """Return the stored transform of a visit, which maps it into the reference frame."""
        return Transform.load(self._entries[index].directory / TRANSFORM_FILENAME)

    def _register_reference(self) -> None:
        """Select and store the reference. Raise `InputError` if no visit can be registered."""
        index, match = self._find_reference()
        self.reference_index, self._entries = index, self.task.bind_entries(index)
        # A row with an invalid date or with landmarks still names the image that defines the frame.
        row_error = self.records.pop(index) if self.task.visits[index].error_message else None
        if index not in self.records and index not in self.task.crashed_visits:
            with self.record_failures(index):
                if not self._load_stored_result(index):
                    self._save_reference(self.get_image(index))
        record = self.records.get(index)
        if self.task.visits[index].landmarks and not row_error:
            row_error = self._entries[index].write_failure(InputError(REFERENCE_LANDMARKS_MESSAGE))
        if row_error:
            self.records[index] = row_error
        if not (record and record.has_transform):
            reason = (record or self.records[index]).reason
            raise InputError(f"the eye's reference can't be used: {reason}")
        if match and not self.task.visits[match[0]].landmarks:
            with self.record_failures(match[0]):
                self._save_result(*match)

    def _find_reference(self) -> tuple[int, Match | None]:
        task = self.task
        if task.reference_name is not None:
            if task.stored_reference_index is None:
                raise InputError(
                    f"the eye's reference image, whose result is in "
                    f"{task.directory / task.reference_name}, is no longer listed; list it again, "
                    "or pass --overwrite to register to another"
                )
            return task.stored_reference_index, None
        for index, visit in enumerate(task.visits):
            if visit.is_marked_reference:
                return index, None
        if selection := select_reference(self):
            return selection
        raise InputError("no visit of the eye can be used")

    def _save_reference(self, image: PreprocessedImage) -> None:
        self.task.write_reference(self.reference_index)
        identity = Transform.from_function(image.field_of_view, image.field_of_view, np.copy)
        result = RegistrationResult(image.source, identity.with_global_fit(np.copy), {})
        self._save_result(self.reference_index, RegisteredPair(image, image, result))

    def _load_stored_result(self, index: int) -> bool:
        """Use a valid stored transform. A refusal depends on the other visits, so is not used."""
        record = None if self.task.job.overwrite else self._entries[index].load_record()
        if (
            record
            and record.has_transform
            and self._find_landmarks_hash(record.via) in (None, record.via_key or "")
        ):
            with suppress(InputError):  # A damaged transform is computed again.
                self.load_transform(index)
                self.records[index] = record
        return index in self.records

    def _find_landmarks_hash(self, via: str | None) -> str | None:
        """Return the hash of the landmarks that a transform composed through `via` depends on.

        It is "" if there are none, and None if a visit or its landmarks file is unavailable.
        """
        entries = {entry.directory.name: entry for entry in self._entries} if via else {}
        while via:
            if not (entry := entries.pop(via, None)):
                return None
            if file := entry.inputs.get("landmarks"):
                return file.get_content_hash() or None
            record = entry.read_stored_record()
            via = record.via if record else None
        return ""

    def _register_directly(self, index: int) -> RegisteredPair:
        if path := self.task.visits[index].landmarks:
            images = self.get_image(self.reference_index), self.get_image(index)
            try:
                return self.registrar.register(*images, load_landmarks(path))
            except RegistrationError as refusal:
                self._refusals[self.reference_index, index] = _copy_refusal(refusal)
                raise
        return self._register_to(self.reference_index, index)

    def _register_to(self, fixed_index: int, index: int) -> RegisteredPair:
        return self.register(fixed_index, self.get_image(fixed_index), index)

    def _register_indirectly(self) -> None:
        # An unverified visit is no intermediate: what matches it would pass for verified.
        intermediates = {
            index for index, record in self.records.items() if record.status == "registered"
        } - {self.reference_index}
        while intermediates and (pending_indices := self.list_pending_indices()):
            for index in pending_indices:
                for intermediate in self._sort_intermediates(index, intermediates):
                    if index not in self.records:
                        with self.record_failures(index):
                            self._register_via(index, intermediate)
            intermediates = set(pending_indices) & set(self.registered_indices)

    def _sort_intermediates(self, index: int, intermediates: set[int]) -> list[int]:
        """Sort by modality, then field, then distance in order, with the most similar first."""
        visits = self.task.visits
        return sorted(
            intermediates,
            key=lambda key: (visits[index].compare_acquisition(visits[key]), abs(key - index), key),
        )

    def _register_via(self, index: int, intermediate_index: int) -> None:
        reference = self.get_image(self.reference_index)
        step = self._register_to(intermediate_index, index)
        metrics = dict(step.result.quality)
        if "estimated_error_px" in metrics:
            # Convert from the intermediate image's px. Independent errors add in quadrature.
            step_error = metrics["estimated_error_px"] * step.fixed.scale / reference.scale
            prior_error = self.records[intermediate_index].metrics.get("estimated_error_px", 0)
            metrics["estimated_error_px"] = round(math.hypot(step_error, prior_error), 2)
        transform = step.result.transform.then(self.load_transform(intermediate_index))
        result = RegistrationResult(step.moving.source, transform, metrics)
        if not transform.folded() and result.overlap.any():
            via = self._entries[intermediate_index].directory.name
            self._save_result(index, RegisteredPair(reference, step.moving, result), via)

    def _get_failure(self, index: int) -> Exception:
        """Return the direct refusal, unless a visit in error may be the missing intermediate."""
        stored = self._entries[index].read_stored_record()
        if stored and stored.via and any(item.status == "error" for item in self.records.values()):
            return InputError(
                "it was registered through another visit, and can't be registered again while a "
                "visit of the eye has an error"
            )
        return self._refusals[self.reference_index, index]

    def _save_failure(self, index: int) -> None:
        self.task.write_current_visit(index)
        self.records[index] = self._entries[index].write_failure(
            self._get_failure(index), lambda: {"moving": self.get_image(index).source.pixels}
        )

    def _save_result(self, index: int, pair: RegisteredPair, via: str | None = None) -> None:
        has_change_map = index != self.reference_index
        if has_change_map and (mismatch := describe_modality_mismatch(pair)):
            has_change_map, metrics = False, {**pair.result.metrics, "no_change_map": mismatch}
            pair = pair._replace(result=replace(pair.result, metrics=metrics))
        render_images = _render_images if has_change_map else lambda _: {}
        via_key = self._find_landmarks_hash(via)
        self.records[index] = self._entries[index].write_result(
            pair, self.registrar.method, render_images, via=via, via_key=via_key
        )


def _copy_refusal(refusal: RegistrationError) -> RegistrationError:
    """Return `refusal` without its traceback, which would keep the images in memory."""
    return RegistrationError(refusal.reason, refusal.evidence)


def _render_images(pair: RegisteredPair) -> dict[str, Array]:
    reference, result = pair.fixed, pair.result
    change = compute_relative_change(
        reference.source.pixels, result.moved, result.overlap, reference.scale
    )
    return {CHANGE_MAP_FILENAME: render_change_map(change, result.overlap.shape)}
