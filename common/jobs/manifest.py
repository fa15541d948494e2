"""`job.json`, which records the job that owns an output directory and each directory's owner."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.filesystem import (
    atomic_output_file,
    recover_directory,
    validate_output_paths,
    write_json,
)
from common.jobs.directory_names import Claim, Owner, assign_directory_names
from common.jobs.input_file import compute_hash, resolve_paths
from common.jobs.result_cache import ENTRY_FILES
from common.jobs.summary import SUMMARY_FILES
from common.jobs.task import Records, Task
from common.progress import create_progress_bar

FORMAT_VERSION = 2
MANIFEST_FILENAME = "job.json"
JOB_FILES = (MANIFEST_FILENAME, *SUMMARY_FILES)


class JobManifest:
    """The manifest of one run, which continues the one stored in `output_directory`.

    `source_path` is the job's table or first image. `owners[parent][name]` is the owner of the
    directory `parent/name`, where `parent` is an eye's directory or "". It keeps the rows that have
    left the table. `content_hashes` maps a file's signature to its SHA-256, so that a rerun need
    not read the file. `acceptances` has the id of the accepted result in each relative directory.
    """

    def __init__(self, output_directory: Path, source_path: Path, *, overwrite: bool) -> None:
        self.output_directory = output_directory
        self.source_path = source_path
        self.overwrite = overwrite
        self.owners: dict[str, dict[str, Owner]] = defaultdict(dict)
        self.content_hashes: dict[str, str] = {}
        self.acceptances: dict[str, str] = {}
        self._source_hash = compute_hash(source_path.resolve())
        self._stored_content: dict[str, Any] = {}
        self._is_continuation = False
        self._owned_directories: set[str] = set()
        self._format_1_directories: dict[str, list[str]] = {}  # The key is the hash of the paths.
        with suppress(OSError, ValueError):  # Missing or damaged.
            self._stored_content = json.loads((output_directory / MANIFEST_FILENAME).read_bytes())
        try:
            self._parse_stored_content()
        except AttributeError, LookupError, TypeError:
            self._stored_content = {}

    def find_format_1_directories(self, fixed: Path | None, moving: Path | None) -> list[str]:
        """Return the relative directories in which a job of format 1 stored this pair."""
        if not self._format_1_directories:
            return []
        return self._format_1_directories.get(compute_hash(*resolve_paths((fixed, moving))), [])

    def identify_job(self, claims: Sequence[Claim]) -> None:
        """Decide whether `claims` continue the stored job: by its source, or by all of its rows.

        Another job's directories are released, except those of the same images.
        """
        paths_hashes = {"", *(claim.owner.paths_hash for claim in claims)}  # An eye has no paths.
        format_1_directories = {name for claim in claims for name in claim.format_1_names}
        unlisted = [
            (parent, name)
            for parent, owners in self.owners.items()
            for name, owner in owners.items()
            if owner.paths_hash not in paths_hashes
            and join_directory(parent, name) not in format_1_directories
        ]
        self._is_continuation = bool(self._stored_content) and (
            self._stored_content.get("source") == self._source_hash or not unlisted
        )
        for parent, name in () if self._is_continuation else unlisted:
            del self.owners[parent][name]

    def assign_directories(
        self, parent: str, claims: Sequence[Claim], reserved: Sequence[str] = ()
    ) -> list[str]:
        """Record and return the name of each claim's directory inside `parent`."""
        owners = self.owners[parent]
        names = assign_directory_names(claims, owners, reserved=(*JOB_FILES, *reserved))
        if self._is_continuation:
            self._owned_directories.update(join_directory(parent, name) for name in owners)
        owners.update(zip(names, (claim.owner for claim in claims), strict=True))
        return names

    def acquire_output_directory(self, tasks: Sequence[Task]) -> None:
        """Store the manifest, before any result is written.

        Raises `InputError`, with nothing changed, if the job would replace one of its own inputs
        or, without `overwrite`, a file that an earlier run of the same job did not write.
        """
        owned_paths: list[Path] = []
        foreign_paths: list[Path] = []
        job_paths = owned_paths if self._is_continuation else foreign_paths
        job_paths += (self.output_directory / name for name in JOB_FILES)
        owned_directories = {self.output_directory / name for name in self._owned_directories}
        inputs = {self.source_path}
        for task in create_progress_bar(tasks, "checking directories"):
            for path in task.output_paths:
                is_owned = path.parent in owned_directories
                paths = owned_paths if is_owned else foreign_paths
                (job_paths if path.parent == self.output_directory else paths).append(path)
            for entry in task.entries:
                inputs.update(
                    file.path
                    for file in entry.inputs.values()
                    if file.path and "\0" not in str(file.path)
                )
                if os.path.lexists(entry.directory):
                    paths = owned_paths if entry.directory in owned_directories else foreign_paths
                    paths += (entry.directory / name for name in ENTRY_FILES)
        validate_output_paths(owned_paths, overwrite=True, inputs=inputs)
        validate_output_paths(foreign_paths, overwrite=self.overwrite, inputs=inputs)
        recover_directory(self.output_directory)
        self._save()

    def save_content_hashes(self, tasks: Sequence[Task], records: Records) -> None:
        """Store the hashes of the current inputs, which the workers computed."""
        self.content_hashes = {}
        for entry in (entry for task in tasks for entry in task.entries):
            resume = records[entry.directory].resume
            for role, file in entry.inputs.items():
                content_hash = file.content_hash or (resume and resume.input_hashes.get(role))
                if file.signature and content_hash:
                    self.content_hashes[file.signature] = content_hash
        with suppress(InputError):  # Without them, the next run only reads the files again.
            self._save()

    def save_acceptances(self, result_ids: dict[str, str]) -> None:
        self.acceptances = self.acceptances | result_ids
        self._save()

    def _parse_stored_content(self) -> None:
        content = self._stored_content
        if (version := content.get("format_version", 1)) > FORMAT_VERSION:
            raise InputError(
                f"{self.output_directory}: a job in format {version}, newer than this release's "
                f"{FORMAT_VERSION}; upgrade to continue it"
            )
        for directory, stored in content["rows"].items():
            owner = Owner(None, stored) if version == 1 else Owner(stored["name"], stored["paths"])
            parent, _, name = directory.rpartition("/")
            self.owners[parent][name] = owner
            if parent:  # Format 1 has no item for an eye.
                self.owners[""].setdefault(parent, Owner(None, ""))
            if owner.name_hash is None:
                self._format_1_directories.setdefault(owner.paths_hash, []).append(directory)
        self.content_hashes = dict(content.get("content_hashes", {}))
        self.acceptances = dict(content.get("acceptances", {}))

    def _save(self) -> None:
        content = {
            "format_version": FORMAT_VERSION,
            "source": self._source_hash,
            "rows": {
                join_directory(parent, name): {"name": owner.name_hash, "paths": owner.paths_hash}
                for parent, owners in self.owners.items()
                for name, owner in owners.items()
            },
            "content_hashes": self.content_hashes,
        }
        if self.acceptances:
            content["acceptances"] = self.acceptances
        if content != self._stored_content:
            with atomic_output_file(self.output_directory / MANIFEST_FILENAME) as temporary_path:
                write_json(temporary_path, content)
            self._stored_content = content


def join_directory(parent: str, name: str) -> str:
    return f"{parent}/{name}" if parent else name
