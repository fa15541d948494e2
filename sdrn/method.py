"""The `Method` that describes SDRN to `common`."""

from pathlib import Path

import numpy as np

from common.analysis.metrics import compute_dice
from common.geometry.transform import Transform
from common.models.method import Method
from common.preprocessing.image import PreprocessedImage
from common.types import Array
from sdrn.line_operator import segment_vessels
from sdrn.presets import DEFAULT, PAPER, compute_grayscale_input, compute_input_mask


def compute_vessel_maps(
    fixed: PreprocessedImage, moving: PreprocessedImage, transform: Transform
) -> tuple[Array, Array]:
    """Return S_f and S_trans at 256 px. The moving image is warped first, and then segmented."""
    fixed_image, moving_image = (
        fixed.get_or_compute(compute_grayscale_input),
        moving.get_or_compute(compute_grayscale_input),
    )
    resized_transform = transform.resize(fixed_image.shape, moving_image.shape)
    mask = (resized_transform.warp(compute_input_mask(moving)) > 0.99).astype(np.float32)
    return segment_vessels(fixed_image, compute_input_mask(fixed)), segment_vessels(
        resized_transform.warp(moving_image), mask
    )


def compute_paper_metrics(
    fixed: PreprocessedImage, moving: PreprocessedImage, transform: Transform
) -> dict[str, float]:
    """Return the metrics of section 4.2.

    Equation 12 defines accuracy over all pixels, but the paper's values match that over vessels.
    """
    fixed_vessels, moved_vessels = compute_vessel_maps(fixed, moving, transform)
    return {
        "dice": compute_dice(fixed_vessels, moved_vessels),
        "pixel_accuracy": float(np.mean(fixed_vessels == moved_vessels)),
        "vessel_accuracy": np.count_nonzero(fixed_vessels & moved_vessels)
        / max(int(fixed_vessels.sum()), 1),
    }


SDRN = Method(
    package="sdrn",
    summary="Align photographs of the retina with a structure-driven regression network.",
    presets=(DEFAULT, PAPER),
    compute_metrics=compute_paper_metrics,
    weights_directory=Path(__file__).parent / "weights",
)
