import shutil

import numpy as np
import pytest
from PIL import Image, ImageSequence

import sdrn
from common.io.encoding import write_image
from common.jobs.registered_visits import read_comparable_visits
from tests.support.fake_models import predict_zero_field


@pytest.fixture(scope="module")
def study(retina, tmp_path_factory):
    """The eye `A` has a later visit that is shifted and darker, with a new spot at 400, 300."""
    directory = tmp_path_factory.mktemp("study")
    later = retina * np.array([0.5, 0.6, 0.4])
    later[295:305, 395:405] /= 4
    write_image(directory / "first.png", retina)
    write_image(directory / "later.png", np.roll(later, (9, -14), (0, 1)).astype(np.uint8))
    (directory / "visits.csv").write_text(
        "eye,image,date,field\nA,later.png,2022-05-01,a\nA,first.png,2020-01-31,a\n"
        "A,gone.png,2021,a\nA,later.png,2023,b\nB,first.png,2020,a\n"
    )
    sdrn.series(directory / "visits.csv", directory / "out", model=predict_zero_field)
    return directory / "out"


def read_frames(path):
    with Image.open(path) as image:
        assert image.info["loop"] == 0
        return [np.asarray(frame.convert("RGB"), float) for frame in ImageSequence.Iterator(image)]


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_frames_are_aligned_matched_cropped_and_dated(study, tmp_path, suffix):
    sdrn.animate(study / "A", tmp_path / f"eye{suffix}", region=(300, 200, 240, 180))
    first, later = read_frames(tmp_path / f"eye{suffix}")
    assert first.shape == (180, 240, 3)
    assert later[100, 100, 0] < first[100, 100, 0] / 2
    assert np.abs(later - first)[120:].mean() < 3
    assert np.abs(later - first)[:20, :80].max() > 100  # The dates differ.


def test_default_crop_is_the_shared_retina(cli, study, tmp_path):
    assert cli("animate", study / "A", "-o", tmp_path / "eye.gif").exit_code == 0
    frame, _ = read_frames(tmp_path / "eye.gif")
    assert 650 < frame.shape[1] < 715
    assert not frame[-20:, :20].any()


@pytest.mark.parametrize("is_measured", [False, True])
def test_rejected_visit_is_left_out(study, tmp_path, is_measured):
    directory = shutil.copytree(study, tmp_path / "out")
    if is_measured:
        header, *rows = (directory / "results.csv").read_text().splitlines()
        rows = [row + "," + "rejected" * ("A/later," in row) for row in rows]
        (directory / "results.csv").write_text("\n".join([f"{header},measurement", *rows]))
    else:
        (directory / "review.csv").write_text("folder,verdict\nA/later,reject\n")
    visits = read_comparable_visits(directory / "A")
    assert [visit.caption for visit in visits] == ["2020-01-31", "2023-01-01"]
    (directory / "review.csv").write_text("folder,verdict\nA/later,reject\nA/later-2,reject\n")
    with pytest.raises(sdrn.InputError, match="got 1 and 2 that the review rejects"):
        sdrn.animate(directory / "A", tmp_path / "eye.gif")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("", {}, "has 2 eyes; pass the directory of one"),
        ("B", {}, "two or more registered visits, got 1"),
        ("C", {}, "expected the output of series"),
        ("A", {"region": (700, 0, 50, 50)}, "inside the reference image, which is 720x720"),
        ("A", {"region": (0, 0, 20, 20)}, "no visit shows retina"),
        ("A", {"region": "1,2"}, r"must be \(x, y, width, height\)"),
        ("A", {"output": "eye.mp4"}, "ends in .gif or .webp"),
    ],
)
def test_invalid_arguments_raise_input_error(study, tmp_path, name, options, message):
    with pytest.raises(sdrn.InputError, match=message):
        sdrn.animate(study / name, **{"output": tmp_path / "eye.gif"} | options)
    assert not list(tmp_path.iterdir())
