"""A plane at its own size, and at halves of it."""

from common.preprocessing.resizing import downsample
from common.types import Array


class Pyramid(dict[int, Array]):
    """Maps a downsample factor, which is a power of two, to that level. Levels are cached."""

    def __init__(self, plane: Array) -> None:
        super().__init__({1: plane})

    def __missing__(self, factor: int) -> Array:
        self[factor] = downsample(self[factor // 2], 2)
        return self[factor]
