"""Conversion of a Keras model to a LiteRT file that accepts the same image sizes."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from common.models.interface import get_input_size
from common.models.litert import LiteRTModel
from common.models.network import INPUT_NAMES, get_field_output, predict_field
from common.models.saved_model import write_saved_model
from common.nn.layers import KERNEL_RADIUS, upsample_bicubic
from common.nn.model import get_regressor
from common.types import Array

PROBE_SHAPE = (64, 96)  # px: not square, and not the size at which `LiteRTModel` first runs
TOLERANCE = 1e-3  # px, and as a fraction of the displacement


def convert_to_litert(model: keras.Model, field_stride: int = 1) -> bytes:
    """Convert the subgraph from `fixed` and `moving` to `field`, for a batch size of 1.

    The file's input is `pair`, with the two images as channels. For this project's architectures,
    the field is averaged over cells of `field_stride` px.
    """
    regressor = get_regressor(model)
    if regressor and field_stride % (factor := model.get_layer("field").factor) == 0:
        network = keras.Model(regressor.input, keras.tree.flatten(regressor.output)[0])
        kernel = _compute_cell_mean_kernel(factor)

        def compute_field(pair: Any) -> dict[str, Any]:
            return {"field": _average_cells(network(pair), kernel, field_stride // factor)}
    else:
        network = keras.Model(model.input, get_field_output(model.output))

        def compute_field(pair: Any) -> dict[str, Any]:
            return {"field": network(dict(zip(INPUT_NAMES, tf.split(pair, 2, -1), strict=True)))}

    input_spec = tf.TensorSpec((1, *get_input_size(model), 2), name="pair")
    with tempfile.TemporaryDirectory() as directory:
        signatures = {"serving_default": (compute_field, [input_spec])}
        write_saved_model(network, Path(directory), signatures)
        return tf.lite.TFLiteConverter.from_saved_model(directory).convert()


def _average_cells(field: Any, kernel: Array, pool_size: int) -> Any:
    """Filter a coarse `field` with `kernel`, and average blocks of `pool_size` of its cells."""
    for _ in range(KERNEL_RADIUS):  # Mirroring one cell at a time replicates the edge.
        field = tf.pad(field, [[0, 0], [1, 1], [1, 1], [0, 0]], "SYMMETRIC")
    field = tf.nn.depthwise_conv2d(field, kernel, [1] * 4, "VALID")
    return tf.nn.avg_pool2d(field, pool_size, pool_size, "VALID") if pool_size > 1 else field


def _compute_cell_mean_kernel(factor: int) -> Array:
    """Return the depthwise kernel that equals bicubic upsampling, followed by each cell's mean."""
    impulse = np.pad(np.ones((1, 1), np.float32), KERNEL_RADIUS)
    response = keras.ops.convert_to_numpy(upsample_bicubic(impulse[None, ..., None], factor))
    kernel = response.reshape(len(impulse), factor, len(impulse), factor).mean(axis=(1, 3))
    return np.tile(kernel[..., None, None], (1, 1, 2, 1))


def try_convert_to_litert(model: keras.Model) -> bytes | None:
    """Convert an arbitrary architecture, or return None unless LiteRT reproduces its field."""
    shape = [a or b for a, b in zip(get_input_size(model), PROBE_SHAPE, strict=True)]
    fixed, moving = np.random.default_rng(0).random((2, *shape), np.float32)
    expected = predict_field(model, fixed, moving, 1)
    try:
        content = convert_to_litert(model)
        actual = predict_field(LiteRTModel(content), fixed, moving, 1)
    except Exception:  # The converter's exception types are private.
        return None
    return content if np.allclose(actual, expected, TOLERANCE, TOLERANCE) else None
