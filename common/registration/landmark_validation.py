"""Rejecting clicked points that cannot describe two images of one retina."""

from dataclasses import replace

import numpy as np

from common.geometry.landmark_fit import LandmarkFit
from common.io.landmarks import Landmarks
from common.preprocessing.image import PreprocessedImage
from common.types import Array

MIN_POINT_COUNT = 3
MAX_POINT_COUNT = 200  # the search for an outlier takes time in the fourth power of the count
MIN_SPREAD = 0.01  # of the field's width: the RMS distance of the points from their best line
MAX_ANISOTROPY = 10  # an OCT en-face image has up to 8 times the sampling along one axis
# A point is contradicted if it exceeds both, so rough clicks and accurate ones are both tolerated.
MAX_CHI_SQUARE = 36  # that one point adds: six standard deviations
MAX_RESIDUAL = 0.02  # of the field's width
ANISOTROPY_SIGMA = 0.05  # of its logarithm: tells which of four points is wrong


def fit_valid_landmarks(
    fixed: PreprocessedImage, moving: PreprocessedImage, landmarks: Landmarks
) -> LandmarkFit:
    """Return the fit to `landmarks`, or raise an `InputError` that names the rows at fault."""
    points = landmarks.points
    if not MIN_POINT_COUNT <= len(points) <= MAX_POINT_COUNT:
        raise landmarks.make_error(
            f"expected {MIN_POINT_COUNT} to {MAX_POINT_COUNT} landmarks, got {len(points)}"
        )
    sides = (("fixed", fixed, points[:, :2]), ("moving", moving, points[:, 2:]))
    for role, image, positions in sides:
        is_inside = (positions >= -0.5) & (positions <= np.flip(image.source.shape) - 0.5)
        if len(outside := np.flatnonzero(~is_inside.all(axis=1))):
            x, y = positions[outside[0]]
            raise landmarks.make_error(
                f"the point {x:g}, {y:g} is outside the {role} image "
                f"of {image.source.size_label} px",
                outside[0],
            )
    for role, image, positions in sides:
        if _compute_spread(positions) < MIN_SPREAD * image.field_of_view.width:
            raise landmarks.make_error(
                f"the points in the {role} image are collinear or nearly so; add one off their line"
            )
    fit = LandmarkFit(points, fixed.field_of_view, moving.field_of_view)
    _reject_outlier(fit, landmarks)
    if np.linalg.det(fit.affine[1:]) <= 0:
        raise landmarks.make_error(
            "the points are mirrored between the images; check that none are swapped, and that "
            "both images show the same eye the same way round"
        )
    if (anisotropy := np.linalg.cond(fit.affine[1:])) > MAX_ANISOTROPY:
        raise landmarks.make_error(
            f"the points contradict each other: they stretch one axis {anisotropy:.0f} times as "
            "much as the other"
        )
    return fit


def _compute_spread(positions: Array) -> float:
    return float(np.sqrt(np.linalg.eigvalsh(np.cov(positions.T, bias=True))[0].clip(0)))


def _reject_outlier(fit: LandmarkFit, landmarks: Landmarks) -> None:
    """Reject the point without which the others agree best, if they contradict it."""
    points = fit.points
    if len(points) == MIN_POINT_COUNT or fit.chi_square < MAX_CHI_SQUARE:
        return
    others = [replace(fit, points=np.delete(points, index, axis=0)) for index in range(len(points))]
    index = int(np.argmin([_compute_implausibility(other) for other in others]))
    distance = np.linalg.norm(others[index](points[[index], :2]) - points[index, 2:])
    added_chi_square = fit.chi_square - others[index].chi_square
    if added_chi_square > MAX_CHI_SQUARE and distance > MAX_RESIDUAL * fit.moving.width:
        raise landmarks.make_error(
            f"the other points contradict this one, by {distance:.0f} px in the moving image", index
        )


def _compute_implausibility(fit: LandmarkFit) -> float:
    """Return `chi_square` plus a penalty on anisotropy, since any three points fit exactly."""
    if np.linalg.det(fit.affine[1:]) <= 0:
        return np.inf
    return fit.chi_square + float(np.log(np.linalg.cond(fit.affine[1:])) / ANISOTROPY_SIGMA) ** 2
