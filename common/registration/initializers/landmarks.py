"""Candidate transforms from points that the user clicked."""

from collections.abc import Iterator

import numpy as np

from common.geometry.grid import compute_node_positions
from common.geometry.landmark_fit import LandmarkFit
from common.geometry.quadratic import QuadraticTransform
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.polarity import generate_polarities
from common.registration.initializers.candidate import Candidate, Support

SAMPLE_GRID_SHAPE = (8, 8)  # the fit is itself quadratic, so a few samples determine it


def generate_landmark_candidates(
    fixed: PreprocessedImage, moving: PreprocessedImage, fit: LandmarkFit
) -> Iterator[Candidate]:
    """Yield `fit` in working coordinates, once for each plausible polarity of the vessels."""
    points = compute_node_positions(fixed.green.shape, SAMPLE_GRID_SHAPE).reshape(-1, 2)
    targets = moving.to_working(fit(fixed.to_source(points)))
    quadratic = QuadraticTransform.fit(
        points, targets, np.ones(len(points)), radius=fixed.working_width / 2
    )
    for pair in generate_polarities(fixed, moving):
        yield Candidate(*pair, quadratic, "landmarks", Support.MODERATE)
