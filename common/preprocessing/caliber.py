"""How thin an image's vessels are at the working size."""

from common.preprocessing.arithmetic import compute_length, compute_percentile
from common.preprocessing.contrast import blur_gaussian
from common.preprocessing.resizing import downsample
from common.preprocessing.ridges import compute_curvature
from common.types import Array

CROP_RADIUS = 192  # working px around the center, which eyelids and lashes rarely reach
COHERENCE_SIGMA = 1.5  # px over which a vessel's direction is constant, unlike that of noise
VESSEL_PERCENTILE = 98


def compute_vessel_fineness(normalized_image: Array) -> float:
    """Return the strength of the vessels, dark or bright, over their strength at half the size.

    It is 0.7 to 1.2 for ordinary fields, and above 1.3 for ultra-widefield images.
    """
    top, left = (max(0, length // 2 - CROP_RADIUS) for length in normalized_image.shape)
    crop = normalized_image[top : top + 2 * CROP_RADIUS, left : left + 2 * CROP_RADIUS]
    fine, coarse = (_compute_vessel_strength(downsample(crop, factor)) for factor in (1, 2))
    return fine / (coarse + 1e-6)


def _compute_vessel_strength(image: Array) -> float:
    curvature = compute_curvature(image, 1)
    cosine, sine = (blur_gaussian(part, COHERENCE_SIGMA) for part in curvature[:2])
    return compute_percentile(compute_length(cosine, sine)[::3, ::3], VESSEL_PERCENTILE)
