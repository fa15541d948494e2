"""The exceptions for expected failures, as opposed to bugs."""

from collections.abc import Mapping
from typing import Any


class InputError(ValueError):
    """A file, an array or a setting is invalid. The message is one line that names it."""


class RegistrationError(RuntimeError):
    """A pair can't be registered. `reason` gives the cause, and `evidence` holds the metrics."""

    def __init__(self, reason: str, evidence: Mapping[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.evidence = dict(evidence or {})


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation, which OpenCV reports as its own type."""
    is_opencv_error = type(error).__module__ == "cv2"
    return isinstance(error, MemoryError) or (
        is_opencv_error and any(text in str(error) for text in ("Insufficient memory", "bad_alloc"))
    )
