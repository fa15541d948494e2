"""Type aliases that all packages share."""

import os
from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
PathLike = str | os.PathLike[str]
Shape = tuple[int, int]
Row = dict[str, Any]  # a row of a table, by column name
Metrics = dict[str, Any]  # entries of `result.json`: numbers, and a few strings and booleans
Box = tuple[slice, slice]  # rows, columns
