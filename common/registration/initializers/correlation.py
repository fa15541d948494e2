"""Candidate transforms from the correlation of ridge orientation fields."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np

from common.geometry.quadratic import QuadraticTransform
from common.preprocessing.image import PreprocessedImage, resample_image
from common.preprocessing.polarity import generate_polarities
from common.registration.correlation_search import Peak, find_correlation_peaks
from common.registration.initializers.candidate import Candidate, Support

# Ranges of the fixed field's width over the moving one's, on the retina, the most common first.
RATIO_RANGES = (
    (1 / 1.28, 1.28),
    (1.28, 2.2),
    (1 / 2.2, 1 / 1.28),
    (2.2, 3.9),
    (1 / 3.9, 1 / 2.2),
    (3.9, 7),
    (1 / 7, 1 / 3.9),
)
PEAKS_PER_RANGE = 2
MIN_PEAK_SCORE = 6.5  # standard deviations: the best peak of two different eyes is about 5.5
MIN_SUPPORTED_SCORE = 7.5  # few peaks of two different eyes reach this
MIN_ELONGATION = 1.4  # a rectangular field that is longer than this may be unevenly sampled
MIN_RECTANGULARITY = 0.9  # the field's area over that of its bounding box
# The sides of the scanned region, densely over sparsely sampled. OCT scans are square or near it.
SCAN_ASPECT_RATIOS = (1.0, 1.2, 1.45)
NEIGHBORHOOD_RATIO = 1.2  # the scales that are searched on each side of a known transform's

ImagePair = tuple[PreprocessedImage, PreprocessedImage]


def generate_correlation_candidates(
    fixed: PreprocessedImage, moving: PreprocessedImage
) -> Iterator[Candidate]:
    """Yield the peaks of each polarity, pixel aspect ratio and range of scales."""
    pairs = [
        pair
        for index, images in enumerate(_list_samplings(fixed, moving))
        # The rarer shapes of scan get only the likelier polarity, which bounds a refusal's time.
        for pair in islice(generate_polarities(*images), None if index < 2 else 1)
    ]
    for ratio_range, pair in product(RATIO_RANGES, pairs):
        yield from _generate_candidates(pair, ratio_range, 0, len(pairs))


def generate_neighboring_candidates(
    candidate: Candidate, scale: float, angle: float
) -> Iterator[Candidate]:
    """Yield the peaks around `scale` and `angle`, which map `candidate`'s fixed to its moving."""
    fixed, moving = candidate.fixed, candidate.moving
    ratio = scale * fixed.working_field_of_view.width / moving.working_field_of_view.width
    ratio = np.clip(ratio, RATIO_RANGES[-1][0], RATIO_RANGES[-2][1])
    ratio_range = (ratio / NEIGHBORHOOD_RATIO, ratio * NEIGHBORHOOD_RATIO)
    return _generate_candidates((fixed, moving), ratio_range, angle, candidate.search_count + 1)


def _generate_candidates(
    pair: ImagePair, ratio_range: tuple[float, float], angle: float, search_count: int
) -> Iterator[Candidate]:
    fixed, moving = pair
    low, high = ratio_range
    peaks: Sequence[Peak]
    if low * high > 1:
        peaks = find_correlation_peaks(moving, fixed, (low, high), -angle, PEAKS_PER_RANGE)
        peaks = [Peak(score, second, first) for score, first, second in peaks]
    else:
        peaks = find_correlation_peaks(fixed, moving, (1 / high, 1 / low), angle, PEAKS_PER_RANGE)
    for score, fixed_points, moving_points in peaks:
        if score >= MIN_PEAK_SCORE:
            quadratic = QuadraticTransform.fit(
                fixed_points,
                moving_points,
                np.ones(len(fixed_points)),
                radius=fixed.working_width / 2,
                regularization_weight=1,
            )
            support = Support.MODERATE if score >= MIN_SUPPORTED_SCORE else Support.CHANCE
            yield Candidate(
                fixed, moving, quadratic, "correlation", support, search_count=search_count
            )


def _list_samplings(fixed: PreprocessedImage, moving: PreprocessedImage) -> list[ImagePair]:
    """Return the pair as it is, and with its elongated images stretched to each scan's shape."""
    pairs = [
        (_stretch_image(fixed, aspect_ratio), _stretch_image(moving, aspect_ratio))
        for aspect_ratio in SCAN_ASPECT_RATIOS
    ]
    return list(dict.fromkeys([(fixed, moving), *pairs]))


def _stretch_image(image: PreprocessedImage, aspect_ratio: float) -> PreprocessedImage:
    """Resample an elongated, rectangular field to `aspect_ratio`. Return any other unchanged."""
    extent = np.ptp(image.field_of_view.outline, axis=0)
    rectangularity = np.pi / 4 * image.field_of_view.width**2 / extent.prod()
    elongation = extent.max() / extent.min()
    if rectangularity < MIN_RECTANGULARITY or elongation < max(MIN_ELONGATION, 1.1 * aspect_ratio):
        return image
    stretch = np.where(extent == extent.max(), aspect_ratio / elongation, 1)
    stretch /= np.sqrt(stretch.prod())
    return resample_image(image, image.working_width / image.field_of_view.width * stretch)
