"""The interface between a preset and the code that runs, trains and exports its network."""

from collections.abc import Callable
from typing import Any, Protocol

from common.io.landmarks import Landmarks
from common.models.network import Network
from common.preprocessing.image import PreprocessedImage
from common.types import Array

ComputeMap = Callable[[PreprocessedImage], Array]


class Pipeline(Protocol):
    """How a network is applied to a pair. `common.registration.pipelines` implements it."""

    @property
    def aligns_globally(self) -> bool:
        """Whether the network refines a global alignment, and so handles large motion."""

    @property
    def working_width(self) -> int:
        """The width of the field of view after preprocessing, in px."""

    @property
    def input_size(self) -> int | None:
        """The side of the network's square input in px, or None for any size."""

    @property
    def field_stride(self) -> int:
        """The side in px of the cells over which the pipeline averages the network's field."""

    @property
    def training_downsample_factors(self) -> tuple[int, ...]:
        """The pyramid levels from which training crops are drawn, each equally often."""

    @property
    def loss_border_width(self) -> int:
        """The px at a training crop's edge that the loss excludes."""

    def get_input_mask(self, image: PreprocessedImage) -> Array:
        """Return the field of view's mask, at the size of the network's input."""

    def precompute_maps(self, image: PreprocessedImage, compute_input: ComputeMap) -> None:
        """Cache the maps of `image` that an ordinary pair needs, whatever its other image is."""

    def prepare_inputs(
        self, fixed: PreprocessedImage, moving: PreprocessedImage, compute_input: ComputeMap
    ) -> tuple[Array, Array]:
        """Return the two `(h, w)` images that the network receives for a pair."""

    def prepare_training_pair(
        self, fixed: PreprocessedImage, moving: PreprocessedImage, compute_planes: ComputeMap
    ) -> tuple[Array, Array]:
        """Return the planes of both images, in the frame in which the network sees them."""

    def register(
        self,
        fixed: PreprocessedImage,
        moving: PreprocessedImage,
        compute_input: ComputeMap,
        network: Network | None,
        preserve_disc: bool = True,
        landmarks: Landmarks | None = None,
    ) -> Any:
        """Return a validated `RegisteredPair`, or raise `RegistrationError`.

        `preserve_disc` affects only a pipeline that aligns globally.
        """

    def predict(
        self,
        fixed: PreprocessedImage,
        moving: PreprocessedImage,
        compute_input: ComputeMap,
        network: Network | None,
        preserve_disc: bool = True,
    ) -> Any:
        """Return the `RegisteredPair` that `evaluate` scores, which may be unvalidated."""
