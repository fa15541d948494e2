"""Refitting a quadratic transform to tracked blocks. Lengths are in working px."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from common.geometry.coordinates import CELL_SIZE, rescale_points
from common.geometry.grid import compute_grid_shape
from common.geometry.quadratic import QuadraticTransform
from common.geometry.transform import Transform
from common.preprocessing.contrast import blur_gaussian, convert_to_uint8
from common.preprocessing.image import PreprocessedImage
from common.registration.resampling import Resampler
from common.types import Array

MIN_MATCHES = 6
PROBE_SPACING = 12  # px between the points at which the overlap is predicted
MAX_TRACKING_ITERATIONS = 4
CONVERGENCE_TOLERANCE_PX = 0.8
TRACK_DOWNSAMPLE_FACTOR = 2
TRACK_SPACING = 10  # downsampled px between tracked blocks
TRACK_WINDOW = 16  # downsampled px
TRACK_SIGMA = 0.6  # downsampled px: suppresses the noise
OUTLIER_THRESHOLDS = (12, 8, 5, 4, 3)  # px, for successive refits to the tracked blocks


def make_working_transform(
    fixed: PreprocessedImage, moving: PreprocessedImage, to_moving: Callable[[Array], Array]
) -> Transform:
    """Sample a mapping between the working images at a node every `CELL_SIZE` px."""
    cells = compute_grid_shape(fixed.working_field_of_view.shape, CELL_SIZE)
    return Transform.from_function(
        fixed.working_field_of_view, moving.working_field_of_view, to_moving, cells=cells
    )


def convert_to_working_transform(
    fixed: PreprocessedImage, moving: PreprocessedImage, transform: Transform
) -> Transform:
    """Convert `transform` from source image coordinates to working coordinates."""
    map_to_moving = transform.inverse().map_points
    return make_working_transform(
        fixed, moving, lambda points: moving.to_working(map_to_moving(fixed.to_source(points)))
    )


def sample_overlap_points(
    fixed: PreprocessedImage, moving: PreprocessedImage, quadratic: QuadraticTransform
) -> Array:
    """Return the `(n, 2)` points of a regular grid in `fixed` that lie on both retinas."""
    points = np.argwhere(fixed.mask[::PROBE_SPACING, ::PROBE_SPACING])[:, ::-1] * PROBE_SPACING
    return points[moving.is_on_retina(quadratic(points))]


def limit_extrapolation(
    fixed: PreprocessedImage, moving: PreprocessedImage, quadratic: QuadraticTransform
) -> QuadraticTransform:
    """Continue `quadratic` along its tangent beyond the overlap, where it could otherwise fold."""
    points = sample_overlap_points(fixed, moving, quadratic)
    if not len(points):
        return quadratic
    bounds = np.array([points.min(axis=0) - PROBE_SPACING, points.max(axis=0) + PROBE_SPACING])
    return replace(quadratic, bounds=bounds)


def refine_with_optical_flow(
    fixed: PreprocessedImage, moving: PreprocessedImage, quadratic: QuadraticTransform
) -> QuadraticTransform:
    """Track and refit until convergence. This extends a transform that is only locally correct."""
    for _ in range(MAX_TRACKING_ITERATIONS):
        quadratic, mean_shift = _track_blocks(fixed, moving, quadratic)
        if mean_shift < CONVERGENCE_TOLERANCE_PX:
            break
    return quadratic


def _track_blocks(
    fixed: PreprocessedImage, moving: PreprocessedImage, initial: QuadraticTransform
) -> tuple[QuadraticTransform, float]:
    """Return the transform refitted to blocks in the overlap, and its mean shift from `initial`."""
    quadratic, factor = initial, TRACK_DOWNSAMPLE_FACTOR
    resample = Resampler.create(make_working_transform(fixed, moving, quadratic), factor)
    moved = resample(moving.normalized_pyramid[factor])
    overlap = (moved != 0) * fixed.mask_pyramid[factor]
    start = TRACK_SPACING // 2
    rows, columns = np.nonzero(overlap[start::TRACK_SPACING, start::TRACK_SPACING])
    if len(rows) < MIN_MATCHES:
        return initial, 0
    points = (np.column_stack([columns, rows]) * TRACK_SPACING + start).astype(np.float32)
    images = [
        convert_to_uint8(blur_gaussian(image * overlap, TRACK_SIGMA))
        for image in (fixed.normalized_pyramid[factor], moved)
    ]
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    tracked, is_tracked, tracking_error = cv2.calcOpticalFlowPyrLK(
        *images, points, None, winSize=(TRACK_WINDOW,) * 2, maxLevel=1, criteria=criteria
    )
    points, tracked = (rescale_points(x, factor) for x in (points, tracked))
    is_tracked = is_tracked.ravel() > 0
    if is_tracked.sum() < MIN_MATCHES:
        return initial, 0
    points, tracking_error = points[is_tracked].astype(float), tracking_error.ravel()[is_tracked]
    targets = quadratic(tracked.reshape(-1, 2)[is_tracked].astype(float))
    confidence = (np.median(tracking_error) + 1) ** 2 / (tracking_error + 1) ** 2
    for threshold in OUTLIER_THRESHOLDS:
        weights = confidence * compute_tukey_weights(quadratic(points) - targets, threshold)
        if np.count_nonzero(weights) >= MIN_MATCHES:
            quadratic = QuadraticTransform.fit(points, targets, weights, radius=initial.radius)
    return quadratic, float(np.linalg.norm(quadratic(points) - initial(points), axis=1).mean())


def compute_tukey_weights(residuals: Array, threshold: float) -> Array:
    """Return Tukey's biweights: 1 for a zero residual, falling smoothly to 0 at `threshold`."""
    return np.maximum(1 - (residuals**2).sum(axis=1) / threshold**2, 0) ** 2
