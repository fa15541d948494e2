"""Exhaustive search for a similarity transform, by FFT correlation of ridge orientation fields.

The image with the narrower field is the *template*, which is rotated. The other is the *reference*,
which is scaled. A *ratio* is the width of the reference's field over the template's, on the retina.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from common.geometry.coordinates import rescale_points
from common.preprocessing.arithmetic import compute_magnitude
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.orientation_field import rotate_orientations
from common.preprocessing.resizing import downsample
from common.registration.significance import compute_spectra, correlate_spectra
from common.types import Array

MAX_ANGLE = np.radians(22)
TEMPLATE_WIDTH = 72  # px at a ratio of 1
STEP_PX = 2.8  # how far one step in angle or in ratio moves the template's edge
TEMPLATE_WIDTH_EXPONENT = -0.3  # of the ratio: bounds the size of the reference
OVERSAMPLING = 3  # ridges are detected at this multiple of the search resolution
SEARCH_SIGMA = 0.5  # px: widens the peaks to the step size
MIN_OVERLAP = 0.2  # of the template: the normalization of a smaller overlap is clamped to this
MIN_PEAK_DISTANCE = 0.1  # of the template's width: closer peaks converge to the same transform


class Peak(NamedTuple):
    """`score` is in standard deviations. The `(n, 2)` points correspond, in working px."""

    score: float
    template_points: Array
    reference_points: Array


def find_correlation_peaks(
    template: PreprocessedImage,
    reference: PreprocessedImage,
    ratio_range: tuple[float, float],
    center_angle: float,
    peak_count: int,
) -> list[Peak]:
    """Return the highest distinct peaks over all shifts, ratios and angles near `center_angle`."""
    low, high = ratio_range
    template_width = TEMPLATE_WIDTH * max(1, np.sqrt(low * high)) ** TEMPLATE_WIDTH_EXPONENT
    step = STEP_PX / (template_width / 2)
    ratios = np.exp(_compute_interval_centers(np.log(low), np.log(high), step))
    angles = center_angle + _compute_interval_centers(-MAX_ANGLE, MAX_ANGLE, step)
    peaks: list[Peak] = []
    all_peaks = _generate_peaks(template, reference, template_width, ratios, angles)
    for peak in sorted(all_peaks, key=lambda peak: -peak.score):
        min_distance = MIN_PEAK_DISTANCE * np.ptp(peak.reference_points, axis=0).max()
        if all(
            np.abs(peak.reference_points - other.reference_points).max() > min_distance
            for other in peaks
        ):
            peaks.append(peak)
            if len(peaks) == peak_count:
                break
    return peaks


def _compute_interval_centers(start: float, stop: float, step: float) -> Array:
    """Return the centers of equal intervals, about `step` long, between `start` and `stop`."""
    return np.linspace(start, stop, 2 * max(1, round((stop - start) / step)) + 1)[1::2]


def _generate_peaks(
    template: PreprocessedImage,
    reference: PreprocessedImage,
    template_width: float,
    ratios: Array,
    angles: Array,
) -> Iterator[Peak]:
    """Yield the best shift of each ratio and angle."""
    vectors, template_scale = _resample_field(template, template_width)
    size = np.flip(vectors.shape[:2])
    center = (size - 1) / 2
    references = [_resample_field(reference, template_width * ratio) for ratio in ratios]
    # With this padding, a shift is aliased only by another with a small overlap.
    extent = np.maximum(references[-1][0].shape[:2], size[::-1]) + 0.45 * size[::-1]
    shape = [2 * cv2.getOptimalDFTSize(int(length / 2) + 1) for length in extent]
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (size - 1)
    template_points = rescale_points(corners, 1 / template_scale)
    rotations = [cv2.getRotationMatrix2D(center, -np.degrees(angle), 1) for angle in angles]
    templates = [
        rotate_orientations(cv2.warpAffine(vectors, matrix, size.tolist()), angle)
        for matrix, angle in zip(rotations, angles, strict=True)
    ]
    spectra = [compute_spectra(cv2.split(rotated), shape) for rotated in templates]
    # The local energy is smooth, so the central angle's serves for all angles.
    energy_spectrum = compute_spectra([_compute_energy(templates[len(angles) // 2])], shape)
    for reference_vectors, reference_scale in references:
        reference_spectra = compute_spectra(cv2.split(reference_vectors), shape)
        variance = correlate_spectra(
            compute_spectra([_compute_energy(reference_vectors)], shape), energy_spectrum
        )
        weight = 1 / np.sqrt(np.maximum(variance, MIN_OVERLAP * variance.max() + 1e-12))
        is_overlapping = (variance > MIN_OVERLAP * variance.max()).view(np.uint8)
        scores = [correlate_spectra(reference_spectra, rotated) * weight for rotated in spectra]
        deviation = np.mean([cv2.meanStdDev(s, mask=is_overlapping)[1] for s in scores[::4]])
        # Of the two shifts that alias, choose the one nearer to aligning the centers.
        centered_shift = (np.flip(reference_vectors.shape[:2]) - size) / 2
        period = np.flip(shape)
        for score_map, matrix in zip(scores, rotations, strict=True):
            _, score, _, location = cv2.minMaxLoc(score_map)
            shift = location - period * np.rint((location - centered_shift) / period)
            points = corners @ matrix[:, :2].T + matrix[:, 2] + shift
            yield Peak(
                float(score / (deviation + 1e-9)),
                template_points,
                rescale_points(points, 1 / reference_scale),
            )


def _resample_field(image: PreprocessedImage, width: float) -> tuple[Array, Array]:
    """Return the field with its field of view `width` px wide, and its `(sx, sy)` scale."""
    scale = width / image.working_field_of_view.width
    level = image.orientation_pyramid.get_level(1 / (scale * OVERSAMPLING))
    working_size = np.flip(image.green.shape)
    size = np.rint(working_size * scale).clip(1).astype(int)
    vectors = downsample(cv2.resize(level.vectors, (2 * size).tolist()), 2)
    return cv2.GaussianBlur(vectors, None, SEARCH_SIGMA), size / working_size


def _compute_energy(vectors: Array) -> Array:
    return cv2.GaussianBlur(compute_magnitude(vectors) ** 2, None, 2)
