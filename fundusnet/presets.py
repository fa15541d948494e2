"""FundusNet's presets: the settings and input images of `paper` and `default`.

The paper omits most settings. Those marked "paper" are from its authors' code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from common.models.config import (
    REFINEMENT_AUGMENTATION,
    Augmentation,
    Settings,
    define_optional_field,
    define_stored_field,
)
from common.models.method import Preset
from common.preprocessing.contrast import fill_outside, normalize_deviation
from common.preprocessing.image import PreprocessedImage, resize_full_image
from common.preprocessing.morphology import erode_mask
from common.registration.pipelines import RefinementPipeline, SinglePassPipeline
from common.types import Array
from fundusnet import iuwt

PAPER_SIZE = 512  # px
SEGMENTATION_SIZE = 728  # px, to which the next three constants refer
VESSEL_FRACTION = 0.15
MIN_OBJECT_AREA = 200  # px
PAPER_BORDER_WIDTH_PX = 30  # px
INPUT_LEVELS = (1, 2, 3)  # of `default`. The paper omits level 1, which holds the thinnest vessels.
LOSS_LEVELS = (2,)  # Level 1 alone is noisy, and level 3 blurs adjacent vessels into one.
NOISE_THRESHOLD = 0.3  # in local standard deviations of the response


@dataclass(frozen=True, kw_only=True)
class FundusNetSettings(Settings):
    ARCHITECTURE_FIELDS = (*Settings.ARCHITECTURE_FIELDS, "stride", "field_unit")

    stride: int  # px between the network's outputs; 1, 2 or 4, by the strides of the first block
    field_unit: float  # px for an output of 1
    # Of the initial kernels. None selects He initialization.
    initializer_stddev: float | None = define_stored_field("weight_deviation")
    # Train the `default` preset on `INPUT_LEVELS`, with the loss on a soft vessel map. Otherwise
    # both are the response of the paper's levels. Inference always takes `INPUT_LEVELS`.
    thin_vessels: bool = define_optional_field(False)

    def copy_architecture_from(self, source: Self) -> Self:
        """Also copy `smoothness` with another `stride`, because it weights adjacent outputs."""
        settings = super().copy_architecture_from(source)
        if source.stride == self.stride:
            return settings
        return settings.replace(smoothness=source.smoothness)


def compute_vessel_map(image: PreprocessedImage) -> Array:
    """Return the paper's input: the IUWT segmentation of the full image, as float32 at 512 px."""
    resized = resize_full_image(image, SEGMENTATION_SIZE)
    mask = image.field_of_view.resize((SEGMENTATION_SIZE, SEGMENTATION_SIZE)).make_mask()
    green = resized[..., resized.shape[2] // 2]
    vessels = iuwt.segment_vessels(
        green,
        mask,
        vessel_fraction=VESSEL_FRACTION,
        min_object_area=MIN_OBJECT_AREA,
        min_hole_area=0,
    )
    trimmed = (vessels * erode_mask(mask, PAPER_BORDER_WIDTH_PX)).astype(np.float32)
    return cv2.resize(trimmed, (PAPER_SIZE, PAPER_SIZE), interpolation=cv2.INTER_AREA)


def compute_wavelet_response(
    image: PreprocessedImage, levels: Sequence[int] = INPUT_LEVELS
) -> Array:
    """Return the IUWT response without its threshold, which would lose subpixel positions."""
    response = iuwt.compute_response(fill_outside(image.green, image.mask), levels)
    return normalize_deviation(response, image.mask)


def _compute_paper_structure(image: PreprocessedImage, settings: Settings) -> Array:
    return image.get_or_compute(compute_vessel_map)


def _compute_training_input(image: PreprocessedImage, settings: FundusNetSettings) -> Array:
    levels = INPUT_LEVELS if settings.thin_vessels else iuwt.VESSEL_LEVELS
    return compute_wavelet_response(image, levels)


def _compute_default_structure(image: PreprocessedImage, settings: FundusNetSettings) -> Array:
    if not settings.thin_vessels:
        return np.maximum(-_compute_training_input(image, settings), 0)
    # Like the paper's binary map, this saturates, so that a thin vessel counts as a wide one does.
    return np.tanh(np.maximum(-compute_wavelet_response(image, LOSS_LEVELS) - NOISE_THRESHOLD, 0))


PAPER = Preset(
    name="paper",
    pipeline=SinglePassPipeline(PAPER_SIZE),
    compute_input=compute_vessel_map,
    compute_structure=_compute_paper_structure,
    settings=FundusNetSettings(
        input_size=PAPER_SIZE,
        crop=PAPER_SIZE,
        widths=(64, 128, 256),
        stride=1,
        field_unit=256,
        initializer_stddev=0.01,
        batch_size=8,
        steps=5000,
        learning_rate=1e-4,
        smoothness=0.0,
        augmentation=Augmentation(shift=0, rotation=0, stretch=0, elastic=0),
    ),
)

DEFAULT = Preset(
    name="default",
    pipeline=RefinementPipeline(),
    compute_input=compute_wavelet_response,
    compute_training_input=_compute_training_input,
    compute_structure=_compute_default_structure,
    settings=FundusNetSettings(
        input_size=None,
        crop=96,  # paper: 512
        widths=(16, 32, 48),  # paper: 64, 128, 256
        antisymmetric=True,
        stride=4,  # paper: 1
        field_unit=1,
        initializer_stddev=None,
        thin_vessels=True,
        batch_size=8,
        steps=6000,
        muon=True,
        learning_rate=3e-3,
        smoothness=0.3,  # paper: 0, with which the field folds
        augmentation=REFINEMENT_AUGMENTATION,
    ),
)
