"""Refitting a quadratic transform to matched blocks of two ridge orientation fields.

Unlike optical flow, this needs no similar brightness, and so works across modalities. Lengths are
in px of the fixed image's pyramid level, unless stated otherwise.
"""

from typing import NamedTuple

import cv2
import numpy as np

from common.geometry.coordinates import rescale_points
from common.geometry.quadratic import QuadraticTransform, compute_monomials
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.orientation_field import rotate_orientations
from common.preprocessing.resizing import downsample
from common.registration.fitting import MIN_MATCHES, PROBE_SPACING, sample_overlap_points
from common.registration.significance import compute_significance
from common.types import Array

BLOCK_SPACING = 8  # a block is 3 x 3 cells of this size
SCALE_RANGE = (0.1, 10)  # bounds the pyramid levels of a degenerate transform
MIN_BLOCK_COVERAGE = 0.4  # the fraction of a block that must be in the overlap
CORRELATION_RANGE = (0.1, 0.6)  # a block's peak correlations that give weights of 0 and 1
OUTLIER_THRESHOLDS = (1.3, 0.8, 0.5)  # of the search radius, for successive refits
MIN_OUTLIER_THRESHOLD = 1.5
# The penalty on second-order terms, relative to one block. Each pixel is in nine blocks.
REGULARIZATION_WEIGHT = 0.02
DAMPING_WEIGHT = 1e-3  # the penalty on any change, which keeps an unconstrained direction fixed


class MatchingLevel(NamedTuple):
    """A resolution at which blocks are matched and refitted until convergence.

    `downsample_factor` applies to the geometric mean of the two working resolutions. A
    transform that stays below `min_significance` does not proceed to the next level.
    """

    downsample_factor: float
    search_radius: int
    max_iterations: int
    min_significance: float


FINE_LEVEL = MatchingLevel(2, 3, 4, 0)
COARSE_LEVELS = (
    MatchingLevel(4, 0, 0, 4),  # only measures: most chance matches of features end here
    MatchingLevel(4, 4, 1, 8.5),
    MatchingLevel(4, 4, 8, 10),  # extends a transform that is only locally correct
)
# Subtracted from the coarse level's significance, which is the higher one for blurred or wide
# vessels, and also by chance.
COARSE_SIGNIFICANCE_PENALTY = 3
CONVERGENCE_TOLERANCE_PX = 0.3  # the RMS shift of the matched blocks in one iteration


class AlignedFields(NamedTuple):
    """Two fields over the overlap's bounding box in the fixed frame, and 0 outside the overlap.

    `origin` is the box's position in a level that has `scale` px per working px.
    """

    fixed: Array
    moved: Array
    overlap: Array
    origin: Array
    scale: Array

    def to_working(self, points: Array) -> Array:
        return rescale_points(points + self.origin, 1 / self.scale)

    def compute_significance(self) -> float:
        return compute_significance(self.fixed, self.moved)


