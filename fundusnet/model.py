"""FundusNet's U-Net, and its loss.

Benvenuto, Colnago and Casaca, "Unsupervised deep learning network for deformable fundus image
registration", ICASSP 2022, doi:10.1109/ICASSP43922.2022.9747686.

Importing this module lets `keras.saving.load_model` open a saved model.
"""

from typing import Any

import keras
from keras import layers

from common.nn.antisymmetry import make_batch_normalization, make_convolution, make_field_head
from common.nn.layers import Tensor
from common.nn.losses import FieldLoss
from common.nn.model import build_registration_model
from fundusnet.presets import FundusNetSettings

BATCH_NORM_MOMENTUM = 0.9  # with Keras's 0.99, the statistics lag in a short run


def build_model(settings: FundusNetSettings, name: str) -> keras.Model:
    """Build two encoder and two decoder blocks with skip connections, and a linear output layer."""

    def convolve(features: Tensor, width: int, size: int, stride: int, **kwargs: Any) -> Tensor:
        stddev = settings.initializer_stddev
        initializer = keras.initializers.RandomNormal(stddev=stddev) if stddev else "he_normal"
        kwargs |= {"kernel_initializer": initializer, "antisymmetric": settings.antisymmetric}
        return make_convolution(width, size, stride, **kwargs)(features)

    def apply_block(features: Tensor, width: int, stride: int = 1) -> Tensor:
        first_stride = min(stride, 2)
        for size, layer_stride in ((first_stride + 2, first_stride), (3, stride // first_stride)):
            features = make_batch_normalization(
                momentum=BATCH_NORM_MOMENTUM, antisymmetric=settings.antisymmetric
            )(convolve(features, width, size, layer_stride, activation="relu"))
        return features

    top_width, middle_width, bottom_width = settings.widths
    pair = keras.Input((None, None, 2))
    top_features = apply_block(pair, top_width, settings.stride)
    middle_features = apply_block(layers.MaxPooling2D()(top_features), middle_width)
    features = apply_block(layers.MaxPooling2D()(middle_features), bottom_width)
    for skip in (middle_features, top_features):
        upsampled = convolve(features, features.shape[-1], 3, 2, transposed=True)
        features = apply_block(layers.Concatenate()([upsampled, skip]), skip.shape[-1])
    grid = make_field_head(1, antisymmetric=settings.antisymmetric)(features)
    field = layers.Rescaling(settings.field_unit, dtype="float32")(grid)
    return build_registration_model(pair, [field], stride=settings.stride, name=name)


def compute_loss(
    settings: FundusNetSettings,
    fields: list[Tensor],
    similarity: FieldLoss,
    regularizer: FieldLoss,
) -> Tensor:
    """Return the negative of equation 1, plus a regularizer that the paper doesn't use."""
    (field,) = fields
    return similarity(field) + settings.smoothness * regularizer(field)
