"""Resampling a pair whose fields differ in width to one resolution on the retina."""

from dataclasses import replace

import numpy as np

from common.geometry.quadratic import QuadraticTransform
from common.preprocessing.image import PreprocessedImage, resample_image
from common.registration.fitting import sample_overlap_points
from common.registration.initializers.candidate import Candidate
from common.types import Array

MIN_SCALE_RATIO = 1.5  # between the working images: the filters tolerate a smaller one
MIN_ANISOTROPY = 1.1  # the scale along one axis over that along the other
MAX_DETAIL_ZOOM = 2  # beyond this, a photograph's vessels are wider than the filters expect
CROP_MARGIN_PX = 48  # working px around the overlap: more than the network moves a point


def equalize_resolution(candidate: Candidate) -> Candidate:
    """Return `candidate` between images of one isotropic resolution, or itself if they have it."""
    return _equalize_scale(_equalize_aspect_ratio(candidate))


def _equalize_aspect_ratio(candidate: Candidate) -> Candidate:
    """Stretch the more elongated image, which is presumed to be the unevenly sampled one."""
    images = [candidate.fixed, candidate.moving]
    center = sample_overlap_points(candidate.fixed, candidate.moving, candidate.quadratic).mean(
        axis=0
    )
    jacobian = candidate.quadratic.compute_jacobian(center)
    extents = np.array([np.ptp(image.field_of_view.outline, axis=0) for image in images])
    index = int(np.argmax(extents.max(axis=1) / extents.min(axis=1)))
    # The columns are the fixed image's axes, and the rows are the moving image's.
    stretch = np.linalg.norm(jacobian, axis=index) ** (1 - 2 * index)
    if stretch.max() < MIN_ANISOTROPY * stretch.min():
        return candidate
    stretch /= np.sqrt(stretch.prod())
    images[index] = resample_image(images[index], images[index].axis_scales * stretch)
    return replace_images(candidate, images[0], images[1])


def _equalize_scale(candidate: Candidate) -> Candidate:
    """Enlarge the wider field's part of the overlap, and reduce the narrower field to match.

    At its own working size, the wider field has lost the fine vessels that the narrower one shows.
    """
    fixed, moving, quadratic = candidate.fixed, candidate.moving, candidate.quadratic
    points = sample_overlap_points(fixed, moving, quadratic)
    scale, _ = quadratic.compute_scale_and_angle(points.mean(axis=0))
    if max(scale, 1 / scale) < MIN_SCALE_RATIO:
        return candidate
    if scale > 1:
        fixed, moving = _resample_pair(fixed, moving, points, scale)
    else:
        moving, fixed = _resample_pair(moving, fixed, quadratic(points), 1 / scale)
    return replace_images(candidate, fixed, moving)


def replace_images(
    candidate: Candidate, fixed: PreprocessedImage, moving: PreprocessedImage
) -> Candidate:
    """Express `candidate` in the working coordinates of two resampled images."""
    points = sample_overlap_points(candidate.fixed, candidate.moving, candidate.quadratic)
    quadratic = QuadraticTransform.fit(
        fixed.to_working(candidate.fixed.to_source(points)),
        moving.to_working(candidate.moving.to_source(candidate.quadratic(points))),
        np.ones(len(points)),
        radius=candidate.quadratic.radius,
    )
    return replace(candidate, fixed=fixed, moving=moving, quadratic=quadratic)


def _resample_pair(
    wide: PreprocessedImage, narrow: PreprocessedImage, wide_points: Array, ratio: float
) -> tuple[PreprocessedImage, PreprocessedImage]:
    # Meet halfway, or nearer to the narrower field if the wider one's file has the detail.
    zoom = max(np.sqrt(ratio), min(ratio, MAX_DETAIL_ZOOM, 1 / wide.scale))
    margin = CROP_MARGIN_PX / zoom
    corners = np.array([wide_points.min(axis=0) - margin, wide_points.max(axis=0) + margin])
    bounds = wide.to_source(corners.clip(0, np.flip(wide.green.shape) - 1))
    working_width = min(wide.working_width, narrow.working_width)
    return (
        replace(resample_image(wide, zoom * wide.axis_scales, bounds), working_width=working_width),
        replace(
            resample_image(narrow, zoom / ratio * narrow.axis_scales), working_width=working_width
        ),
    )
