"""The layer type through which a `.keras` file carries the record of its training images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from common.filenames import TRAINING_RECORD_FILENAME

CARRIER_ATTRIBUTE = "training_record_carrier"


class RecordCarrier(keras.layers.Layer):
    """A layer that saves and loads the text `training_record` as an asset of its model's file.

    A functional model has no metadata of its own. An asset leaves the model's type and config
    unchanged, so the file also opens where this class is unknown.
    """

    training_record: str | None = None

    def save_assets(self, directory: str) -> None:
        if self.training_record:
            Path(directory, TRAINING_RECORD_FILENAME).write_text(self.training_record, "utf-8")

    def load_assets(self, directory: str | None) -> None:
        if directory and (path := Path(directory, TRAINING_RECORD_FILENAME)).is_file():
            self.training_record = path.read_text("utf-8")


def list_record_texts(model: keras.Model) -> list[str]:
    """Return the distinct records of `model` and of the models that are nested in it."""
    texts = (carrier.training_record for carrier in _iterate_carriers(model))
    return [text for text in dict.fromkeys(texts) if text]


def set_record_text(model: keras.Model, text: str) -> None:
    """Store `text` in every carrier of `model`. A model without one gets one as an attribute."""
    carriers = list(_iterate_carriers(model))
    if not carriers:
        carriers.append(RecordCarrier(name=CARRIER_ATTRIBUTE))
        carriers[0].built = True
        # Keras saves any attribute that is a layer, but lets no built subclass track a new one.
        vars(model)[CARRIER_ATTRIBUTE] = carriers[0]
    for carrier in carriers:
        carrier.training_record = text


def _iterate_carriers(layer: Any) -> Iterator[RecordCarrier]:
    if isinstance(carrier := getattr(layer, CARRIER_ATTRIBUTE, layer), RecordCarrier):
        yield carrier
    for child in getattr(layer, "layers", ()):
        yield from _iterate_carriers(child)
