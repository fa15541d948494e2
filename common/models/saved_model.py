"""Export of a Keras model as a SavedModel that has only standard operations, and no XLA."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from common.geometry.coordinates import INPUT_SIZE_MULTIPLE
from common.models.network import INPUT_NAMES

ZERO_POINT = 128  # the gray level that encodes 0 in the lean signature's images
QUANTIZATION_STEPS_PER_PX = 1000  # a rounded field is half as long in JSON

Signature = tuple[Callable[..., Mapping[str, Any]], list[Any]]


def write_saved_model(
    model: keras.Model, directory: Path, signatures: Mapping[str, Signature]
) -> None:
    """Write `model`. Each signature is a function and the `TensorSpec` of each argument."""
    archive = keras.export.ExportArchive()
    archive.track(model)
    for name, (function, input_specs) in signatures.items():
        archive.add_endpoint(name, function, input_signature=input_specs)
    try:
        archive.write_out(str(directory), verbose=False)
    except tf.errors.OpError as error:  # such as a full disk
        raise OSError(error.message.splitlines()[0]) from error


def build_serving_signatures(
    model: keras.Model, name: str, *, input_size: int | None, field_stride: int
) -> dict[str, Signature]:
    """Return `serving_default`, which calls the model, and `lean`, which reduces network traffic.

    The images are `input_size` px square or, for None, any multiple of 32. `lean` takes them as PNG
    files, and returns `name` and the field's mean over each cell of `field_stride` px.
    """

    def predict_full(fixed: Any, moving: Any) -> dict[str, Any]:
        is_valid_size = tf.reduce_all(tf.shape(fixed)[1:3] % INPUT_SIZE_MULTIPLE == 0)
        tf.debugging.Assert(
            is_valid_size, [f"expected sides that are multiples of {INPUT_SIZE_MULTIPLE} px"]
        )
        outputs = model({"fixed": fixed, "moving": moving}, training=False)
        return {key: outputs[key] for key in ("field", "moved")}

    def predict_lean(fixed: Any, moving: Any, scale: Any) -> dict[str, Any]:
        images = (
            tf.ensure_shape(_decode_png_batch(png_files, scale), shape)
            for png_files in (fixed, moving)
        )
        field = tf.nn.avg_pool2d(
            predict_full(*images)["field"], field_stride, field_stride, "VALID"
        )
        # A graph may replace division by multiplication, which is exact only via float64.
        rounded = (
            tf.cast(tf.round(field * QUANTIZATION_STEPS_PER_PX), tf.float64)
            / QUANTIZATION_STEPS_PER_PX
        )
        return {"field": tf.cast(rounded, tf.float32), "model": tf.fill(tf.shape(scale), name)}

    shape = (None, input_size, input_size, 1)
    png_specs = [tf.TensorSpec((None,), tf.string, side) for side in INPUT_NAMES]
    return {
        "serving_default": (
            predict_full,
            [tf.TensorSpec(shape, name=side) for side in INPUT_NAMES],
        ),
        "lean": (predict_lean, [*png_specs, tf.TensorSpec((None,), name="scale")]),
    }


def _decode_png_batch(png_files: Any, scale: Any) -> Any:
    """Decode `(n,)` 8-bit PNG files to `(n, h, w, 1)`, as `(byte - 128) * scale`."""
    images = tf.map_fn(
        lambda png: tf.io.decode_png(png, 1), png_files, fn_output_signature=tf.uint8
    )
    return (tf.cast(images, tf.float32) - ZERO_POINT) * tf.reshape(scale, (-1, 1, 1, 1))
