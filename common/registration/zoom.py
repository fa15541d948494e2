"""Enlarging an aligned pair whose vessels are too thin at the working size."""

from dataclasses import replace

from common.preprocessing.caliber import compute_vessel_fineness
from common.preprocessing.image import resample_image
from common.registration.fitting import (
    limit_extrapolation,
    make_working_transform,
)
from common.registration.global_alignment import Alignment
from common.registration.resolution import replace_images

MIN_FINENESS = 1.2  # of `compute_vessel_fineness`, in both images
MAX_ZOOM = 2  # an ultra-widefield image's vessels are then about as wide as the network expects
MAX_SCALE = 2  # working px per source px: a file has no detail for more
MIN_ZOOM = 1.2  # a smaller change is not worth resampling


def zoom_to_vessel_caliber(alignment: Alignment) -> Alignment:
    """Return an ultra-widefield pair's alignment at a higher resolution, and any other as it is.

    The validation's metrics are kept: its thresholds apply to the working size.
    """
    images = fixed, moving = alignment.fixed, alignment.moving
    zoom = min(MAX_ZOOM, MAX_SCALE / max(fixed.scale, moving.scale))
    if zoom < MIN_ZOOM or any(
        compute_vessel_fineness(image.normalized_image) < MIN_FINENESS for image in images
    ):
        return alignment
    fixed, moving = (resample_image(image, zoom * image.axis_scales) for image in images)
    candidate = replace_images(alignment.candidate, fixed, moving)
    quadratic = limit_extrapolation(fixed, moving, candidate.quadratic)
    working = make_working_transform(fixed, moving, quadratic)
    return replace(alignment, candidate=candidate, quadratic=quadratic, working=working)
