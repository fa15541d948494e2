"""A stored model's LiteRT model, converted on first use and cached beside its weights.

The conversion needs TensorFlow, so it runs in a subprocess, which executes this module's `main`.
"""

import contextlib
import glob
import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
from functools import lru_cache
from pathlib import Path

from common.errors import InputError
from common.filesystem import atomic_output_file, compute_file_hash
from common.log import logger
from common.models.litert import LiteRTModel
from common.models.model_file import StoredModel
from common.models.network import Network

INVALID_RUN_EXIT_STATUS = 3  # the exit status with which the subprocess reports an InputError
HASH_LENGTH = 16
# The cached content for a user's architecture that LiteRT can't run, and Keras therefore does.
UNSUPPORTED_MARKER = b"LiteRT does not support this model\n"


def load_litert_model(run: StoredModel) -> Network:
    """Return the LiteRT model of `run`, and convert its weights if no cached file matches.

    The file name contains the hash of the weights, so further training invalidates the cache.
    """
    weights_path = run.weights_path
    directory, stem = weights_path.parent.resolve(), weights_path.stem
    path = directory / f"{stem}-{compute_file_hash(weights_path)[:HASH_LENGTH]}.tflite"
    cache_slot = _get_cache_slot(path, os.getpid())
    if not cache_slot:
        # The file may be absent or damaged, or have another signature.
        with contextlib.suppress(OSError, RuntimeError, ValueError, KeyError):
            cache_slot.append(_create_network(run, path.read_bytes()))
    if not cache_slot:
        logger.info(f"Converting {run.path} to LiteRT; later commands reuse the result")
        content = _convert_in_subprocess(run)
        with (
            contextlib.suppress(InputError),
            atomic_output_file(path) as temporary_path,
        ):  # The directory may be read-only.
            temporary_path.write_bytes(content)
            pattern = f"{glob.escape(stem)}-{'[0-9a-f]' * HASH_LENGTH}.tflite"
            for stale_path in directory.glob(pattern):
                stale_path.unlink()
        cache_slot.append(_create_network(run, content))
    return cache_slot[0]


def _create_network(run: StoredModel, content: bytes) -> Network:
    return run.load_model() if content == UNSUPPORTED_MARKER else LiteRTModel(content)


@lru_cache(maxsize=8)
def _get_cache_slot(path: Path, process_id: int) -> list[Network]:
    """Return the list that caches a loaded model for one process, since threads don't fork."""
    return []


def _convert_in_subprocess(run: StoredModel) -> bytes:
    if not importlib.util.find_spec("tensorflow"):
        raise InputError(
            f"{run.path}: converting a run to LiteRT needs TensorFlow; install it, or pass "
            "the Keras model itself as model="
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_path = Path(temporary_directory, "model.tflite")
        environment = {"KERAS_BACKEND": "tensorflow", "PYTHONPATH": os.pathsep.join(sys.path)}
        process = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(output_path)],
            input=pickle.dumps(run),
            capture_output=True,
            env=os.environ | environment,
        )
        if process.returncode:
            cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(
                cause if process.returncode == INVALID_RUN_EXIT_STATUS else f"{run.path}: {cause}"
            )
        return output_path.read_bytes()


def convert_stored_model(run: StoredModel) -> bytes:
    """Return the content of the cache file for `run`. This imports TensorFlow."""
    from common.models.litert_conversion import convert_to_litert, try_convert_to_litert

    model = run.load_model()
    if run.has_stored_architecture:
        return try_convert_to_litert(model) or UNSUPPORTED_MARKER
    return convert_to_litert(model, run.method.get_preset(run.preset).pipeline.field_stride)


def main(output_path: Path) -> None:
    """Convert the stored model that the parent process sent on standard input."""
    try:
        output_path.write_bytes(convert_stored_model(pickle.load(sys.stdin.buffer)))
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(INVALID_RUN_EXIT_STATUS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
