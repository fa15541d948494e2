"""The Keras callbacks of a training run. One epoch of `fit` is one validation interval."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from common.errors import InputError
from common.filesystem import atomic_output_file
from common.io.tables import write_table
from common.models.run_directory import MODEL_FILENAME, Run
from common.models.training_record import write_record
from common.training.checkpoint import History, save_checkpoint
from common.types import Array


class EarlyTermination(keras.callbacks.Callback):
    """Ends `fit` at a non-finite loss, or at `last_step`, which may be inside an epoch."""

    def __init__(self, first_step: int, last_step: int) -> None:
        super().__init__()
        self.remaining_step_count = last_step - first_step

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.remaining_step_count -= 1
        if not self.remaining_step_count or not math.isfinite(logs["loss"]):
            self.model.stop_training = True


class Validation(keras.callbacks.Callback):
    """Evaluates `batches` after each epoch, and appends a row to `history`.

    It raises `InputError` for a non-finite loss or weight. It must therefore precede the callbacks
    that write files, which also read its `history` and its `sample_outputs`.
    """

    def __init__(self, run: Run, batches: Sequence[dict[str, Array]], history: History) -> None:
        super().__init__()
        self.run, self.batches, self.history = run, batches, history
        self.sample_outputs: dict[str, Array] = {}  # the trainer's outputs for the first batch

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        step = min((epoch + 1) * self.params["steps"], self.run.settings.steps)
        self.append_row(step, logs["loss"])

    def append_row(self, step: int, training_loss: float) -> None:
        """Score the current weights, which have been trained for `step` steps."""
        outputs = [self.model.predict_on_batch(batch) for batch in self.batches]
        before, after, validation_loss = (
            float(np.mean([output[name] for output in outputs]))
            for name in ("before", "after", "loss")
        )
        row = {
            "step": step,
            "loss": training_loss,
            "before": before,
            "after": after,
            "validation_loss": validation_loss,
        }
        if not all(np.isfinite(x).all() for x in [*row.values(), *self.model.get_weights()]):
            if not step:
                raise InputError("the starting weights give a loss of NaN")
            last_step = self.history[-1]["step"] if self.history else 0
            kept = f"; {MODEL_FILENAME} keeps the best weights until then" if self.history else ""
            raise InputError(
                f"{self.run.directory}: the loss turned NaN after step "
                f"{last_step}{kept}; train again with a lower --learning-rate"
            )
        self.history.append(row)
        self.sample_outputs = outputs[0]


class BestModelWriter(keras.callbacks.Callback):
    """Saves the weights whenever the last row of `history` has the lowest validation loss.

    They are saved through `best_model`, a float32 copy without a distribution strategy.
    """

    def __init__(self, run: Run, best_model: keras.Model, history: History) -> None:
        super().__init__()
        self.run, self.best_model, self.history = run, best_model, history

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if get_best_row(self.history) is self.history[-1]:
            self.best_model.set_weights(self.model.model.get_weights())
            write_record(self.best_model, self.run.get_training_record())
            with atomic_output_file(self.run.directory / MODEL_FILENAME) as temporary_path:
                self.best_model.save(temporary_path)


class HistoryWriter(keras.callbacks.Callback):
    """Replaces the table at `path` with `history` after each epoch."""

    def __init__(self, path: Path, history: History) -> None:
        super().__init__()
        self.path, self.history = path, history

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        rows = [list(row.values()) for row in self.history]
        with atomic_output_file(self.path) as temporary_path:
            write_table(temporary_path, list(self.history[0]), rows)


class CheckpointWriter(keras.callbacks.Callback):
    """Replaces the checkpoint after each epoch.

    It must follow the other writers, so that a resumed run repeats an epoch with missing files.
    """

    def __init__(self, path: Path, history: History) -> None:
        super().__init__()
        self.path, self.history = path, history

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        save_checkpoint(self.path, self.model, self.history)


class ProgressReporter(keras.callbacks.Callback):
    """Advances a tqdm bar at each step, and shows the last validation NCC in it."""

    def __init__(self, progress_bar: Any, history: History) -> None:
        super().__init__()
        self.progress_bar, self.history = progress_bar, history

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.progress_bar.update()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.progress_bar.set_postfix(ncc=f"{self.history[-1]['after']:.4f}", refresh=False)


def get_best_row(history: History) -> dict[str, float]:
    """Return the earliest row with the lowest validation loss."""
    return min(history, key=lambda row: row["validation_loss"])
