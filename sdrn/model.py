"""The structure-driven regression network, and its loss.

Zou et al., "Non-rigid retinal image registration using an unsupervised structure-driven
regression network", Neurocomputing, 2020.

Importing this module lets `keras.saving.load_model` open a saved model.
"""

import keras
from keras import layers

from common.nn.antisymmetry import make_convolution, make_field_head
from common.nn.layers import Tensor
from common.nn.losses import FieldLoss
from common.nn.model import build_registration_model
from sdrn.equalise import LocalContrastNormalization
from sdrn.presets import SdrnSettings

FIRST_HEAD_INDEX = 2  # the heads follow the last three of the five blocks
SCALE_WEIGHTS = (0.9, 0.6, 0.3)  # α and β of section 4.3, the finest first


def build_model(settings: SdrnSettings, name: str) -> keras.Model:
    """Build figure 2: blocks of convolution, ReLU and pooling, with a head on the last three."""

    def convolve(features: Tensor, width: int, size: int = 3, stride: int = 1) -> Tensor:
        return make_convolution(
            width,
            size,
            stride,
            activation="relu",
            kernel_initializer="he_normal",
            antisymmetric=settings.antisymmetric,
        )(features)

    pair = keras.Input((None, None, 2))
    features = LocalContrastNormalization()(pair) if settings.normalize else pair
    fields = []
    for block_index, width in enumerate(settings.widths):
        if block_index == 0 and settings.strided:
            features = convolve(features, width, size=4, stride=2)
        elif settings.pooling:
            features = layers.MaxPooling2D()(convolve(features, width))
        else:
            features = convolve(features, width, stride=2)
        if block_index == FIRST_HEAD_INDEX:
            for _ in range(settings.context_layers):
                features = convolve(features, width)
        if block_index >= FIRST_HEAD_INDEX:
            fields.append(make_field_head(3, antisymmetric=settings.antisymmetric)(features))
    return build_registration_model(pair, fields, stride=2 ** (FIRST_HEAD_INDEX + 1), name=name)


def compute_loss(
    settings: SdrnSettings, fields: list[Tensor], similarity: FieldLoss, regularizer: FieldLoss
) -> Tensor:
    """Return L = L_sim + L_smooth: equations 9 and 10. The paper's `similarity` is −NCC."""
    scales = list(zip(SCALE_WEIGHTS, fields, strict=True))
    l_sim = sum(alpha * similarity(field) for alpha, field in scales[: settings.scales])
    l_smooth = sum(beta * regularizer(field) for beta, field in scales[: settings.scales])
    # Unused heads get a zero gradient, because Keras warns of a missing one.
    unused_head_term = sum(0 * regularizer(field) for _, field in scales[settings.scales :])
    return l_sim + settings.smoothness * l_smooth + unused_head_term
