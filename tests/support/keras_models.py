"""A user's own network, of Keras's layers only."""

import keras
from keras import layers


def build_custom_model(*, stride=8, final_layer=None, size=None):
    """Return a model whose only output is a small field, with a value for each `stride` px."""
    inputs = {name: keras.Input((size, size, 1), name=name) for name in ("fixed", "moving")}
    features = layers.Concatenate()([inputs["fixed"], inputs["moving"] - inputs["fixed"]])
    initializer = keras.initializers.RandomNormal(stddev=0.05 / stride, seed=0)
    field = layers.Conv2D(2, 3, stride, "same", kernel_initializer=initializer)(features)
    return keras.Model(inputs, final_layer(field) if final_layer else field)
