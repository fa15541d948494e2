import cv2
import numpy as np
import pytest

from common.geometry.transform import Transform
from common.preprocessing.image import load_preprocessed_image
from common.registration.unmatched_vessels import compare_curves


def draw_strokes(*angles):
    """Draw a column of five dark strokes on noise for each angle, in radians."""
    rng = np.random.default_rng(len(angles))
    image = rng.normal(150, 2, (704, 704)).astype(np.uint8)
    for index, angle in enumerate(angles):
        for y in range(100, 700, 125):
            # Parallel strokes would be taken for a grid.
            offset = 40 * np.array([np.cos(angle + y / 200), np.sin(angle + y / 200)])
            center = np.array([100 + 125 * index, y])
            cv2.line(image, (center - offset).astype(int), (center + offset).astype(int), 110, 4)
    return load_in_aperture(image)


def load_in_aperture(image):
    """Give every image the same field of view, which noise without a surround would not have."""
    return load_preprocessed_image(image * (np.hypot(*np.indices(image.shape) - 351.5) < 348))


def compare_unmoved(first, second):
    fields = first.working_field_of_view, second.working_field_of_view
    return compare_curves(first, second, Transform.from_function(*fields, np.copy))


def compare_images(first, second):
    return compare_unmoved(first, second).unmatched_fraction


@pytest.mark.parametrize("seed", range(3))
def test_faint_structures_agree_for_one_retina_and_not_for_shared_hairs(retina, seed):
    rng = np.random.default_rng(seed)
    steps = 8 * np.exp(1j * (rng.uniform(0, 7, (5, 1)) + rng.normal(0, 0.1, (5, 40)).cumsum(1)))
    paths = steps.cumsum(1)[..., None].view(float) + rng.uniform(200, 520, (5, 1, 2))
    hairs = cv2.polylines(np.ones((720, 720), np.float32), paths.astype(np.int32), False, 0.4, 3)
    green = retina[..., 1]
    first, same, other = (
        load_preprocessed_image(np.float32(image * hairs * rng.normal(1, 0.01, hairs.shape)))
        for image in (green, green, np.rot90(green))
    )
    assert compare_unmoved(first, other).faint_significance < 3
    assert compare_unmoved(first, same).faint_significance > 10


def test_image_whose_curves_are_a_subset_contradicts_nothing():
    subset, superset = draw_strokes(0.5, 0.5, 0.5), draw_strokes(0.5, 0.5, 0.5, 1, 1)
    assert (
        compare_images(subset, superset)
        == compare_images(superset, subset)
        == pytest.approx(0, abs=0.02)
    )


def test_fraction_rises_with_number_of_crossing_curves():
    first = draw_strokes(0.5, 0.5, 0.5, 0.5)
    fractions = [
        compare_images(first, draw_strokes(*[2] * n, *[0.5] * (4 - n))) for n in (0, 1, 2, 4)
    ]
    assert fractions[0] == 0 and (np.diff(fractions) > 0.05).all()


def test_unmatched_vessels_of_one_image_count_where_glare_inverted_both(retina):
    images = [
        retina[..., 1].copy(),
        np.random.default_rng(0).integers(95, 105, (720, 720), np.uint8),
    ]
    for image in images:
        for radius in (120, 200, 280):
            cv2.circle(image, (360, 360), radius, 220, 5)
    vessels, noise = (load_preprocessed_image(image[130:590, 130:590]) for image in images)
    assert compare_images(vessels.inverted, noise.inverted) > 0.33


def test_image_without_curves_confirms_nothing():
    assert compare_images(draw_strokes(0.5, 1), draw_strokes()) == 1


def test_concentric_circles_do_not_count_as_matched():
    image = np.random.default_rng(0).normal(150, 2, (704, 704)).astype(np.uint8)
    for radius in (80, 160, 280):
        cv2.circle(image, (330, 370), radius, 110, 4)
    circles = load_in_aperture(image)
    assert compare_images(circles, circles) == 1
