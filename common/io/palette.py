"""Label maps stored as palette indices, which the other decoders convert to colours."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from common.types import Array, PathLike


class Palette(NamedTuple):
    """Flat RGB values, and the transparent index or each index's opacity, in Pillow's format."""

    colors: list[int]
    transparency: int | bytes | None


def read_indexed(path: PathLike) -> tuple[Array, Palette] | None:
    """Return a valid image file's indices as displayed and its palette, or None if it has none."""
    try:
        image = Image.open(path)
    except UnidentifiedImageError:  # DICOM, and TIFF with a dtype that Pillow doesn't support
        return None
    with image:
        if image.mode != "P":
            return None
        palette = Palette(image.getpalette() or [], image.info.get("transparency"))
        return np.asarray(ImageOps.exif_transpose(image)), palette


def write_indexed(path: Path, indices: Array, palette: Palette) -> None:
    image = Image.fromarray(indices)
    image.putpalette(palette.colors)
    if palette.transparency is not None:
        image.info["transparency"] = palette.transparency
    image.save(path)
