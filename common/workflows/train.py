"""`train`: a training run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from common.locking import lock_output
from common.models.method import Method
from common.stderr import import_keras
from common.types import PathLike
from common.workflows.settings import TrainingSettings

if TYPE_CHECKING:
    from common.training.loop import TrainingResult


TrainingSources = PathLike | Sequence[PathLike]


@lock_output
def train(
    method: Method,
    data: TrainingSources,
    output: PathLike,
    *,
    preset: str | None = None,
    init: PathLike | None = None,
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    mixed_precision: bool = False,
    **settings: Unpack[TrainingSettings],
) -> TrainingResult:
    """Train the network on images without labels.

    Args:
        data: Directories of photographs, single photographs, tables of pairs or FIRE's directory.
        output: The run directory, for the weights, settings, history and logs.
        preset: `"default"` or `"paper"`. None selects the preset of `init`, or else `"default"`.
        init: `"pretrained"`, a run directory or a `.keras` file, whose weights are fine-tuned. They
            are kept if no step improves on them. None starts from random weights.
        seed: Determines the initial weights and the batches. None means 0.
        resume: Continue from the last checkpoint in `output`.
        overwrite: Replace existing results in `output`. An input is never replaced.
        device: `"auto"`, `"cpu"` or `"gpu"`.
        mixed_precision: Compute convolutions in float16, for a GPU.
        **settings: Changes to the preset's settings: see `TrainingSettings`.

    Returns:
        The run directory, the history, and the validation NCC without the network, with the
        starting weights and with the best ones.

    Raises:
        InputError: The data, a setting or `output` cannot be used, or the loss became NaN.
    """
    import_keras()
    from common.report.training_callbacks import create_report_callbacks
    from common.training.loop import run_training
    from common.training.planning import TrainingRequest

    request = TrainingRequest(
        preset, init, seed, resume, overwrite, device, mixed_precision, dict(settings)
    )
    return run_training(method, list_sources(data), output, request, create_report_callbacks)


def list_sources(data: TrainingSources) -> Sequence[PathLike]:
    return [data] if isinstance(data, str | os.PathLike) else data
