"""Layers that upsample a displacement field and warp an image with it.

Both compute in float32 under any precision policy, because float16 is too coarse for coordinates.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from common.nn.record import RecordCarrier
from common.types import Array

Tensor = Any
KEYS_A = -0.5  # the only cubic kernel that reproduces quadratics (Keys 1981)
KERNEL_RADIUS = 2  # cells: the support of a cubic kernel on each side

serializable = keras.saving.register_keras_serializable(package="retina_registration")


def make_pixel_grid(reference: Tensor) -> Tensor:
    """Return the `(1, h, w, 2)` `x, y` coordinates of the pixels of an `(n, h, w, c)` tensor."""
    _, height, width, _ = ops.shape(reference)
    x = ops.cast(ops.arange(width), "float32")[None, None, :, None]
    y = ops.cast(ops.arange(height), "float32")[None, :, None, None]
    return x * np.array([1, 0], np.float32) + y * np.array([0, 1], np.float32)


def sample_bilinear(image: Tensor, positions: Tensor) -> Tensor:
    """Sample `(n, h, w, c)` bilinearly at `(n, rows, columns, 2)`, with zeros outside the image.

    This implements SDRN's equations 4 and 5.
    """
    batch_size, height, width, channels = ops.shape(image)
    # Positions outside the image are clipped to zero padding, so no tap needs a mask.
    pixels = ops.reshape(ops.pad(image, [[0, 0], [1, 2], [1, 2], [0, 0]]), (-1, channels))
    row_stride = width + 3
    x, y = ops.unstack(positions + 1, 2, axis=-1)
    x = ops.clip(x, 0.0, ops.cast(width + 1, "float32"))
    y = ops.clip(y, 0.0, ops.cast(height + 1, "float32"))
    left, top = ops.stop_gradient(ops.floor(x)), ops.stop_gradient(ops.floor(y))
    x_fraction, y_fraction = (x - left)[..., None], (y - top)[..., None]
    # Clipped again as integers, because NaN passes through the clip above.
    column = ops.clip(ops.cast(left, "int32"), 0, width + 1)
    row = ops.clip(ops.cast(top, "int32"), 0, height + 1)
    top_left_index = (
        ops.arange(batch_size)[:, None, None] * (height + 3) + row
    ) * row_stride + column
    a, b, c, d = (
        ops.take(pixels, top_left_index + offset, axis=0)
        for offset in (0, 1, row_stride, row_stride + 1)
    )
    upper, lower = a + (b - a) * x_fraction, c + (d - c) * x_fraction
    return upper + (lower - upper) * y_fraction


def warp_image(image: Tensor, field: Tensor) -> Tensor:
    """Return `moved(p) = image(p + field(p))`, which is SDRN's equation 3."""
    return sample_bilinear(image, make_pixel_grid(field) + field)


def upsample_bicubic(field: Tensor, factor: int) -> Tensor:
    """Upsample `(n, h, w, c)` bicubically, with aligned pixel centers and replicated edges.

    It uses two small matrix products, because XLA and LiteRT have no bicubic resize kernel.
    """
    if factor == 1:
        return field
    weights = _compute_phase_weights(factor)
    for _ in range(2):
        field = ops.transpose(field, (0, 2, 1, 3))
        batch_size, length, cross_length, channels = ops.shape(field)
        padded = ops.concatenate(
            [field[:, :1]] * KERNEL_RADIUS + [field] + [field[:, -1:]] * KERNEL_RADIUS, axis=1
        )
        taps = ops.stack(
            [padded[:, index : index + length] for index in range(2 * KERNEL_RADIUS + 1)], axis=2
        )
        taps = ops.reshape(
            taps, (batch_size * length, 2 * KERNEL_RADIUS + 1, cross_length * channels)
        )
        field = ops.reshape(
            ops.matmul(weights, taps), (batch_size, length * factor, cross_length, channels)
        )
    return field


def _compute_phase_weights(factor: int) -> Array:
    """Return the `(factor, 5)` weights of the five nearest cells, for each pixel of a cell."""
    phases = (np.arange(factor) + 0.5) / factor - 0.5
    x = np.abs(phases[:, None] - np.arange(-KERNEL_RADIUS, KERNEL_RADIUS + 1))
    inner_weights = (KEYS_A + 2) * x**3 - (KEYS_A + 3) * x**2 + 1
    outer_weights = KEYS_A * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.select([x <= 1, x < 2], [inner_weights, outer_weights]).astype(np.float32)


@serializable
class SpatialTransformer(RecordCarrier):
    """Warps an image by a displacement field (Jaderberg et al. 2015).

    Call arguments:
        inputs: `[image, field]`. `image` is `(n, h, w, c)`, and `field` is `(n, h, w, 2)`, holding
            `dx, dy` in pixels.

    Returns:
        The `(n, h, w, c)` image `moved(p) = image(p + field(p))`, with zeros outside `image`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, inputs: list[Tensor]) -> Tensor:
        image, field = inputs
        self.compute_output_shape([image.shape, field.shape])
        return warp_image(ops.cast(image, "float32"), field)

    def compute_output_shape(self, input_shape: list[Any]) -> tuple[int | None, ...]:
        image, field = (tuple(shape) for shape in input_shape)
        if len(image) != 4 or len(field) != 4 or field[-1] != 2:
            raise ValueError(
                f"Expected an image (n, h, w, c) and a field (n, h, w, 2). Got {image} and {field}."
            )
        return (*field[:3], image[3])


@serializable
class BicubicUpsampling(RecordCarrier):
    """Upsamples `(n, h, w, c)` with Keys's cubic kernel. The values are not rescaled.

    Args:
        factor: The positive integer by which the height and the width are multiplied.

    Raises:
        ValueError: If `factor` is not a positive integer.
    """

    def __init__(self, factor: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if not isinstance(factor, int) or factor < 1:
            raise ValueError(f"Expected `factor` to be a positive integer. Got {factor!r}.")
        self.factor = factor

    def call(self, inputs: Tensor) -> Tensor:
        return upsample_bicubic(inputs, self.factor)

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...]:
        batch_size, height, width, channels = input_shape
        return batch_size, height and height * self.factor, width and width * self.factor, channels

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "factor": self.factor}
