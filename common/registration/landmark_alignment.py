"""Alignment from clicked points: confirmed by the vessels, contradicted by them, or unverified."""

from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from common.errors import RegistrationError
from common.geometry.coordinates import CELL_SIZE
from common.geometry.grid import compute_grid_shape, compute_node_positions
from common.geometry.landmark_fit import LandmarkFit
from common.geometry.transform import Transform
from common.io.landmarks import Landmarks
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.morphology import erode_mask
from common.preprocessing.polarity import normalize_vessel_polarity
from common.preprocessing.resizing import downsample
from common.preprocessing.ridges import (
    RIDGE_DOWNSAMPLE_FACTOR,
    compute_ridge_orientation,
    compute_ridge_statistics,
)
from common.registration.config import RegistrationConfig
from common.registration.fitting import convert_to_working_transform
from common.registration.global_alignment import (
    Alignment,
    estimate_global_alignment,
    select_alignment,
)
from common.registration.initializers.landmarks import generate_landmark_candidates
from common.registration.landmark_validation import MAX_RESIDUAL, fit_valid_landmarks
from common.registration.result import RegisteredPair, RegistrationResult
from common.registration.uncertainty import make_error_map
from common.registration.validation import compute_alignment_metrics

# Vessels this clear in both images, over this much overlap, would have confirmed a correct fit.
MIN_CLEAR_CONTRAST = 0.011  # sharp photographs exceed it; a blur of 1% of the width gives half
MIN_CLEAR_POLARITY = 0.07  # noise and speckle have as many bright ridges as dark ones
MIN_CLEAR_OVERLAP = 0.25  # of the smaller field of view
COHERENCE_SIGMA = 2  # ridge-map px over which a vessel keeps its direction, and noise does not
BORDER_RADIUS = 7  # ridge-map px next to the overlap's edge, where the rim is a ridge


def align_from_landmarks(
    fixed: PreprocessedImage,
    moving: PreprocessedImage,
    landmarks: Landmarks,
    config: RegistrationConfig,
) -> Alignment | RegisteredPair:
    """Return an alignment that the vessels confirm, or else the unverified fit as a final result.

    Raises `InputError` if the points are invalid, or if the vessels contradict them.
    """
    fit = fit_valid_landmarks(fixed, moving, landmarks)
    with suppress(RegistrationError):
        candidates = generate_landmark_candidates(fixed, moving, fit)
        return _check_residuals(select_alignment(fixed, moving, candidates, config), landmarks)
    # If the vessels align elsewhere, that shows which points are wrong.
    with suppress(RegistrationError):
        return _check_residuals(estimate_global_alignment(fixed, moving, config), landmarks)
    fixed, moving = normalize_vessel_polarity(fixed), normalize_vessel_polarity(moving)
    return _make_unverified_result(fixed, moving, fit, landmarks)


def _check_residuals(alignment: Alignment, landmarks: Landmarks) -> Alignment:
    """Return `alignment` if it passes through every point."""
    fixed, moving, points = alignment.fixed, alignment.moving, landmarks.points
    expected = moving.to_source(alignment.quadratic(fixed.to_working(points[:, :2])))
    distances = np.linalg.norm(expected - points[:, 2:], axis=1)
    # A click is as rough as the image that shows the retina smaller.
    residuals = np.linalg.norm(
        moving.to_working(expected) - moving.to_working(points[:, 2:]), axis=1
    )
    width = max(image.field_of_view.width * image.scale for image in (fixed, moving))
    if len(contradicted := np.flatnonzero(residuals > MAX_RESIDUAL * width)):
        raise landmarks.make_error(
            f"the vessels contradict this, by up to {distances.max():.0f} px in the moving image",
            *contradicted,
        )
    return alignment


def _make_unverified_result(
    fixed: PreprocessedImage, moving: PreprocessedImage, fit: LandmarkFit, landmarks: Landmarks
) -> RegisteredPair:
    transform = Transform.from_function(fixed.field_of_view, moving.field_of_view, fit)
    if transform.folded():
        raise landmarks.make_error("the points contradict each other: their fit folds the image")
    working = convert_to_working_transform(fixed, moving, transform)
    overlap = fixed.mask * working.warp(moving.mask)
    if not overlap.any():
        raise landmarks.make_error("with these points, the two retinas do not overlap")
    metrics = compute_alignment_metrics(fixed, moving, working)
    if metrics.overlap_share >= MIN_CLEAR_OVERLAP and _shows_clear_vessels(fixed, moving, working):
        raise landmarks.make_error(
            "the vessels contradict these points: they are clear in both images and do not agree, "
            "so these may be different eyes"
        )
    cells = compute_grid_shape(fixed.green.shape, CELL_SIZE)
    centers = compute_node_positions(fixed.green.shape, cells)[1:-1, 1:-1].reshape(-1, 2)
    errors = fixed.scale * fit.estimate_errors(fixed.to_source(centers)).reshape(cells)
    result = RegistrationResult(
        moving.source,
        replace(transform.with_global_fit(fit), verified=False),
        {"initialization": "landmarks", "verified": False, "matches": 0, **metrics.to_dict()},
        make_error_map(fixed, errors, downsample(overlap, CELL_SIZE) > 0),
    )
    return RegisteredPair(fixed, moving, result)


def _shows_clear_vessels(
    fixed: PreprocessedImage, moving: PreprocessedImage, working: Transform
) -> bool:
    """Test whether dark ridges clearly dominate the overlap in each image."""
    for image, other, to_image in ((fixed, moving, working), (moving, fixed, working.inverse())):
        mask = image.ridge_mask * downsample(to_image.warp(other.mask), RIDGE_DOWNSAMPLE_FACTOR)
        inside = erode_mask((mask > 0.99).view(np.uint8), BORDER_RADIUS) > 0
        ridges = compute_ridge_orientation(image.green_pyramid[RIDGE_DOWNSAMPLE_FACTOR])
        normalized_image = image.normalized_pyramid[RIDGE_DOWNSAMPLE_FACTOR]
        contrast = np.linalg.norm(cv2.GaussianBlur(ridges, None, COHERENCE_SIGMA)[inside], axis=1)
        if (
            not inside.any()
            or np.percentile(contrast, 90) < MIN_CLEAR_CONTRAST
            or compute_ridge_statistics(normalized_image, mask).polarity < MIN_CLEAR_POLARITY
        ):
            return False
    return True
