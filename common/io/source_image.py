"""Input images from files or arrays, with lazy JPEG decoding."""

import hashlib
import os
from functools import cached_property

import numpy as np

from common.errors import InputError
from common.io.decoding import open_image, translate_decoder_errors
from common.io.downsampling import downsample_block_mean
from common.io.formats.jpeg import Jpeg
from common.io.image_validation import validate_pixels
from common.io.pixel_size import PixelSize
from common.types import Array, PathLike, Shape

ImageSource = PathLike | Array


class SourceImage:
    """One input image. `name` identifies it in messages, and `shape` is its displayed size.

    `role` is the name used for an array. Invalid input raises `InputError` in the constructor or,
    for corrupt JPEG data, when the pixels are first accessed. Without `for_matching`, the image may
    hold NaN and any number of channels.

    `orientation` is the file's EXIF or TIFF orientation, which `pixels` already has applied, and
    None for an array. `pixel_size` is the file's calibration, as displayed.
    """

    def __init__(
        self, source: ImageSource, role: str = "the image", *, for_matching: bool = True
    ) -> None:
        self._content: Array | Jpeg
        self.orientation: int | None = None
        self.pixel_size: PixelSize | None = None
        if isinstance(source, np.ndarray):
            self.name = role
            validate_pixels(role, np.asarray(source), for_matching=for_matching)
            # Copy it, because results are computed lazily and the caller may modify the array.
            self._content = np.array(source, source.dtype.newbyteorder("="), order="C")
        elif isinstance(source, str | os.PathLike):
            self.name = os.fspath(source)
            content = open_image(self.name, any_channels=not for_matching)
            self.orientation = content.orientation.tag
            if isinstance(content, Jpeg):
                self._content = content
            else:
                pixels = content.orientation.orient_pixels(content.pixels)
                validate_pixels(self.name, pixels, for_matching=for_matching)
                self._content = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
                self.pixel_size = content.pixel_size
                if self.pixel_size and content.orientation.transpose:
                    self.pixel_size = PixelSize(self.pixel_size.y, self.pixel_size.x)
        else:
            is_convertible = hasattr(source, "__array__") or hasattr(source, "__array_interface__")
            raise InputError(
                f"{role}: expected a path or a NumPy array, got {type(source).__name__}"
                + ("; pass np.asarray(image)" if is_convertible else "")
            )
        self.shape: Shape = (self._content.shape[0], self._content.shape[1])

    @cached_property
    def pixels(self) -> Array:
        """The full-resolution image in its original dtype and range, including any alpha."""
        return np.ascontiguousarray(self._decode_pixels(1))

    @property
    def size_label(self) -> str:
        return f"{self.shape[1]}x{self.shape[0]}"

    @cached_property
    def fingerprint(self) -> str:
        """The size and a pixel hash, independent of file name, metadata and lossless format."""
        return f"{self.size_label}:{hashlib.sha256(self.pixels.data).hexdigest()[:32]}"

    def downsample(self, factor: int) -> Array:
        """Return the mean of each `factor` x `factor` block, as `(h, w, 1 or 3)`.

        `factor` is a power of two. Blocks start at the top-left corner of the displayed image, and
        a partial block yields a full output pixel. The dtype is `uint8`, `uint16` or float32.
        """
        scale = self._content.get_decoder_scale(factor) if isinstance(self._content, Jpeg) else 1
        return downsample_block_mean(
            self.pixels if scale == 1 else self._decode_pixels(scale), factor // scale
        )

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached pixels, so that a JPEG is pickled at its compressed size."""
        return {name: value for name, value in vars(self).items() if name != "pixels"}

    def _decode_pixels(self, scale: int) -> Array:
        if not isinstance(self._content, Jpeg):
            return self._content
        with translate_decoder_errors(self.name):
            return self._content.decode(scale)
