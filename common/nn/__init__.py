"""Keras layers and losses. They use only `keras.ops`, so that they run on any backend."""

from common.stderr import import_keras

import_keras()
