"""Disk-backed storage for preprocessed training images."""

import mmap
import tempfile
from typing import NamedTuple

import numpy as np

from common.filesystem import translate_os_errors
from common.types import Array


class ArrayLocation(NamedTuple):
    offset: int
    shape: tuple[int, ...]


class ArrayCache:
    """Arrays in an unnamed temporary file, so memory use is constant and no file is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  It closes with the cache.

    def add(self, array: Array) -> ArrayLocation:
        """Store `array` as float16."""
        with translate_os_errors(tempfile.gettempdir()):
            location = ArrayLocation(self._file.tell(), array.shape)
            self._file.write(array.astype(np.float16).tobytes())
            self._file.flush()
        return location

    def get_view(self, location: ArrayLocation) -> Array:
        """Return a read-only array, whose pages stay in memory only while it is referenced."""
        mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(location.shape, np.float16, mapping, location.offset)
