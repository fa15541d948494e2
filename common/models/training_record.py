"""The record of the images that a Keras model was trained on, which is saved with the model."""

import hashlib
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from common.errors import InputError
from common.models.method import Method


@dataclass(frozen=True)
class TrainingRecord:
    """The package, the preset and the images of a model's training.

    `is_complete` is false if the weights may also have been trained on other images.
    `weight_hashes` identify the weights that the record describes, so that a change by other means,
    such as `load_weights`, is detected.
    """

    package: str
    preset: str
    image_fingerprints: tuple[str, ...] = ()
    is_complete: bool = True
    weight_hashes: tuple[str, ...] = ()

    def add_images(self, fingerprints: Iterable[str]) -> TrainingRecord:
        return replace(self, image_fingerprints=_unite([self.image_fingerprints, fingerprints]))


def parse_records(texts: Iterable[str | bytes]) -> TrainingRecord | None:
    """Return the union of the records in `texts`. Nested models may each have their own."""
    try:
        records = [json.loads(text) for text in texts]
        if not records:
            return None
        return TrainingRecord(
            str(records[0]["package"]),
            str(records[0]["preset"]),
            _unite(record["image_fingerprints"] for record in records),
            all(record["is_complete"] for record in records),
            _unite(record["weight_hashes"] for record in records),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError("the model's training record is damaged") from error


def read_record(model: Any, *, allow_new_weights: bool = False) -> TrainingRecord | None:
    """Return the record of `model`, which is incomplete if the weights have changed since.

    With `allow_new_weights`, layers that were added around a recorded model count as untrained.
    """
    if not is_keras_model(model):
        return None
    from common.nn.record import list_record_texts

    if not (record := parse_records(list_record_texts(model))):
        return None
    recorded, current = set(record.weight_hashes), set(_compute_weight_hashes(model))
    is_current = recorded <= current if allow_new_weights else recorded == current
    return replace(record, is_complete=record.is_complete and is_current)


def write_record(model: Any, record: TrainingRecord) -> None:
    """Store `record` in `model`, as a description of its current weights."""
    attach_record(model, replace(record, weight_hashes=_compute_weight_hashes(model)))


def attach_record(model: Any, record: TrainingRecord) -> None:
    """Store `record` in `model` unchanged."""
    from common.nn.record import set_record_text

    set_record_text(model, json.dumps(asdict(record)))


def is_keras_model(model: Any) -> bool:
    """Return whether `model` is a `keras.Model`, without importing Keras."""
    return "keras" in sys.modules and isinstance(model, sys.modules["keras"].Model)


def get_model_preset(method: Method, model: Any, preset: str | None) -> str:
    """Return the preset that a `keras.Model` records, or `preset` if it records none."""
    return resolve_preset(method, str(getattr(model, "name", "")), read_record(model), preset)


def resolve_preset(
    method: Method, model_name: str, record: TrainingRecord | None, preset: str | None
) -> str:
    """Return the preset in `model_name`, or else in `record`, or else `preset`."""
    package, _, recorded_preset = model_name.rpartition("_")
    if recorded_preset not in [candidate.name for candidate in method.presets] or not package:
        if not record:
            return method.get_preset(preset or "default").name
        package, recorded_preset = record.package, record.preset
    if package != method.package:
        raise InputError(f"the model is one of {package}, not of {method.package}")
    if preset not in (None, recorded_preset):
        raise InputError(f"the model is of the {recorded_preset} preset, not of {preset}")
    return method.get_preset(recorded_preset).name


def _compute_weight_hashes(model: Any) -> tuple[str, ...]:
    return _unite(
        [hashlib.sha256(array.tobytes()).hexdigest()[:16]] for array in model.get_weights()
    )


def _unite(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({str(item) for group in groups for item in group}))
