"""Preprocessed examples from directories and tables, split by eye. No labels are needed."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from common.datasets.grouping import find_connected_components
from common.datasets.pairs import Pair, list_fire_pairs, read_pairs
from common.errors import InputError, RegistrationError
from common.io.tables import TABLE_SUFFIXES
from common.log import logger
from common.models.config import Settings
from common.models.method import Preset
from common.models.pipeline import Pipeline
from common.preprocessing.image import PreprocessedImage, load_preprocessed_image
from common.preprocessing.polarity import normalize_vessel_polarity
from common.preprocessing.resizing import downsample
from common.progress import create_progress_bar
from common.training.array_cache import ArrayCache
from common.training.dataset import Dataset, PyramidLevel
from common.types import Array, PathLike

VALIDATION_FRACTION = 0.1  # of the eyes
MIN_GRAY_LEVELS = 16  # an image with fewer is a mask or a label map
MAX_CONSTANT_FRACTION = 0.6  # of a photograph's field of view that may have one value
IMAGE_CACHE_SIZE = 8


@dataclass(frozen=True)
class Example:
    """A pair, or a single image that is paired with augmented copies of itself."""

    levels: list[PyramidLevel]
    fingerprints: tuple[str, ...]
    eye: str


@dataclass(frozen=True)
class TrainingData:
    cache: ArrayCache
    examples: list[Example]
    settings: Settings
    pipeline: Pipeline

    @property
    def fingerprints(self) -> list[str]:
        return sorted(
            {fingerprint for example in self.examples for fingerprint in example.fingerprints}
        )

    def compute_hash(self) -> str:
        """Return a hash that changes when the examples, their order or their eyes do."""
        listing = [
            (example.fingerprints, eye)
            for example, eye in zip(self.examples, self.eye_indices, strict=True)
        ]
        return hashlib.sha256(repr(listing).encode()).hexdigest()

    @property
    def eye_indices(self) -> list[int]:
        """Each example's eye. Examples belong to one eye if they share an eye name or an image."""
        return find_connected_components(
            [
                {*example.fingerprints, example.eye or example.fingerprints[0]}
                for example in self.examples
            ]
        )

    def split(self, seed: int) -> tuple[Dataset, Dataset, tuple[int, int]]:
        """Return the training and validation datasets, and the number of eyes in each.

        With a single eye, validation uses the training examples under another seed, and has 0 eyes.
        """
        eye_indices = self.eye_indices
        unique_eyes = sorted(set(eye_indices))
        validation_eye_count = (
            max(1, round(VALIDATION_FRACTION * len(unique_eyes))) if len(unique_eyes) > 1 else 0
        )
        validation_eyes = set(
            np.random.default_rng(seed).permutation(unique_eyes)[:validation_eye_count].tolist()
        )
        training_examples, validation_examples = (
            [
                example
                for example, eye in zip(self.examples, eye_indices, strict=True)
                if (eye in validation_eyes) == is_validation
            ]
            for is_validation in (False, True)
        )
        training, validation = (
            self._create_dataset(training_examples, seed),
            self._create_dataset(validation_examples or training_examples, seed + 1),
        )
        return training, validation, (len(unique_eyes) - validation_eye_count, validation_eye_count)

    def _create_dataset(self, examples: list[Example], seed: int) -> Dataset:
        candidate_groups = (
            [example.levels for example in examples if len(example.fingerprints) == n]
            for n in (1, 2)
        )
        groups = [group for group in candidate_groups if group]
        steps = range(self.settings.steps)
        return Dataset(
            self.cache, groups, self.settings, self.pipeline, seed, steps, self.fingerprints
        )