def align_fields(
    fixed: PreprocessedImage,
    moving: PreprocessedImage,
    quadratic: QuadraticTransform,
    downsample_factor: float,
) -> AlignedFields | None:
    """Resample the moving field, detected at the same scale on the retina. None if no overlap."""
    probes = sample_overlap_points(fixed, moving, quadratic)
    if len(probes) < MIN_MATCHES:
        return None
    scale, angle = quadratic.compute_scale_and_angle(probes.mean(axis=0))
    scale = np.clip(scale, *SCALE_RANGE)
    level = fixed.orientation_pyramid.get_level(downsample_factor / np.sqrt(scale))
    origin = ((probes.min(axis=0) - PROBE_SPACING) * level.scale).astype(int).clip(0)
    end = ((probes.max(axis=0) + PROBE_SPACING) * level.scale).astype(int)
    cells = (end - origin) // BLOCK_SPACING + 1
    size = (cells * BLOCK_SPACING).tolist()
    moving_level = moving.orientation_pyramid.get_level(scale / level.scale[0])

    # The nodes are the centers of the cells and of one ring around them.
    columns, rows = ((np.arange(-1, count + 1) + 0.5) * BLOCK_SPACING - 0.5 for count in cells)
    nodes = np.stack(np.meshgrid(columns, rows), axis=-1)
    targets = quadratic(rescale_points(nodes.reshape(-1, 2) + origin, 1 / level.scale))
    targets = rescale_points(targets, moving_level.scale).reshape(nodes.shape).astype(np.float32)
    inner = np.s_[BLOCK_SPACING:-BLOCK_SPACING, BLOCK_SPACING:-BLOCK_SPACING]
    positions = cv2.resize(targets, None, fx=BLOCK_SPACING, fy=BLOCK_SPACING)[inner]
    moved, moved_mask = (
        cv2.remap(plane, positions, None, cv2.INTER_LINEAR) for plane in moving_level[:2]
    )
    crop = np.column_stack([np.eye(2), -origin])
    vectors, mask = (cv2.warpAffine(x, crop, size, flags=cv2.INTER_NEAREST) for x in level[:2])
    overlap = mask * moved_mask
    weight = cv2.merge([overlap] * 2)
    moved = rotate_orientations(moved, -angle)
    return AlignedFields(vectors * weight, moved * weight, overlap, origin, level.scale)


def refine_coarse_to_fine(
    fixed: PreprocessedImage,
    moving: PreprocessedImage,
    quadratic: QuadraticTransform,
    *,
    prune: bool,
) -> tuple[QuadraticTransform, float]:
    """Return the refitted transform and its significance.

    With `prune`, stop at a coarse level that shows only chance. That loses a field of fine vessels.
    """
    for level in COARSE_LEVELS:
        quadratic, coarse_significance = refine_with_block_matching(fixed, moving, quadratic, level)
        if prune and coarse_significance < level.min_significance:
            return quadratic, max(0, coarse_significance - COARSE_SIGNIFICANCE_PENALTY)
    quadratic, significance = refine_with_block_matching(fixed, moving, quadratic, FINE_LEVEL)
    if not significance:  # The overlap may have vanished.
        return quadratic, 0
    return quadratic, max(significance, coarse_significance - COARSE_SIGNIFICANCE_PENALTY)


def refine_with_block_matching(
    fixed: PreprocessedImage,
    moving: PreprocessedImage,
    quadratic: QuadraticTransform,
    level: MatchingLevel,
) -> tuple[QuadraticTransform, float]:
    """Match and refit until convergence. Return the transform and its significance at `level`."""
    fields = align_fields(fixed, moving, quadratic, level.downsample_factor)
    for _ in range(level.max_iterations):
        if not fields:
            break
        quadratic, shift = _fit_to_blocks(fields, quadratic, level.search_radius)
        fields = align_fields(fixed, moving, quadratic, level.downsample_factor)
        if shift < CONVERGENCE_TOLERANCE_PX:
            break
    return quadratic, fields.compute_significance() if fields else 0.0


