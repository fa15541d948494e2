"""File names that several packages share, and unique names for output files."""

import unicodedata
from collections.abc import Iterable

TRAINING_RECORD_FILENAME = "training_record.json"  # an asset inside a `.keras` file


def make_unique_names(stems: Iterable[str], *, reserved: Iterable[str] = ()) -> list[str]:
    """Return each stem, with the suffix `-2`, `-3` and so on if it is a duplicate or `reserved`.

    The names are also unique on a case-insensitive file system. A suffixed name never equals a
    later stem.
    """
    stems = list(stems)
    counts = dict.fromkeys(map(_normalize_filename, reserved), 1)
    used_keys = {*counts, *map(_normalize_filename, stems)}
    names = []
    for stem in stems:
        key = _normalize_filename(stem)
        count = counts.get(key, 0) + 1
        while count > 1 and f"{key}-{count}" in used_keys:
            count += 1
        counts[key] = count
        names.append(stem if count == 1 else f"{stem}-{count}")
    return names


def _normalize_filename(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
