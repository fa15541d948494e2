"""Scoring a list of pairs by their landmarks, and by the paper's own metrics."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from common import __version__
from common.analysis.evaluation import (
    AUC_LIMIT,
    LABEL_COLUMNS,
    compute_landmark_residuals,
    compute_mean_distance,
    compute_pair_metrics,
    get_pair_errors,
    group_rows,
    list_metric_names,
    make_identity_transform,
    summarize_rows,
)
from common.datasets.fire import load_pair_landmarks
from common.datasets.pairs import Pair, read_pairs
from common.datasets.seen_pairs import find_seen_pairs
from common.errors import InputError, RegistrationError
from common.filesystem import (
    atomic_output_directory,
    compute_file_hash,
    validate_output_paths,
    write_json,
)
from common.io.tables import write_table
from common.locking import lock_output
from common.log import logger
from common.models.method import Method
from common.preprocessing.image import PreprocessedImage
from common.progress import create_progress_bar
from common.registration.registrar import Model, Registrar
from common.report.plots import plot_success_curves
from common.types import PathLike, Row

EVALUATION_FILES = ("summary.json", "pairs.csv", "success.png")
IMAGE_CACHE_SIZE = 10
UNKNOWN = "unknown"


@lock_output
def evaluate(
    method: Method,
    data: PathLike,
    output: PathLike | None = None,
    *,
    preset: str | None = None,
    model: Model = None,
    global_only: bool = False,
    preserve_disc: bool = True,
    device: str = "cpu",
    include_seen: bool = False,
    overwrite: bool = False,
) -> dict[str, Row]:
    """Score the registration of pairs by their landmarks and by the paper's metrics.

    Args:
        data: FIRE's directory, or a table with the columns `fixed` and `moving`, and optionally
            `pair`, `category`, `eye` and `points`.
        output: A directory for `pairs.csv`, `summary.json` and `success.png`. None writes nothing.
        preset: `"default"` or `"paper"`. None selects the preset of `model`, or else `"default"`.
        model: A run directory, a `.keras` file, a `keras.Model`, or a function called like one.
            None selects the pretrained weights.
        global_only: Return the global alignment, without the network's refinement.
        preserve_disc: Move the optic disc as one piece, so that change inside it stays measurable.
            False lets the network's field deform it.
        device: `"cpu"`, `"gpu"` or `"auto"`. On a GPU the network runs in Keras.
        include_seen: Also count pairs of an eye that the weights were trained on.
        overwrite: Replace existing results in `output`. An input is never replaced.

    Returns:
        The summary of `"all"` pairs and of each category. `"all"` also names the model, its
        preset and this package's version.

    Raises:
        InputError: The table, an option or the output directory cannot be used. A failed row raises
            nothing.
    """
    if output is not None:
        output_paths = (Path(output, name) for name in EVALUATION_FILES)
        validate_output_paths(output_paths, overwrite=overwrite, inputs=[data])
    pairs = read_pairs(data)
    if any(pair.category == "all" for pair in pairs):
        raise InputError(f"{data}: a category can't be named all, which is reserved for every pair")
    registrar = Registrar.create(
        method,
        preset=preset,
        model=model,
        global_only=global_only,
        preserve_disc=preserve_disc,
        device=device,
    )
    registrar.network  # noqa: B018  A damaged run fails once, here, and not in every row.
    if output is not None:
        with atomic_output_directory(output):
            pass  # Report an unwritable directory before any pair is registered.
    record = registrar.get_training_record()
    seen = find_seen_pairs(pairs, record.image_fingerprints if record else [])
    is_record_complete = bool(record and record.is_complete)
    unflagged_value = False if is_record_complete else UNKNOWN
    load_image = lru_cache(IMAGE_CACHE_SIZE)(registrar.load_image)
    rows = [
        _evaluate_pair(registrar, pair, load_image) | {"seen": is_seen or unflagged_value}
        for pair, is_seen in zip(
            create_progress_bar(pairs, "evaluating", unit="pair"), seen, strict=True
        )
    ]
    if any(seen):
        consequence = "They count, as asked" if include_seen else "The summary leaves them out"
        logger.warning(
            f"{sum(seen)} of {len(rows)} pairs show an eye that the weights trained on. "
            f"{consequence}."
        )
    if not (is_record_complete or all(seen)):
        logger.warning(
            "the model has no complete record of its training images, so it is unknown whether it "
            f"trained on the eyes of {seen.count(False)} of {len(rows)} pairs"
        )
    groups = group_rows(rows)
    counted = {
        name: [row for row in group if include_seen or row["seen"] is not True]
        for name, group in groups.items()
    }
    summary = {
        name: summarize_rows(counted[name]) | {"seen": _count_seen_rows(group)}
        for name, group in groups.items()
    }
    summary["all"] |= _describe_model(registrar, model)
    if output is not None:
        with atomic_output_directory(output, replaces=EVALUATION_FILES) as temporary_directory:
            write_rows(temporary_directory / "pairs.csv", rows)
            curves = {
                name: errors
                for name, group in counted.items()
                if len(errors := get_pair_errors(group))
            }
            if curves:
                plot_success_curves(temporary_directory / "success.png", curves, AUC_LIMIT)
            write_json(temporary_directory / "summary.json", summary)
    return summary


def write_rows(path: Path, rows: list[Row]) -> None:
    header = [*LABEL_COLUMNS, *list_metric_names(rows)]
    cells = ([row.get(name) for name in header] for row in rows)
    write_table(
        path,
        header,
        ([round(cell, 6) if type(cell) is float else cell for cell in values] for values in cells),
    )


def _count_seen_rows(rows: list[Row]) -> int | str:
    """Return the number of flagged rows. A count of 0 needs a complete record."""
    flags = [row["seen"] for row in rows]
    return flags.count(True) or (UNKNOWN if UNKNOWN in flags else 0)


def _describe_model(registrar: Registrar, model: Model) -> Row:
    """Return what identifies the scored model. A path's parent directories are omitted."""
    run, name = registrar.run, None
    if run:
        name = run.path.resolve().name if model else "pretrained"
    elif registrar.network:
        name = str(getattr(model, "name", getattr(model, "__name__", type(model).__name__)))
    return {
        "package": registrar.method.package,
        "preset": registrar.preset.name,
        "model": name,
        "model_sha256": compute_file_hash(run.weights_path) if run else None,
        "version": __version__,
    }


