"""The task that measures the masks of one eye, and draws its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from common.analysis.growth import AreaRow, AreaSeries, collect_area_series, round_significant
from common.analysis.lesions import Lesions, MeasuredMask, find_changes, measure_mask, unify_labels
from common.errors import InputError
from common.filesystem import atomic_output_directory
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.io.input_frame import FrameName
from common.io.lesion_masks import read_lesion_mask
from common.io.pixel_size import PixelSize
from common.io.source_image import SourceImage
from common.report.html_report import MOVED_PREVIEW_FILENAME
from common.report.result_files import TRANSFORM_FILENAME
from common.types import Array

OUTLINES_FILENAME = "outlines.png"
AREA_PLOT_FILENAME = "areas.png"
EYE_PICTURES = (OUTLINES_FILENAME, AREA_PLOT_FILENAME)
MAX_BACKGROUND_SIDE_PX = 2048  # A larger preview is halved, so that the outlines draw quickly.
NO_LABEL = ""  # of an eye whose masks are all empty


class MaskedVisit(NamedTuple):
    """A registered visit with a mask. `directory` is relative to the output directory."""

    directory: str
    date_text: str
    mask_path: Path

    @property
    def day(self) -> date:
        return date.fromisoformat(self.date_text[:10])


@dataclass
class EyeMeasurement:
    """`errors` has, by directory, why a mask was not measured. `warnings` are lines for the log."""

    rows: list[AreaRow] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    has_pictures: bool = False


@dataclass(frozen=True)
class MeasurementTask:
    """`visits` are in date order, `first_day` is day 0, and `pixel_size` is the reference's."""

    output_directory: Path
    eye: str
    reference_directory: str
    visits: Sequence[MaskedVisit]
    first_day: date
    pixel_size: PixelSize | None
    frame: FrameName | None
    rescale: bool
    write_images: bool

    def __call__(self) -> EyeMeasurement:
        result = EyeMeasurement()
        masks, reference = {}, None
        for visit in self.visits:
            try:
                path = self.output_directory / visit.directory / TRANSFORM_FILENAME
                transform = Transform.load(path)
                mask = read_lesion_mask(
                    visit.mask_path, transform.moving, frame=self.frame, rescale=self.rescale
                )
                is_reference = visit.directory == self.reference_directory
                masks[visit] = measure_mask(mask, transform, is_reference=is_reference)
            except Exception as error:  # Any exception fails only this visit.
                prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
                result.errors[visit.directory] = f"{prefix}{error}"
            else:
                reference = transform.fixed
                result.warnings += (f"{visit.directory}: {note}" for note in mask.notes)
        if reference:
            masks = dict(zip(masks, unify_labels(list(masks.values())), strict=True))
            result.rows = self._create_rows(masks, reference.width)
            result.warnings += self._check_labels(list(masks.values()))
            if self.write_images:
                try:
                    self._write_pictures(masks, result.rows, reference)
                    result.has_pictures = True
                except InputError as error:
                    result.warnings.append(f"{self.eye}: no pictures: {error}")
        return result

    def _create_rows(
        self, masks: dict[MaskedVisit, MeasuredMask], field_width: float
    ) -> list[AreaRow]:
        rows = []
        previous_masks: dict[str, list[MeasuredMask]] = {}  # of each label's previous date
        for day, visits in groupby(masks, key=lambda visit: visit.day):
            day_masks: dict[str, list[MeasuredMask]] = {}
            for visit in visits:
                mask = masks[visit]
                for label, lesions in (mask.lesions or {NO_LABEL: Lesions()}).items():
                    day_masks.setdefault(label, []).append(mask)
                    new_count = resolved_count = None
                    if label == NO_LABEL and previous_masks:
                        new_count = resolved_count = 0
                    elif label in previous_masks:
                        changes = find_changes(previous_masks[label], mask, label, field_width)
                        new_count, resolved_count = map(len, changes)
                    size = self.pixel_size
                    rows.append(
                        AreaRow(
                            self.eye,
                            visit.date_text,
                            (day - self.first_day).days,
                            visit.directory,
                            label,
                            round(lesions.area_px, 2),
                            round_significant(lesions.area_px * size.x * size.y) if size else None,
                            len(lesions.polygons),
                            new_count,
                            resolved_count,
                            round(lesions.outside_overlap_fraction, 4),
                        )
                    )
            previous_masks |= day_masks
        return rows

    def _check_labels(self, masks: Sequence[MeasuredMask]) -> list[str]:
        """Return a warning if the masks seem to name one kind of lesion in several ways."""
        label_sets = [
            {label for label, lesions in mask.lesions.items() if len(lesions.polygons)}
            for mask in masks
        ]
        for first, second in pairwise(filter(None, label_sets)):
            if first.isdisjoint(second):
                return [
                    f"{self.eye}: one mask has the label {min(first)!r} and the next "
                    f"{min(second)!r}; they are measured apart, so rename one if they are the same"
                ]
        return []

    def _write_pictures(
        self, masks: dict[MaskedVisit, MeasuredMask], rows: list[AreaRow], reference: FieldOfView
    ) -> None:
        from common.report import study_plots

        outlines: dict[date, dict[str, list[Array]]] = {}
        for visit, mask in masks.items():
            polygons_by_label = outlines.setdefault(visit.day, {})
            for label, lesions in mask.lesions.items():
                polygons_by_label.setdefault(label, []).append(lesions.polygons)
        reference_directory = self.output_directory / self.reference_directory
        full_size = SourceImage(reference_directory / MOVED_PREVIEW_FILENAME)
        factor = 2 ** ((max(full_size.shape) - 1) // MAX_BACKGROUND_SIDE_PX).bit_length()
        preview = full_size.downsample(factor).squeeze()
        mm_per_px = self.pixel_size.x if self.pixel_size else None
        with atomic_output_directory(reference_directory.parent) as temporary_path:
            study_plots.plot_outlines(
                temporary_path / OUTLINES_FILENAME, preview, reference, outlines, mm_per_px
            )
            study_plots.plot_areas(
                temporary_path / AREA_PLOT_FILENAME, rows, collect_area_series(rows)
            )


def write_growth_plot(path: Path, all_series: Sequence[AreaSeries]) -> None:
    """Plot the cohort. Only the process that calls this imports Matplotlib."""
    from common.report.study_plots import plot_cohort_growth

    plot_cohort_growth(path, all_series)
