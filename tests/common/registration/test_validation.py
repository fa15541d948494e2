import cv2
import numpy as np
import pytest

from common.preprocessing.orientation_field import compute_orientation_field
from common.registration.config import DEFAULT_CONFIG
from common.registration.significance import compute_significance
from common.registration.validation import AlignmentMetrics


def test_significance_threshold_grows_with_search_count():
    significance = DEFAULT_CONFIG.min_significance + 0.1
    metrics = AlignmentMetrics(overlap_share=0.7, vessel_agreement=0.3, significance=significance)
    assert metrics.get_rejection_reason(DEFAULT_CONFIG, search_count=1) is None
    assert "the vessels don't agree" in metrics.get_rejection_reason(DEFAULT_CONFIG, search_count=2)


@pytest.mark.parametrize(
    ("changes", "is_valid"),
    [
        ({}, True),
        ({"unmatched_fraction": 0.4}, False),
        ({"faint_significance": 6}, True),
        ({"faint_significance": 2}, False),
        ({"faint_significance": 2, "unmatched_fraction": 0.1}, True),
        ({"distortion": 1.005}, False),
        ({"distortion": 1.005, "has_uneven_sampling": True}, True),
        ({"has_opposite_polarity": False}, False),
        ({"is_near_identity": True, "unmatched_fraction": 0.2}, False),
        ({"is_near_identity": True, "unmatched_fraction": 0.1}, True),
    ],
)
def test_unmatched_limit_is_lower_where_shared_marks_are_likelier(changes, is_valid):
    values = {
        "has_opposite_polarity": True,
        "distortion": 1.1,
        "unmatched_fraction": 0.28,
    } | changes
    reason = AlignmentMetrics(
        overlap_share=0.7, vessel_agreement=0.6, **values
    ).get_rejection_reason(DEFAULT_CONFIG)
    assert reason is None if is_valid else "clear vessels that the other lacks" in reason


def generate_field(rng):
    return cv2.GaussianBlur(rng.standard_normal((200, 200, 2), np.float32), None, 1)


def test_significance_of_independent_fields_is_within_normal_range():
    rng = np.random.default_rng(0)
    values = [compute_significance(generate_field(rng), generate_field(rng)) for _ in range(60)]
    # The positive part of a standard normal variable has a mean of 0.4.
    assert np.mean(values) == pytest.approx(0.4, abs=0.25)
    assert max(values) < 4


def test_one_matching_bifurcation_is_not_significant():
    plane = np.zeros((64, 64), np.float32)
    for end in ((32, 10), (12, 48), (52, 48)):
        cv2.line(plane, (32, 32), end, -1, 2)
    field = compute_orientation_field(plane, np.ones_like(plane))
    assert compute_significance(field, field) < DEFAULT_CONFIG.min_significance
    texture = generate_field(np.random.default_rng(0))
    assert compute_significance(texture, texture) > 3 * DEFAULT_CONFIG.min_significance
