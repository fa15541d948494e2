"""The interface that a Keras model needs: `fixed` and `moving` in, and `field` out."""

from collections.abc import Mapping
from typing import Any

import keras

from common.errors import InputError
from common.geometry.coordinates import INPUT_SIZE_MULTIPLE
from common.models.network import INPUT_NAMES, get_field_output
from common.nn.layers import BicubicUpsampling, SpatialTransformer

PROBE_SIZE = 8 * INPUT_SIZE_MULTIPLE  # px


def get_input_size(model: keras.Model) -> tuple[int | None, int | None]:
    """Return the height and width of the model's inputs, each None if it is free."""
    inputs = getattr(model, "inputs", None)
    return inputs[0].shape[1:3] if inputs else (None, None)


def validate_model(model: Any) -> int:
    """Call `model` symbolically, which builds it, and return the px between its field's values."""
    expectation = (
        "expected a keras.Model from fixed and moving, each (n, h, w, 1), to field, (n, h, w, 2)"
    )
    if not isinstance(model, keras.Model):
        raise InputError(f"{expectation}, got {type(model).__name__}")
    try:
        height, width = (length or PROBE_SIZE for length in get_input_size(model))
        outputs = model({name: keras.Input((height, width, 1)) for name in INPUT_NAMES})
    except Exception as error:  # A model's own code may raise any exception.
        raise InputError(f"{expectation}, but {model.name} does not take those inputs") from error
    shape = tuple(get_field_output(outputs).shape[1:])
    for stride in range(1, height + 1):
        if shape == (height / stride, width / stride, 2):
            return stride
    raise InputError(f"{expectation}, but the field for {height}×{width} px has shape {shape}")


def validate_input_size(model: keras.Model, input_size: int | None) -> None:
    """Raise `InputError` unless `model` takes a pipeline's images. None stands for any size."""
    if not set(size := get_input_size(model)) <= {None, input_size}:
        raise InputError(
            f"the model takes only images of size {size}; expected inputs of shape "
            f"({input_size}, {input_size}, 1)"
        )


def add_missing_outputs(model: Any) -> keras.Model:
    """Return `model`, or a wrapper of it, with `field` at the inputs' size and with `moved`."""
    stride = validate_model(model)
    outputs = getattr(model, "output", None)
    if stride == 1 and isinstance(outputs, Mapping) and "moved" in outputs:
        return model
    inputs = {name: keras.Input((*get_input_size(model), 1), name=name) for name in INPUT_NAMES}
    field = BicubicUpsampling(stride)(get_field_output(model(inputs)))
    moved = SpatialTransformer()([inputs["moving"], field])
    return keras.Model(inputs, {"field": field, "moved": moved})
