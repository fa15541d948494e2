"""The fixed first layer of the `paper` network, which removes the illumination from its input.

Saved models record this module's name and the registered name `Equalise`, so neither may change.
"""

from typing import Any

import keras
from keras import ops

from common.nn.layers import Tensor, upsample_bicubic

BACKGROUND_THRESHOLD = 0.025  # of white: anything darker lies outside the field of view
BORDER_WIDTH_PX = 2  # px, by which the field of view is eroded
CELL_SIZE = 8  # px: the background is the mean of such cells, which are wider than a vessel
DEVIATION_FLOOR = 0.002  # of white: half a gray level, so that a blank image stays blank
NEIGHBOR_WEIGHT = 0.01  # the weight of its neighbors in a cell's background
CONTRAST_LIMIT = 3  # deviations


@keras.saving.register_keras_serializable(package="retina_registration", name="Equalise")
class LocalContrastNormalization(keras.layers.Layer):
    """Subtracts the local background of 0-1 images `(n, h, w, c)`, and divides by their deviation.

    In a raw image a vessel has a contrast of 0.02, and the field-of-view border one of 0.3. The
    border also moves with an augmented image but not between real images, so it is set to zero.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, inputs: Tensor) -> Tensor:
        foreground = ops.pad(
            ops.cast(inputs > BACKGROUND_THRESHOLD, "float32"),
            [
                [0, 0],
                [BORDER_WIDTH_PX, BORDER_WIDTH_PX],
                [BORDER_WIDTH_PX, BORDER_WIDTH_PX],
                [0, 0],
            ],
        )
        before, center, after = (
            slice(None, -2 * BORDER_WIDTH_PX),
            slice(BORDER_WIDTH_PX, -BORDER_WIDTH_PX),
            slice(2 * BORDER_WIDTH_PX, None),
        )
        mask = (
            foreground[:, before, center]
            * foreground[:, after, center]
            * foreground[:, center, before]
        )
        mask *= foreground[:, center, after]
        coverage = _pool_cells(mask)
        # Cells outside the field take their neighbors' mean, or upsampling would restore its edge.
        masked_mean, smoothed_coverage = _pool_cells(inputs * mask), _blur_cells(coverage) + 1e-9
        background = (
            masked_mean + NEIGHBOR_WEIGHT * _blur_cells(masked_mean) / smoothed_coverage
        ) / (coverage + NEIGHBOR_WEIGHT)
        detail = (inputs - upsample_bicubic(background, CELL_SIZE)) * mask
        gain = 1 / (_blur_cells(_pool_cells(ops.abs(detail))) / smoothed_coverage + DEVIATION_FLOOR)
        return ops.clip(detail * upsample_bicubic(gain, CELL_SIZE), -CONTRAST_LIMIT, CONTRAST_LIMIT)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def _pool_cells(image: Tensor) -> Tensor:
    return ops.average_pool(image, CELL_SIZE, CELL_SIZE)


def _blur_cells(cells: Tensor) -> Tensor:
    """Blur with a radius of two cells, which is the support of the bicubic kernel."""
    for _ in range(2):
        cells = ops.average_pool(cells, 3, 1, padding="same")
    return cells
