"""Inference with a LiteRT model, a Keras model, or any callable with the same interface."""

from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np

from common.errors import InputError
from common.types import Array

INPUT_NAMES = ("fixed", "moving")

Network = Callable[[dict[str, Array]], Any]


def get_field_output(outputs: Any) -> Any:
    """Return the field from a model's outputs, which are a dict with `field` or that tensor."""
    field = outputs.get("field") if isinstance(outputs, Mapping) else outputs
    if not hasattr(field, "shape"):
        raise InputError('expected the model to return a dict with "field", or the field alone')
    return field


def make_model_inputs(fixed: Array, moving: Array) -> dict[str, Array]:
    """Return two `(h, w)` images as a model's inputs, with a batch size of 1."""
    pair = {"fixed": fixed, "moving": moving}
    return {name: np.ascontiguousarray(x, np.float32)[None, ..., None] for name, x in pair.items()}


def predict_field(network: Network, fixed: Array, moving: Array, stride: int) -> Array:
    """Return the field for two `(h, w)` images, averaged over cells of `stride` px.

    A network may return a field that is coarser than its input, as a server does to reduce traffic.
    """
    outputs = network(make_model_inputs(fixed, moving))
    field = np.asarray(get_field_output(outputs), np.float32)
    height, width = fixed.shape
    has_field_layout = field.ndim == 4 and field.size and (field.shape[0], field.shape[3]) == (1, 2)
    if not has_field_layout or field.shape[1] * width != field.shape[2] * height:
        raise InputError(f"expected a field of shape {(1, height, width, 2)}, got {field.shape}")
    cells = cv2.resize(field[0], (width // stride, height // stride), interpolation=cv2.INTER_AREA)
    if not np.isfinite(cells).all():
        raise InputError("the model returned a field that contains NaN or infinity")
    return cells
