import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import sdrn
from common.datasets.pairs import Pair
from common.datasets.seen_pairs import find_seen_pairs
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from common.models.run_directory import Run
from sdrn.method import SDRN


@pytest.fixture
def image_files(tmp_path):
    """Return six small images of one size, and a list with the first one's fingerprint."""
    paths = [tmp_path / f"{index}.png" for index in range(6)]
    for seed, path in enumerate(paths):
        write_image(path, np.random.default_rng(seed).integers(256, size=(96, 96, 3), dtype="u1"))
    return paths, [SourceImage(paths[0]).fingerprint]


def test_training_image_is_detected_as_fixed_or_moving(image_files):
    (training_image, a, b, c, d, _), fingerprints = image_files
    assert find_seen_pairs([Pair("1", training_image, a), Pair("2", c, d)], fingerprints) == [
        True,
        False,
    ]
    assert find_seen_pairs([Pair("1", b, training_image), Pair("2", c, d)], fingerprints) == [
        True,
        False,
    ]


def test_training_image_is_detected_under_other_name_and_format(image_files, tmp_path):
    (training_image, a, *_), fingerprints = image_files
    write_image(tmp_path / "copy.tif", SourceImage(training_image).pixels)
    assert find_seen_pairs([Pair("1", tmp_path / "copy.tif", a)], fingerprints) == [True]


def test_seen_flag_propagates_through_eyes_and_shared_images(image_files):
    (training_image, a, b, c, d, e), fingerprints = image_files
    pairs = [Pair("1", training_image, a), Pair("2", a, b, eye="left"), Pair("3", c, d, eye="left")]
    assert find_seen_pairs([*pairs, Pair("4", e, e, eye="right")], fingerprints) == [
        True,
        True,
        True,
        False,
    ]


def test_unreadable_file_is_not_seen(image_files, tmp_path):
    (_, a, *_), fingerprints = image_files
    assert find_seen_pairs(
        [Pair("1", tmp_path / "absent.png", a), Pair("2", a, None)], fingerprints
    ) == [
        False,
        False,
    ]


@pytest.mark.parametrize("include_seen", [False, True])
def test_evaluate_marks_seen_pairs_and_counts_them_only_if_asked(
    pair_files, tmp_path, caplog, include_seen
):
    fixed, moving, other = pair_files
    pretrained_run = Run.open_pretrained(SDRN, "default")
    shutil.copytree(pretrained_run.directory, tmp_path / "run")
    replace(
        pretrained_run,
        directory=tmp_path / "run",
        image_fingerprints=[SourceImage(moving).fingerprint],
    ).save()
    table = tmp_path / "pairs.csv"
    table.write_text(f"category,fixed,moving\nold,{fixed},{moving}\nnew,{other},{other}\n")

    output_directory = tmp_path / "out"
    summary = sdrn.evaluate(
        table, output_directory, model=tmp_path / "run", include_seen=include_seen
    )

    assert "1 of 2 pairs show an eye that the weights trained on" in caplog.text
    assert summary == json.loads((output_directory / "summary.json").read_text())
    assert [group["seen"] for group in summary.values()] == [1, 1, 0]
    assert [group["pairs"] for group in summary.values()] == [1 + include_seen, include_seen, 1]
    with (output_directory / "pairs.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["seen"].lower() for row in rows] == ["true", "false"]
    counted = [float(row["dice"]) for row in rows[not include_seen :]]
    assert summary["all"]["dice"] == pytest.approx(np.mean(counted), abs=1e-5)
