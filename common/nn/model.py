"""The architecture that both papers share: a regressor followed by a spatial transformer."""

import keras

from common.nn.antisymmetry import project_initial_weights
from common.nn.layers import BicubicUpsampling, SpatialTransformer

REGRESSOR_NAME = "regressor"
LAYER_NAMES = {"fixed", "moving", "pair", REGRESSOR_NAME, "field", "moved"}


def get_regressor(model: keras.Model) -> keras.Model | None:
    """Return the regressor of a model from `build_registration_model`, and None for any other."""
    is_own_architecture = {layer.name for layer in model.layers} == LAYER_NAMES
    return model.get_layer(REGRESSOR_NAME) if is_own_architecture else None


def build_registration_model(
    pair: keras.KerasTensor, fields: list[keras.KerasTensor], *, stride: int, name: str
) -> keras.Model:
    """Build a registration model around the regressor that maps `pair` to `fields`.

    `pair` has the two images as channels, and `fields` is ordered from finest to coarsest. The
    regressor is a nested model, so that the heads which only training uses are saved too.
    """
    regressor = keras.Model(pair, fields, name=REGRESSOR_NAME)
    project_initial_weights(regressor)
    fixed, moving = (keras.Input((None, None, 1), name=side) for side in ("fixed", "moving"))
    concatenated = keras.layers.Concatenate(name="pair")([fixed, moving])
    finest_field = keras.tree.flatten(regressor(concatenated))[0]
    field = BicubicUpsampling(stride, name="field")(finest_field)
    moved = SpatialTransformer(name="moved")([moving, field])
    inputs = {"fixed": fixed, "moving": moving}
    return keras.Model(inputs, {"field": field, "moved": moved}, name=name)
