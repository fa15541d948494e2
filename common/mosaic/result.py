"""The result of joining views into a mosaic."""

from collections.abc import Mapping
from dataclasses import dataclass

from common.geometry.transform import Transform
from common.io.encoding import get_lossless_suffix
from common.types import Array


@dataclass(frozen=True, eq=False, repr=False)
class MosaicResult:
    """A mosaic, with the outcome for each view. The mappings are by view name, in input order.

    Attributes:
        image: The blended mosaic, in the central view's resolution, dtype and value range.
        central: The name of the central view, which is only translated by whole pixels.
        transforms: For each included view, the transform that maps it into `image`.
        left_out: For each excluded view, the reason for its exclusion.
        mean_residuals: For each included view, the mean distance in mosaic px between its points
            and the corresponding points of the views that it was registered with.
    """

    image: Array
    central: str
    transforms: Mapping[str, Transform]
    left_out: Mapping[str, str]
    mean_residuals: Mapping[str, float]

    @property
    def file_name(self) -> str:
        """The name of the mosaic's file, in a format that stores `image` losslessly."""
        return f"mosaic{get_lossless_suffix(self.image)}"

    def __repr__(self) -> str:
        return f"MosaicResult(views={list(self.transforms)}, left_out={list(self.left_out)})"
