"""The optimizer of a training run, with its learning rate schedule."""

import math
from typing import Any

import keras
from keras import ops

from common.models.config import Settings
from common.nn.antisymmetry import SwapEquivariance
from common.nn.layers import Tensor

WARMUP_FRACTION = 0.02  # of the steps: Adam's first estimates are too noisy for the full rate
FINAL_RATE_FRACTION = 0.01  # of the peak learning rate
CLIP_NORM = 1.0
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # of Jordan et al. 2024
NEWTON_SCHULZ_ITERATIONS = 4
ADAM_UPDATE_RMS = 0.2  # Muon's updates are scaled to it, so that one learning rate suits both


class ConvolutionMuon(keras.optimizers.Adam):
    """Muon (Jordan et al. 2024) for the kernels of hidden convolutions, and Adam for the rest.

    Muon orthogonalizes the momentum of each kernel. `keras.optimizers.Muon` omits convolutions.
    """

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        # An output layer has two filters, and must be able to take small steps.
        if len(variable.shape) != 4 or variable.shape[-1] <= 2:
            super().update_step(gradient, variable, learning_rate)
            return
        index = self._get_variable_index(variable)
        # The constraint would discard the rest of the gradient, which is noise.
        if isinstance(constraint := self._trainable_variables[index].constraint, SwapEquivariance):
            gradient = constraint(gradient)
        momentum = self.beta_1 * self._momentums[index] + gradient
        self.assign(self._momentums[index], momentum)
        matrix = ops.reshape(gradient + self.beta_1 * momentum, (-1, variable.shape[-1]))
        scale = ADAM_UPDATE_RMS * math.sqrt(max(matrix.shape))
        update = ops.reshape(orthogonalize(matrix), variable.shape)
        self.assign_sub(variable, ops.cast(learning_rate, update.dtype) * scale * update)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Return `matrix` with the same singular vectors, and nonzero singular values near 1."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrix *= ops.rsqrt(ops.sum(ops.square(matrix)) + 1e-18)
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = ops.matmul(ops.transpose(matrix), matrix)
        matrix = a * matrix + ops.matmul(matrix, b * gram + c * ops.matmul(gram, gram))
    return matrix


def create_optimizer(settings: Settings, *, scale_loss: bool) -> keras.optimizers.Optimizer:
    """Return an optimizer whose rate warms up and then decays. `scale_loss` is for float16."""
    warmup_steps = int(WARMUP_FRACTION * settings.steps)
    schedule = keras.optimizers.schedules.CosineDecay(
        settings.learning_rate / (warmup_steps + 1),
        settings.steps - warmup_steps,
        alpha=FINAL_RATE_FRACTION,
        warmup_target=settings.learning_rate,
        warmup_steps=warmup_steps,
    )
    optimizer_type = ConvolutionMuon if settings.muon else keras.optimizers.Adam
    optimizer = optimizer_type(schedule, global_clipnorm=CLIP_NORM)
    return keras.optimizers.LossScaleOptimizer(optimizer) if scale_loss else optimizer