def _match_blocks(fields: AlignedFields, search_radius: int) -> tuple[Array, Array, Array, Array]:
    """Return the matched blocks' centers, shifts, weights and `(n, 2, 2)` peak curvatures.

    A curvature has a largest eigenvalue of about 1. Its other eigenvalue is near 0 for a block with
    one straight vessel, whose shift along that vessel is unknown.
    """

    def average_blocks(image: Array) -> Array:
        cells = downsample(image, BLOCK_SPACING)
        cells = cells[..., 0] + cells[..., 1] if cells.ndim == 3 else cells
        return cv2.blur(cells, (3, 3), borderType=cv2.BORDER_CONSTANT)

    height, width = fields.overlap.shape
    side = 2 * search_radius + 1
    padded = cv2.copyMakeBorder(fields.moved, *[search_radius] * 4, cv2.BORDER_CONSTANT)
    is_covered = average_blocks(fields.overlap) > MIN_BLOCK_COVERAGE
    energy = average_blocks(fields.fixed**2) * average_blocks(fields.moved**2)
    scores = np.stack(
        [
            average_blocks(fields.fixed * padded[y : y + height, x : x + width])[is_covered]
            for y, x in np.ndindex(side, side)
        ],
        axis=1,
    ) / (np.sqrt(energy[is_covered, None].clip(0)) + 1e-6)
    y, x = np.divmod(scores.argmax(axis=1), side)
    is_interior = (np.minimum(x, y) > 0) & (np.maximum(x, y) < side - 1)
    y, x, scores = y[is_interior], x[is_interior], scores[is_interior].reshape(-1, side, side)

    def get_score(dx: int, dy: int) -> Array:
        return scores[np.arange(len(x)), y + dy, x + dx]

    peak = get_score(0, 0)
    xx = 2 * peak - get_score(1, 0) - get_score(-1, 0) + 1e-6
    yy = 2 * peak - get_score(0, 1) - get_score(0, -1) + 1e-6
    xy = (get_score(1, -1) + get_score(-1, 1) - get_score(1, 1) - get_score(-1, -1)) / 4
    limit = 0.95 * np.sqrt(xx * yy)  # keeps the matrix positive definite
    xy = xy.clip(-limit, limit)
    curvatures = np.stack([xx, xy, xy, yy], axis=1).reshape(-1, 2, 2)
    slopes = np.stack([get_score(1, 0) - get_score(-1, 0), get_score(0, 1) - get_score(0, -1)], 1)
    offsets = np.linalg.solve(curvatures, slopes[..., None] / 2)[..., 0].clip(-1, 1)
    centers = (np.argwhere(is_covered)[is_interior, ::-1] + 0.5) * BLOCK_SPACING - 0.5
    return (
        centers,
        np.column_stack([x, y]) - search_radius + offsets,
        np.interp(peak, CORRELATION_RANGE, (0, 1)) ** 2,
        curvatures / np.maximum(xx, yy)[:, None, None],
    )


def _fit_to_blocks(
    fields: AlignedFields, initial: QuadraticTransform, search_radius: int
) -> tuple[QuadraticTransform, float]:
    """Return the refitted transform, and its RMS shift from `initial` at the blocks.

    The fit is iteratively reweighted least squares, with each block's curvature as its metric.
    """
    centers, shifts, confidence, curvatures = _match_blocks(fields, search_radius)
    if np.count_nonzero(confidence) < MIN_MATCHES:
        return initial, 0
    points = fields.to_working(centers)
    scale, angle = initial.compute_scale_and_angle(points.mean(axis=0))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    curvatures = rotation @ curvatures @ rotation.T  # into the moving frame
    displacements = initial(fields.to_working(centers + shifts)) - initial(points)
    terms = compute_monomials(points, initial.radius)
    outer_products = (terms[:, :, None] * terms[:, None, :]).reshape(-1, 36)
    # A fixed field that covers little of the moving one covers little of the retina's curvature.
    penalty = np.repeat([0, REGULARIZATION_WEIGHT / min(scale, 1) ** 2], 6)
    update = np.zeros((6, 2))
    for fraction in OUTLIER_THRESHOLDS:
        threshold = max(fraction * search_radius, MIN_OUTLIER_THRESHOLD) * scale / fields.scale[0]
        residuals = displacements - terms @ update
        squared_distances = np.einsum("ni,nij,nj->n", residuals, curvatures, residuals)
        weights = confidence * np.maximum(1 - squared_distances / threshold**2, 0) ** 2
        metrics = curvatures * weights[:, None, None]
        normal_matrix = (outer_products.T @ metrics.reshape(-1, 4)).reshape(6, 6, 2, 2)
        gradient = terms.T @ np.einsum("nij,nj->ni", metrics, displacements)
        update = np.linalg.solve(
            normal_matrix.transpose(0, 2, 1, 3).reshape(12, 12) + np.diag(penalty + DAMPING_WEIGHT),
            gradient.ravel() - penalty * initial.coefficients.ravel(),
        ).reshape(6, 2)
    shift = np.sqrt(((terms @ update) ** 2).sum(axis=1).mean()) * fields.scale[0] / scale
    return QuadraticTransform(initial.coefficients + update, initial.radius), float(shift)
