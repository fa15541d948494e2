"""The result of registering a pair."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from common.geometry.transform import Transform
from common.io.source_image import SourceImage
from common.preprocessing.image import PreprocessedImage
from common.registration.area_change import compute_max_area_change
from common.registration.uncertainty import ErrorMap
from common.types import Array, Metrics


@dataclass(frozen=True, eq=False, repr=False)
class RegistrationResult:
    """A registered pair. The full-size arrays are computed on first access.

    Attributes:
        transform: Maps the moving image, and points in it, into the fixed image's frame.
        disc_outline: The `(n, 2)` polygon around the optic disc that moved as one piece, in
            fixed-image px. None if no disc was found, or none was to be preserved.
    """

    moving_image: SourceImage
    transform: Transform
    metrics: Mapping[str, Any]
    error_map: ErrorMap | None = None
    disc_outline: Array | None = None

    @property
    def global_transform(self) -> Transform | None:
        """The global fit, before the network. None for the `paper` preset."""
        return self.transform.global_transform

    @cached_property
    def moved(self) -> Array:
        """The moving image in the fixed frame, at full size and in its own dtype and range."""
        return self.transform.warp(self.moving_image.pixels)

    @cached_property
    def overlap(self) -> Array:
        """A boolean mask of the fixed frame that is true where both images show retina."""
        return self.transform.overlap()

    @cached_property
    def error(self) -> Array | None:
        """The estimated error at each pixel, in fixed-image px, and NaN outside the overlap.

        It is None for the `paper` preset.
        """
        return self.error_map.to_dense(self.overlap) if self.error_map else None

    @cached_property
    def quality(self) -> Metrics:
        """The quality metrics of `result.json`."""
        metrics = {**self.metrics, "folded": self.transform.folded()}
        if self.error_map:
            metrics["estimated_error_px"] = round(self.error_map.compute_mean(), 2)
        if self.transform.global_grid:
            metrics["max_area_change"] = round(compute_max_area_change(self.transform), 3)
        return metrics

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached full-size arrays, which are recomputed after unpickling."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return f"RegistrationResult({self.quality})"


class RegisteredPair(NamedTuple):
    """A result with the images it was computed from, at the polarity in which they matched."""

    fixed: PreprocessedImage
    moving: PreprocessedImage
    result: RegistrationResult
