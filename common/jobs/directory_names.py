"""Assigning directories to rows, so that a directory never changes its owner."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from common.filenames import make_unique_names

MAX_NAME_LENGTH = 60  # Characters. At 4 bytes each, plus a suffix, this is under 255 bytes.
WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)


class Owner(NamedTuple):
    """The hashes of a row's name, which is "" without one, and of its images' paths.

    `name_hash` is None in a job of format 1, which recorded no names.
    """

    name_hash: str | None
    paths_hash: str


class Claim(NamedTuple):
    """A row's request for a directory, which is named after `stem` if it is new.

    `format_1_names` are the directories in which a job of format 1 stored the same images.
    """

    owner: Owner
    stem: str
    format_1_names: Sequence[str] = ()


def assign_directory_names(
    claims: Sequence[Claim], owners: Mapping[str, Owner], *, reserved: Iterable[str]
) -> list[str]:
    """Return each claim's directory: the one that it has in `owners`, or else an unused name."""
    unclaimed = dict(owners)
    assigned: dict[int, str] = {}

    def assign(list_names: Callable[[Claim], Iterable[str]]) -> None:
        for index, claim in enumerate(claims if unclaimed else ()):
            if index not in assigned:
                name = next((name for name in list_names(claim) if name in unclaimed), None)
                if name is not None:
                    assigned[index] = name
                    del unclaimed[name]

    names_by_owner, names_by_hash = defaultdict(list), defaultdict(list)
    format_1_by_key = {}
    for name, owner in owners.items():
        names_by_owner[owner].append(name)
        names_by_hash[owner.name_hash].append(name)
        if owner.name_hash is None:
            format_1_by_key[name.casefold()] = name
    claim_counts = Counter(claim.owner.name_hash for claim in claims)
    # Each iterator is consumed once, so that many identical rows take linear time.
    iterators = {owner: iter(names) for owner, names in names_by_owner.items()}

    def list_by_unique_name(claim: Claim) -> list[str]:
        """A repeated name identifies no row, so only the paths can."""
        name_hash = claim.owner.name_hash
        if not name_hash or claim_counts[name_hash] > 1 or len(names_by_hash[name_hash]) > 1:
            return []
        key = sanitize_filename(claim.stem).casefold()
        return names_by_hash[name_hash] or [format_1_by_key.get(key, "")]

    assign(_list_format_1_names)
    assign(lambda claim: iterators.get(claim.owner, ()))
    assign(list_by_unique_name)
    new_stems = (claim.stem for index, claim in enumerate(claims) if index not in assigned)
    new_names = iter(make_directory_names(new_stems, reserved=[*reserved, *owners]))
    return [assigned.get(index) or next(new_names) for index in range(len(claims))]


def make_directory_names(names: Iterable[str], *, reserved: Iterable[str]) -> list[str]:
    """Return sanitized names. Duplicates, ignoring case, get the suffixes `-2`, `-3` and so on."""
    return make_unique_names(map(sanitize_filename, names), reserved=reserved)


def _list_format_1_names(claim: Claim) -> list[str]:
    """List the directories of the claim's images, which for a named row must be named after it."""
    stem = re.escape(sanitize_filename(claim.stem)) if claim.format_1_names else ""
    return [
        name
        for name in claim.format_1_names
        if not claim.owner.name_hash or re.fullmatch(rf"{stem}(-\d+)?", name, re.IGNORECASE)
    ]


def sanitize_filename(name: str) -> str:
    sanitized_name = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", name))
    stem = sanitized_name[:MAX_NAME_LENGTH].strip(".-") or "_"
    return "_" + stem if WINDOWS_DEVICE_PATTERN.match(stem) else stem
