"""The `Method` that describes FundusNet to `common`."""

from pathlib import Path

from common.analysis.metrics import compute_dice, compute_mse, compute_ssim
from common.geometry.transform import Transform
from common.models.method import Method
from common.preprocessing.image import PreprocessedImage
from common.types import Array
from fundusnet.cca import postprocess_vessel_map
from fundusnet.presets import DEFAULT, PAPER, compute_vessel_map
from fundusnet.vessels import compute_binary_vessel_image

VESSEL_THRESHOLD = 80 / 255  # at which the authors binarize before scoring


def compute_vessel_maps(
    fixed: PreprocessedImage, moving: PreprocessedImage, transform: Transform
) -> tuple[Array, Array]:
    """Return B_Ref, and B_Trans before connected component analysis (CCA)."""
    fixed_vessels, moving_vessels = (
        fixed.get_or_compute(compute_vessel_map),
        moving.get_or_compute(compute_vessel_map),
    )
    return fixed_vessels, transform.resize(fixed_vessels.shape, moving_vessels.shape).warp(
        moving_vessels
    )


def compute_paper_metrics(
    fixed: PreprocessedImage, moving: PreprocessedImage, transform: Transform
) -> dict[str, float]:
    """Return table 1's metrics on the binary vessel maps at 512 px, with and without CCA."""
    reference, moved = compute_vessel_maps(fixed, moving, transform)
    return {
        name + suffix: metric(reference > VESSEL_THRESHOLD, image > VESSEL_THRESHOLD)
        for suffix, image in (("", postprocess_vessel_map(moved)), ("_without_cca", moved))
        for name, metric in (("dice", compute_dice), ("mse", compute_mse), ("ssim", compute_ssim))
    }


FUNDUSNET = Method(
    package="fundusnet",
    summary="Align photographs of the retina with a U-Net on their wavelet vessel maps.",
    presets=(DEFAULT, PAPER),
    compute_metrics=compute_paper_metrics,
    compute_vessel_image=compute_binary_vessel_image,
    weights_directory=Path(__file__).parent / "weights",
)
