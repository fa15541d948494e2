"""The summary of a job: `results.csv` and `report.html`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from common.datasets.mask_columns import CALIBRATION_COLUMN, parse_pixel_size
from common.errors import InputError
from common.filesystem import atomic_output_directory
from common.io.tables import normalize_column_name, write_table
from common.jobs.input_file import compute_hash
from common.jobs.result_cache import IMAGE_ROLES, ResultCacheEntry, compute_result_id
from common.jobs.task import Records
from common.report.html_report import (
    FIXED_PREVIEW_FILENAME,
    MOVING_PREVIEW_FILENAME,
    ReportItem,
    write_html_report,
)
from common.report.result_record import ResultRecord, ResumeMetadata
from common.types import Row

TABLE_FILENAME = "results.csv"
REPORT_FILENAME = "report.html"
SUMMARY_FILES = (TABLE_FILENAME, REPORT_FILENAME)
LINK_HASH_LENGTH = 8  # Hexadecimal digits, which distinguish the visits of one eye.
MEASUREMENT_COLUMN = "measurement"  # `measure` adds it: what became of the visit's mask.


class SummaryRow(NamedTuple):
    """`labels` are the leading columns, and `other_cells` the rest of the input table's row.

    `table_line` is None without a table, and `is_reference` marks an eye's reference image.
    `pictures` has the relative paths of `measure`'s pictures of the row's eye, by their stems.
    """

    labels: Row
    other_cells: Mapping[str, str]
    entry: ResultCacheEntry
    table_line: int | None = None
    is_reference: bool = False
    pictures: Mapping[str, str] | None = None


def write_summary_files(
    output_directory: Path, title: str, summary_rows: Sequence[SummaryRow], records: Records
) -> list[Row]:
    """Write the table and the report, and return the table's rows. Only the table has paths."""
    row_records = [records[row.entry.directory] for row in summary_rows]
    # The records with the most metrics come first, so that failures do not reorder the columns.
    metric_sets = sorted((record.metrics for record in row_records), key=len, reverse=True)
    metric_names = dict.fromkeys(name for metrics in metric_sets for name in metrics)
    image_by_directory = {row.entry.directory: row.labels.get("image") for row in summary_rows}
    visit_names = _name_visits(summary_rows)
    rows, items = [], []
    for summary_row, record in zip(summary_rows, row_records, strict=True):
        labels, other_cells, entry = summary_row[:3]
        directory = entry.directory.relative_to(output_directory).as_posix()
        reason = record.reason_with_paths or record.reason or ""
        metrics = {name: record.metrics.get(name) for name in metric_names}
        row = {**labels, "status": record.status, "reason": reason}
        if "image" in labels:
            via = record.via or ""
            row["via"] = via and (image_by_directory.get(entry.directory.parent / via) or via)
        row |= {**metrics, "folder": directory}
        for name, cell in other_cells.items():
            if normalize_column_name(name) == CALIBRATION_COLUMN:  # It outranks the file's.
                row[CALIBRATION_COLUMN] = cell or row.get(CALIBRATION_COLUMN, cell)
                continue
            while name in row or name.lower() in row:
                name = f"input_{name}"
            row[name] = cell
        rows.append(row)
        items.append(_create_report_item(summary_row, record, row, visit_names))
    with atomic_output_directory(output_directory, replaces=SUMMARY_FILES) as temporary_path:
        cells = (list(row.values()) for row in rows)
        write_table(temporary_path / TABLE_FILENAME, list(rows[0]), cells)
        write_html_report(temporary_path / REPORT_FILENAME, title, items)
    return rows


def _name_visits(summary_rows: Sequence[SummaryRow]) -> dict[Path, str]:
    """Number each eye's visits, by directory. A file's stem may hold the patient's name."""
    names, counts = {}, Counter[Path]()
    for directory in (row.entry.directory for row in summary_rows if "image" in row.labels):
        counts[directory.parent] += 1
        names[directory] = f"Visit {counts[directory.parent]}"
    return names


def _create_report_item(
    summary_row: SummaryRow, record: ResultRecord, row: Row, visit_names: Mapping[Path, str]
) -> ReportItem:
    """Return the report's form of `row`, which shows neither paths nor the other columns."""
    labels, entry = summary_row.labels, summary_row.entry
    link = row["folder"]
    if entry.directory in visit_names:
        labels = labels | {"image": visit_names[entry.directory]}
        link = str(PurePosixPath(link).with_name(compute_hash(link)[:LINK_HASH_LENGTH]))
    via = record.via and visit_names.get(entry.directory.parent / record.via, "an unlisted visit")
    resume = record.resume or ResumeMetadata("", has_images=False, filenames=[])
    filenames = resume.filenames
    if record.status == "error" and (stored := entry.find_landmark_previews()):
        resume = stored
        filenames = [FIXED_PREVIEW_FILENAME, MOVING_PREVIEW_FILENAME]
    return ReportItem(
        labels,
        record.status,
        record.reason or "",
        {**record.metrics, "via": via},
        row["folder"],
        filenames,
        resume.layout,
        summary_row.pictures,
        summary_row.is_reference,
        summary_row.table_line,
        _get_pixel_width(row, record.metrics),
        link=link,
        images_hash=compute_hash(*map(resume.input_hashes.get, IMAGE_ROLES)),
        result_id=compute_result_id(record),
    )


def _get_pixel_width(row: Row, metrics: Mapping[str, float]) -> float | None:
    """Return the width in mm of a pixel of the row's fixed image, or None if it is unknown."""
    with suppress(InputError):
        if pixel_size := parse_pixel_size(str(row.get(CALIBRATION_COLUMN) or "")):
            aspect = metrics.get("mm_per_px_x", 1) / metrics.get("mm_per_px_y", 1)
            return pixel_size.x * aspect**0.5
    return None
