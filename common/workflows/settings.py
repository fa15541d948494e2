"""The keyword arguments that change a preset's settings."""

from collections.abc import Sequence
from typing import TypedDict


class TrainingSettings(TypedDict, total=False):
    """Each key is also an option of `train`. None keeps the preset's value.

    Attributes:
        widths: The number of filters in each block of the network.
        crop: The side of a training crop in px, a multiple of 32.
        batch_size: The number of pairs in a step.
        steps: The number of optimizer steps.
        learning_rate: Adam's initial rate, which then decays along a cosine.
        smoothness: The weight of the regularizer.
        scales: SDRN only: the number of heads in the loss, the finest first.
        structure: SDRN only: whether the loss compares vessel-enhanced images.
        context_layers: SDRN only: the number of extra convolutions before the finest head.
        normalize: SDRN's `paper` preset only: whether a fixed first layer removes the illumination.
    """

    widths: Sequence[int] | None
    crop: int | None
    batch_size: int | None
    steps: int | None
    learning_rate: float | None
    smoothness: float | None
    scales: int | None
    structure: bool | None
    context_layers: int | None
    normalize: bool | None
