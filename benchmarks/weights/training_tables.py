"""Write the tables from which the pretrained weights are trained.

Usage: python -m benchmarks.weights.training_tables DATA OUT

DATA holds `ridb/` (IM00000<number>_<person>.JPG), `idrid/` and `fire/pairs.csv`.
"""

import itertools
import sys
from pathlib import Path

from common.datasets.pairs import Pair, read_pairs
from common.io.tables import write_table

RIDB_TRAINING_PEOPLE = range(1, 9)  # the other four are kept for choosing settings
RIDB_IMAGE_NUMBERS = range(1, 6)
# The `paper` presets train on the S and A pairs of these five eyes, and are tested on the others.
FIRE_TRAINING_PAIRS = ("A02", "S07", "S43", "S46", "S69")


def list_ridb_pairs(data_directory: Path, people: range) -> list[Pair]:
    return [
        Pair(
            f"{person}-{a}-{b}",
            *(data_directory / f"ridb/IM00000{n}_{person}.JPG" for n in (a, b)),
            eye=f"ridb{person}",
        )
        for person in people
        for a, b in itertools.combinations(RIDB_IMAGE_NUMBERS, 2)
    ]


def split_fire_pairs(pairs: list[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Return the training pairs, and the pairs of all other eyes."""
    eyes = {pair.eye for pair in pairs if pair.name in FIRE_TRAINING_PAIRS}
    training = [pair for pair in pairs if pair.eye in eyes and pair.category != "P"]
    return training, [pair for pair in pairs if pair.eye not in eyes]


def write_pairs(path: Path, pairs: list[Pair]) -> None:
    """Write a table of `pairs` without their landmarks, which training must not see."""
    rows = [(p.name, p.eye, p.fixed.resolve(), p.moving and p.moving.resolve()) for p in pairs]
    write_table(path, ("pair", "eye", "fixed", "moving"), rows)


def write_fire_tables(output_directory: Path, training: list[Pair]) -> None:
    """Write SDRN's table, of categories S and A, and FundusNet's, of S only."""
    output_directory.mkdir(parents=True, exist_ok=True)
    write_pairs(output_directory / "fire-sa.csv", training)
    write_pairs(
        output_directory / "fire-s.csv", [pair for pair in training if pair.category == "S"]
    )


def write_extra_tables(output_directory: Path, data_directory: Path) -> None:
    """Write RIDB's pairs, and IDRiD as pairs of different eyes, which differ as P's pairs do."""
    write_pairs(
        output_directory / "ridb.csv", list_ridb_pairs(data_directory, RIDB_TRAINING_PEOPLE)
    )
    paths = sorted((data_directory / "idrid").glob("*.jpg"))
    path_pairs = zip(paths[::2], paths[1::2], strict=False)
    write_pairs(
        output_directory / "unrelated.csv", [Pair(a.stem, a, b, eye=a.stem) for a, b in path_pairs]
    )


def main(data_directory: Path, output_directory: Path) -> None:
    training, _ = split_fire_pairs(read_pairs(data_directory / "fire/pairs.csv"))
    write_fire_tables(output_directory, training)
    write_extra_tables(output_directory, data_directory)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
