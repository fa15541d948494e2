"""Numbered versions of one model, in the directory layout that TF Serving watches."""

import json
import os
from pathlib import Path
from typing import Any

import keras

from common import __version__
from common.errors import InputError
from common.filesystem import atomic_output_directory, translate_os_errors, write_json
from common.models.interface import add_missing_outputs, validate_input_size
from common.models.method import Method
from common.models.model_file import StoredModel, open_stored_model
from common.models.training_record import get_model_preset

FORMAT_VERSION = 1
RECORD_PATH = Path("assets.extra", "export.json")  # TensorFlow reserves this directory for users


def export_version(method: Method, output_directory: Path, preset: str | None, model: Any) -> Path:
    """Write the next version under `output_directory`, and return that version's directory."""
    run: StoredModel | None
    if model is None or isinstance(model, str | os.PathLike):
        run = open_stored_model(method, model, preset)
        preset = run.preset
    else:
        run, preset = None, get_model_preset(method, model, preset)
    version = _get_next_version(output_directory, method.package, preset)
    if keras.backend.backend() != "tensorflow":
        raise InputError("a SavedModel is made by TensorFlow; set KERAS_BACKEND=tensorflow")
    from common.models.saved_model import build_serving_signatures, write_saved_model

    model = add_missing_outputs(run.load_model() if run else model)
    pipeline = method.get_preset(preset).pipeline
    validate_input_size(model, pipeline.input_size)
    name = f"{method.package}_{preset}"
    signatures = build_serving_signatures(
        model, name, input_size=pipeline.input_size, field_stride=pipeline.field_stride
    )
    record = {
        "format_version": FORMAT_VERSION,
        "package": method.package,
        "preset": preset,
        "release": __version__,
    }
    with atomic_output_directory(output_directory) as temporary_path:
        write_saved_model(model, temporary_path / version, signatures)
        (temporary_path / version / RECORD_PATH).parent.mkdir()
        write_json(temporary_path / version / RECORD_PATH, record)
    return output_directory / version


def _get_next_version(output_directory: Path, package: str, preset: str) -> str:
    """Return the highest version number plus one.

    A server switches to the highest version, so all must have the same package and preset.
    """
    with translate_os_errors(output_directory):
        if (output_directory / "saved_model.pb").exists():
            raise InputError(f"{output_directory}: this is one version; pass its parent directory")
        entries = sorted(output_directory.iterdir()) if output_directory.is_dir() else []
    versions = [path for path in entries if path.name.isdecimal()]
    for path in versions:
        try:
            record = json.loads((path / RECORD_PATH).read_bytes())
            exported_model = record["package"], record["preset"]
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: not an export of {package}; choose another output directory"
            ) from error
        if exported_model != (package, preset):
            raise InputError(
                f"{path}: an export of {exported_model[0]} ({exported_model[1]}), which a server "
                f"would swap for {package} ({preset}); choose another output directory"
            )
    return str(max((int(path.name) for path in versions), default=0) + 1)
