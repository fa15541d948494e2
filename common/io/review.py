"""`review.csv`: a person's verdict on each result of a job."""

import unicodedata
from collections.abc import Collection
from typing import Literal

from common.io.tables import read_table
from common.types import PathLike

REVIEW_FILENAME = "review.csv"

Verdict = Literal["accept", "reject"]
VERDICTS: dict[str, Verdict] = {
    "accept": "accept",
    "accepted": "accept",
    "reject": "reject",
    "rejected": "reject",
}


def read_review(path: PathLike, directories: Collection[str]) -> dict[str, Verdict]:
    """Return the verdicts, keyed by the job's `directories`, which are relative to its output.

    A row without a verdict is skipped. Any other row must name one of `directories`, because an
    ignored rejection would change the measurements.
    """
    table = read_table(path, ("folder", "verdict"))
    directory_by_key = {_normalize_directory(directory): directory for directory in directories}
    verdicts: dict[str, Verdict] = {}
    cells = zip(table.rows, table.get_column("folder"), table.get_column("verdict"), strict=True)
    for row, name, text in cells:
        if not text:
            continue
        if not (verdict := VERDICTS.get(text.lower())):
            raise table.make_row_error(row, f"expected accept or reject as verdict, got {text!r}")
        if not (directory := directory_by_key.get(_normalize_directory(name))):
            raise table.make_row_error(
                row, f"the job has no folder {name!r}; copy the name from results.csv"
            )
        if verdicts.setdefault(directory, verdict) != verdict:
            raise table.make_row_error(row, f"{name!r} is both accepted and rejected")
    return verdicts


def _normalize_directory(name: str) -> str:
    """Ignore case, the path separator, and the apostrophe that escapes a spreadsheet formula."""
    name = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return name.lstrip("'").removeprefix("./").strip("/")
