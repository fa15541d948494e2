"""Weight sharing that makes a network antisymmetric: swapping its two images negates its field.

Channels `2k` and `2k + 1` of every layer form a pair, as the two images do in the input. Each
kernel is constrained so that swapping the pairs of its input swaps those of its output, which is a
group convolution (Cohen and Welling 2016). The output layer subtracts the channels of each pair.
The layers remain ordinary convolutions, so inference costs the same as without the constraints.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from common.nn.layers import Tensor, serializable

INPUT_CHANNEL_AXIS = -2  # of a convolution's kernel


@serializable
class SwapEquivariance(keras.constraints.Constraint):
    """Projects a kernel or a per-channel vector onto those that commute with a swap."""

    def __call__(self, weight: Tensor) -> Tensor:
        swapped = _swap_pairs(weight, -1)
        if len(weight.shape) > 1:
            swapped = _swap_pairs(swapped, INPUT_CHANNEL_AXIS)
        return (weight + swapped) / 2


@serializable
class SwapAntisymmetry(keras.constraints.Constraint):
    """Projects a kernel onto those whose output is negated by a swap of the input's pairs."""

    def __call__(self, weight: Tensor) -> Tensor:
        return (weight - _swap_pairs(weight, INPUT_CHANNEL_AXIS)) / 2


@serializable
class PairedBatchNormalization(keras.layers.BatchNormalization):
    """Batch normalization whose moving statistics are shared by the channels of each pair."""

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        outputs = super().call(inputs, training=training, mask=mask)
        if training and self.trainable:
            for statistic in (self.moving_mean, self.moving_variance):
                statistic.assign(SwapEquivariance()(ops.convert_to_tensor(statistic)))
        return outputs


def make_convolution(
    width: int, *args: Any, antisymmetric: bool, transposed: bool = False, **kwargs: Any
) -> keras.layers.Layer:
    """Return a padded hidden convolution. If `antisymmetric`, an odd `width` is rounded up."""
    if antisymmetric:
        width += width % 2
        kwargs |= {"kernel_constraint": SwapEquivariance(), "bias_constraint": SwapEquivariance()}
    layer_type = keras.layers.Conv2DTranspose if transposed else keras.layers.Conv2D
    return layer_type(width, *args, padding="same", **kwargs)


def make_batch_normalization(*, antisymmetric: bool, **kwargs: Any) -> keras.layers.Layer:
    if not antisymmetric:
        return keras.layers.BatchNormalization(**kwargs)
    return PairedBatchNormalization(
        gamma_constraint=SwapEquivariance(), beta_constraint=SwapEquivariance(), **kwargs
    )


def make_field_head(kernel_size: int, *, antisymmetric: bool) -> keras.layers.Layer:
    """Return the linear layer that gives `dx, dy`. It starts at zero, which is the identity."""
    return keras.layers.Conv2D(
        2,
        kernel_size,
        padding="same",
        use_bias=not antisymmetric,
        kernel_initializer="zeros",
        kernel_constraint=SwapAntisymmetry() if antisymmetric else None,
        dtype="float32",
    )


def has_antisymmetric_head(model: keras.Model) -> bool:
    return any(isinstance(weight.constraint, SwapAntisymmetry) for weight in model.weights)


def project_initial_weights(model: keras.Model) -> None:
    """Apply the constraints to new weights, because Keras applies them only after a step."""
    for weight in model.weights:
        if weight.constraint and len(weight.shape) > 1:
            # The projection averages two independent samples, which halves their variance.
            weight.assign(2**0.5 * weight.constraint(ops.convert_to_tensor(weight)))


def _swap_pairs(weight: Tensor, axis: int) -> Tensor:
    return ops.take(weight, np.arange(weight.shape[axis]) ^ 1, axis=axis)
