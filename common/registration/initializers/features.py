"""Candidate transforms from feature matches and RANSAC. Lengths are in working px."""

from collections.abc import Iterator
from operator import attrgetter

import cv2
import numpy as np

from common.geometry.quadratic import QuadraticTransform
from common.preprocessing.features import match_mutual_nearest
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.polarity import generate_polarities
from common.registration.fitting import MIN_MATCHES, compute_tukey_weights
from common.registration.initializers.candidate import Candidate, Support
from common.types import Array

MODELS_PER_MATCHER = 2
CHANCE_INLIER_COUNT = 12  # two different eyes give about ten
STRONG_INLIER_COUNT = 25
RANSAC_THRESHOLD_PX = 9  # loose, since a similarity transform cannot follow the retina's curvature
SCALE_RANGE = (0.35, 2.9)
# The outlier threshold in px and the regularization weight of each refit. The first are strongly
# regularized, so that a few distant outliers cannot bend the transform towards them.
REFIT_SCHEDULE = ((14, 1.0), (12, 0.1), (9, 0.02), (6, 0.01), (4, 0.01))


def generate_feature_candidates(
    fixed: PreprocessedImage, moving: PreprocessedImage
) -> Iterator[Candidate]:
    """Yield candidates from corner patches, and then from the slower RootSIFT."""
    for get_features in (attrgetter("corner_features"), attrgetter("rootsift_features")):
        for pair in generate_polarities(fixed, moving):
            matches = match_mutual_nearest(*map(get_features, pair))
            models = generate_ransac_models(*matches, MODELS_PER_MATCHER, fixed.working_width / 2)
            for quadratic, inlier_count in models:
                support = Support(
                    (inlier_count > CHANCE_INLIER_COUNT) + (inlier_count >= STRONG_INLIER_COUNT)
                )
                yield Candidate(*pair, quadratic, "features", support, {"matches": inlier_count})


def generate_ransac_models(
    fixed: Array, moving: Array, model_count: int, radius: float
) -> Iterator[tuple[QuadraticTransform, int]]:
    """Yield up to `model_count` transforms between matched points, each with its inlier count.

    Each is fitted to the outliers of the earlier ones. Dust, text and reflections can have more
    matches than the retina, and then the second transform is the correct one.
    """
    for _ in range(model_count):
        if len(fixed) < MIN_MATCHES:
            return
        matrix, inliers = cv2.estimateAffinePartial2D(
            fixed, moving, ransacReprojThreshold=RANSAC_THRESHOLD_PX, maxIters=20000
        )
        if matrix is None or inliers.sum() < MIN_MATCHES:
            return
        inlier_mask = inliers.ravel() > 0
        if SCALE_RANGE[0] < np.hypot(*matrix[0, :2]) < SCALE_RANGE[1]:
            weights = inlier_mask.astype(float)
            for threshold, regularization_weight in REFIT_SCHEDULE:
                quadratic = QuadraticTransform.fit(
                    fixed,
                    moving,
                    weights,
                    radius=radius,
                    regularization_weight=regularization_weight,
                )
                weights = compute_tukey_weights(quadratic(fixed) - moving, threshold)
            if inlier_count := int(np.count_nonzero(weights)):
                yield quadratic, inlier_count
        fixed, moving = fixed[~inlier_mask], moving[~inlier_mask]
