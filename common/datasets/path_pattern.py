"""Patterns that read a visit's labels from its path, and that derive its mask's path."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from string import Formatter

from common.datasets.laterality import LATERALITY_BY_TERM, parse_laterality
from common.errors import InputError
from common.io.dates import MONTH_NAMES

LABEL_NAMES = ("patient", "laterality", "date", "field", "modality")
MASK_NAMES = ("stem", "name", *LABEL_NAMES)
TEXT = "[^/]+?"
SEPARATOR = "[-._ ]"
MONTH = f"(?:{'|'.join(MONTH_NAMES)})[a-z]*"
# The longer forms come first. A date's form delimits it, so it may hold the pattern's separator.
DATE = "|".join(
    (
        rf"\d{{4}}{SEPARATOR}\d\d?{SEPARATOR}\d\d?",
        rf"\d\d?{SEPARATOR}\d\d?{SEPARATOR}(?:\d{{4}}|\d\d)",
        r"\d{8}(?:T?\d{4}(?:\d\d)?)?",
        rf"(?:\d\d?|\d{{4}}){SEPARATOR}?{MONTH}{SEPARATOR}?\d{{1,4}}",
        rf"{MONTH}{SEPARATOR}?(?:\d\d?,?{SEPARATOR})?\d{{4}}",
        rf"\d{{4}}(?:{SEPARATOR}\d\d)?",
    )
)
LATERALITY = "|".join(sorted(LATERALITY_BY_TERM, key=len, reverse=True))
REGEX_BY_WILDCARD = {"**/": "(?:.*/)?", "*": "[^/]*"}
REGEX_BY_DIRECTIVE = {"%Y": r"\d{4}", "%b": MONTH, "%B": MONTH}  # Any other has one or two digits.
SUFFIX = re.compile(r"\.[a-z][a-z0-9]*$", re.IGNORECASE)  # The end of `1.2.840.5` is no suffix.


class PathPattern:
    """A pattern such as `{patient}/{date}/{laterality}_{field}`, which ignores letter case.

    `date_format` is the `strptime` format in `{date:%d-%m-%Y}`, or "" if the pattern gives none.
    """

    def __init__(self, pattern: str) -> None:
        self.names: list[str] = []
        self.date_format = ""
        regex = ""
        for literal, name, date_format in _parse_pattern("pattern", pattern, LABEL_NAMES):
            regex += _translate_literal(literal)
            if name == "laterality":  # Each occurrence may use another term.
                regex += f"(?P<laterality{len(self.names)}>{LATERALITY})"
            elif name in self.names:
                regex += f"(?P={name})"
            elif name == "date":
                self.date_format = date_format
                regex += f"(?P<date>{_translate_date_format(date_format) or DATE})"
            elif name:
                regex += f"(?P<{name}>{TEXT})"
            self.names += [name] if name else []
        self._regex = re.compile(regex, re.IGNORECASE)

    def match(self, path: str) -> dict[str, str] | None:
        """Return the labels as `path` spells them, or None if it doesn't match.

        Raises `InputError` if `path` names both lateralities.
        """
        match = self._regex.fullmatch(remove_suffix(path)) or self._regex.fullmatch(path)
        if not match:
            return None
        labels: dict[str, str] = {}
        for group, text in match.groupdict().items():
            first_text = labels.setdefault(group.rstrip("0123456789"), text)
            if parse_laterality(first_text) != parse_laterality(text):
                raise InputError(f"contradiction: the path has both {first_text} and {text}")
        return labels


class MaskPattern:
    """A mask's path relative to its image's directory, such as `{stem}_mask.png`."""

    def __init__(self, pattern: str) -> None:
        self._parts = list(_parse_pattern("mask_pattern", pattern, MASK_NAMES))
        if "*" in pattern or pattern.startswith("/"):
            raise InputError(
                "mask_pattern must be one path relative to the image, such as "
                f"{{stem}}_mask.png; got {pattern!r}"
            )
        # A NUL character stands for each placeholder, because no path can contain one.
        template = "".join(literal + "\0" * bool(name) for literal, name, _ in self._parts)
        tail = re.sub(r"^(\.\./)+", "", posixpath.normpath(template))
        regex = TEXT.join(map(re.escape, tail.split("\0")))
        self._regex = re.compile(f"(?:^|/){regex}$", re.IGNORECASE)

    def is_mask(self, path: str) -> bool:
        """Return whether `path` could be the mask of some image, which need not exist."""
        return bool(self._regex.search(path))

    def format_path(self, image_path: str, labels: Mapping[str, str]) -> str:
        directory, name = posixpath.split(image_path)
        values = {**labels, "stem": remove_suffix(name), "name": name}
        text = "".join(literal + values.get(key, "") for literal, key, _ in self._parts)
        return posixpath.normpath(posixpath.join(directory, text))


def remove_suffix(path: str) -> str:
    return SUFFIX.sub("", path)


def _parse_pattern(
    parameter: str, pattern: str, valid_names: Sequence[str]
) -> Iterator[tuple[str, str, str]]:
    """Yield each literal text, with the name and the format of the placeholder that follows it."""
    try:
        parts = list(Formatter().parse(pattern.replace("\\", "/").removeprefix("./")))
    except ValueError as error:
        raise InputError(f"{parameter}={pattern!r} is invalid: {error}") from error
    for literal, name, format_spec, _ in parts:
        if name is not None and name.lower() not in valid_names:
            raise InputError(
                f"{parameter} has the unknown placeholder {{{name}}}; expected "
                + ", ".join(f"{{{valid_name}}}" for valid_name in valid_names)
            )
        yield literal, (name or "").lower(), format_spec or ""


def _translate_literal(literal: str) -> str:
    parts = re.split(r"(\*\*/|\*)", literal)
    return "".join(REGEX_BY_WILDCARD.get(part) or re.escape(part) for part in parts)


def _translate_date_format(date_format: str) -> str:
    parts = re.split("(%.)", date_format)
    directives = parts[1::2]
    is_valid = len(set(directives)) == len(directives) and {"%Y", "%y"} & set(directives)
    if date_format and not is_valid:
        raise InputError(f"pattern: expected a date format such as %d-%m-%Y, got {date_format!r}")
    return "".join(
        REGEX_BY_DIRECTIVE.get(part, r"\d\d?") if index % 2 else re.escape(part)
        for index, part in enumerate(parts)
    )
