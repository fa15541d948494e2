"""Resampling images of any dtype and channel count at given positions."""

from collections.abc import Callable

import cv2
import numpy as np

from common.types import Array

OPENCV_TYPES = (np.uint8, np.uint16, np.int16, np.float32)
OPENCV_CHANNELS = 4
MAX_PADDED_BYTES = 2**26  # of an RGB image that is copied with a fourth channel: bounds the memory

Sampler = Callable[[Array], Array]  # from float32 `(h, w, 2)` positions to `(h, w, channels)`


def make_nearest_sampler(image: Array) -> Sampler:
    """Return a nearest-neighbor sampler that copies values of any dtype bit for bit."""
    planes = np.ascontiguousarray(np.atleast_3d(image)).view(np.uint8)
    channel_groups = _split_channel_groups(planes, OPENCV_CHANNELS)
    return lambda positions: _merge_channel_groups(
        [cv2.remap(group, positions, None, cv2.INTER_NEAREST) for group in channel_groups]
    ).view(image.dtype)


def make_bilinear_sampler(image: Array) -> Sampler:
    """Return a bilinear sampler whose outermost pixels extend to the image boundary, as in ITK."""
    is_opencv_dtype = image.dtype in OPENCV_TYPES
    planes = np.atleast_3d(image if is_opencv_dtype else image.astype(np.float32))
    # OpenCV interpolates exactly only for 1, 3 or 4 channels, and bytes twice as fast for 4.
    is_padded = (
        planes.shape[2] == 3 and planes.dtype == np.uint8 and planes.size <= MAX_PADDED_BYTES
    )
    planes = cv2.cvtColor(planes, cv2.COLOR_RGB2RGBA) if is_padded else planes
    group_size = planes.shape[2] if planes.shape[2] in (3, OPENCV_CHANNELS) else 1
    channel_groups = _split_channel_groups(planes, group_size)
    upper_bound = (image.shape[1] - 0.5, image.shape[0] - 0.5)

    def sample(positions: Array) -> Array:
        groups = [
            cv2.remap(group, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for group in channel_groups
        ]
        if is_padded:
            groups = [cv2.cvtColor(groups[0], cv2.COLOR_RGBA2RGB)]
        inside = cv2.inRange(positions, (-0.5, -0.5), upper_bound)
        moved = _merge_channel_groups([cv2.copyTo(group, inside) for group in groups])
        if is_opencv_dtype or image.dtype.kind not in "iu":
            return moved
        # float32 rounds the largest values of a wide integer dtype up, which would overflow.
        max_value = np.nextafter(np.iinfo(image.dtype).max + 1.0, 0)
        return np.minimum(np.rint(moved), max_value, dtype=float)

    return sample


def _split_channel_groups(planes: Array, group_size: int) -> list[Array]:
    return [
        np.ascontiguousarray(planes[..., start : start + group_size])
        for start in range(0, planes.shape[2], group_size)
    ]


def _merge_channel_groups(groups: list[Array]) -> Array:
    return np.atleast_3d(groups[0]) if len(groups) == 1 else np.dstack(groups)
