"""Reading a `.keras` file that may come from anyone, without running any code from it.

Keras's safe mode can be switched off for a whole process, and still admits layers that call a named
function or open a named file. The config is therefore checked against an allowlist first.
"""

import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.filenames import TRAINING_RECORD_FILENAME
from common.filesystem import translate_os_errors
from common.models.training_record import TrainingRecord, attach_record, parse_records

MAX_JSON_BYTES = 64 << 20  # of the config and the records together: over 400,000 fingerprints
OWN_NAME_PREFIX = "retina_registration>"
ALLOWED_MODULES = re.compile(
    r"keras(\.(activations|constraints|dtype_policies|initializers|layers|losses|metrics|models"
    r"|optimizers(\.schedules)?|regularizers|src\.models\.functional|src\.ops\.\w+))?"
)
ALLOWED_FUNCTION_MODULES = ("builtins", "keras.activations", "keras.losses", "keras.metrics")
DATA_CLASS_NAMES = {
    f"__{name}__" for name in ("keras_tensor", "tensor", "numpy", "tuple", "slice", "ellipsis")
}
# The built-in layers that call a function, unpickle an object or open a path from their config.
DENIED_CLASS_NAMES = re.compile(
    r"__\w+__|Lambda|TFSMLayer|TorchModuleWrapper|(Jax|Flax)Layer|\w*Lookup|TextVectorization"
)


@dataclass(frozen=True)
class ArchiveInfo:
    """What a `.keras` file says of its model."""

    model_name: str
    record: TrainingRecord | None


def inspect_archive(path: Path) -> ArchiveInfo:
    """Validate the config of the `.keras` file at `path`. Keras is not imported."""
    with translate_os_errors(path), path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                names = ["config.json"]
                names += [n for n in archive.namelist() if n.endswith(TRAINING_RECORD_FILENAME)]
                if sum(archive.getinfo(name).file_size for name in names) > MAX_JSON_BYTES:
                    raise InputError(f"the model's config exceeds {MAX_JSON_BYTES >> 20} MB")
                config_text, *record_texts = map(archive.read, names)
            config = json.loads(config_text)
            _validate_config(config | {"compile_config": None})  # Loading ignores that part.
            return ArchiveInfo(str(config["config"].get("name")), parse_records(record_texts))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except Exception as error:  # zipfile, zlib and json raise unrelated exception types.
            raise InputError(f"{path}: the file is damaged, or not a Keras model") from error


def load_archive(path: Path) -> Any:
    """Return the `keras.Model` at `path`, with its record. Its layers must be registered."""
    record = inspect_archive(path).record
    import keras

    try:
        # An absolute path can't be taken for a URL.
        model = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
    except Exception as error:  # h5py and Keras raise unrelated exception types.
        raise InputError(
            f"{path}: the file is damaged, or needs another Keras than {keras.__version__}"
        ) from error
    if record:
        attach_record(model, record)
    return model


def _validate_config(node: Any) -> None:
    if isinstance(node, dict):
        if "class_name" in node and not _is_allowed(node):
            name = node["config"] if node["class_name"] == "function" else node["class_name"]
            raise InputError(
                f"the model contains {str(name)[:60]!r}, which would run code that is not Keras's "
                "or this package's; if you trust the file, load it in Python and pass the model"
            )
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _validate_config(child)


def _is_allowed(node: dict[str, Any]) -> bool:
    class_name, module = node["class_name"], str(node.get("module"))
    registered_name = node.get("registered_name") or class_name
    if class_name in DATA_CLASS_NAMES:
        return True
    if class_name == "function":
        return module in ALLOWED_FUNCTION_MODULES and node["config"].isidentifier()
    if DENIED_CLASS_NAMES.fullmatch(class_name):
        return False
    if registered_name.startswith(OWN_NAME_PREFIX):
        # For a name that isn't registered, Keras imports `module` if it is like `keras_cv`.
        return not module.startswith("keras")
    return registered_name == class_name and bool(ALLOWED_MODULES.fullmatch(module))
