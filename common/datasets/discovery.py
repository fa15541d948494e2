"""Finding the visits in a camera's export. Each file that is left out is logged with the reason."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from common.datasets.export_files import (
    ExportFile,
    format_path,
    list_export_files,
    log_exclusion,
    read_export_file,
)
from common.datasets.laterality import format_eye_name, parse_laterality
from common.datasets.path_pattern import MaskPattern, PathPattern
from common.datasets.visits import normalize_eye_name
from common.errors import InputError
from common.filesystem import compute_file_hash
from common.io.dates import read_dates
from common.io.tables import Row, Table
from common.log import logger
from common.progress import create_progress_bar

REQUIRED_LABELS = ("patient", "laterality", "date")


class PathTable(Table):
    """The dates in paths, as a table whose errors name a file. A row has a date and its path."""

    def make_row_error(self, row: Row, cause: str) -> InputError:
        return InputError(f"{format_path(row.cells[1])}: {cause}")


def discover_visits(
    directory: Path, pattern: PathPattern | None, mask_pattern: MaskPattern | None, ignored: str
) -> tuple[list[ExportFile], int]:
    """Return the visits by eye and date, and the count of files left out. Skip `ignored`."""
    paths = [path for path in list_export_files(directory) if path != ignored]
    files, mask_paths, reason_by_path = [], [], {}
    for path in create_progress_bar(paths, "reading headers"):
        if mask_pattern and mask_pattern.is_mask(path):
            mask_paths.append(path)
            continue
        try:
            files.append(read_export_file(directory, path, pattern))
        except InputError as error:
            reason_by_path[path] = str(error)
    for path, reason in reason_by_path.items():
        log_exclusion(path, reason)
    dates = _parse_path_dates(directory, files, pattern.date_format if pattern else "")
    files = [file for file in files if _complete_labels(file, dates)]
    if mask_pattern:
        _assign_masks(directory, files, mask_pattern, mask_paths)
    files = _remove_duplicates(directory, files)
    _log_conflicts(files)
    unused_mask_paths = sorted(set(mask_paths) - {file.mask_path for file in files})
    for path in unused_mask_paths:
        log_exclusion(path, "it matches --mask-pattern, but is the mask of no image in the table")
    files.sort(key=lambda file: (*_get_required_labels(file), file.path))
    return files, len(paths) - len(files) - len(mask_paths) + len(unused_mask_paths)


def _parse_path_dates(
    directory: Path, files: Sequence[ExportFile], date_format: str
) -> dict[str, datetime | None]:
    """Return the date of each distinct text. Raise `InputError` if a needed one is ambiguous."""
    dated_files = [file for file in files if "date" in file.path_labels]
    if date_format:
        dates: dict[str, datetime | None] = {}
        for text in {file.path_labels["date"] for file in dated_files}:
            with suppress(ValueError):
                dates[text] = datetime.strptime(text, date_format)
        return dates
    with suppress(InputError):  # A path is only cross-checked if its header has a date.
        return _read_date_column(directory, dated_files)
    try:
        return _read_date_column(directory, [f for f in dated_files if "date" not in f.labels])
    except InputError as error:
        raise InputError(
            f"{error}, or give their order in --pattern, such as {{date:%d-%m-%Y}}"
        ) from error


def _read_date_column(directory: Path, files: Sequence[ExportFile]) -> dict[str, datetime | None]:
    path_by_text = {file.path_labels["date"]: file.path for file in reversed(files)}
    rows = [Row(0, [text.replace("_", "-"), path]) for text, path in path_by_text.items()]
    dates = read_dates(PathTable(directory, ["date", "path"], rows, ","), "date")
    return dict(zip(path_by_text, dates, strict=True))


def _complete_labels(file: ExportFile, dates: dict[str, datetime | None]) -> bool:
    """Add the path's labels where the header has none. Return whether none is still missing."""
    for name, text in file.path_labels.items():
        value = text.strip()
        if name == "date":
            value = date.date().isoformat() if (date := dates.get(text)) else ""
        elif name == "laterality":
            value = parse_laterality(text) or ""
        if name == "modality" or name not in file.labels:  # DICOM says OP for nearly all of them.
            file.labels[name] = value
        elif value and value.casefold() != file.labels[name].casefold():
            logger.warning(
                f"{format_path(file.path)}: contradiction: the path has {text!r} as {name}; the "
                f"table has the DICOM header's {file.labels[name]!r}"
            )
    if missing := [name for name in REQUIRED_LABELS if not file.labels.get(name)]:
        source = "DICOM header" if file.is_dicom else "path"
        log_exclusion(file.path, f"the {source} has no valid {' and no '.join(missing)}")
        return False
    file.labels["eye"] = format_eye_name(file.labels["patient"], file.labels["laterality"])
    return True


