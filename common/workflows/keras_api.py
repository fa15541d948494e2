"""The functions that need Keras. Each loads it when called, so importing a package doesn't."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from common.errors import InputError
from common.log import logger
from common.models.method import Method
from common.models.run_directory import Run
from common.models.training_record import TrainingRecord, get_model_preset, write_record
from common.workflows.settings import TrainingSettings
from common.workflows.train import TrainingSources, list_sources

if TYPE_CHECKING:
    from common.training.dataset import Dataset
    from common.training.trainer import Trainer

SUBSETS = ("training", "validation")


def load_pretrained(method: Method, preset: str = "default") -> Any:
    """Load the weights that come with the package.

    Args:
        preset: `"default"` or `"paper"`.

    Returns:
        A `keras.Model` that takes the `inputs` of `prepare`.

    Raises:
        InputError: `preset` is unknown.
    """
    return Run.open_pretrained(method, preset).load_model()


def build_model(
    method: Method, preset: str = "default", **settings: Unpack[TrainingSettings]
) -> Any:
    """Build the network with random weights.

    Args:
        preset: `"default"` or `"paper"`.
        **settings: Changes to the preset's architecture, such as `widths`.

    Returns:
        A `keras.Model` that takes the `inputs` of `prepare`.

    Raises:
        InputError: `preset` is unknown, or a setting is out of range.
    """
    model = method.create_model(preset, method.get_preset(preset).settings.replace(**settings))
    write_record(model, TrainingRecord(method.package, preset))
    return model


def trainer(
    method: Method,
    model: Any,
    *,
    similarity: Any = None,
    regularizer: Any = None,
    preset: str | None = None,
    **settings: Unpack[TrainingSettings],
) -> Trainer:
    """Wrap a model for training without labels.

    Args:
        model: A model from `build_model` or `load_pretrained`, or any `keras.Model` from `fixed`
            and `moving` to `field`.
        similarity: A Keras loss, or a function of `(fixed, moved)` that returns `(n,)` values.
            Lower is better. None selects `NCC()`.
        regularizer: A Keras loss, or a function of `(ignored, field)` that returns `(n,)` values.
            `smoothness` is its weight. None selects `GradientLoss()`.
        preset: `"default"` or `"paper"`. None selects the preset of `model`, or else `"default"`.
        **settings: Changes to the preset's settings, such as `learning_rate` and the `steps` over
            which it decays.

    Returns:
        A compiled `keras.Model` whose `fit` takes a `dataset` and trains `model` in place.

    Raises:
        InputError: `model` has other inputs or outputs, or is of another package or preset, or a
            setting is out of range.
    """
    from common.training.trainer import Trainer

    preset = get_model_preset(method, model, preset)
    selected_settings = method.get_preset(preset).settings.replace(**settings)
    if regularizer is not None and not selected_settings.smoothness:
        logger.warning("the regularizer has no effect with smoothness=0")
    return Trainer(
        model, method, preset, selected_settings, similarity=similarity, regularizer=regularizer
    )


def dataset(
    method: Method,
    data: TrainingSources,
    *,
    preset: str = "default",
    seed: int = 0,
    subset: str = "training",
    **settings: Unpack[TrainingSettings],
) -> Dataset:
    """Prepare the batches on which `train` would train or validate.

    Args:
        data: Directories of photographs, single photographs, tables of pairs or FIRE's directory.
        preset: `"default"` or `"paper"`.
        seed: Determines the batches and the validation eyes.
        subset: `"training"`, or `"validation"` for the eyes that training leaves out. The latter is
            the `validation_data` of `fit`, and by default has as many batches as `train` scores.
        **settings: Changes to the preset's settings, such as `crop`, `batch_size` and the `steps`
            of an epoch.

    Returns:
        A `keras.utils.PyDataset` for the `fit` of a `trainer`.

    Raises:
        InputError: `data` holds no usable image, or a setting is out of range.
    """
    from common.training.dataset import MAX_VALIDATION_BATCH_COUNT
    from common.training.examples import prepare_examples

    if subset not in SUBSETS:
        raise InputError(f"expected subset to be training or validation, got {subset!r}")
    if subset == "validation" and settings.get("steps") is None:
        settings["steps"] = MAX_VALIDATION_BATCH_COUNT
    selected_preset = method.get_preset(preset)
    examples = prepare_examples(
        list_sources(data), selected_preset, selected_preset.settings.replace(**settings)
    )
    training_set, validation_set, _ = examples.split(seed)
    return training_set if subset == "training" else validation_set
