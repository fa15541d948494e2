"""Rigid, affine and elastic warps, and photometric changes, applied inside the training step."""

import math

import numpy as np
from keras import ops

from common.models.config import Augmentation
from common.nn.layers import Tensor, make_pixel_grid, sample_bilinear, upsample_bicubic
from common.preprocessing.contrast import BACKGROUND_SIGMA, CONTRAST_LIMIT, DEVIATION_SIGMA
from common.training.random_buffer import RandomBuffer

LESION_RADII = (4, 40)  # working px
LESION_CONTRASTS = (2, 30)  # times the local deviation
EDGE_VARIANCE = 0.035  # that an edge of contrast 1 adds to the local variance
LESION_GROWTH = 1.6  # the maximum ratio of a lesion's radii in the two images
LESION_PROBABILITY = 0.5  # that each of the `max_lesion_count` lesions exists
LESION_VISIBILITY_PROBABILITY = 0.85  # that each image of the pair shows an existing lesion
LOGISTIC_WIDTH = 0.59  # a logistic step of this width matches a Gaussian edge of σ = 1


def apply_random_warp(
    planes: Tensor,
    crop: int,
    motion_scale: Tensor,
    augmentation: Augmentation,
    random_buffer: RandomBuffer,
) -> Tensor:
    """Return the central `crop` px of `(n, h, w, c)` after a random warp times `motion_scale`."""
    margin = (planes.shape[1] - crop) // 2
    if not (
        augmentation.shift or augmentation.rotation or augmentation.stretch or augmentation.elastic
    ):
        return planes[:, margin : margin + crop, margin : margin + crop]
    angle = augmentation.rotation * motion_scale * random_buffer.take_normal(1, 1, 1)
    cosine, sine = ops.cos(angle), ops.sin(angle)
    # The rows of the affine matrix multiply 1, x and y. Its columns give the new x and y.
    rotation = ops.concatenate([0 * sine, 0 * sine, cosine, sine, -sine, cosine], axis=-1)
    deviations = np.repeat([augmentation.shift, augmentation.stretch], [2, 4]).astype(np.float32)
    affine = rotation + motion_scale * deviations * random_buffer.take_normal(1, 1, 6)
    y, x = np.indices((crop, crop), np.float32).reshape(2, -1) - (crop - 1) / 2
    positions = ops.matmul(np.stack([np.ones_like(x), x, y], 1), ops.reshape(affine, (-1, 3, 2)))
    knot_count = math.ceil(crop / augmentation.elastic_spacing)
    knots = (
        augmentation.elastic * motion_scale * random_buffer.take_normal(knot_count, knot_count, 2)
    )
    elastic = upsample_bicubic(knots, augmentation.elastic_spacing)[:, :crop, :crop]
    center = margin + (crop - 1) / 2
    return sample_bilinear(planes, ops.reshape(positions, (-1, crop, crop, 2)) + elastic + center)


def apply_random_degradation(
    image: Tensor,
    downsample_factor: Tensor,
    augmentation: Augmentation,
    random_buffer: RandomBuffer,
) -> Tensor:
    """Apply blur, gain and noise. Blur and noise decrease with `downsample_factor`."""
    size = image.shape[1]
    blur_sample, gain, white_noise_sample, smooth_noise_sample = random_buffer.take_uniform(4)
    if augmentation.blur_probability:
        # The factor models normalization, which amplifies the remaining detail of a blurred image.
        blurred = 1.3 * _apply_box_filter(_apply_box_filter(image))
        image += ops.sqrt(
            ops.relu(1 - blur_sample / augmentation.blur_probability) / downsample_factor
        ) * (blurred - image)
    if augmentation.max_noise:
        white_noise = random_buffer.take_normal(size, size, 1)
        noise = (
            white_noise_sample** 2 * white_noise
            + 3 * smooth_noise_sample** 2 * _apply_box_filter(white_noise)
        )
        image = image * (1.15 - 0.45 * gain) + augmentation.max_noise / downsample_factor * noise
    return image


def add_synthetic_lesions(
    images: list[Tensor],
    downsample_factor: Tensor,
    augmentation: Augmentation,
    random_buffer: RandomBuffer,
) -> list[Tensor]:
    """Add lesions that occlude vessels and differ in size, as they appear after normalization.

    The loss compares images without them, so the network learns to ignore a lesion's moving edge.
    """
    size = images[0].shape[1]
    x, y = ops.split(make_pixel_grid(images[0]), 2, axis=-1)
    for _ in range(augmentation.max_lesion_count):
        presence_sample, radius, contrast, sign, softness, left, top = random_buffer.take_uniform(7)
        radius = map_log_uniform(radius, *LESION_RADII)
        contrast = ops.sign(sign - 0.5) * map_log_uniform(contrast, *LESION_CONTRASTS)
        distance = downsample_factor * ops.sqrt(
            ops.square(x - size * left) + ops.square(y - size * top)
        )
        updated_images = []
        for image in images:
            growth, visibility_sample = random_buffer.take_uniform(2)
            grown_radius = radius * LESION_GROWTH**growth
            signed_distance = grown_radius - distance
            lesion_mask = ops.sigmoid(signed_distance / (0.3 * downsample_factor + 1.5 * softness))
            background_response = ops.sigmoid(signed_distance / (LOGISTIC_WIDTH * BACKGROUND_SIGMA))
            background_response *= ops.minimum(grown_radius / (2 * BACKGROUND_SIGMA), 1.0)
            edge_weight = ops.exp(-ops.square(signed_distance / DEVIATION_SIGMA) / 2)
            gain = ops.rsqrt(1 + EDGE_VARIANCE * ops.square(contrast) * edge_weight)
            lesion = ops.clip(
                gain * (image * (1 - lesion_mask) + contrast * (lesion_mask - background_response)),
                -CONTRAST_LIMIT,
                CONTRAST_LIMIT,
            )
            is_visible = ops.cast(
                (presence_sample < LESION_PROBABILITY)
                & (visibility_sample < LESION_VISIBILITY_PROBABILITY),
                "float32",
            )
            updated_images.append(image + is_visible * (lesion - image))
        images = updated_images
    return images


def map_log_uniform(fraction: Tensor, minimum: float, maximum: float) -> Tensor:
    """Map a uniform sample from 0 to 1 to a log-uniform one from `minimum` to `maximum`."""
    return minimum * (maximum / minimum) ** fraction


def _apply_box_filter(image: Tensor) -> Tensor:
    """Return the mean of each 3 x 3 window."""
    padded = ops.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]])
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return (rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]) / 9
