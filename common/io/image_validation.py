"""Validation of input images, whether they are files or arrays."""

import math
from typing import NoReturn

import numpy as np

from common.errors import InputError
from common.geometry.coordinates import MAX_SIDE
from common.types import Array

MAX_MEGAPIXELS = 100  # several times any fundus camera's sensor
MIN_SIDE = 32  # px: one cell of the networks' coarsest field
MAX_CHANNELS = 4  # grey, grey and alpha, RGB, RGBA
MAX_VALUES = MAX_CHANNELS * MAX_MEGAPIXELS * 10**6  # bounds an image with more channels
DECODER_BYTES_PER_PIXEL = 9  # RGB, and the 16-bit coefficients of a progressive JPEG
SIZE_LIMIT_MESSAGE = f"over the limit of {MAX_MEGAPIXELS} megapixels; scale it down"


def validate_size(name: str, width: int, height: int) -> None:
    """Check the size limits. Decoders call this with header values, before decoding pixels."""
    message_prefix = f"{name}: {width}x{height} px is"
    if width * height > MAX_MEGAPIXELS * 10**6:
        raise InputError(f"{message_prefix} {SIZE_LIMIT_MESSAGE}")
    if max(width, height) > MAX_SIDE:
        raise InputError(f"{message_prefix} over the limit of {MAX_SIDE} px a side; scale it down")
    if min(width, height) < MIN_SIDE:
        raise InputError(f"{message_prefix} too small; each side needs at least {MIN_SIDE} px")


def validate_single_frame(name: str, count: int, unit: str) -> None:
    if count > 1:
        raise InputError(f"{name}: it holds {count} {unit}; save the one to use as its own file")


def raise_decoding_failure(shape: tuple[int, ...]) -> NoReturn:
    """Raise the cause of a failure in OpenCV, which returns None for damage and for low memory.

    Allocating what a decoder needs for an image of `shape` distinguishes the two.
    """
    np.empty((*shape, DECODER_BYTES_PER_PIXEL), np.uint8)
    raise ValueError("OpenCV returned no image")


def validate_layout(name: str, shape: tuple[int, ...], *, any_channels: bool = False) -> None:
    expected = "expected (height, width) or (height, width, channels)"
    if len(shape) not in (2, 3):
        raise InputError(f"{name}: {expected}, got shape {shape}")
    if len(shape) == 3 and not 0 < shape[2] <= MAX_CHANNELS:
        if shape[0] <= MAX_CHANNELS < shape[2]:
            raise InputError(
                f"{name}: shape {shape} has its channels first; {expected}, "
                "which np.moveaxis(image, 0, -1) gives"
            )
        if not (any_channels and shape[2]):
            raise InputError(f"{name}: expected 1 to {MAX_CHANNELS} channels, got shape {shape}")
    validate_size(name, shape[1], shape[0])
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{name}: shape {shape} is over the limit of {MAX_VALUES:,} values; split its channels"
        )


def validate_pixels(name: str, pixels: Array, *, for_matching: bool = True) -> None:
    """Check the layout and dtype. Only matching needs finite values and `MAX_CHANNELS` at most."""
    validate_layout(name, pixels.shape, any_channels=not for_matching)
    if pixels.dtype.kind not in "buif" or pixels.itemsize > 8:
        raise InputError(f"{name}: expected integers or floats, got the type {pixels.dtype}")
    if for_matching and pixels.dtype.kind == "f":
        # `min` and `max` propagate NaN, and allocate no second array.
        max_magnitude = np.abs([float(pixels.min()), float(pixels.max())]).max()
        if max_magnitude > np.finfo(np.float32).max or np.isnan(max_magnitude):
            cause = "NaN" if np.isnan(max_magnitude) else "infinite values"
            raise InputError(f"{name}: it holds {cause}; replace them, for example with 0")
