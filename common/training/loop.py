"""A training run: its directory, its data, and one call of `fit` with callbacks."""

import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np

from common.errors import InputError
from common.filesystem import (
    TEMPORARY_PREFIX,
    atomic_output_directory,
    translate_os_errors,
)
from common.log import logger
from common.models.method import Method
from common.models.model_file import StoredModel
from common.models.run_directory import RECORD_FILENAME, Run
from common.nn import devices
from common.progress import create_progress_bar
from common.training.callbacks import (
    BestModelWriter,
    CheckpointWriter,
    EarlyTermination,
    HistoryWriter,
    ProgressReporter,
    Validation,
    get_best_row,
)
from common.training.checkpoint import History, load_checkpoint, save_checkpoint
from common.training.dataset import MAX_VALIDATION_BATCH_COUNT, Dataset
from common.training.examples import prepare_examples
from common.training.planning import (
    CHECKPOINT_FILENAME,
    HISTORY_FILENAME,
    LOG_DIRECTORY_NAME,
    RUN_FILENAMES,
    TrainingRequest,
    open_initial_model,
    open_resumed_run,
    plan_run,
)
from common.training.trainer import Trainer
from common.types import PathLike

MAX_VALIDATION_INTERVAL = 500  # steps, which is also the most that an interruption loses
MIN_VALIDATION_COUNT = 10  # in a run, so that a short one has a learning curve too

CallbackFactory = Callable[[Validation], Sequence[keras.callbacks.Callback]]


@dataclass(frozen=True)
class TrainingResult:
    """A finished run.

    Attributes:
        directory: The run directory.
        before: The validation pairs' NCC without the network.
        after: Their NCC with the best weights, which are those with the lowest validation loss.
        history: The rows of `history.csv`.
        best_step: The step of the best weights. It is 0 if the starting weights were kept.
        initial: Their NCC with the starting weights of a fine-tuning, and None for other runs.
    """

    directory: Path
    before: float
    after: float
    history: History
    best_step: int
    initial: float | None


def run_training(
    method: Method,
    sources: Sequence[PathLike],
    output: PathLike,
    request: TrainingRequest,
    create_report_callbacks: CallbackFactory,
) -> TrainingResult:
    """Start or resume the run in `output`, and train it to its last step."""
    directory = Path(output)
    available_devices = devices.resolve_devices(request.device)
    is_resumed = request.resume and (directory / RECORD_FILENAME).exists()
    if is_resumed:
        run = open_resumed_run(method, directory, request)
        initial_run: StoredModel | None = run if run.has_stored_architecture else None
    else:
        initial_run = open_initial_model(method, request)
        run = plan_run(method, directory, request, initial_run)
    initial_model = initial_run.load_model() if initial_run else None
    replicas = devices.select_replica_devices(available_devices, run.settings.batch_size)
    preset = method.get_preset(run.preset)

    logger.info(f"Training {method.package} ({run.preset}) on {devices.describe_devices(replicas)}")
    with atomic_output_directory(directory):
        pass  # An unwritable directory fails here, before the images are read.
    data = prepare_examples(sources, preset, run.settings)
    if is_resumed and data.compute_hash() != run.data_hash:
        raise InputError(f"{directory}: the run was started on other photographs")
    training_set, validation_set, (training_eye_count, validation_eye_count) = data.split(run.seed)
    logger.info(
        f"Examples: {len(data.examples)}. Eyes: {training_eye_count} to train on, "
        f"{validation_eye_count} for validation"
    )

    fingerprints = sorted({*data.fingerprints, *run.image_fingerprints})
    run = replace(run, data_hash=data.compute_hash(), image_fingerprints=fingerprints)

    keras.utils.set_random_seed(run.seed)
    best_model = initial_model or method.create_model(run.preset, run.settings)
    with devices.create_device_scope(replicas):
        trainer = _create_trainer(run, initial_run, best_model, replicas)
        _clear_run_directory(directory, keep_run=is_resumed)
        checkpoint_path = directory / CHECKPOINT_FILENAME
        history = load_checkpoint(checkpoint_path, trainer) if is_resumed else []
        batch_count = min(MAX_VALIDATION_BATCH_COUNT, _compute_validation_interval(run))
        batches = [validation_set.make_batch(step) for step in range(batch_count)]
        validation = Validation(run, batches, history)
        writers = [
            BestModelWriter(run, best_model, history),
            HistoryWriter(directory / HISTORY_FILENAME, history),
            *create_report_callbacks(validation),
            CheckpointWriter(checkpoint_path, history),
        ]
        if not is_resumed:
            # The checkpoint is written first, so that every recorded run can be resumed.
            if initial_run:
                _score_initial_weights(trainer, training_set, validation, writers)
            else:
                save_checkpoint(checkpoint_path, trainer, history)
            run.save()
        try:
            _fit_remaining_steps(trainer, training_set, validation, writers)
        except KeyboardInterrupt:
            logger.warning(
                f"Interrupted; the same command with --resume continues from {checkpoint_path}"
            )
            raise
    best_row = get_best_row(history)
    return TrainingResult(
        directory,
        best_row["before"],
        best_row["after"],
        history,
        best_step=int(best_row["step"]),
        initial=None if history[0]["step"] else history[0]["after"],
    )


