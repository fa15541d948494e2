"""The content of `result.json`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from common.errors import RegistrationError

RECORD_FILENAME = "result.json"
UNVERIFIED_REASON = "this is the fit to the landmarks alone, which the vessels could not confirm"
NON_METRIC_KEYS = ("status", "reason", "via", "via_key", "forced", "fellow_eye_key", "resume")


@dataclass(frozen=True)
class ResumeMetadata:
    """What a rerun of a job needs in order to decide whether a stored result is still valid."""

    cache_key: str
    has_images: bool
    filenames: Sequence[str]
    input_hashes: Mapping[str, str] = field(default_factory=dict)  # SHA-256, by the input's role
    layout: Mapping[str, Any] = field(default_factory=dict)  # See `ReportItem.layout`.


@dataclass(frozen=True)
class ResultRecord:
    """The outcome of one registration.

    `metrics` is a result's quality or a refusal's evidence. `via` is the intermediate image of a
    series, and `forced` marks a refusal whose image was written anyway. Only jobs set `resume`.
    `reason_with_paths` is for `results.csv` and the log, and is never stored. `fellow_eye_key`
    is a hash of the images of the patient's other eye with which a refused visit was compared.
    `via_key` is the hash of the landmarks file on which the transform of `via` depended.
    """

    status: Literal["registered", "unverified", "refused", "error"]
    reason: str | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    via: str | None = None
    forced: bool = False
    resume: ResumeMetadata | None = None
    reason_with_paths: str | None = None
    fellow_eye_key: str | None = None
    via_key: str | None = None

    @property
    def has_transform(self) -> bool:
        return self.status in ("registered", "unverified")

    @classmethod
    def from_metrics(cls, metrics: Mapping[str, Any], *, via: str | None = None) -> Self:
        """Return the record of a result that has a transform."""
        if metrics.get("verified", True):
            return cls("registered", None, metrics, via)
        return cls("unverified", UNVERIFIED_REASON, metrics, via)

    @classmethod
    def from_refusal(cls, refusal: RegistrationError, *, forced: bool = False) -> Self:
        return cls("refused", refusal.reason, refusal.evidence, forced=forced)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Parse the stored form. Malformed `content` raises `LookupError` or `TypeError`."""
        resume = None
        if "resume" in content:
            stored = content["resume"]
            resume = ResumeMetadata(
                stored["key"],
                stored["images"],
                stored["files"],
                dict(stored.get("inputs", {})),
                dict(stored.get("layout", {})),
            )
        return cls(
            status=content["status"],
            reason=content["reason"],
            metrics={name: value for name, value in content.items() if name not in NON_METRIC_KEYS},
            via=content.get("via"),
            forced=content.get("forced", False),
            resume=resume,
            fellow_eye_key=content.get("fellow_eye_key"),
            via_key=content.get("via_key"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, which omits the optional fields that are not set."""
        content: dict[str, Any] = {"status": self.status, "reason": self.reason, **self.metrics}
        if self.via is not None:
            content["via"] = self.via
        if self.via_key:
            content["via_key"] = self.via_key
        if self.forced:
            content["forced"] = True
        if self.fellow_eye_key:
            content["fellow_eye_key"] = self.fellow_eye_key
        if self.resume:
            content["resume"] = {
                "key": self.resume.cache_key,
                "images": self.resume.has_images,
                "files": list(self.resume.filenames),
            }
            if self.resume.input_hashes:
                content["resume"]["inputs"] = dict(self.resume.input_hashes)
            if self.resume.layout:
                content["resume"]["layout"] = dict(self.resume.layout)
        return content


def read_result_record(directory: Path) -> ResultRecord | None:
    """Return the record that `directory` stores, or None if it is missing or damaged."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return ResultRecord.from_dict(json.loads((directory / RECORD_FILENAME).read_bytes()))
    return None
