"""Reading each eye's visits in chronological order, from image paths or from a table."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from pathlib import Path

from common.datasets.laterality import LATERALITY_TERMS, format_eye_name, parse_laterality
from common.errors import InputError
from common.io.dates import read_dates
from common.io.tables import (
    MISSING_VALUES,
    TABLE_SUFFIXES,
    Table,
    normalize_column_name,
    read_table,
)
from common.log import logger
from common.types import PathLike

VISIT_COLUMNS = ("eye", "image", "date")
PATIENT_VISIT_COLUMNS = ("patient", "laterality", "image", "date")
REFERENCE_COLUMN = "reference"
TRUE_VALUES = ("yes", "y", "true", "1", "x")
FALSE_VALUES = (*MISSING_VALUES, "no", "n", "false", "0")


@dataclass(frozen=True)
class Visit:
    """One visit. `image` is the path as entered; `error_message` is set if the row is invalid.

    `other_cells` has the row's text in the table's other columns.
    """

    eye: str
    image: str
    path: Path | None
    date: str = ""
    error_message: str = ""
    is_marked_reference: bool = False
    other_cells: Mapping[str, str] = field(default_factory=dict)
    landmarks: Path | None = None  # clicked points, with the reference as image 1
    table_line: int | None = field(default=None, compare=False)

    @property
    def laterality(self) -> str | None:
        return parse_laterality(self.get_cell("laterality"))

    def get_cell(self, column: str) -> str:
        """Return the text of one of `other_cells` by its lowercase name, or "" if it is absent."""
        cells = self.other_cells.items()
        return next((text for name, text in cells if normalize_column_name(name) == column), "")

    def compare_acquisition(self, other: Visit) -> tuple[bool, ...]:
        """Return a sort key that is lowest for an `other` of the same modality and field."""
        return tuple(
            self.get_cell(column).casefold() != other.get_cell(column).casefold()
            for column in ("modality", "field")
        )


def read_visits(images: PathLike | Sequence[PathLike]) -> tuple[Path, list[list[Visit]]]:
    """Return the path that identifies the job, and each eye's visits, earliest first."""
    sources = [images] if isinstance(images, str | os.PathLike) else list(images)
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            raise InputError(
                f"expected the paths of images, or of one table, got {type(source).__name__}"
            )
    paths = [Path(item).absolute() for item in sources]
    table_paths = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
    if table_paths and len(paths) == 1:
        return table_paths[0], _read_visit_table(table_paths[0])
    if table_paths or len(paths) < 2:
        raise InputError(
            "expected two or more images, or one CSV table of eye, image, date; "
            f"got {len(paths) - len(table_paths)} image(s) and {len(table_paths)} table(s)"
        )
    return paths[0], [
        [Visit("", os.fspath(source), path) for source, path in zip(sources, paths, strict=True)]
    ]


def normalize_eye_name(name: str) -> str:
    """Return a key that ignores letter case, whitespace and the encoding of accents."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _parse_reference_marks(table: Table) -> list[bool]:
    cells = table.get_column(REFERENCE_COLUMN)
    for row, cell in zip(table.rows, cells, strict=True):
        if cell.lower() not in TRUE_VALUES + FALSE_VALUES:
            raise table.make_row_error(
                row,
                f"expected yes, no or nothing as {REFERENCE_COLUMN}, got {cell!r}; if the column "
                "means something else, rename it",
            )
    return [cell.lower() in TRUE_VALUES for cell in cells]


def _describe_laterality_conflict(name: str, patient: str, term: str) -> str:
    """Return a cause if `name` is the one that `discover` gives to the patient's other eye."""
    if laterality := parse_laterality(term):
        fellow_name = format_eye_name(patient, "L" if laterality == "R" else "R")
        if normalize_eye_name(name) == normalize_eye_name(fellow_name):
            return f"the eye {name!r} contradicts the laterality {term!r}; correct both cells"
    return ""


def _read_eye_names(table: Table) -> list[tuple[str, str]]:
    """Return each row's eye, and the cause of any error. `eye` outranks the other two columns."""
    names = table.get_column("eye")
    if None in map(table.find_column, PATIENT_VISIT_COLUMNS):
        return [(name, "" if name else "the eye is missing") for name in names]
    patients, terms = table.get_column("patient"), table.get_column("laterality")
    rows = list(zip(names, patients, terms, strict=True))
    # A row without a name joins the named rows of the same patient and laterality.
    name_by_key = {
        (normalize_eye_name(patient), parse_laterality(term)): name
        for name, patient, term in reversed(rows)
        if name and not _describe_laterality_conflict(name, patient, term)
    }
    results = []
    for name, patient, term in rows:
        if name:
            results.append((name, _describe_laterality_conflict(name, patient, term)))
        elif not patient:
            results.append(("", "the patient is missing"))
        elif laterality := parse_laterality(term):
            key = normalize_eye_name(patient), laterality
            results.append((name_by_key.get(key) or format_eye_name(patient, laterality), ""))
        else:
            results.append(("", f"expected {LATERALITY_TERMS} as laterality, got {term!r}"))
    return results


def _read_visit_table(path: Path) -> list[list[Visit]]:
    table = read_table(path, VISIT_COLUMNS, PATIENT_VISIT_COLUMNS)
    if not table.rows:
        raise InputError(f"{path}: the table has no rows")
    eye_names = _read_eye_names(table)
    images, date_texts = table.get_column("image"), table.get_column("date")
    image_paths, dates = table.parse_paths("image"), read_dates(table, "date")
    reference_marks = _parse_reference_marks(table)
    other_cells = table.get_other_cells(VISIT_COLUMNS)
    landmark_paths = table.parse_optional_paths("landmarks")
    visits_by_eye: dict[str, list[tuple[datetime, Visit]]] = {}
    spelling_by_key: dict[str, str] = {}
    marked_line_by_eye: dict[str, int] = {}
    for index, row in enumerate(table.rows):
        (name, cause), date, is_marked = eye_names[index], dates[index], reference_marks[index]
        spelling = " ".join(unicodedata.normalize("NFC", name).split())
        eye = spelling_by_key.setdefault(normalize_eye_name(name), spelling)
        if is_marked and eye and (line := marked_line_by_eye.setdefault(eye, row.line)) != row.line:
            raise table.make_row_error(row, f"row {line} is already the reference of {eye!r}")
        if not (cause or image_paths[index]):
            cause = "the image is missing"
        elif not (cause or date):
            cause = f"expected a date such as 2024-01-31, got {date_texts[index]!r}"
        error_message = str(table.make_row_error(row, cause)) if cause else ""
        visit = Visit(
            eye=eye,
            image=images[index],
            path=image_paths[index],
            date=_format_date(date) if date else date_texts[index],
            error_message=error_message,
            is_marked_reference=is_marked,
            other_cells=other_cells[index],
            landmarks=landmark_paths[index],
            table_line=row.line,
        )
        visits_by_eye.setdefault(eye, []).append(
            (date if date and not error_message else datetime.max, visit)
        )
    if single_visit_eyes := [
        eye for eye, dated_visits in visits_by_eye.items() if eye and len(dated_visits) == 1
    ]:
        logger.warning(
            f"Eyes with one visit only: {len(single_visit_eyes)}, such as {single_visit_eyes[0]!r}."
        )
    return [
        [visit for _, visit in sorted(dated_visits, key=lambda item: item[0])]
        for dated_visits in visits_by_eye.values()
    ]


def _format_date(date: datetime) -> str:
    return date.date().isoformat() if date.time() == time() else date.isoformat(" ", "seconds")
