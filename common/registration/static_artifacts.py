"""Detection of static artifacts: text, dust and glare at the same pixels of both files."""

import cv2
import numpy as np

from common.geometry.coordinates import rescale_points
from common.geometry.transform import Transform
from common.preprocessing.arithmetic import compute_length
from common.preprocessing.contrast import blur_gaussian
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.lesions import LESION_DOWNSAMPLE_FACTOR
from common.registration.resampling import Resampler
from common.types import Array

WINDOW_SIGMA = 1.5  # downsampled px: about the size of a character
MIN_SIMILARITY = 0.6  # of the two files at the same pixel: a retina that has moved is rarely higher
ENERGY_FLOOR = 0.3  # in squared local contrast: a flatter background is never similar
MIN_MOTION = 2  # downsampled px: with less motion, the retina is as similar as an artifact
DILATION_KERNEL = np.ones((3, 3), np.uint8)


def detect_static_artifacts(
    fixed: PreprocessedImage, moving: PreprocessedImage, working: Transform
) -> Array:
    """Return a downsampled mask of the fixed frame, true at either aligned image's artifacts."""
    fixed_plane, moving_plane = (
        image.normalized_pyramid[LESION_DOWNSAMPLE_FACTOR] for image in (fixed, moving)
    )
    aligned = Resampler.create(working, LESION_DOWNSAMPLE_FACTOR)
    identity = _create_identity_resampler(fixed, moving)
    moving_plane = identity(moving_plane)
    product = blur_gaussian(fixed_plane * moving_plane, WINDOW_SIGMA)
    energy = blur_gaussian((fixed_plane**2 + moving_plane**2) / 2, WINDOW_SIGMA)
    motion = compute_length(aligned.x - identity.x, aligned.y - identity.y)
    is_static = (product > MIN_SIMILARITY * (energy + ENERGY_FLOOR)) & (motion > MIN_MOTION)
    fixed_mask = cv2.dilate(is_static.view(np.uint8), DILATION_KERNEL)
    moving_mask = _create_identity_resampler(moving, fixed)(fixed_mask, cv2.INTER_NEAREST)
    return (fixed_mask | aligned(moving_mask, cv2.INTER_NEAREST)) > 0


def _create_identity_resampler(fixed: PreprocessedImage, moving: PreprocessedImage) -> Resampler:
    """Return the identity in source px, between the downsampled working images."""
    height, width = np.array(fixed.green.shape) // LESION_DOWNSAMPLE_FACTOR
    # The mapping is separable, so the diagonal holds it for every row and column.
    diagonal = rescale_points(np.arange(max(height, width))[:, None], LESION_DOWNSAMPLE_FACTOR)
    targets = moving.to_working(fixed.to_source(diagonal.repeat(2, axis=1)))
    x, y = rescale_points(targets, 1 / LESION_DOWNSAMPLE_FACTOR).astype(np.float32).T
    return Resampler(*np.meshgrid(x[:width], y[:height]))