def prepare_examples(
    sources: Sequence[PathLike], preset: Preset, settings: Settings
) -> TrainingData:
    """Preprocess all examples before the first step, and log each one that is skipped."""
    rows = [pair for source in sources for pair in _list_pairs(Path(source))]
    cache, examples, skip_reasons = ArrayCache(), [], []

    @lru_cache(IMAGE_CACHE_SIZE)
    def load_image(path: Path) -> PreprocessedImage:
        # A resumed run compares validation losses, so its examples must keep their sharpness.
        image = load_preprocessed_image(
            path, working_width=preset.pipeline.working_width, interpolation=cv2.INTER_LINEAR
        )
        if not _is_photograph(image):
            raise InputError(f"{path}: a mask or a drawing, not a photograph")
        return image

    for row in create_progress_bar(rows, "preparing", unit="example"):
        try:
            if row.fixed is None:
                raise InputError(f"{row.location}: the fixed image is missing")
            images = [load_image(path) for path in (row.fixed, row.moving) if path]
            planes = _compute_example_planes(images, preset, settings)
        except InputError as error:
            needs_row_prefix = row.location and row.location not in str(error)
            skip_reasons.append(f"{row.location}: {error}" if needs_row_prefix else str(error))
        except RegistrationError as error:
            skip_reasons.append(f"{row.fixed} with {row.moving}: {error}")
        else:
            fingerprints = tuple(image.source.fingerprint for image in images)
            levels = _store_pyramid(cache, planes, preset.pipeline.training_downsample_factors)
            examples.append(Example(levels, fingerprints, row.eye))
    for reason in skip_reasons:
        logger.warning(f"left out {reason}")
    if not examples:
        raise InputError(f"{', '.join(map(str, sources))}: found no photograph to train on")
    return TrainingData(cache, examples, settings, preset.pipeline)


def _store_pyramid(
    cache: ArrayCache, images: Sequence[Array], downsample_factors: Sequence[int]
) -> list[PyramidLevel]:
    """Return a level for each of `downsample_factors`. A repeated factor is stored once."""
    locations = {
        factor: cache.add(np.stack([downsample(planes, factor) for planes in images]))
        for factor in sorted(set(downsample_factors))
    }
    return [PyramidLevel(locations[factor], factor) for factor in downsample_factors]


def _list_pairs(source: Path) -> Iterator[Pair]:
    if source.is_file() and source.suffix.lower() not in TABLE_SUFFIXES:
        yield Pair(source.name, source, None)
    elif not source.is_dir():
        yield from read_pairs(source, required=["fixed"])
    elif pairs := list_fire_pairs(source):
        yield from pairs
    else:
        for path in sorted(source.rglob("*")):
            hidden = any(part.startswith(".") for part in path.relative_to(source).parts)
            if path.is_file() and not hidden:
                yield Pair(path.name, path, None, eye=str(path.parent) * (path.parent != source))


def _is_photograph(image: PreprocessedImage) -> bool:
    pixels = image.source.pixels
    step = max(1, min(image.source.shape) // 256)
    green = np.atleast_3d(pixels)[::step, ::step]
    foreground = green[..., green.shape[2] // 2][
        image.field_of_view.make_mask()[::step, ::step] > 0
    ]
    _, counts = np.unique(foreground, return_counts=True)
    return (
        len(counts) >= MIN_GRAY_LEVELS
        and int(counts.max()) <= MAX_CONSTANT_FRACTION * foreground.size
    )


def _compute_example_planes(
    images: list[PreprocessedImage], preset: Preset, settings: Settings
) -> Sequence[Array]:
    """Return the `(h, w, 3)` planes of one image, or of a pair that the pipeline has aligned."""

    def compute_planes(image: PreprocessedImage) -> Array:
        network_input = (
            preset.compute_training_input(image, settings)
            if preset.compute_training_input
            else image.get_or_compute(preset.compute_input)
        )
        mask = preset.pipeline.get_input_mask(image)
        return np.dstack([network_input, preset.compute_structure(image, settings), mask])

    if len(images) == 2:
        fixed, moving = images
        return preset.pipeline.prepare_training_pair(fixed, moving, compute_planes)
    # The simulated modalities start from dark vessels, as the pipeline presents an angiogram.
    if settings.augmentation.modality_probability:
        return [compute_planes(normalize_vessel_polarity(images[0]))]
    return [compute_planes(images[0])]
