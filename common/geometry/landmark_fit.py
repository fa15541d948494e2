"""A transform fitted to a few corresponding points, and the uncertainty of that fit.

A few points leave no residual from which to estimate an error. So the true transform is modeled as
an affine one plus a Gaussian process, which has the retina's curvature and local motion, and the
fit's error is propagated from that model and from the error of a click (universal kriging).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from common.geometry.field_of_view import FieldOfView
from common.types import Array

MIN_QUADRATIC_POINT_COUNT = 6  # fewer points give an affine fit
# Standard deviations along one axis. The first is in field widths, and the others in field radii.
CLICK_SIGMA = 0.0012
MIN_CLICK_SIGMA_PX = 0.7
CURVATURE_SIGMA = 0.004  # of each second-order coefficient, for two views of the same center
CURVATURE_SIGMA_PER_SHIFT = 0.02  # added for each radius by which the centers differ
LOCAL_MOTION_SIGMA = 0.002
LOCAL_MOTION_LENGTH = 0.5  # radii over which the local motion is correlated
RAYLEIGH_90 = 2.146  # the 90th percentile of a 2-D Gaussian error's length, in standard deviations


@dataclass(frozen=True, eq=False)
class LandmarkFit:
    """Maps fixed-image px to moving-image px. `points` is `(n, 4)` as `x1, y1, x2, y2`."""

    points: Array
    fixed: FieldOfView
    moving: FieldOfView

    def __call__(self, positions: Array) -> Array:
        return self._compute_weights(self._normalize(positions)) @ self.points[:, 2:]

    def estimate_errors(self, positions: Array) -> Array:
        """Return the error at each fixed position that holds 90% of the time, in fixed-image px."""
        positions = self._normalize(positions)
        weights = self._compute_weights(positions)
        covariance = self._compute_covariance(positions, self._nodes)
        curvature_variance = (self._compute_curvature_terms(positions) ** 2).sum(axis=1)
        variance = (
            curvature_variance
            + LOCAL_MOTION_SIGMA**2
            - 2 * (weights * covariance).sum(axis=1)
            + ((weights @ self._node_covariance) * weights).sum(axis=1)
        )
        # Points that disagree more than the model expects show that it is too optimistic.
        variance *= max(self.chi_square / max(2 * (len(self.points) - 3), 1), 1)
        return RAYLEIGH_90 * self._radius * np.sqrt(variance.clip(0))

    @cached_property
    def affine(self) -> Array:
        """The `(3, 2)` least-squares coefficients of `1, x, y`, with `x, y` in field radii."""
        return np.linalg.lstsq(_add_intercept(self._nodes), self.points[:, 2:])[0]

    @cached_property
    def chi_square(self) -> float:
        """The points' disagreement with the model, which has `2 * (n - 3)` degrees of freedom."""
        inverse = np.linalg.pinv(self._build_system(self._node_covariance), hermitian=True)
        count = len(self.points)
        targets = self.points[:, 2:] - _add_intercept(self._nodes) @ self.affine
        targets /= self._scale * self._radius
        return float((targets * (inverse[:count, :count] @ targets)).sum())

    @cached_property
    def _radius(self) -> float:
        return self.fixed.width / 2

    @cached_property
    def _nodes(self) -> Array:
        return self._normalize(self.points[:, :2])

    @cached_property
    def _scale(self) -> float:
        """Moving px for each fixed px: a median over pairs of points, to resist an outlier."""
        first, second = np.triu_indices(len(self.points), 1)
        steps = (self.points[first] - self.points[second]).reshape(-1, 2, 2)
        lengths = np.linalg.norm(steps, axis=2) + 1e-6
        return float(np.median(lengths[:, 1] / lengths[:, 0]))

    @cached_property
    def _click_variance(self) -> float:
        fixed, moving = (
            max(CLICK_SIGMA * field.width, MIN_CLICK_SIGMA_PX)
            for field in (self.fixed, self.moving)
        )
        return (fixed**2 + (moving / self._scale) ** 2) / self._radius**2

    @cached_property
    def _curvature_sigma(self) -> float:
        # Bounded, so that an outlier that distorts `affine` does not excuse itself.
        shift = np.linalg.norm(self.affine[0] - _get_center(self.moving))
        shift = min(shift / (self._scale * self._radius), 1.5)
        return CURVATURE_SIGMA + CURVATURE_SIGMA_PER_SHIFT * float(shift)

    @cached_property
    def _node_covariance(self) -> Array:
        noise = self._click_variance * np.eye(len(self.points))
        return self._compute_covariance(self._nodes, self._nodes) + noise

    def _normalize(self, positions: Array) -> Array:
        return (positions - _get_center(self.fixed)) / self._radius

    def _compute_curvature_terms(self, positions: Array) -> Array:
        x, y = positions.T
        return self._curvature_sigma * np.column_stack([x * x, np.sqrt(2) * x * y, y * y])

    def _compute_covariance(self, first: Array, second: Array) -> Array:
        squared_distances = ((first[:, None] - second) ** 2).sum(axis=2)
        local = LOCAL_MOTION_SIGMA**2 * np.exp(-squared_distances / (2 * LOCAL_MOTION_LENGTH**2))
        return (
            self._compute_curvature_terms(first) @ self._compute_curvature_terms(second).T + local
        )

    def _build_system(self, covariance: Array) -> Array:
        terms = _add_intercept(self._nodes)
        return np.block([[covariance, terms], [terms.T, np.zeros((3, 3))]])

    def _compute_weights(self, positions: Array) -> Array:
        """Return the `(m, n)` weights with which the fit combines the moving points."""
        terms, node_terms = (self._compute_curvature_terms(x) for x in (positions, self._nodes))
        if len(self.points) < MIN_QUADRATIC_POINT_COUNT:
            node_terms = np.zeros_like(node_terms)
        noise = (self._click_variance + LOCAL_MOTION_SIGMA**2) * np.eye(len(self.points))
        inverse = np.linalg.pinv(self._build_system(node_terms @ node_terms.T + noise))
        weights = np.hstack([terms @ node_terms.T, _add_intercept(positions)]) @ inverse
        return weights[:, : len(self.points)]


def _get_center(field_of_view: FieldOfView) -> Array:
    return (field_of_view.outline.min(axis=0) + field_of_view.outline.max(axis=0)) / 2


def _add_intercept(positions: Array) -> Array:
    return np.column_stack([np.ones(len(positions)), positions])
