"""The validation of `train`'s arguments, and the run that they describe."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.filesystem import validate_output_paths
from common.models.method import Method
from common.models.model_file import StoredModel, open_stored_model
from common.models.run_directory import MODEL_FILENAME, RECORD_FILENAME, Run
from common.types import PathLike

CHECKPOINT_FILENAME = "checkpoint.npz"
HISTORY_FILENAME = "history.csv"
HISTORY_PLOT_FILENAME = "history.png"
LOG_DIRECTORY_NAME = "logs"
RUN_FILENAMES = (
    RECORD_FILENAME,
    MODEL_FILENAME,
    CHECKPOINT_FILENAME,
    HISTORY_FILENAME,
    HISTORY_PLOT_FILENAME,
)


@dataclass(frozen=True)
class TrainingRequest:
    """The arguments of `train`. None selects the value of the resumed run or of the preset."""

    preset: str | None
    init: PathLike | None
    seed: int | None
    resume: bool
    overwrite: bool
    device: str
    mixed_precision: bool
    settings: dict[str, Any]


def open_resumed_run(method: Method, directory: Path, request: TrainingRequest) -> Run:
    run = Run.open(method, directory, request.preset)
    requested_settings = run.settings.replace(**request.settings)
    requested_and_stored = {
        option.name: (getattr(requested_settings, option.name), getattr(run.settings, option.name))
        for option in run.settings.list_options()
    } | {
        "seed": (run.seed if request.seed is None else request.seed, run.seed),
        "mixed_precision": (request.mixed_precision or run.mixed_precision, run.mixed_precision),
    }
    for name, (requested, stored) in requested_and_stored.items():
        if requested != stored:
            raise InputError(
                f"{directory}: cannot resume with {name}={requested!r}; "
                f"{RECORD_FILENAME} has {stored!r}"
            )
    if not (directory / CHECKPOINT_FILENAME).exists():
        raise InputError(
            f"{directory}: it has no {CHECKPOINT_FILENAME} to resume; fine-tune it with --init"
        )
    return run


def open_initial_model(method: Method, request: TrainingRequest) -> StoredModel | None:
    if request.init == "pretrained":
        return Run.open_pretrained(method, request.preset)
    if request.init is None:
        return None
    return open_stored_model(method, Path(request.init), request.preset)


def plan_run(
    method: Method, directory: Path, request: TrainingRequest, initial_run: StoredModel | None
) -> Run:
    """Validate `request`, and return its run, without its own data's hash and images yet."""
    validate_output_paths(
        (directory / name for name in RUN_FILENAMES),
        overwrite=request.overwrite,
        inputs=[initial_run.weights_path] if initial_run else [],
    )
    if request.seed is not None and not 0 <= request.seed < 2**32:
        raise InputError(f"expected a seed from 0 to {2**32 - 1}, got {request.seed}")
    preset = method.get_preset(initial_run.preset if initial_run else request.preset or "default")
    settings = preset.settings
    if initial_run:
        settings = settings.copy_architecture_from(initial_run.settings)
    settings = settings.replace(**request.settings)
    run = Run(method, directory, preset.name, settings, request.seed or 0, "", [])
    run = replace(run, mixed_precision=request.mixed_precision)
    if not initial_run:
        return run
    _validate_architecture(initial_run, run, request)
    record = initial_run.get_training_record()
    return replace(
        run,
        image_fingerprints=list(record.image_fingerprints) if record else [],
        has_unknown_images=not (record and record.is_complete),
        has_stored_architecture=initial_run.has_stored_architecture,
    )


def _validate_architecture(initial_run: StoredModel, run: Run, request: TrainingRequest) -> None:
    """Raise `InputError` if `request` asks for another network than that of `initial_run`."""
    if initial_run.has_stored_architecture and request.mixed_precision:
        raise InputError(
            f"{initial_run.path}: fine-tuning a .keras file keeps its layers' precision; "
            "got mixed_precision=True"
        )
    for name in run.settings.ARCHITECTURE_FIELDS:
        stored, requested = getattr(initial_run.settings, name), getattr(run.settings, name)
        if initial_run.has_stored_architecture and request.settings.get(name) is not None:
            kept = "architecture"
        elif requested != stored:
            kept = f"{name}, {stored}"
        else:
            continue
        raise InputError(
            f"{initial_run.path}: fine-tuning keeps its {kept}; got {name}={requested}"
        )
