"""The 12-parameter transform between two images of a curved retina (Can et al. 2002)."""

from dataclasses import dataclass

import numpy as np

from common.types import Array

# The penalty on second-order terms, relative to one match. Matches that span the field of view
# dominate it, and it keeps the transform nearly affine when they cover only a corner.
REGULARIZATION_WEIGHT = 2e-3


def compute_monomials(points: Array, radius: float) -> Array:
    """Return `1, x, y, x², xy, y²`, after mapping coordinates 0 to `2 * radius` to -1 to 1."""
    terms = np.ones((6, len(points)))
    terms[1:3] = points.T
    terms[1:3] = terms[1:3] / radius - 1
    terms[3:] = _compute_second_order_terms(*terms[1:3])
    return terms.T


def _compute_second_order_terms(x: Array, y: Array) -> list[Array]:
    return [x * x, x * y, y * y]


@dataclass(frozen=True, eq=False)
class QuadraticTransform:
    """Maps working points from the fixed image to the moving one. `coefficients` is `(6, 2)`.

    `bounds` holds the minimum and the maximum `x, y` of a box. Beyond it the transform continues
    along its tangent, so its Jacobian takes no value that it does not take inside the box.
    """

    coefficients: Array
    radius: float  # px: normalizes the coordinates, as in `compute_monomials`
    bounds: Array | None = None

    @classmethod
    def fit(
        cls,
        fixed: Array,
        moving: Array,
        weights: Array,
        *,
        radius: float,
        regularization_weight: float = REGULARIZATION_WEIGHT,
    ) -> QuadraticTransform:
        """Fit to the matched `(n, 2)` points by regularized, weighted least squares."""
        terms = compute_monomials(fixed, radius)
        weighted = terms.T * weights
        penalty = np.diag([1e-9] * 3 + [regularization_weight] * 3)
        return cls(np.linalg.solve(weighted @ terms + penalty, weighted @ moving), radius)

    def __call__(self, points: Array) -> Array:
        terms = compute_monomials(points, self.radius)
        if self.bounds is not None:
            normalized = terms.T[1:3]
            excess = normalized - normalized.clip(*(self.bounds / self.radius - 1)[..., None])
            if excess.any():
                terms.T[3:] -= _compute_second_order_terms(*excess)
        return terms @ self.coefficients

    def compute_jacobian(self, point: Array) -> Array:
        """Return the `(2, 2)` derivatives at `point`, with a column for each fixed axis."""
        return (self(point + np.eye(2) / 2) - self(point - np.eye(2) / 2)).T

    def compute_scale_and_angle(self, point: Array) -> tuple[float, float]:
        """Return the scale and the angle, in radians, of the nearest similarity at `point`."""
        (xx, xy), (yx, yy) = self.compute_jacobian(point)
        similarity = complex(xx + yy, yx - xy) / 2
        return float(abs(similarity)), float(np.angle(similarity))
