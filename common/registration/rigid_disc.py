"""Moving the optic disc as one piece, so that a cup that changed keeps its change.

A cup that widens displaces the vessels on the disc, and a free field would move them back.
"""

import numpy as np

from common.geometry.coordinates import CELL_SIZE, rescale_points
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.optic_disc import OpticDisc, detect_optic_disc
from common.preprocessing.ridges import RIDGE_DOWNSAMPLE_FACTOR
from common.registration.evidence import Evidence
from common.registration.resampling import Resampler
from common.registration.validation import compute_ridge_overlap
from common.types import Array

# Distances from the disc's center are in units of its detected radius.
RIGID_RADIUS = 1.15  # the margin covers the detector's error
BLEND_RADIUS = 1.4  # the field is unconstrained from here on
# The distances at which a ring's weight starts, peaks and ends. The disc's scale comes from the
# wide ring, which a change of the disc does not reach, and its other motion from the near one.
NEAR_RING = (0.9, 1.1, 1.8)
WIDE_RING = (1.2, 1.8, 3.0)
# As a fraction of the disc's area: with less evidence in the ring, the global alignment remains.
PRIOR_WEIGHT = 0.02
OUTLINE_VERTEX_COUNT = 48
MIN_RECTANGLE_FRACTION = 0.88  # of its bounding box that a crop fills, unlike a camera's aperture


def detect_shared_disc(
    fixed: PreprocessedImage, moving: PreprocessedImage, working: Transform
) -> OpticDisc | None:
    """Return the optic disc in the overlap, in the fixed working frame."""
    fixed_green, moving_green = (x.green_pyramid[RIDGE_DOWNSAMPLE_FACTOR] for x in (fixed, moving))
    resample = Resampler.create(working, RIDGE_DOWNSAMPLE_FACTOR)
    overlap = compute_ridge_overlap(fixed, moving, resample)
    images = [fixed_green, resample(moving_green)]
    is_cropped = _is_rectangular(fixed.field_of_view) or _is_rectangular(moving.field_of_view)
    return detect_optic_disc(images, overlap, RIDGE_DOWNSAMPLE_FACTOR, is_cropped=is_cropped)


def _is_rectangular(field_of_view: FieldOfView) -> bool:
    area = np.pi * field_of_view.width**2 / 4
    return bool(area > MIN_RECTANGLE_FRACTION * np.ptp(field_of_view.outline, axis=0).prod())


def make_disc_rigid(field: Array, disc: OpticDisc, evidence: Evidence) -> Array:
    """Replace `field` on the disc by an affine one that is fitted to the retina around it."""
    # As complex numbers, an affine field is a + b z + c conj(z), and the real part of b scales.
    positions = rescale_points(np.indices(field.shape[1::-1]).T, CELL_SIZE)
    z = (positions - disc.center) @ [1, 1j] / disc.radius
    distance, displacement = np.abs(z), field @ [1, 1j]
    prior_weight = PRIOR_WEIGHT * np.pi * (disc.radius / CELL_SIZE) ** 2

    def fit_to_ring(terms: list[Array], values: Array, ring: tuple[float, ...]) -> Array:
        weights = np.interp(distance, ring, (0, 1, 0)) * evidence.confidence
        design = np.column_stack([term[weights > 0] for term in terms])
        weighted = design.conj().T * weights[weights > 0]
        normal_matrix = weighted @ design + prior_weight * np.eye(len(terms))
        return np.linalg.solve(normal_matrix, weighted @ values[weights > 0])

    terms = [np.ones_like(z), z, z.conj()]
    a, b, c = fit_to_ring(terms, displacement, WIDE_RING)
    affine = a + b * z + c * z.conj()
    # The last term, whose mean over the disc is 0, extrapolates a motion that peaks on the disc.
    a, b, c, _ = fit_to_ring([*terms, distance**2 - 0.5], displacement - affine, NEAR_RING)
    affine += a + 1j * b.imag * z + c * z.conj()
    rigidity = np.sin(np.interp(distance, (RIGID_RADIUS, BLEND_RADIUS), (np.pi / 2, 0))) ** 2
    displacement += rigidity * (affine - displacement)
    return np.dstack([displacement.real, displacement.imag]).astype(np.float32)


def compute_rigid_outline(disc: OpticDisc) -> Array:
    """Return the `(n, 2)` vertices of the region that moves as one piece, in working px."""
    angles = np.linspace(0, 2 * np.pi, OUTLINE_VERTEX_COUNT, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return disc.center + RIGID_RADIUS * disc.radius * circle
