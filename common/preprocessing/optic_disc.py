"""Detection of the optic disc, as the point on which vessels converge from many directions.

Brightness is no guide: the disc is bright in a photograph, dark in autofluorescence, and either in
an angiogram. Its size in px is unknown too, so each radius is tried on a resized image.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from common.geometry.coordinates import rescale_points
from common.preprocessing.arithmetic import compute_length, compute_percentile
from common.preprocessing.contrast import compute_masked_blur
from common.preprocessing.resizing import downsample
from common.preprocessing.ridges import compute_curvature
from common.types import Array

# Working px: from the disc of a 45° field to one that fills a crop. The first also finds the
# smaller disc of a wider field.
CANDIDATE_RADII = 47 * np.sqrt(2) ** np.arange(6)
FILTER_RADIUS = (
    10  # px: a candidate's radius in its resized image, where a main vein is 1.5 px wide
)
VESSEL_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # in the resized image
RIDGE_SIGMA = 0.7  # px of the resized image
MAP_RADIUS = FILTER_RADIUS // 2  # px: a candidate's radius in the maps of a `_Level`
DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16).tolist()
RAY_DISTANCES = (0.7, 1.05, 1.4, 1.8, 2.2, 2.6)  # radii at which a ray is sampled
PADDING = round(RAY_DISTANCES[-1] * MAP_RADIUS)
MIN_ALIGNMENT = 0.4  # the cosine of twice the angle, 33°, at which a vessel stops following a ray
VESSEL_PERCENTILE = 95  # of the ridge strength: the contrast of a main vessel
MAX_STRENGTH = 1.2  # in that contrast
RIM_SLOPE = 1.0  # in that contrast per px: the slope that counts as half of a rim
RIM_OFFSET = 0.2  # added to the rim's score, so that a disc without a visible rim is found too
MIN_COVERAGE = 0.6  # the fraction of the rays inside the mask, down to which a score is compensated
RADIUS_EXPONENT = 0.2  # favors large circles, which have fewer positions to score at by chance
# The minimum score of a circle of each radius. A branching vein scores up to the first.
MIN_SCORES = (0.023, 0.022, 0.018, 0.0165, 0.0165, 0.0165)
MAX_UNCROPPED_RADIUS = 75  # working px: the disc of a 30° field
# Multiply the scores up to that radius and above it: a whole photograph nearly always has a disc.
UNCROPPED_PRIORS = (1.2, 0.7)
RIM_LEVEL_COUNT = 3  # candidate radii, from the detected one up, at which the rim is located
MAX_RIM_OFFSET = 0.7  # radii between the rim's center and the point of convergence
RIM_EXPONENT = 0.3  # of the radius: discounts the slope of the illumination across a large circle
MIN_RIM_SCORE = 0.2
# A crop shows few vessels, so its circle is often small and to the nasal side. This covers that.
CROP_ENLARGEMENT = 1.4


class OpticDisc(NamedTuple):
    """A circle in working px. `score` grows with the vessels' convergence and with its rim."""

    center: Array
    radius: float
    score: float


class _Level(NamedTuple):
    """Maps in which a disc of `radius` working px has `MAP_RADIUS`.

    `scale` is in working px per px. `gradients` holds the x and y derivatives of each image
    without its vessels.
    """

    radius: float
    scale: Array
    mask: Array
    ridges: list[Array]
    gradients: list[list[Array]]

    def find_peak(self, scores: Array) -> OpticDisc:
        _, score, _, peak = cv2.minMaxLoc(scores)
        return OpticDisc(rescale_points(np.array(peak), self.scale), self.radius, score)


