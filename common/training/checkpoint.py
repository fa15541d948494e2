"""The state that `--resume` restores, in one file that is replaced atomically."""

import json
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from common.errors import InputError
from common.filesystem import atomic_output_file

History = list[dict[str, float]]


def save_checkpoint(path: Path, trainer: keras.Model, history: History) -> None:
    values = [variable.numpy() for variable in _get_state_variables(trainer)]
    with atomic_output_file(path) as temporary_path:
        np.savez(temporary_path, *values, history=json.dumps(history))


def load_checkpoint(path: Path, trainer: keras.Model) -> History:
    """Restore the weights and the optimizer, whose step count also determines the learning rate."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            variables = _get_state_variables(trainer)
            if len(stored) != len(variables) + 1:
                raise ValueError(f"expected {len(variables) + 1} arrays, got {len(stored)}")
            for index, variable in enumerate(variables):
                variable.assign(stored[f"arr_{index}"])
            return json.loads(str(stored["history"]))
    except (EOFError, KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: the checkpoint is damaged") from error


def _get_state_variables(trainer: keras.Model) -> list[Any]:
    if not trainer.optimizer.built:
        trainer.optimizer.build(trainer.trainable_variables)
    return [*trainer.model.weights, *trainer.optimizer.variables]
