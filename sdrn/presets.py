"""SDRN's presets: the settings and input images of `paper` and `default`."""

from dataclasses import dataclass

import cv2
import numpy as np

from common.errors import InputError
from common.models.config import (
    REFINEMENT_AUGMENTATION,
    Augmentation,
    Settings,
    define_option,
    define_optional_field,
)
from common.models.method import Preset
from common.preprocessing.contrast import fill_outside
from common.preprocessing.image import PreprocessedImage, resize_full_image
from common.preprocessing.morphology import erode_mask
from common.registration.pipelines import RefinementPipeline, SinglePassPipeline
from common.types import Array
from sdrn import jerman

PAPER_SIZE = 256  # px
PAPER_BORDER_WIDTH_PX = 2  # px at that size
WORKING_SIGMAS = (1.0, 1.5, 2.5)  # px: at the working size, anything finer is noise


@dataclass(frozen=True, kw_only=True)
class SdrnSettings(Settings):
    ARCHITECTURE_FIELDS = (
        *Settings.ARCHITECTURE_FIELDS,
        "strided",
        "pooling",
        "context_layers",
        "normalize",
    )

    scales: int = define_option(
        "Heads in the loss, the finest first: table 1.", minimum=1, maximum=3
    )
    structure: bool = define_option("Take the loss on enhanced vessels. Without, it is SDRN-C.")
    strided: bool  # the first block halves the size by its stride, at a quarter of the cost
    context_layers: int = define_option(
        "Extra convolutions that enlarge the finest head's receptive field. The paper has 0.",
        maximum=16,
        key="context",
    )
    normalize: bool = define_option(
        "Start with a fixed layer that removes the illumination. The paper has none.",
        key="equalised",
        default=False,
    )
    pooling: bool = define_optional_field(True)  # False halves the size by a stride in every block

    def __post_init__(self) -> None:
        # The layer expects intensities from 0 to 1, and would mask every negative value.
        if self.normalize and self.input_size is None:
            raise InputError(
                "normalize=True needs the paper preset; the default preset's input is already "
                "normalized"
            )


def compute_grayscale_input(image: PreprocessedImage) -> Array:
    """Return the paper's input: the full image in grayscale."""
    resized = resize_full_image(image, PAPER_SIZE)
    return cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY) if resized.shape[2] == 3 else resized[..., 0]


def compute_input_mask(image: PreprocessedImage) -> Array:
    mask = image.field_of_view.resize((PAPER_SIZE, PAPER_SIZE)).make_mask()
    return erode_mask(mask, PAPER_BORDER_WIDTH_PX).astype(np.float32)


def _compute_paper_structure(image: PreprocessedImage, settings: SdrnSettings) -> Array:
    grayscale, mask = image.get_or_compute(compute_grayscale_input), compute_input_mask(image)
    return (
        jerman.enhance_vessels(fill_outside(grayscale, mask), mask)
        if settings.structure
        else grayscale
    )


def _get_normalized_image(image: PreprocessedImage) -> Array:
    return image.normalized_image


def _compute_default_structure(image: PreprocessedImage, settings: SdrnSettings) -> Array:
    if not settings.structure:
        return image.normalized_image
    return jerman.enhance_vessels(
        image.normalized_image, image.mask, sigmas=WORKING_SIGMAS, tau=1.0
    )


PAPER = Preset(
    name="paper",
    pipeline=SinglePassPipeline(PAPER_SIZE),
    compute_input=compute_grayscale_input,
    compute_structure=_compute_paper_structure,
    settings=SdrnSettings(
        input_size=PAPER_SIZE,
        crop=PAPER_SIZE,
        widths=(24, 48, 96, 64, 64),  # paper: "inspired by VGG16", so 64, 128, 256, 512, 512
        strided=False,
        context_layers=3,  # paper: 0, with which the finest head's receptive field is 38 px
        normalize=True,  # paper: not stated
        scales=3,
        structure=True,
        batch_size=5,
        steps=30000,  # paper: not stated
        learning_rate=2e-3,  # paper: 0.1, which diverges on a field in pixels
        smoothness=0.05,  # paper: 1, on a sum in an unstated unit
        augmentation=Augmentation(
            shift=8,
            rotation=0.02,
            stretch=0.01,
            elastic=0.7,
            elastic_spacing=64,
            min_motion_scale=0.2,
        ),
    ),
)

DEFAULT = Preset(
    name="default",
    pipeline=RefinementPipeline(),
    compute_input=_get_normalized_image,
    compute_structure=_compute_default_structure,
    settings=SdrnSettings(
        input_size=None,
        crop=96,
        widths=(16, 24, 32, 32, 32),
        antisymmetric=True,
        strided=True,
        pooling=False,
        context_layers=2,
        scales=3,
        structure=True,
        batch_size=8,
        steps=10000,
        muon=True,
        learning_rate=3e-3,
        smoothness=0.05,
        augmentation=REFINEMENT_AUGMENTATION,
    ),
)
