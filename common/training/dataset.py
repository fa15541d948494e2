"""Random crops of preprocessed pairs, in an order that a seed determines."""

import copy
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import keras
import numpy as np

from common.errors import InputError
from common.models.config import Settings
from common.models.pipeline import Pipeline
from common.training.array_cache import ArrayCache, ArrayLocation
from common.training.crops import CROP_MARGIN, copy_random_crop
from common.training.random_buffer import draw_samples
from common.types import Array

PLANE_COUNT = 3  # of each image: the network's input, the structure image, and the mask
MAX_VALIDATION_BATCH_COUNT = 16
PREFETCH_BATCH_COUNT = 2  # enough to hide the latency of a batch that needs many crop attempts


class PyramidLevel(NamedTuple):
    """An example's `(1 or 2, h, w, PLANE_COUNT)` images at one resolution."""

    location: ArrayLocation
    downsample_factor: int


class Dataset(keras.utils.PyDataset):
    """The batches for `steps`. Each depends only on the seed and its step.

    `groups` has a list of examples for single images and one for pairs. An example is the list
    of its pyramid levels. The groups are sampled equally often, so that many single images don't
    outweigh a few real pairs. `image_fingerprints` identifies the images of the whole data, which
    includes the other side of the validation split.
    """

    def __init__(
        self,
        cache: ArrayCache,
        groups: list[list[list[PyramidLevel]]],
        settings: Settings,
        pipeline: Pipeline,
        seed: int,
        steps: range,
        image_fingerprints: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.image_fingerprints = image_fingerprints
        self.cache, self.groups, self.settings = cache, groups, settings
        self.pipeline, self.seed, self.steps = pipeline, seed, steps

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> tuple[dict[str, Array]]:
        return (self.make_batch(self.steps[index]),)

    def make_batch(self, step: int) -> dict[str, Array]:
        rng = np.random.default_rng([self.seed, step])
        settings, size = self.settings, self.settings.crop + 2 * CROP_MARGIN
        levels = [self._sample_level(rng) for _ in range(settings.batch_size)]
        crops = np.zeros((2, len(levels), size, size, PLANE_COUNT), np.float16)
        for index, level in enumerate(levels):
            copy_random_crop(self.cache.get_view(level.location), crops[:, index], rng)
        return {
            "fixed": crops[0],
            "moving": crops[1],
            "level": np.array([level.downsample_factor for level in levels], np.float32),
            "random": draw_samples(settings.augmentation, settings.crop, len(levels), rng),
        }

    def stream(self, strategy: Any = None) -> Any:
        """Return endless batches from the first step on, in the backend's fastest input type.

        With a `tf.distribute` strategy, each batch is split equally between the replicas.
        """
        get_batch = self.create_prefetcher()
        if keras.backend.backend() != "tensorflow":
            return ((get_batch(step),) for step in itertools.count(self.steps.start))
        import tensorflow as tf

        first_batch = get_batch(self.steps.start)

        def fetch_batch(step: Any) -> tuple[dict[str, Any]]:
            dtypes = [array.dtype for array in first_batch.values()]
            arrays = tf.numpy_function(lambda n: list(get_batch(int(n)).values()), [step], dtypes)
            named_arrays = zip(first_batch, arrays, strict=True)
            return (
                {
                    name: tf.ensure_shape(array, first_batch[name].shape)
                    for name, array in named_arrays
                },
            )

        # tf.data must not prefetch: a thread that enters Python during shutdown hangs the process.
        options = tf.data.Options()
        options.autotune.enabled = options.experimental_optimization.inject_prefetch = False
        # `from_generator` would retune the process's allocator, which halves CPU throughput.
        batches = tf.data.Dataset.counter(self.steps.start).map(fetch_batch).with_options(options)
        replica_count, batch_size = (
            strategy.num_replicas_in_sync if strategy else 1,
            self.settings.batch_size,
        )
        if replica_count == 1:
            return batches
        if batch_size % replica_count:
            raise InputError(
                f"expected batch_size to be a multiple of {replica_count} devices, got {batch_size}"
            )
        return strategy.distribute_datasets_from_function(
            lambda context: batches.rebatch(batch_size // replica_count, drop_remainder=True),
            tf.distribute.InputOptions(
                experimental_fetch_to_device=False, experimental_per_replica_buffer_size=0
            ),
        )

    def create_prefetcher(self) -> Callable[[int], dict[str, Array]]:
        """Return `make_batch` with a thread that prepares the next batches while a step runs."""
        executor = ThreadPoolExecutor(1)
        submit_batch = lru_cache(PREFETCH_BATCH_COUNT + 2)(
            lambda step: executor.submit(self.make_batch, step)
        )

        def get_batch(step: int) -> dict[str, Array]:
            current, *_ = map(submit_batch, range(step, step + PREFETCH_BATCH_COUNT + 1))
            return current.result()

        return get_batch

    def select_steps(self, steps: range) -> Dataset:
        dataset = copy.copy(self)
        dataset.steps = steps
        return dataset

    def _sample_level(self, rng: np.random.Generator) -> PyramidLevel:
        group = self.groups[rng.integers(len(self.groups))]
        pyramid = group[rng.integers(len(group))]
        return pyramid[rng.integers(len(pyramid))]
