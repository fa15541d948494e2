"""The description of a paper that its package passes to `common`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from common.errors import InputError
from common.geometry.transform import Transform
from common.models.config import Settings
from common.models.pipeline import Pipeline
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.vessels import compute_vessel_image
from common.stderr import import_keras
from common.types import Array


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One configuration of a paper's network.

    `compute_input` returns the network's input, and `compute_structure` the image that the loss
    compares. Both have the same size: `pipeline.input_size`, or the working size.
    `compute_training_input` replaces `compute_input` in training, if a run's settings affect it.
    """

    name: str
    settings: Settings
    pipeline: Pipeline
    compute_input: Callable[[PreprocessedImage], Array]
    compute_structure: Callable[[PreprocessedImage, Any], Array]
    compute_training_input: Callable[[PreprocessedImage, Any], Array] | None = None


@dataclass(frozen=True, kw_only=True)
class Method:
    """A paper's method. Its package has a module `model` with `build_model` and `compute_loss`.

    `compute_metrics` returns the paper's metrics for a transform. `compute_vessel_image` returns an
    image's vessels, from 0 to 1, for the overlay. `weights_directory` holds a run for each preset.
    """

    package: str
    summary: str
    presets: tuple[Preset, ...]
    compute_metrics: Callable[[PreprocessedImage, PreprocessedImage, Transform], dict[str, float]]
    weights_directory: Path
    compute_vessel_image: Callable[[PreprocessedImage], Array] = compute_vessel_image

    def get_preset(self, name: str) -> Preset:
        for preset in self.presets:
            if preset.name == name:
                return preset
        names = " or ".join(preset.name for preset in self.presets)
        raise InputError(f"expected the preset {names}, got {name!r}")

    def import_model_module(self) -> ModuleType:
        """Import and return the package's `model` module, which loads Keras."""
        import_keras()
        return importlib.import_module(f"{self.package}.model")

    def create_model(self, preset: str, settings: Settings) -> Any:
        """Return an untrained `keras.Model`, whose name records its package and preset."""
        return self.import_model_module().build_model(settings, f"{self.package}_{preset}")
