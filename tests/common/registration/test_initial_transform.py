"""`select_alignment` with a caller's own candidate, which has no feature matches."""

import numpy as np
import pytest

from common.errors import RegistrationError
from common.geometry.quadratic import QuadraticTransform
from common.preprocessing.image import load_preprocessed_image
from common.registration.config import DEFAULT_CONFIG
from common.registration.global_alignment import select_alignment
from common.registration.initializers.candidate import Candidate


def make_candidate(known_pair, fixed_points, moving_points):
    fixed, moving = map(load_preprocessed_image, known_pair[:2])
    quadratic = QuadraticTransform.fit(
        fixed.to_working(fixed_points),
        moving.to_working(moving_points),
        np.ones(len(fixed_points)),
        radius=fixed.working_width / 2,
    )
    return Candidate(fixed, moving, quadratic, "landmarks")


def test_approximate_initial_transform_is_refined_and_accepted(known_pair, landmarks):
    fixed_points, moving_points = np.hsplit(landmarks, 2)
    indices = [0, 4, 22]  # three points that are not collinear, each displaced by 5 px
    candidate = make_candidate(known_pair, fixed_points[indices], moving_points[indices] + (4, -3))
    alignment = select_alignment(candidate.fixed, candidate.moving, [candidate], DEFAULT_CONFIG)
    transform = alignment.to_source_transform(alignment.working)
    assert np.linalg.norm(transform.map_points(moving_points) - fixed_points, axis=1).mean() < 1.5
    assert alignment.collect_metrics()["initialization"] == "landmarks"


def test_incorrect_initial_transform_is_rejected(known_pair, landmarks):
    candidate = make_candidate(known_pair, landmarks[:, :2], landmarks[::-1, 2:])
    with pytest.raises(RegistrationError, match="the vessels don't agree"):
        select_alignment(candidate.fixed, candidate.moving, [candidate], DEFAULT_CONFIG)
