"""Where two aligned images show the same vessels, and a field that follows only that evidence.

All maps have one value for each cell of the working grid.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from common.geometry.coordinates import CELL_SIZE
from common.geometry.transform import Transform
from common.preprocessing.arithmetic import compute_length
from common.preprocessing.contrast import blur_gaussian, compute_local_correlation
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.resizing import downsample
from common.preprocessing.ridges import RIDGE_DOWNSAMPLE_FACTOR
from common.registration.resampling import Resampler
from common.registration.validation import compute_vessel_products
from common.types import Array

CELL_PIXELS = CELL_SIZE // RIDGE_DOWNSAMPLE_FACTOR  # px of the ridge maps along a cell
LOCAL_SIGMA = 2  # cells: a window that holds one vessel
REGIONAL_SIGMA = 4  # cells: a window that the network cannot fill with chance matches
# The correlations that map to confidences of 0 and 1. Both must be high: the aperture's shadow or a
# lid's edge has matching gradients but is no ridge, and a blurred vessel is a ridge but has no
# gradients that locate it.
RIDGE_CORRELATION_RANGE = (0.15, 0.35)
GRADIENT_CORRELATION_RANGE = (0.2, 0.5)
MAX_CORRELATION = 0.85  # above this, the network limits the accuracy, and not the noise
MAX_RELATIVE_ENERGY = 2  # of the mean: one strong edge must not outweigh the vessels around it
GRADIENT_SIGMA = 0.5  # px of the ridge maps
# Each step fits the remaining field in a Gaussian window: its sigma in cells, the precision of the
# prior that this part of the field is 0, and its repetitions, which restore flattened peaks.
REGULARIZATION_STEPS = ((8, 0.1, 1), (4, 0.03, 3), (2, 0.1, 2), (1, 0.2, 1))


@dataclass(frozen=True, eq=False)
class Evidence:
    """How well each cell's displacement is determined by the two images.

    Attributes:
        overlap: The cell's fraction that is inside both fields of view.
        confidence: From 0 where the vessels differ or are missing, to 1 where they match.
        correlation: The local correlation of the two images' gradients.
        precision: `(rows, columns, 3)`: `xx, xy, yy` of the displacement's inverse covariance, up
            to a constant. A straight vessel has none along its own direction.
    """

    overlap: Array
    confidence: Array
    correlation: Array
    precision: Array


def compute_evidence(
    fixed: PreprocessedImage,
    moving: PreprocessedImage,
    working: Transform,
    excluded_mask: Array | None = None,
) -> Evidence:
    """Compare the images under `working`. `excluded_mask` covers the fixed frame, at any size."""
    resample = Resampler.create(working, RIDGE_DOWNSAMPLE_FACTOR)
    overlap, ridge_products = compute_vessel_products(fixed, moving, resample)
    a, b = (image.normalized_pyramid[RIDGE_DOWNSAMPLE_FACTOR] for image in (fixed, moving))
    a, b = a * overlap, resample(b) * overlap
    cell_overlap = included = downsample(overlap, CELL_PIXELS)
    if excluded_mask is not None:
        size = included.shape[::-1]
        excluded = cv2.resize(excluded_mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        included = included * (1 - excluded)
    ridge_sums = [included * downsample(x, CELL_PIXELS) for x in ridge_products]
    (a_x, a_y), (b_x, b_y) = _compute_gradient(a), _compute_gradient(b)
    # The product of two images' gradients averages to 0 for noise, unlike either one's square.
    xx, xy, yy, aa, bb = (
        downsample(product, CELL_PIXELS)
        for product in (
            a_x * b_x,
            (a_x * b_y + a_y * b_x) / 2,
            a_y * b_y,
            a_x * a_x + a_y * a_y,
            b_x * b_x + b_y * b_y,
        )
    )
    correlation = _compute_correlation([included * x for x in (xx + yy, aa, bb)], LOCAL_SIGMA)
    confidence = (
        included
        * _rescale(_compute_correlation(ridge_sums, REGIONAL_SIGMA), RIDGE_CORRELATION_RANGE)
        * _rescale(correlation, GRADIENT_CORRELATION_RANGE)
    )
    shared_variance = correlation.clip(0, MAX_CORRELATION) ** 2
    # The signal-to-noise ratio, discounted once more: the network inflates a weak correlation.
    weight = confidence * shared_variance**2 / (1 - shared_variance) / MAX_CORRELATION**2
    precision = weight[..., None] * _normalize_structure_tensor(xx, xy, yy, confidence)
    return Evidence(cell_overlap, confidence, correlation, precision)


def regularize_field(field: Array, evidence: Evidence) -> Array:
    """Return a field that follows `field` where `evidence` determines it, and decays to 0 beyond.

    This is weighted least squares in windows from large to small, each fitted to what the larger
    ones leave. A gap in the evidence is therefore interpolated at the scale of the gap.
    """
    xx, xy, yy = cv2.split(evidence.precision)
    x, y = cv2.split(field)  # what remains to be fitted
    for sigma, prior_precision, step_count in REGULARIZATION_STEPS:
        sum_xx, sum_xy, sum_yy = (blur_gaussian(plane, sigma) for plane in (xx, xy, yy))
        sum_xx, sum_yy = sum_xx + prior_precision, sum_yy + prior_precision
        determinant = sum_xx * sum_yy - sum_xy**2
        for _ in range(step_count):
            sum_x, sum_y = (blur_gaussian(a * x + b * y, sigma) for a, b in ((xx, xy), (xy, yy)))
            x = x - (sum_yy * sum_x - sum_xy * sum_y) / determinant
            y = y - (sum_xx * sum_y - sum_xy * sum_x) / determinant
    return field - cv2.merge([x, y])


def _compute_gradient(image: Array) -> list[Array]:
    smoothed = cv2.GaussianBlur(image, (3, 3), GRADIENT_SIGMA)
    return [cv2.Sobel(smoothed, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))]


def _normalize_structure_tensor(xx: Array, xy: Array, yy: Array, confidence: Array) -> Array:
    """Return the tensor as `(rows, columns, 3)`, with a mean trace of about 2 where confident."""
    energy, difference = np.maximum((xx + yy) / 2, 0), (xx - yy) / 2
    # Limiting the anisotropy to the energy makes the tensor positive semidefinite.
    gain = np.minimum(energy / (compute_length(difference, xy) + 1e-9), 1)
    tensor = np.dstack([energy + gain * difference, gain * xy, energy - gain * difference])
    mean_energy = float(np.average(energy, weights=confidence + 1e-9)) + 1e-9
    return tensor / np.maximum(energy / MAX_RELATIVE_ENERGY, mean_energy)[..., None]


def _compute_correlation(products: list[Array], sigma: float) -> Array:
    return compute_local_correlation(*(blur_gaussian(x, sigma) for x in products))


def _rescale(values: Array, value_range: tuple[float, float]) -> Array:
    low, high = value_range
    return np.clip((values - low) / (high - low), 0, 1)
