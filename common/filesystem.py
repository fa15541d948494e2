"""Atomic output, with protection against overwriting existing files."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.types import PathLike

TEMPORARY_PREFIX = ".partial-"
JOURNAL_FILENAME = ".journal"  # It marks a temporary directory as complete.


@contextmanager
def translate_os_errors(path: PathLike) -> Iterator[None]:
    """Convert an `OSError` to an `InputError` that names `path`, without temporary directories."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise InputError(
            f"{str(path)!a}: the path can't be encoded in this system's locale"
        ) from error
    except OSError as error:
        final_path = re.sub(rf"[/\\]{re.escape(TEMPORARY_PREFIX)}[^/\\]+", "", str(path))
        raise InputError(f"{final_path}: {error.strerror or error}") from error


def validate_path(value: object, role: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{role}: expected a path, got {type(value).__name__}")
    return Path(value)


def validate_output_paths(
    paths: Iterable[Path], *, overwrite: bool, inputs: Iterable[object] = ()
) -> None:
    """Raise `InputError` if a path is one of `inputs`, or exists and `overwrite` is false."""
    existing_paths = [path for path in paths if os.path.lexists(path)]
    if not existing_paths:
        return
    input_paths = {Path(item).resolve() for item in inputs if isinstance(item, str | os.PathLike)}
    input_names = {path.name for path in input_paths}
    for path in existing_paths:
        # Resolving is slow, and changes a file's name only if it is a link.
        if (path.name in input_names or path.is_symlink()) and path.resolve() in input_paths:
            raise InputError(f"{path} is an input and would be replaced; choose another output")
    if not overwrite:
        raise InputError(f"{existing_paths[0]} already exists; pass --overwrite to replace it")


def validate_output_file(output: PathLike | None, overwrite: bool, *inputs: object) -> Path | None:
    """Apply `validate_output_paths` to one optional file, and return its path."""
    if output is None:
        return None
    output_path = Path(output)
    if output_path.is_dir():
        raise InputError(f"{output_path}: expected a file, but it is a directory")
    validate_output_paths([output_path], overwrite=overwrite, inputs=inputs)
    return output_path


def create_directory(directory: Path) -> None:
    if directory.is_file():
        raise InputError(f"{directory}: expected a directory, but it is a file")
    directory.mkdir(parents=True, exist_ok=True)


@contextmanager
def atomic_output_directory(directory: PathLike, *, replaces: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a temporary directory whose entries move into `directory` if the block succeeds.

    `replaces` names the files of a previous result, so that none remains beside the new one. The
    first is the completion marker: it is deleted first and created last. If the process is killed
    between the two, `recover_directory` completes the replacement.
    """
    directory = Path(directory)
    with translate_os_errors(directory):
        create_directory(directory)
        temporary_path = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=directory))
        try:
            yield temporary_path
            replaced_names = list(replaces)
            new_names = [path.name for path in temporary_path.iterdir()]
            new_names.sort(key=lambda name: name in replaced_names[:1])
            # A single rename is atomic, so a lone file needs no deletion.
            deleted_names = [
                name
                for index, name in enumerate(replaced_names)
                if name not in new_names or (index == 0 and len(replaced_names) > 1)
            ]
            for name in (*deleted_names, *new_names):
                if (directory / name).is_dir() and not (temporary_path / name).is_dir():
                    raise InputError(f"{directory / name}: expected a file, but it is a directory")
            journal = {"delete": deleted_names, "move": new_names}
            write_json(temporary_path / JOURNAL_FILENAME, journal)
        except BaseException:
            shutil.rmtree(temporary_path, ignore_errors=True)
            raise
        _apply_journal(temporary_path, journal)


def recover_directory(directory: Path) -> None:
    """Complete the replacements that a killed process began, and discard its partial output."""
    for temporary_path in list(directory.glob(f"{TEMPORARY_PREFIX}*")):
        try:
            journal = json.loads((temporary_path / JOURNAL_FILENAME).read_bytes())
        except OSError, ValueError:
            shutil.rmtree(temporary_path, ignore_errors=True)
        else:
            with suppress(OSError):  # The next write to the directory reports the cause.
                _apply_journal(temporary_path, journal)


def _apply_journal(temporary_path: Path, journal: dict[str, list[str]]) -> None:
    """Move a complete result into the parent of `temporary_path`. Repeating this is harmless."""
    directory = temporary_path.parent
    pending_names = [path.name for path in temporary_path.iterdir()]
    for name in journal["delete"]:
        if name in pending_names or name not in journal["move"]:
            (directory / Path(name).name).unlink(missing_ok=True)
    for name in journal["move"]:
        if name in pending_names:
            (temporary_path / name).replace(directory / name)
    shutil.rmtree(temporary_path, ignore_errors=True)


@contextmanager
def atomic_output_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which is renamed to `path` on success."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: expected a file, but it is a directory")
    with atomic_output_directory(path.parent) as temporary_path:
        yield temporary_path / path.name


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def compute_file_hash(path: Path) -> str:
    with translate_os_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
