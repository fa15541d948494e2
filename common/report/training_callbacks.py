"""The Keras callbacks that draw a training run's reports. Importing this module loads Keras."""

import importlib.util
from typing import Any

import keras

from common.filesystem import atomic_output_file, translate_os_errors
from common.report.plots import plot_history
from common.report.tensorboard import write_summary
from common.training.callbacks import Validation
from common.training.planning import HISTORY_PLOT_FILENAME, LOG_DIRECTORY_NAME


class HistoryPlotter(keras.callbacks.Callback):
    """Plots the history in the run directory when training ends."""

    def __init__(self, validation: Validation) -> None:
        super().__init__()
        self.validation = validation

    def on_train_end(self, logs: Any = None) -> None:
        path = self.validation.run.directory / HISTORY_PLOT_FILENAME
        with atomic_output_file(path) as temporary_path:
            plot_history(temporary_path, self.validation.history)


class TensorBoardWriter(keras.callbacks.Callback):
    """Appends each validation's metrics and sample images to the run's TensorBoard log."""

    def __init__(self, validation: Validation) -> None:
        super().__init__()
        self.validation = validation

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        log_directory = self.validation.run.directory / LOG_DIRECTORY_NAME
        metrics = dict(self.validation.history[-1])
        step = int(metrics.pop("step"))
        with translate_os_errors(log_directory):
            write_summary(log_directory, step, metrics, self.validation.sample_outputs)


def create_report_callbacks(validation: Validation) -> list[keras.callbacks.Callback]:
    callbacks: list[keras.callbacks.Callback] = [HistoryPlotter(validation)]
    # A machine that trains with JAX may have neither TensorFlow nor TensorBoard.
    if importlib.util.find_spec("tensorboard"):
        callbacks.append(TensorBoardWriter(validation))
    return callbacks
