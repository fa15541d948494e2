"""Loss terms that make the network's field antisymmetric, and zero where it has no evidence."""

from collections.abc import Callable

import keras
from keras import ops

from common.nn.layers import Tensor
from common.nn.losses import IMAGE_AXES

SWAP_INTERVAL = 4  # every fourth pair of a batch is also predicted with its images swapped
# Per px² of displacement. The NCC of vessels falls by about as much for a misalignment.
HIDDEN_MOTION_WEIGHT = 0.1


def predict_fields(
    regressor: Callable[[Tensor], Tensor], images: list[Tensor], antisymmetry_weight: float
) -> tuple[list[Tensor], Tensor | float]:
    """Return the float32 fields of a batch, finest first, and its weighted antisymmetry loss.

    The loss is the mean squared sum of the forward and the backward field, in px². Both directions
    share one call, so that batch normalization treats them equally.
    """
    pairs = ops.concatenate(images, axis=-1)
    pair_count = ops.shape(pairs)[0]
    if antisymmetry_weight:
        pairs = ops.concatenate([pairs, pairs[::SWAP_INTERVAL, :, :, ::-1]])
    fields = [ops.cast(field, "float32") for field in keras.tree.flatten(regressor(pairs))]
    if not antisymmetry_weight:
        return fields, 0.0
    residual = fields[0][:pair_count:SWAP_INTERVAL] + fields[0][pair_count:]
    loss = antisymmetry_weight * ops.mean(ops.sum(ops.square(residual), axis=-1))
    return [field[:pair_count] for field in fields], loss


def compute_hidden_motion_loss(field: Tensor, hidden_mask: Tensor | None) -> Tensor | float:
    """Return the `(n,)` weighted mean of the squared `field` times `hidden_mask`, or 0 for None."""
    if hidden_mask is None:
        return 0.0
    stride = hidden_mask.shape[1] // field.shape[1]
    weight = ops.average_pool(hidden_mask, stride, stride)
    squared_length = ops.sum(ops.square(field), axis=-1, keepdims=True)
    return HIDDEN_MOTION_WEIGHT * ops.mean(weight * squared_length, axis=IMAGE_AXES)
