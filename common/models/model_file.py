"""A `.keras` file outside a run directory, and the choice between the two."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.models.config import Settings
from common.models.keras_archive import inspect_archive
from common.models.method import Method
from common.models.run_directory import MODEL_FILENAME, RECORD_FILENAME, Run, load_model_file
from common.models.training_record import TrainingRecord, read_record, resolve_preset
from common.types import PathLike


@dataclass(frozen=True)
class ModelFile:
    """A saved Keras model of any architecture, with the part of `Run`'s interface that runs it."""

    method: Method
    weights_path: Path
    preset: str

    has_stored_architecture = True

    @classmethod
    def open(cls, method: Method, path: Path, preset: str | None) -> ModelFile:
        info = inspect_archive(path)
        try:
            return cls(method, path, resolve_preset(method, info.model_name, info.record, preset))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    @property
    def path(self) -> Path:
        return self.weights_path

    @property
    def settings(self) -> Settings:
        return self.method.get_preset(self.preset).settings

    def load_model(self) -> Any:
        return load_model_file(self.method, self.weights_path, self.preset)

    def get_training_record(self) -> TrainingRecord | None:
        """Return the file's record. Checking it against the weights loads Keras."""
        return inspect_archive(self.path).record and read_record(self.load_model())


StoredModel = Run | ModelFile


def open_stored_model(method: Method, path: PathLike | None, preset: str | None) -> StoredModel:
    """Open a run directory or a `.keras` file, or the pretrained weights if `path` is None."""
    if not path:
        return Run.open_pretrained(method, preset)
    path = Path(path)
    is_in_run = path.name == MODEL_FILENAME and path.with_name(RECORD_FILENAME).exists()
    if path.suffix == ".keras" and not (is_in_run or path.is_dir()):
        return ModelFile.open(method, path, preset)
    if path.is_file() and not is_in_run:
        raise InputError(f"{path}: not a training run, which is a directory, nor a .keras file")
    return Run.open(method, path, preset)