def _create_trainer(
    run: Run, initial_run: StoredModel | None, best_model: keras.Model, replicas: list[str]
) -> Trainer:
    """Return a trainer for a copy of `best_model`, in the current device scope."""
    if initial_run and run.has_stored_architecture:
        model = initial_run.load_model()
    else:
        with devices.set_precision_policy(mixed=run.mixed_precision):
            model = run.method.create_model(run.preset, run.settings)
        model.set_weights(best_model.get_weights())
    jit_compile = devices.select_jit_compile(replicas)
    return Trainer(model, run.method, run.preset, run.settings, jit_compile=jit_compile)


def _compute_validation_interval(run: Run) -> int:
    return min(MAX_VALIDATION_INTERVAL, math.ceil(run.settings.steps / MIN_VALIDATION_COUNT))


def _score_initial_weights(
    trainer: Trainer,
    training_set: Dataset,
    validation: Validation,
    writers: list[keras.callbacks.Callback],
) -> None:
    """Write the history's row for step 0, so that the starting weights compete for the best."""
    batches = map(training_set.make_batch, range(len(validation.batches)))
    training_loss = np.mean([trainer.predict_on_batch(batch)["loss"] for batch in batches])
    validation.set_model(trainer)
    validation.append_row(0, float(training_loss))
    for writer in writers:
        writer.set_model(trainer)
        writer.on_epoch_end(-1)


def _fit_remaining_steps(
    trainer: Trainer,
    training_set: Dataset,
    validation: Validation,
    writers: list[keras.callbacks.Callback],
) -> None:
    """Train from the last step in the history, and append a row to it at each validation."""
    history, interval = validation.history, _compute_validation_interval(validation.run)
    first_step, last_step = int(history[-1]["step"]) if history else 0, trainer.settings.steps
    with create_progress_bar(
        None, "training", total=last_step, initial=first_step, unit="step"
    ) as progress_bar:
        trainer.fit(
            training_set.select_steps(range(first_step, last_step)),
            steps_per_epoch=interval,
            initial_epoch=math.ceil(first_step / interval),
            epochs=math.ceil(last_step / interval),
            verbose=0,
            callbacks=[
                EarlyTermination(first_step, last_step),
                validation,
                *writers,
                ProgressReporter(progress_bar, history),
            ],
        )


def _clear_run_directory(directory: Path, *, keep_run: bool) -> None:
    """Remove a killed process's temporary files and, unless `keep_run`, the previous run."""
    with translate_os_errors(directory):
        for path in [*directory.glob(f"{TEMPORARY_PREFIX}*")]:
            shutil.rmtree(path, ignore_errors=True)
        if not keep_run:
            for path in [
                *(directory / name for name in RUN_FILENAMES),
                *directory.glob("model-*.tflite"),
                *directory.glob(f"{LOG_DIRECTORY_NAME}/events.out.tfevents.*"),
            ]:
                path.unlink(missing_ok=True)
