"""The `.npz` file of a transform. `docs/formats.md` describes it."""

import io
import operator
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from common.errors import InputError
from common.filesystem import atomic_output_file, translate_os_errors
from common.geometry.coordinates import MAX_SIDE
from common.geometry.field_of_view import FieldOfView
from common.geometry.grid import ControlPointGrid
from common.types import Array, PathLike

FORMAT_VERSION = 2
MAX_ARRAY_BYTES = 2**24  # several times the largest grid that a preset produces

TransformFields = tuple[
    FieldOfView, FieldOfView, ControlPointGrid, bool, ControlPointGrid | None, bool
]


def write_transform(
    path: PathLike,
    fixed: FieldOfView,
    moving: FieldOfView,
    grid: ControlPointGrid,
    inverted: bool,
    global_grid: ControlPointGrid | None,
    verified: bool,
) -> None:
    # An unknown value is an empty array or 0, so that a missing entry always means damage.
    entries: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "grid": grid.targets,
        "inverted": inverted,
        "verified": verified,
        "global_grid": global_grid.targets if global_grid else np.empty((0, 0, 2), np.float32),
    }
    for role, field_of_view in (("fixed", fixed), ("moving", moving)):
        mask = field_of_view.exclusion_mask
        entries |= {
            f"{role}_shape": field_of_view.shape,
            f"{role}_outline": field_of_view.outline,
            f"{role}_exclusion_mask": np.empty((0, 0), bool) if mask is None else mask,
            f"{role}_orientation": field_of_view.orientation or 0,
        }
    with atomic_output_file(path) as temporary_path, temporary_path.open("wb") as file:
        # Masks compress a hundredfold, and the grids hardly at all.
        has_mask = fixed.exclusion_mask is not None or moving.exclusion_mask is not None
        (np.savez_compressed if has_mask else np.savez)(file, **entries)


def read_transform(path: PathLike) -> TransformFields:
    with translate_os_errors(path), Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                version = operator.index(_read_array(archive, "format_version")[()])
                if version <= FORMAT_VERSION:
                    return _read_entries(archive, version)
        except Exception as error:  # zipfile and NumPy raise many types on corrupt data.
            raise InputError(f"{path}: not a transform file, or a damaged one") from error
    raise InputError(
        f"{path}: a transform in format {version}, newer than this release's "
        f"{FORMAT_VERSION}; upgrade to open it"
    )


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Read a whole entry, since its checksum is verified only at its end. Never unpickle."""
    with archive.open(f"{name}.npy") as entry:
        data = entry.read(MAX_ARRAY_BYTES + 1)
    if len(data) > MAX_ARRAY_BYTES:
        raise ValueError(f"{name} exceeds {MAX_ARRAY_BYTES} bytes")
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def _read_entries(archive: zipfile.ZipFile, version: int) -> TransformFields:
    fixed, moving = (_read_field_of_view(archive, role, version) for role in ("fixed", "moving"))
    inverted = bool(_read_array(archive, "inverted"))
    shape = (moving if inverted else fixed).shape
    grid = ControlPointGrid(shape, _validate_points(_read_array(archive, "grid"), dimensions=3))
    global_grid = None
    if version >= 2 and (targets := _read_array(archive, "global_grid")).size:
        global_grid = ControlPointGrid(shape, _validate_points(targets, dimensions=3))
    verified = version < 2 or bool(_read_array(archive, "verified"))
    return fixed, moving, grid, inverted, global_grid, verified


def _read_field_of_view(archive: zipfile.ZipFile, role: str, version: int) -> FieldOfView:
    height, width = map(operator.index, _read_array(archive, f"{role}_shape"))
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ValueError(f"{role}_shape must be from 1 to {MAX_SIDE}, got {(height, width)}")
    outline = _validate_points(_read_array(archive, f"{role}_outline"), dimensions=2)
    if version < 2:
        return FieldOfView((height, width), outline)
    mask = _read_array(archive, f"{role}_exclusion_mask")
    orientation = operator.index(_read_array(archive, f"{role}_orientation")[()])
    if mask.dtype != bool or mask.ndim != 2 or not 0 <= orientation <= 8:
        raise ValueError(f"invalid {role}_exclusion_mask or {role}_orientation={orientation}")
    return FieldOfView((height, width), outline, mask if mask.size else None, orientation or None)


def _validate_points(array: Array, *, dimensions: int) -> Array:
    has_valid_shape = (
        array.ndim == dimensions and array.shape[-1] == 2 and min(array.shape[:-1]) >= 3
    )
    if not (has_valid_shape and array.dtype.kind == "f" and np.isfinite(array).all()):
        raise ValueError(
            f"expected finite float points, got shape {array.shape}, dtype {array.dtype}"
        )
    return array
