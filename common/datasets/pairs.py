"""Reading image pairs from a table or from the FIRE dataset's directory."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from common.datasets.grouping import find_connected_components
from common.errors import InputError
from common.filesystem import compute_file_hash
from common.io.tables import read_table
from common.types import PathLike

IMAGE_COLUMNS = ("fixed", "moving")
FIRE_FIRST_IMAGE = re.compile(r"([SPA]\d\d)_1\.jpg")
# FIRE has no eye identifiers. Pairs that share an image are of the same eye, and so are these.
FIRE_SAME_EYE = {"P33": "P06"}


@dataclass(frozen=True)
class Pair:
    """One image pair. `fixed` and `moving` are None where the table's cell is empty."""

    name: str
    fixed: Path | None
    moving: Path | None
    category: str = ""
    eye: str = ""
    points: Path | None = None
    location: str = ""  # the table and the row, for messages
    is_named: bool = True  # false if `name` is only the row's number
    # The row's text by column, without `pair`. The image paths come first, as they were spelt.
    cells: Mapping[str, str] = field(default_factory=dict, compare=False)
    landmarks: Path | None = None  # clicked points, which guide the registration, unlike `points`
    table_line: int | None = field(default=None, compare=False)

    def get_image_paths(self) -> tuple[Path, Path]:
        if self.fixed is None or self.moving is None:
            role = "moving" if self.fixed else "fixed"
            raise InputError(f"{self.location}: the {role} image is missing")
        return self.fixed, self.moving


def read_pairs(data: PathLike, *, required: Sequence[str] = IMAGE_COLUMNS) -> list[Pair]:
    path = Path(data)
    if path.is_dir():
        pairs = list_fire_pairs(path)
        if not pairs:
            raise InputError(
                f"{path}: expected a table of pairs, "
                "or FIRE's directory with Images and Ground Truth"
            )
        return pairs
    table = read_table(path, required)
    if not table.rows:
        raise InputError(f"{path}: the table has no rows")
    text = {name: table.get_column(name) for name in ("pair", "category", "eye", *IMAGE_COLUMNS)}
    paths = {name: table.parse_paths(name) for name in (*IMAGE_COLUMNS, "points")}
    landmark_paths = table.parse_optional_paths("landmarks")
    other_cells = table.get_other_cells(("pair", *IMAGE_COLUMNS))
    return [
        Pair(
            name=text["pair"][index] or str(index + 1),
            fixed=paths["fixed"][index],
            moving=paths["moving"][index],
            category=text["category"][index],
            eye=text["eye"][index],
            points=paths["points"][index],
            location=f"{path}, row {row.line}",
            is_named=bool(text["pair"][index]),
            cells={name: text[name][index] for name in IMAGE_COLUMNS} | other_cells[index],
            landmarks=landmark_paths[index],
            table_line=row.line,
        )
        for index, row in enumerate(table.rows)
    ]


def list_fire_pairs(directory: Path) -> list[Pair]:
    """List the pairs of the FIRE dataset. The list is empty if `directory` doesn't hold it."""
    if (directory / "FIRE").is_dir() and not (directory / "Images").is_dir():
        directory /= "FIRE"
    pairs = []
    for fixed_path in sorted(directory.glob("Images/*_1.jpg")):
        if regex_match := FIRE_FIRST_IMAGE.fullmatch(fixed_path.name):
            name = regex_match[1]
            points = directory / "Ground Truth" / f"control_points_{name}_1_2.txt"
            moving_path = fixed_path.with_name(f"{name}_2.jpg")
            cells = {"fixed": f"Images/{fixed_path.name}", "moving": f"Images/{moving_path.name}"}
            pairs.append(
                Pair(
                    name, fixed_path, moving_path, name[0], "", points, str(directory), cells=cells
                )
            )
    keys_by_pair = [
        {
            pair.name,
            FIRE_SAME_EYE.get(pair.name, pair.name),
            *map(compute_file_hash, pair.get_image_paths()),
        }
        for pair in pairs
    ]
    component_indices = find_connected_components(keys_by_pair)
    return [
        replace(pair, eye=pairs[index].name)
        for pair, index in zip(pairs, component_indices, strict=True)
    ]
