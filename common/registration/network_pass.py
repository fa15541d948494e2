"""One call of the network on an aligned pair, at one level of the pyramid."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from common.geometry.coordinates import CELL_SIZE, INPUT_SIZE_MULTIPLE
from common.geometry.transform import Transform
from common.models.network import Network, predict_field
from common.preprocessing.pyramid import Pyramid
from common.preprocessing.resizing import downsample
from common.registration.global_alignment import Alignment
from common.registration.resampling import Resampler
from common.types import Array, Box

MAX_RELATIVE_BIAS = 0.002  # of the largest displacement: allows for rounding alone
# Of the frame. A larger box takes longer than the whole frame, whose shape the runtime has kept.
MAX_BOX_FRACTION = 0.4
CONTEXT_CELLS = 4  # of the level: the network's context around the active cells
MIN_OVERLAP_DOWNSAMPLE_FACTOR = 2  # a mask's edge needs no finer resolution


def build_input_pyramid(plane: Array) -> Pyramid:
    """Return the levels of `plane`, with an unsharp mask on the finest.

    Reducing and resampling an image blurs the thinnest vessels, which locate the retina best.
    """
    pyramid = Pyramid(cv2.addWeighted(plane, 2, cv2.GaussianBlur(plane, (3, 3), 0), -1, 0))
    pyramid[2] = downsample(plane, 2)
    return pyramid


def compute_overlap(alignment: Alignment, working: Transform, downsample_factor: int) -> Array:
    """Return the overlap under `working`, in the fixed frame and at most at half of its size."""
    factor = max(downsample_factor, MIN_OVERLAP_DOWNSAMPLE_FACTOR)
    moved_mask = Resampler.create(working, factor)(alignment.moving.mask_pyramid[factor])
    return alignment.fixed.mask_pyramid[factor] * moved_mask


def resample_aligned_pair(
    inputs: Sequence[Pyramid],
    working: Transform,
    weight: Array,
    downsample_factor: int,
    box: Box = np.s_[:, :],
) -> tuple[Array, Array]:
    """Return both `inputs` on the fixed frame's pixels in `box`, multiplied by `weight`.

    `weight` covers the whole fixed frame, at any size.
    """
    fixed, moving = (pyramid[downsample_factor] for pyramid in inputs)
    weight = cv2.resize(weight, fixed.shape[::-1])[box]
    moved = Resampler.create(working, downsample_factor).crop(box)(moving, cv2.INTER_CUBIC)
    moved *= weight
    return fixed[box] * weight, moved


def find_context_box(active_cells: Array, downsample_factor: int) -> Box:
    """Return the cells that the network must see to update the `active_cells`."""
    left, top, width, height = cv2.boundingRect(active_cells.view(np.uint8))
    margin, (row_count, column_count) = CONTEXT_CELLS * downsample_factor, active_cells.shape
    if width * height > MAX_BOX_FRACTION * active_cells.size:
        return np.s_[0:row_count, 0:column_count]
    return (
        slice(max(top - margin, 0), min(top + height + margin, row_count)),
        slice(max(left - margin, 0), min(left + width + margin, column_count)),
    )


def convert_to_pixel_box(cells: Box, downsample_factor: int) -> Box:
    cell_size = CELL_SIZE // downsample_factor
    rows, columns = (slice(axis.start * cell_size, axis.stop * cell_size) for axis in cells)
    return rows, columns


@dataclass(eq=False)
class UpdatePredictor:
    """Predicts half of the forward minus the backward field, which cancels a network's bias.

    Once the two have proved to be each other's negative, only the forward one is computed.
    """

    network: Network
    is_antisymmetric: bool = False

    def __call__(self, fixed: Array, moved: Array, downsample_factor: int) -> Array:
        """Return the field for each cell that the two images cover, in working px."""
        row_count, column_count = (n * downsample_factor // CELL_SIZE for n in fixed.shape)
        bottom, right = (-length % INPUT_SIZE_MULTIPLE for length in fixed.shape)
        if bottom or right:
            fixed, moved = (np.pad(image, [(0, bottom), (0, right)]) for image in (fixed, moved))
        field = predict_field(self.network, fixed, moved, CELL_SIZE)
        if not self.is_antisymmetric:
            bias = (field + predict_field(self.network, moved, fixed, CELL_SIZE)) / 2
            self.is_antisymmetric = np.abs(bias).max() < MAX_RELATIVE_BIAS * np.abs(field).max()
            field = field - bias
        field = cv2.resize(field, None, fx=downsample_factor, fy=downsample_factor)
        return field[:row_count, :column_count] * downsample_factor
