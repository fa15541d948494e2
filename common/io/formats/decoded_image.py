"""What a decoder returns."""

from typing import NamedTuple

from common.io.orientation import Orientation
from common.io.pixel_size import PixelSize
from common.types import Array


class DecodedImage(NamedTuple):
    """Grey, RGB or multichannel `pixels` and their size, both as stored, before `orientation`."""

    pixels: Array
    orientation: Orientation = Orientation()
    pixel_size: PixelSize | None = None
