"""Laterality, which says whether an eye is the right or the left one."""

LATERALITY_BY_TERM = {"od": "R", "r": "R", "right": "R", "os": "L", "l": "L", "left": "L"}
LATERALITY_TERMS = "OD, OS, R, L, right or left"  # For messages.


def parse_laterality(text: str) -> str | None:
    """Return "R" or "L", as DICOM writes them, or None if `text` names neither eye."""
    term = text.casefold().replace(".", "").strip().removesuffix("eye").strip()
    return LATERALITY_BY_TERM.get(term)


def format_eye_name(patient: str, laterality: str) -> str:
    return f"{patient} {laterality}"
