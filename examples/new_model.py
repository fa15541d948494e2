"""A network of your own on the package's spatial transformer and losses, fitted to one pair.

Usage: python examples/new_model.py FIXED MOVING [--steps 200]
"""

import argparse

import keras
from keras import layers

import sdrn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("fixed")
parser.add_argument("moving")
parser.add_argument("--steps", type=int, default=200)
arguments = parser.parse_args()

images = {side: keras.Input((None, None, 1), name=side) for side in ("fixed", "moving")}
features = layers.Concatenate()([images["fixed"], images["moving"]])
for width in (8, 16, 32):
    features = layers.Conv2D(width, 4, strides=2, padding="same", activation="relu")(features)
coarse = layers.Conv2D(2, 3, padding="same", kernel_initializer="zeros")(features)
field = sdrn.BicubicUpsampling(8)(coarse)
moved = sdrn.SpatialTransformer()([images["moving"], field])
model = keras.Model(images, {"field": field, "moved": moved})

model.compile(
    keras.optimizers.Adam(1e-3),
    loss={"moved": sdrn.NCC(), "field": sdrn.GradientLoss()},
    loss_weights={"moved": 1.0, "field": 0.5},
)
inputs = sdrn.prepare(arguments.fixed, arguments.moving).inputs
targets = {"moved": inputs["fixed"], "field": inputs["fixed"]}  # GradientLoss ignores its target
losses = [model.train_on_batch(inputs, targets, return_dict=True) for _ in range(arguments.steps)]
print(f"loss {losses[0]['loss']:.4f} at first, {losses[-1]['loss']:.4f} at the end")

result = sdrn.register(arguments.fixed, arguments.moving, model=model)
print(result.quality)