def detect_optic_disc(
    images: Sequence[Array], mask: Array, pixel_size: float, *, is_cropped: bool
) -> OpticDisc | None:
    """Return the optic disc of aligned images with dark vessels, or None if they show none.

    Args:
        images: The green planes of one or more images of an eye, in one frame.
        mask: float32, 1 where all of `images` show retina.
        pixel_size: The working px along each pixel of `images`.
        is_cropped: Whether an image may be a crop, in which the disc can be large.
    """
    levels = list(_generate_levels(images, mask, pixel_size))
    if not levels:
        return None
    # One reference for all levels, so that the level that suits the vessels' width scores highest.
    strengths = (compute_length(*level.ridges)[level.mask > 0] for level in levels)
    contrast = 1e-4 + max(compute_percentile(x, VESSEL_PERCENTILE) for x in strengths)
    rims = [
        _average([_compute_rim(x / contrast, y / contrast) for x, y in level.gradients])
        for level in levels
    ]
    priors = [
        1 if is_cropped else UNCROPPED_PRIORS[level.radius > MAX_UNCROPPED_RADIUS]
        for level in levels
    ]
    discs = [
        level.find_peak(prior * _compute_scores(level, rim, contrast))
        for level, rim, prior in zip(levels, rims, priors, strict=True)
    ]
    indices = [index for index, disc in enumerate(discs) if disc.score >= MIN_SCORES[index]]
    if not indices:
        return None
    index = max(indices, key=lambda candidate_index: discs[candidate_index].score)
    rims = [prior * rim for prior, rim in zip(priors, rims, strict=True)]
    # In a crop, a smaller circle with a clear rim is the cup.
    candidates = slice(index if is_cropped else 0, index + RIM_LEVEL_COUNT)
    disc = _locate_rim(discs[index], levels[candidates], rims[candidates])
    return disc._replace(radius=CROP_ENLARGEMENT * disc.radius) if is_cropped else disc


def _locate_rim(disc: OpticDisc, levels: list[_Level], rims: list[Array]) -> OpticDisc:
    """Move `disc` to a clear rim around it, as the vessels may converge on a cup or one sector."""
    circles = []
    for level, rim in zip(levels, rims, strict=True):
        offsets = rescale_points(np.indices(rim.shape[::-1]).T, level.scale) - disc.center
        is_near = np.linalg.norm(offsets, axis=2) < MAX_RIM_OFFSET * max(level.radius, disc.radius)
        circles.append(level.find_peak(rim * is_near))
    circle = max(circles, key=lambda x: x.score / x.radius**RIM_EXPONENT)
    return circle._replace(score=disc.score) if circle.score >= MIN_RIM_SCORE else disc


def _generate_levels(images: Sequence[Array], mask: Array, pixel_size: float) -> Iterator[_Level]:
    working_size = pixel_size * np.flip(mask.shape)
    planes = [mask, *(cv2.log(np.maximum(image, 0) + 0.1) * mask for image in images)]
    for index, radius in enumerate(CANDIDATE_RADII.tolist()):
        map_size = np.rint(working_size * MAP_RADIUS / radius).astype(int)
        if map_size.min() < 2 * MAP_RADIUS:
            return
        if index % 2 == 0:  # An octave's two levels share these planes.
            planes = [downsample(plane, 2) for plane in planes] if index else planes
            smoothed = [cv2.GaussianBlur(plane, (3, 3), 0.6) for plane in planes]
        coverage, *resized = (cv2.resize(plane, (2 * map_size).tolist()) for plane in smoothed)
        inside = (cv2.erode(coverage, None, borderValue=0) > 0.9).astype(np.float32)
        if not inside.any():
            return
        # Extrapolating beyond the mask keeps its border from resembling a vessel.
        resized = [image / np.maximum(coverage, 1e-3) for image in resized]
        filled = [np.where(coverage > 0.5, x, compute_masked_blur(x, coverage, 4)) for x in resized]
        backgrounds = [cv2.morphologyEx(x, cv2.MORPH_CLOSE, VESSEL_KERNEL) for x in filled]
        vessels = _average(filled) - _average(backgrounds)
        ridges = compute_curvature(vessels, RIDGE_SIGMA).select_ridges()
        yield _Level(
            radius,
            working_size / map_size,
            downsample(inside, 2),
            [downsample(plane * inside, 2) / 4 for plane in ridges],
            [_compute_gradient(background, inside) for background in backgrounds],
        )


