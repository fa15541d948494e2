import numpy as np
import pytest

from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.registration.area_change import compute_area_change, compute_max_area_change

FIELD_OF_VIEW = FieldOfView.from_shape((600, 800))


def make_transform(center, peak_scale):
    """Return a global zoom of 0.8, with a local zoom of `peak_scale` at `center` on top."""

    def map_to_moving(points):
        offsets = points - center
        bump = np.exp(-(offsets**2).sum(axis=1, keepdims=True) / (2 * 60**2))
        return 0.8 * (points + (peak_scale - 1) * bump * offsets)

    transform = Transform.from_function(FIELD_OF_VIEW, FIELD_OF_VIEW, map_to_moving)
    return transform.with_global_fit(lambda points: 0.8 * points)


@pytest.mark.parametrize(("peak_scale", "expected_factor"), [(1.1, 1.21), (0.9, 1 / 0.81)])
def test_max_area_change_excludes_global_fit(peak_scale, expected_factor):
    transform = make_transform((400, 300), peak_scale)
    assert compute_max_area_change(transform) == pytest.approx(expected_factor, abs=0.005)
    area_change = compute_area_change(transform)
    assert area_change[len(area_change) // 2, 90] == pytest.approx(peak_scale**-2, abs=0.005)


def test_max_area_change_ignores_region_outside_overlap():
    transform = make_transform((700, 500), 1.3)
    corner = FieldOfView(FIELD_OF_VIEW.shape, FIELD_OF_VIEW.outline / 3)
    cropped = Transform(FIELD_OF_VIEW, corner, transform.grid, global_grid=transform.global_grid)
    assert compute_max_area_change(cropped) == pytest.approx(1, abs=0.001)