def _evaluate_pair(
    registrar: Registrar, pair: Pair, load_image: Callable[[Path], PreprocessedImage]
) -> Row:
    row = {"pair": pair.name, "category": pair.category, "eye": pair.eye}
    labels: Row = {**row, "has_landmarks": pair.points is not None}
    try:
        landmarks = load_pair_landmarks(pair)
        fixed, moving = map(load_image, pair.get_image_paths())
        result = registrar.predict(fixed, moving).result
    except (InputError, RegistrationError) as error:
        status = "error" if isinstance(error, InputError) else "refused"
        logger.warning(f"{pair.name}: {status}: {error}")
        return labels | {"status": status, "reason": str(error)}
    metrics = compute_pair_metrics(registrar.method, fixed, moving, result.transform, landmarks)
    if landmarks is not None and result.global_transform:
        metrics["global_error_px"] = compute_mean_distance(
            compute_landmark_residuals(result.global_transform, landmarks)
        )
    if "estimated_error_px" in result.quality:
        metrics["estimated_error_px"] = result.quality["estimated_error_px"]
    initial_metrics = compute_pair_metrics(
        registrar.method, fixed, moving, make_identity_transform(fixed, moving), landmarks
    )
    metrics |= {
        f"{name}_before": initial_metrics[name] for name in initial_metrics if name != "folded"
    }
    return labels | {"status": "registered", "reason": ""} | metrics
