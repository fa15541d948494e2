"""The input files of a job, which are identified by their content."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from common.filesystem import compute_file_hash

HASH_LENGTH = 24  # Hexadecimal digits.
# A quoted absolute path, which may hold spaces, or an unquoted one.
ABSOLUTE_PATH = re.compile(
    r"""(?<=['"])(?:[A-Za-z]:)?[/\\][^'"]+|(?<![\w/:.])(?:[A-Za-z]:)?[/\\]+[^\s/\\][^\s:'"]*"""
)


@dataclass
class InputFile:
    """One input. `spelling` is its path as the user wrote it, and `path` is None for an empty cell.

    `signature` is a hash of the file's metadata, and is empty while the file is inaccessible.
    """

    path: Path | None
    spelling: str
    signature: str = ""
    content_hash: str = ""

    def read_signature(self, content_hashes: Mapping[str, str]) -> None:
        """Set `signature`, and `content_hash` if `content_hashes` has it for that signature."""
        with suppress(OSError, ValueError):  # The file's row reports the error.
            if self.path and S_ISREG((stat := self.path.stat()).st_mode):
                # It includes ctime, because a copy can preserve mtime.
                self.signature = compute_hash(
                    self.path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
                )
                self.content_hash = content_hashes.get(self.signature, "")

    def get_content_hash(self) -> str:
        """Return the file's SHA-256, reading it at most once, or "" if it is inaccessible."""
        if self.path and self.signature and not self.content_hash:
            with suppress(ValueError):
                self.content_hash = compute_file_hash(self.path)
        return self.content_hash


def get_landmarks_input(path: Path | None, cells: Mapping[str, str]) -> dict[str, InputFile]:
    """Return the input that a row's `landmarks` cell adds, by its role. An empty cell adds none."""
    spelling = next((text for name, text in cells.items() if name.lower() == "landmarks"), "")
    return {"landmarks": InputFile(path, spelling)} if path else {}


def compute_hash(*values: object) -> str:
    """Return a hash of `values`. Job directories store these, so the encoding must not change."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:HASH_LENGTH]


def compute_paths_hash(*paths: Path | None) -> str:
    """Hash `paths` without following links, so that an unmounted drive does not change the hash."""
    return compute_hash(*(path and os.path.normpath(path) for path in paths))


def resolve_paths(paths: Iterable[Path | None]) -> list[str]:
    """Return the real paths, skipping None and those that a NUL character makes invalid."""
    return [os.path.realpath(path) for path in paths if path and "\0" not in str(path)]


def replace_paths(message: str, labels: Mapping[Path, str]) -> str:
    """Return `message` on one line, with each path of `labels` replaced by its label."""
    label_by_text = {
        text: label
        for path, label in labels.items()
        for text in (str(path), repr(str(path))[1:-1], ascii(str(path))[1:-1])
    }
    if label_by_text:
        pattern = "|".join(map(re.escape, sorted(label_by_text, key=len, reverse=True)))
        message = re.sub(pattern, lambda match: label_by_text[match[0]], message)
    return " ".join(message.split())


def redact_paths(message: str, labels: Mapping[Path, str]) -> str:
    """Like `replace_paths`, but also remove the absolute paths that have no label.

    The remainder of a path inside a labeled directory is removed too, since it may hold a stem.
    """
    message = replace_paths(message, labels)
    for label in set(labels.values()):
        message = re.sub(rf"""(?<={re.escape(label)})[/\\][^\s:,'"]*""", "", message)
    return ABSOLUTE_PATH.sub("<path>", message)
