"""The estimated error of an alignment, in working px for each grid cell."""

from dataclasses import dataclass

import cv2
import numpy as np

from common.geometry.coordinates import CELL_SIZE, rescale_points
from common.geometry.quadratic import compute_monomials
from common.preprocessing.contrast import compute_masked_blur, fill_nan
from common.preprocessing.image import PreprocessedImage
from common.registration.refinement import Refinement
from common.types import Array

FEATURE_SIGMA = 2  # cells: the window over which each feature is averaged
EDGE_SIGMA = 4  # cells from the overlap's edge within which the network has one-sided context
MIN_CONFIDENCE = 0.4  # in that window: an isolated chance match stays below it
# px per unit of each feature, to bound 90% of errors. `benchmarks/accuracy/uncertainty.py` fits a
# starting point on RIDB, whose pairs are all of one visit, and checks these on FIRE.
FEATURE_WEIGHTS = np.array([0.53, 0.8, 0.3, 0.03, 1.7], np.float32)
# The error that cancels in a cycle of three images but is visible at landmarks, calibrated on FIRE.
MIN_ERROR_PX = 0.35
RESIDUAL_WEIGHT = 1.2  # motion that was measured but not followed is an error of about its own size


@dataclass(frozen=True, eq=False)
class ErrorMap:
    """The estimated error of each grid cell in working px, with NaN outside the overlap.

    `scale`, `origin` and `stretch` are those of the fixed `PreprocessedImage`.
    """

    cell_errors: Array
    scale: float
    origin: Array
    stretch: tuple[float, float] = (1, 1)

    def compute_mean(self) -> float:
        """Return the mean over the overlap, in fixed-image px."""
        return float(np.nanmean(self.cell_errors) / self.scale)

    def to_dense(self, overlap: Array) -> Array:
        """Return the error at each pixel of `overlap`, in fixed-image px, and NaN outside it."""
        scales = self.scale * np.array(self.stretch)
        shift = rescale_points(rescale_points(np.zeros(2), scales) - self.origin, 1 / CELL_SIZE)
        error = cv2.warpAffine(
            fill_nan(self.cell_errors) / self.scale,
            np.column_stack([np.eye(2) * scales / CELL_SIZE, shift]),
            overlap.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        error[~overlap] = np.nan
        return error


def compute_error_features(refinement: Refinement) -> Array:
    """Return `(rows, columns, 5)` features, each of which grows with the error.

    They measure the local motion, the vessels' disagreement, the proximity of the overlap's edge,
    the distance from matching vessels, and how far beyond them the global fit extrapolates.
    """
    evidence = refinement.evidence
    total_motion = refinement.motion + refinement.residual_motion
    motion = np.maximum(compute_masked_blur(total_motion, evidence.overlap, FEATURE_SIGMA), 0)
    disagreement = 1 - evidence.correlation.clip(0, 1)
    edge_proximity = 1 - cv2.GaussianBlur(evidence.overlap, None, EDGE_SIGMA)
    has_evidence = cv2.GaussianBlur(evidence.confidence, None, FEATURE_SIGMA) > MIN_CONFIDENCE
    distance = cv2.distanceTransform((~has_evidence).view(np.uint8), cv2.DIST_L2, 5)
    distance = np.minimum(distance, max(distance.shape))  # it is infinite without any evidence
    # An eye that departs from the quadratic model where it shows does so elsewhere too.
    mean_motion = float(np.average(total_motion, weights=evidence.confidence + 1e-9))
    extrapolation = mean_motion * _compute_extrapolation(evidence.confidence)
    extrapolation *= np.minimum(distance / EDGE_SIGMA, 1)
    return np.dstack([np.sqrt(motion), disagreement**2, edge_proximity, distance, extrapolation])


def _compute_extrapolation(confidence: Array) -> Array:
    """Return the standard error of a quadratic fitted to the confident cells, about 1 on them."""
    points = np.indices(confidence.shape[::-1]).T.reshape(-1, 2)
    terms = compute_monomials(points, max(confidence.shape) / 2)
    weights = confidence.ravel() / (confidence.sum() + 1e-9)
    covariance = np.linalg.inv((terms.T * weights) @ terms + 1e-6 * np.eye(terms.shape[1]))
    return np.sqrt(((terms @ covariance) * terms).mean(axis=1)).reshape(confidence.shape)


def predict_errors(features: Array) -> Array:
    return np.hypot(features @ FEATURE_WEIGHTS, MIN_ERROR_PX)


def estimate_error_map(fixed: PreprocessedImage, refinement: Refinement) -> ErrorMap:
    """Return the estimated error of each grid cell of the `fixed` image."""
    errors = predict_errors(compute_error_features(refinement))
    errors = np.hypot(errors, RESIDUAL_WEIGHT * refinement.residual_motion)
    return make_error_map(fixed, errors, refinement.evidence.overlap > 0)


def make_error_map(fixed: PreprocessedImage, errors: Array, overlap: Array) -> ErrorMap:
    """Wrap per-cell `errors` from any estimator, in working px, that hold where `overlap` does."""
    cell_errors = np.where(overlap, errors, np.nan).astype(np.float32)
    return ErrorMap(cell_errors, fixed.scale, fixed.origin, fixed.stretch)
