import numpy as np
import pytest
import shapely

from common.analysis.lesions import find_changes, measure_mask, unify_labels
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.io.lesion_masks import LesionMask

WIDTH = 1000  # px, so lesions match across a gap of 2 px
IMAGE = FieldOfView.from_shape((WIDTH, WIDTH))


def measure_boxes(boxes_by_label, to_moving=np.copy, *, global_fit=None, is_raster=True):
    transform = Transform.from_function(IMAGE, IMAGE, to_moving)
    lesions = {label: shapely.box(*np.transpose(boxes)) for label, boxes in boxes_by_label.items()}
    return measure_mask(
        LesionMask(lesions, is_raster, []),
        transform.with_global_fit(global_fit or to_moving),
        is_reference=False,
    )


def measure_spots(*x_positions, shift=0):
    boxes = [(x + shift, 500, x + shift + 4, 504) for x in x_positions]
    return measure_boxes({"1": boxes}, lambda points: points + (shift, 0))


def count_changes(previous_masks, mask):
    return tuple(map(len, find_changes(previous_masks, mask, "1", WIDTH)))


def test_area_follows_the_global_fit_and_not_the_field():
    mask = measure_boxes({"1": [(100, 100, 320, 210)]}, np.copy, global_fit=lambda xy: 1.1 * xy)
    assert mask.lesions["1"].area_px == pytest.approx(200 * 100)


def test_area_includes_what_lies_outside_the_reference_frame():
    mask = measure_boxes({"1": [(99.5, 100, 499.5, 200)]}, lambda points: points + (400, 0))
    assert mask.lesions["1"].area_px == pytest.approx(400 * 100)
    assert mask.lesions["1"].outside_overlap_fraction == pytest.approx(0.75)


def test_area_integrates_a_varying_scale():
    # x' = x + x² / 4000 maps 200 and 600 to 210 and 690.
    mask = measure_boxes({"1": [(210, 0, 690, 100)]}, lambda xy: xy + xy**2 * (1 / 4000, 0))
    assert mask.lesions["1"].area_px == pytest.approx(400 * 100, rel=1e-3)


def test_spot_matches_across_a_small_gap_only():
    assert count_changes([measure_spots(100, 200)], measure_spots(105, 207, shift=30)) == (1, 1)


def test_new_spot_beside_a_lasting_one_is_new():
    assert count_changes([measure_spots(100)], measure_spots(100, 105)) == (1, 0)


def test_merged_lesions_have_not_resolved():
    merged = measure_boxes({"1": [(90, 490, 210, 510)]})
    assert count_changes([measure_spots(100, 200)], merged) == (0, 0)


def test_spot_outside_the_other_visit_is_neither_new_nor_resolved():
    wide, shifted = measure_spots(100, 900), measure_spots(100, shift=200)
    assert count_changes([wide], shifted) == count_changes([shifted], wide) == (0, 0)


def test_masks_of_the_previous_date_are_pooled():
    previous_masks = [measure_spots(100, 200), measure_spots(200, 300)]
    assert count_changes(previous_masks, measure_spots(100, 300)) == (0, 1)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([["1"], ["255"], []], [["1"]] * 3),
        ([["255"], ["GA"], ["ga"]], [["GA"]] * 3),
        ([["128"], ["255"]], [["128", "255"]] * 2),
        ([["10", "2"], ["2"]], [["2", "10"]] * 2),
        ([["1", "2"], ["GA"], []], [["1", "2"], ["GA"], ["GA", "1", "2"]]),
    ],
)
def test_unify_labels(labels, expected):
    masks = [
        measure_boxes({name: [(0, 0, 9, 9)] for name in names}, is_raster="".join(names).isdigit())
        for names in labels
    ]
    assert [list(mask.lesions) for mask in unify_labels(masks)] == expected
