"""What an initializer yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from common.geometry.quadratic import QuadraticTransform
from common.preprocessing.image import PreprocessedImage


class Support(IntEnum):
    """How strongly the initializer's own evidence, before validation, supports a candidate."""

    CHANCE = 0  # no more than two different eyes give
    MODERATE = 1
    STRONG = 2


@dataclass(frozen=True, eq=False)
class Candidate:
    """An initial transform between two images whose vessels have the same polarity.

    `initialization` names the initializer, and `metrics` holds its own entries of `result.json`.
    `search_count` is the number of exhaustive searches that the initializer makes for this pair.
    """

    fixed: PreprocessedImage
    moving: PreprocessedImage
    quadratic: QuadraticTransform
    initialization: str = "features"
    support: Support = Support.CHANCE
    metrics: Mapping[str, float] = field(default_factory=dict)
    search_count: int = 1