def _assign_masks(
    directory: Path, files: Sequence[ExportFile], pattern: MaskPattern, mask_paths: Sequence[str]
) -> None:
    exact_paths, path_by_key = set(mask_paths), {path.casefold(): path for path in mask_paths}
    for file in files:
        path = pattern.format_path(file.path, file.labels | file.path_labels)
        if path in exact_paths or (path.startswith("../") and (directory / path).is_file()):
            file.mask_path = path
        else:
            file.mask_path = path_by_key.get(path.casefold(), "")


def _remove_duplicates(directory: Path, files: Sequence[ExportFile]) -> list[ExportFile]:
    """Keep one of an eye's identical files, or none if their dates differ."""

    def hash_content(file: ExportFile) -> str:
        with suppress(InputError):  # `series` reports an unreadable file.
            return compute_file_hash(directory / file.path)
        return file.path

    removed: set[ExportFile] = set()
    for candidates in _find_groups(files, lambda file: file.identity):
        for copies in _find_groups(candidates, hash_content):
            for group in _find_groups(copies, lambda file: normalize_eye_name(file.labels["eye"])):
                removed.update(_exclude_copies(group))
            _log_group([f for f in copies if f not in removed], "contradiction: the same content")
        if candidates[0].is_dicom and isinstance(candidates[0].identity, str):
            remaining = [file for file in candidates if file not in removed]
            _log_group(remaining, "possible duplicate: the same SOP Instance UID")
    return [file for file in files if file not in removed]


def _exclude_copies(copies: Sequence[ExportFile]) -> list[ExportFile]:
    kept = max(copies, key=lambda file: bool(file.mask_path))
    others = [file for file in copies if file is not kept]
    # One image at two dates would register perfectly, and be measured as an absence of growth.
    if conflict := next((f for f in others if f.labels["date"] != kept.labels["date"]), None):
        for file in copies:
            other = conflict if file.labels["date"] == kept.labels["date"] else kept
            reason = f"contradiction: a duplicate of {format_path(other.path)}, with another date"
            log_exclusion(file.path, reason)
        return list(copies)
    for file in others:
        log_exclusion(file.path, f"a duplicate of {format_path(kept.path)}")
    return others


def _log_conflicts(files: Sequence[ExportFile]) -> None:
    for group in _find_groups((f for f in files if f.mask_path), lambda file: file.mask_path):
        _log_group(group, "contradiction: the same mask")
    for group in _find_groups(
        (file for file in files if "field" in file.labels),
        lambda file: (
            *_get_required_labels(file),
            file.labels["field"],
            file.labels.get("modality"),
        ),
    ):
        _log_group(group, "possible duplicate: the same eye, date and field")
    file_by_patient = {file.labels["patient"]: file for file in files}
    for group in _find_groups(
        file_by_patient.values(), lambda file: normalize_eye_name(file.labels["patient"])
    ):
        _log_group(group, "contradiction: apart from letter case or spacing, the same patient")


def _log_group(files: Sequence[ExportFile], description: str) -> None:
    for file in files[1:]:
        logger.warning(
            f"{format_path(file.path)}: {description} as {format_path(files[0].path)}; both are "
            "in the table"
        )


def _find_groups(
    files: Iterable[ExportFile], get_key: Callable[[ExportFile], Hashable]
) -> list[list[ExportFile]]:
    """Return the groups of two or more `files` with the same key."""
    groups = defaultdict(list)
    for file in files:
        groups[get_key(file)].append(file)
    return [group for group in groups.values() if len(group) > 1]


def _get_required_labels(file: ExportFile) -> list[str]:
    return [file.labels[name] for name in REQUIRED_LABELS]
