"""A run directory: the record of a training run, and its weights. Pretrained weights are runs too.

A run is loaded by building the network from the recorded settings and assigning the weights. One
that started from a `.keras` file is loaded like that file. Nothing in the directory is executed.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import __version__
from common.errors import InputError
from common.filesystem import atomic_output_file, translate_os_errors, write_json
from common.models.config import Settings
from common.models.keras_archive import load_archive
from common.models.method import Method
from common.models.training_record import TrainingRecord, write_record
from common.types import PathLike

FORMAT_VERSION = 2  # adds optional keys to the settings of format 1
RECORD_FILENAME = "run.json"
MODEL_FILENAME = "model.keras"
LIBRARIES = ("keras", "tensorflow", "jax", "numpy", "opencv-python-headless")


@dataclass(frozen=True)
class Run:
    """A training run.

    `data_hash` identifies its examples. `image_fingerprints` identifies every image that the
    weights were trained on, including those of the run that was fine-tuned, unless
    `has_unknown_images`. With `has_stored_architecture`, the network is the one in the model file,
    and not the one that `settings` describe.
    """

    method: Method
    directory: Path
    preset: str
    settings: Settings
    seed: int
    data_hash: str
    image_fingerprints: list[str]
    mixed_precision: bool = False
    has_unknown_images: bool = False
    has_stored_architecture: bool = False

    @classmethod
    def open(cls, method: Method, directory: PathLike, preset: str | None = None) -> Run:
        """Read a run of `method`. With `preset`, a run of another preset is an error."""
        directory = Path(directory)
        directory = directory.parent if directory.name == MODEL_FILENAME else directory
        if not (directory / RECORD_FILENAME).is_file():
            raise InputError(f"{directory}: not a training run; it has no {RECORD_FILENAME}")
        with translate_os_errors(directory / RECORD_FILENAME):
            content = (directory / RECORD_FILENAME).read_bytes()
        try:
            run = cls._parse(method, directory, json.loads(content))
        except InputError as error:
            raise InputError(f"{directory}: {error}") from error
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{directory / RECORD_FILENAME}: the file is damaged") from error
        if preset not in (None, run.preset):
            raise InputError(f"{directory}: a run of the {run.preset} preset, not of {preset}")
        return run

    @classmethod
    def open_pretrained(cls, method: Method, preset: str | None) -> Run:
        name = method.get_preset(preset or "default").name
        return cls.open(method, method.weights_directory / name, name)

    @property
    def path(self) -> Path:
        return self.directory

    @property
    def weights_path(self) -> Path:
        if not (self.directory / MODEL_FILENAME).is_file():
            raise InputError(f"{self.directory}: the run has no {MODEL_FILENAME} yet")
        return self.directory / MODEL_FILENAME

    def load_model(self) -> Any:
        """Build the `keras.Model` and load the run's weights."""
        weights_path = self.weights_path
        if self.has_stored_architecture:
            model = load_model_file(self.method, weights_path, self.preset)
        else:
            model = self.method.create_model(self.preset, self.settings)
            try:
                model.load_weights(weights_path)
            except Exception as error:  # zipfile, h5py and Keras raise unrelated exception types.
                raise InputError(
                    f"{weights_path}: the file is damaged, or from another run"
                ) from error
        write_record(model, self.get_training_record())
        return model

    def get_training_record(self) -> TrainingRecord:
        fingerprints, is_complete = tuple(self.image_fingerprints), not self.has_unknown_images
        return TrainingRecord(self.method.package, self.preset, fingerprints, is_complete)

    def save(self) -> None:
        from importlib import metadata  # It would add 10% to every command's startup time.

        versions = {"retina-registration": __version__}
        versions |= {d.name: d.version for n in LIBRARIES for d in metadata.distributions(name=n)}
        record = {
            "format_version": FORMAT_VERSION,
            "package": self.method.package,
            "preset": self.preset,
            "seed": self.seed,
            "settings": self.settings.to_record(),
            "mixed_precision": self.mixed_precision,
            "versions": versions,
            "data": self.data_hash,
            "photographs": self.image_fingerprints,
            "unknown_photographs": self.has_unknown_images,
            "stored_architecture": self.has_stored_architecture,
        }
        with atomic_output_file(self.directory / RECORD_FILENAME) as temporary_path:
            write_json(temporary_path, record)

    @classmethod
    def _parse(cls, method: Method, directory: Path, record: dict[str, Any]) -> Run:
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"a run in format {record['format_version']}, newer than this release's "
                f"{FORMAT_VERSION}; upgrade to open it"
            )
        if record["package"] != method.package:
            raise InputError(f"a run of {record['package']}, not of {method.package}")
        preset = method.get_preset(record["preset"])
        settings = type(preset.settings).from_record(record["settings"])
        seed, fingerprints = (
            int(record["seed"]),
            [str(fingerprint) for fingerprint in record["photographs"]],
        )
        return cls(
            method,
            directory,
            preset.name,
            settings,
            seed,
            record["data"],
            fingerprints,
            mixed_precision=bool(record.get("mixed_precision")),
            has_unknown_images=bool(record.get("unknown_photographs")),
            has_stored_architecture=bool(record.get("stored_architecture")),
        )


def load_model_file(method: Method, path: Path, preset: str) -> Any:
    """Load a `.keras` file with its own architecture, and check that the preset can run it."""
    method.import_model_module()  # It registers the package's layers.
    from common.models.interface import validate_input_size, validate_model

    model = load_archive(path)
    try:
        validate_model(model)
        validate_input_size(model, method.get_preset(preset).pipeline.input_size)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return model
