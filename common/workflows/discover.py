"""`discover`: the table of visits for a camera's export."""

import posixpath
from pathlib import Path

from common.datasets.discovery import discover_visits
from common.datasets.path_pattern import MaskPattern, PathPattern
from common.errors import InputError
from common.filesystem import atomic_output_file, validate_output_file, validate_path
from common.io.tables import write_table
from common.log import logger
from common.types import PathLike

COLUMNS = ("patient", "laterality", "eye", "image", "date", "modality", "mm_per_px")
DELIMITER_BY_SUFFIX = {".csv": ",", ".tsv": "\t"}


def discover(
    directory: PathLike,
    output: PathLike,
    *,
    pattern: str | None = None,
    mask_pattern: str | None = None,
    overwrite: bool = False,
) -> list[dict[str, str]]:
    """Write the table of visits that `series` and `measure` read, for the images in a directory.

    Each file that is left out, each duplicate and each contradiction is logged as a warning.

    Args:
        directory: The directory to search, with its subdirectories. A DICOM file is labelled by its
            header, of which no name or birth date is read.
        output: The table, as `.csv` or `.tsv`. The paths in it are relative to it.
        pattern: How a path below `directory` gives the labels of other files, such as
            `"{patient}/{date}/{laterality}_{field}"`.
        mask_pattern: The path of an image's mask, relative to the image, such as
            `"{stem}_mask.png"`.
        overwrite: Replace an existing `output`.

    Returns:
        The table's rows, by eye and date.

    Raises:
        InputError: An argument cannot be used, a path's date is ambiguous, or no visit is found.
    """
    export_directory = validate_path(directory, "directory")
    output_path = validate_path(output, "output")
    if not export_directory.is_dir():
        cause = "it is a file" if export_directory.exists() else "it doesn't exist"
        raise InputError(f"{export_directory}: expected a directory, but {cause}")
    if not (delimiter := DELIMITER_BY_SUFFIX.get(output_path.suffix.lower())):
        raise InputError(f"{output_path}: a table is written as text; use the suffix .csv or .tsv")
    validate_output_file(output_path, overwrite)
    path_pattern = PathPattern(pattern) if pattern else None
    files, excluded_count = discover_visits(
        export_directory,
        path_pattern,
        MaskPattern(mask_pattern) if mask_pattern else None,
        ignored=_get_relative_path(output_path, export_directory),
    )
    if not files:
        raise InputError(f"{export_directory}: no visit was found among {excluded_count} files")
    columns = [*COLUMNS, *["mask"] * bool(mask_pattern)]
    columns += ["field"] if path_pattern and "field" in path_pattern.names else []
    prefix = _get_relative_path(export_directory, output_path.parent)
    rows = []
    for file in files:
        paths = {"image": file.path, "mask": file.mask_path}
        cells = file.labels | {
            name: _join_path(prefix, path) for name, path in paths.items() if path
        }
        rows.append({name: cells.get(name, "") for name in columns})
    with atomic_output_file(output_path) as temporary_path:
        write_table(
            temporary_path, columns, (list(row.values()) for row in rows), delimiter=delimiter
        )
    if excluded_count:
        logger.warning(f"Files left out: {excluded_count}.")
    return rows


def _get_relative_path(path: Path, start: Path) -> str:
    """Resolve links first, because the operating system follows them before it applies `..`."""
    try:
        return path.resolve().relative_to(start.resolve(), walk_up=True).as_posix()
    except ValueError:  # On Windows, they are on different drives.
        return path.resolve().as_posix()


def _join_path(prefix: str, path: str) -> str:
    """Start with `./` where the first character could be trimmed, or be read as a formula."""
    joined = posixpath.normpath(f"{prefix}/{path}")
    return joined if joined[0].isalnum() or joined[0] in "./_" else f"./{joined}"
