"""The random samples that the augmentation of a batch consumes.

They are part of the batch, so a resumed run and another backend receive the same augmentation as
an uninterrupted run.
"""

import math
from functools import lru_cache

import numpy as np
from keras import ops

from common.models.config import Augmentation
from common.nn.layers import Tensor
from common.types import Array

TEXTURE_KNOT_DENSITY = 0.41  # knots per pixel, in all the noise of a modality or an occlusion


class RandomBuffer:
    """A batch's `(n, k)` standard normal samples, each of which is consumed once."""

    def __init__(self, samples: Tensor) -> None:
        self.samples, self.used_count = samples, 0

    @staticmethod
    def count_samples(augmentation: Augmentation, crop: int) -> int:
        """Return the maximum number of samples that one pair consumes."""
        knot_count = math.ceil(crop / augmentation.elastic_spacing)
        image_sample_count = 2 * knot_count**2 + bool(augmentation.max_noise) * crop**2
        for probability in (augmentation.modality_probability, augmentation.occlusion_probability):
            image_sample_count += bool(probability) * count_texture_samples(crop)
        return 2 * image_sample_count + 16 * (2 + augmentation.max_lesion_count)

    def take_normal(self, rows: int, columns: int, channels: int) -> Tensor:
        start, self.used_count = self.used_count, self.used_count + rows * columns * channels
        return ops.reshape(self.samples[:, start : self.used_count], (-1, rows, columns, channels))

    def take_uniform(self, count: int) -> list[Tensor]:
        """Return `count` tensors of shape `(n, 1, 1, 1)`, uniform from 0 to 1."""
        return ops.split(
            (1 + ops.erf(self.take_normal(1, 1, count) / math.sqrt(2))) / 2, count, axis=-1
        )


def count_texture_samples(crop: int) -> int:
    """Return the maximum number of samples that a modality or an occlusion consumes."""
    return int(TEXTURE_KNOT_DENSITY * crop**2) + 32


def draw_samples(
    augmentation: Augmentation, crop: int, pair_count: int, rng: np.random.Generator
) -> Array:
    """Return the samples for a batch's `RandomBuffer`. A pool is faster than new samples."""
    sample_count = RandomBuffer.count_samples(augmentation, crop)
    if not augmentation.pool_offset_count:
        return rng.standard_normal((pair_count, sample_count), np.float32)
    windows = _create_sample_windows(augmentation.pool_offset_count, sample_count)
    return windows[rng.integers(len(windows), size=pair_count)]


@lru_cache(1)
def _create_sample_windows(window_count: int, sample_count: int) -> Array:
    pool = np.random.default_rng(0).standard_normal(window_count + sample_count - 1, np.float32)
    return np.lib.stride_tricks.sliding_window_view(pool, sample_count)