def _compute_gradient(background: Array, mask: Array) -> list[Array]:
    smoothed = cv2.medianBlur(background, 3)
    return [
        downsample(cv2.Sobel(smoothed, cv2.CV_32F, *order, scale=1 / 8) * mask, 2)
        for order in ((1, 0), (0, 1))
    ]


def _compute_scores(level: _Level, rim: Array, contrast: float) -> Array:
    """Return the score of a disc that is centered on each pixel of `level`."""
    convergence = _compute_convergence(*(plane / contrast for plane in level.ridges))
    # Vessels converge on the nasal side of the disc's center.
    convergence = (convergence + cv2.dilate(convergence, None)) / 2
    # Rays that leave the mask find no vessels. Compensate in part, as fewer rays are also noisier.
    coverage = cv2.blur(level.mask, (4 * MAP_RADIUS - 1,) * 2, borderType=cv2.BORDER_CONSTANT)
    scores = convergence**2 * (RIM_OFFSET + rim) / np.maximum(coverage, MIN_COVERAGE)
    prior = float(level.radius / CANDIDATE_RADII[0]) ** RADIUS_EXPONENT
    return prior * scores * (cv2.dilate(level.mask, None) > 0)


def _compute_convergence(cosine: Array, sine: Array) -> Array:
    """Return the mean over rays of the root of the vessel strength along the ray.

    The root favors vessels in many directions over one strong vessel.
    """
    strength = compute_length(cosine, sine)
    gain = 1 / np.maximum(strength / MAX_STRENGTH, 1) / (1 - MIN_ALIGNMENT)
    cosine, sine, threshold = gain * cosine, gain * sine, gain * strength * MIN_ALIGNMENT
    # A ridge's vector is at twice the angle of its normal, which is opposite to twice its own.
    orientations = [-(direction**2) for direction in DIRECTIONS[: len(DIRECTIONS) // 2]]
    responses = [np.maximum(cosine * x.real + sine * x.imag - threshold, 0) for x in orientations]
    texture = _average(responses) / 2
    responses = [_pad(cv2.GaussianBlur(response - texture, (5, 5), 0.8)) for response in responses]
    convergence = np.zeros_like(strength)
    for direction, response in zip(DIRECTIONS, 2 * responses, strict=True):
        ray_sum = np.zeros_like(strength)
        for distance in RAY_DISTANCES:
            ray_sum += _shift(response, direction * distance)
        convergence += np.sqrt(np.maximum(ray_sum, 0))
    return convergence / (len(DIRECTIONS) * len(RAY_DISTANCES) ** 0.5)


def _compute_rim(gradient_x: Array, gradient_y: Array) -> Array:
    """Return how consistently the brightness steps up, or down, across a circle, from 0 to 1."""
    x, y = _pad(gradient_x), _pad(gradient_y)
    rim = np.zeros_like(gradient_x)
    for direction in DIRECTIONS[: len(DIRECTIONS) // 2]:
        slope = cv2.addWeighted(x, direction.real, y, direction.imag, 0)
        slope /= np.abs(slope) + RIM_SLOPE
        rim += _shift(slope, direction) - _shift(slope, -direction)
    return np.abs(rim) / len(DIRECTIONS)


def _average(planes: list[Array]) -> Array:
    return reduce(np.add, planes) / len(planes)


def _pad(plane: Array) -> Array:
    return cv2.copyMakeBorder(plane, PADDING, PADDING, PADDING, PADDING, cv2.BORDER_CONSTANT)


def _shift(padded: Array, offset: complex) -> Array:
    """Return the values of a padded plane at `offset`, in radii, from each unpadded pixel."""
    x, y = round(offset.real * MAP_RADIUS), round(offset.imag * MAP_RADIUS)
    return padded[PADDING + y : y - PADDING or None, PADDING + x : x - PADDING or None]
