from collections import Counter

import cv2
import numpy as np
import pytest

import fundusnet
import sdrn
from common.analysis.change_map import compute_relative_change
from common.datasets.visits import read_visits
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from common.jobs import batch_job
from common.jobs.executors import WorkerCrashError
from common.preprocessing.image import load_preprocessed_image
from common.registration.registrar import Registrar
from common.report.change_map import render_change_map
from common.report.overlay import CAPTION_HEIGHT
from fundusnet.method import FUNDUSNET
from tests.support.fake_models import predict_zero_field

SHIFTS = {"first": (0, 0), "near": (12, -7), "far": (-9, 15)}  # px


def translate_image(image, shift):
    return cv2.warpAffine(image, np.column_stack([np.eye(2), shift]), image.shape[1::-1])


def read_pixels(path):
    return SourceImage(path).pixels


@pytest.fixture(scope="module")
def visits(retina, tmp_path_factory):
    """Haze hides the right of `first` and the left of `far`, so only `near` links the two."""
    directory = tmp_path_factory.mktemp("visits")
    foreground_mask = retina.max(axis=2, keepdims=True) > 30
    haze = (np.median(retina[foreground_mask[..., 0]], axis=0) * foreground_mask).astype(np.uint8)
    images = {name: retina.copy() for name in SHIFTS}
    images["first"][:, 340:] = haze[:, 340:]
    images["far"][:, :380] = haze[:, :380]
    for name, image in images.items():
        (directory / name).mkdir()
        write_image(directory / name / "eye.png", translate_image(image, SHIFTS[name]))
    return {name: directory / name / "eye.png" for name in SHIFTS}


@pytest.fixture
def read_counts(monkeypatch):
    counts = Counter()
    monkeypatch.setattr(
        Registrar,
        "load_image",
        lambda _, path: counts.update([path]) or load_preprocessed_image(path),
    )
    return counts


def test_via_visit_is_read_and_resampled_once(visits, tmp_path, read_counts):
    images = [visits["first"], visits["far"], visits["near"]]
    rows = sdrn.series(images, tmp_path, model=predict_zero_field)
    assert [row["status"] for row in rows] == ["registered"] * 3
    assert [row["via"] for row in rows] == ["", str(visits["near"]), ""]
    assert [row["folder"] for row in rows] == ["eye", "eye-2", "eye-3"]
    assert read_counts == dict.fromkeys(images, 1)

    transform = sdrn.Transform.load(tmp_path / "eye-2/transform.npz")
    points = np.array([[330, 250], [390, 470]])
    np.testing.assert_allclose(transform.map_points(points + SHIFTS["far"]), points, atol=1)
    expected = transform.warp(read_pixels(visits["far"]))
    np.testing.assert_array_equal(read_pixels(tmp_path / "eye-2/registered.png"), expected)
    np.testing.assert_array_equal(
        read_pixels(tmp_path / "eye/registered.png"), read_pixels(images[0])
    )

    overlaps = [read_pixels(tmp_path / row["folder"] / "overlap.png") for row in rows]
    np.testing.assert_array_equal(read_pixels(tmp_path / "shared.png"), np.min(overlaps, axis=0))
    assert read_pixels(tmp_path / "eye-3/change.png").shape == (720, 720, 3)

    read_counts.clear()
    assert sdrn.series(images, tmp_path, model=predict_zero_field) == rows
    assert not read_counts
    # The composed transform stays valid without its intermediate visit, until it is overwritten.
    assert sdrn.series(images[:2], tmp_path, model=predict_zero_field)[1]["via"] == "eye-3"
    rows = sdrn.series(images[:2], tmp_path, model=predict_zero_field, overwrite=True)
    assert rows[1]["status"] == "refused"
    refusal_files = {path.name for path in (tmp_path / "eye-2").iterdir()}
    assert refusal_files == {"result.json", "preview-moving.jpg"}


def test_overlays_use_package_vessel_maps_for_direct_and_via_visits(visits, tmp_path):
    paths = [visits["first"], visits["near"], visits["far"]]
    rows = fundusnet.series(paths, tmp_path, model=predict_zero_field)
    assert [row["via"] for row in rows] == ["", "", str(visits["near"])]
    vessel_maps = [FUNDUSNET.compute_vessel_image(load_preprocessed_image(path)) for path in paths]
    for row, moving_vessels in zip(rows, vessel_maps, strict=True):
        assert len(np.unique(moving_vessels)) == 3  # Outside the field, background and vessel.
        height, width = vessel_maps[0].shape
        panels = read_pixels(tmp_path / row["folder"] / "overlay.png")[CAPTION_HEIGHT:]
        assert len(panels) == height
        before, after = panels[:, :width], panels[:, width : 2 * width]
        for panel in (before, after):
            np.testing.assert_array_equal(panel[..., 1], np.rint(255 * vessel_maps[0]))
        # The magenta map is resampled, so its values are compared by their sum.
        assert before[..., 0].sum() / 255 == pytest.approx(moving_vessels.sum(), rel=0.02)


def test_table_visits_are_sorted_by_date(cli, pair_files, tmp_path):
    fixed, moving, _ = pair_files
    (tmp_path / "visits.csv").write_text(
        f"eye,image,date\n../A,{moving},01/02/2024\nB,gone.png,1 Jan 2020\n"
        f"../A,{fixed},13/01/2024\n../A,{fixed},soon\nB,{fixed},2021-01-01\n"
    )
    output_directory = tmp_path / "out"
    result = cli(
        "series", tmp_path / "visits.csv", "-o", output_directory, "--no-images", "--workers", 1
    )
    assert result.exit_code == 1
    lines = (output_directory / "results.csv").read_text().splitlines()
    assert lines[0].startswith("eye,image,date,status,reason,via,")
    assert lines[1].startswith(f"../A,{fixed},2024-01-13,registered,")
    assert lines[2].startswith(f"../A,{moving},2024-02-01,registered,")
    assert "row 5: expected a date such as 2024-01-31, got 'soon'" in lines[3]
    assert "error,gone.png: No such file" in lines[4]
    assert lines[5].startswith(f"B,{fixed},2021-01-01,registered,")
    assert {path.name for path in (output_directory / "_A/moving").iterdir()} == {
        "result.json",
        "transform.npz",
    }


def test_eye_names_ignore_whitespace_type_and_single_visits_are_logged(tmp_path, caplog):
    text = "eye,image,date\nP1 left,b,2024\nP1\u00a0left,a,2023\nP1 lfet,c,2022\n"
    (tmp_path / "visits.csv").write_text(text, encoding="utf-8")
    _, eyes = read_visits(tmp_path / "visits.csv")
    assert [[visit.image for visit in eye] for eye in eyes] == [["a", "b"], ["c"]]
    assert caplog.messages == ["Eyes with one visit only: 1, such as 'P1 lfet'."]


def test_rerun_registers_only_new_visit(pair_files, visits, tmp_path, read_counts):
    fixed, moving, _ = pair_files
    sdrn.series([fixed, moving], tmp_path, model=predict_zero_field, no_images=True)
    read_counts.clear()
    rows = sdrn.series(
        [fixed, visits["near"], moving], tmp_path, model=predict_zero_field, no_images=True
    )
    assert [row["status"] for row in rows] == ["registered"] * 3
    assert read_counts == {fixed: 1, visits["near"]: 1}


def test_worker_crash_fails_only_its_visit(pair_files, tmp_path, monkeypatch):
    class SimulatedCrash(BaseException):
        """Bypasses `except Exception` handlers, as a process crash does."""

    def load_or_crash(_, path):
        if path == pair_files[2]:
            raise SimulatedCrash
        return load_preprocessed_image(path)

    monkeypatch.setattr(Registrar, "load_image", load_or_crash)
    monkeypatch.setattr(
        batch_job, "_is_worker_crash", lambda error: isinstance(error, SimulatedCrash)
    )
    rows = sdrn.series(
        [pair_files[index] for index in (0, 2, 1)],
        tmp_path,
        model=predict_zero_field,
        no_images=True,
    )
    assert [row["reason"] for row in rows] == ["", str(WorkerCrashError()), ""]


@pytest.mark.parametrize("images", [[], ["one.png"], ["visits.csv", "one.png"]])
def test_invalid_image_list_raises_input_error(images, tmp_path):
    with pytest.raises(sdrn.InputError, match="two or more images, or one CSV table"):
        sdrn.series(images, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_change_map_shows_lesion_and_ignores_illumination(retina):
    later = retina * np.linspace(0.4, 0.8, 720)[:, None] + 10  # dimmer, shaded and hazy
    later[300:310, 450:460] *= 0.7
    overlap = load_preprocessed_image(retina).field_of_view.make_mask() > 0
    change = compute_relative_change(retina, (later * 256).astype(np.uint16), overlap, 1)
    assert change[305, 455] == pytest.approx(-0.3, abs=0.06)
    assert np.nanpercentile(np.abs(change), 99) < 0.03
    change_image = render_change_map(change, overlap.shape)
    assert change_image[305, 455, 2] > change_image[305, 455, 0] + 100
    assert change_image[500, 400].min() > 220
    assert change_image[0, 0].tolist() == [0, 0, 0]


def test_large_change_map_preserves_lesion_position(retina):
    first = cv2.resize(retina, (2203, 2161))
    later = first.copy()
    later[900:930, 1500:1530] //= 2
    preprocessed = load_preprocessed_image(first)
    overlap = preprocessed.field_of_view.make_mask() > 0
    change_image = render_change_map(
        compute_relative_change(first, later, overlap, preprocessed.scale), overlap.shape
    )
    darker = np.argwhere((change_image[..., 0] < 60) & (change_image[..., 2] > 180))
    np.testing.assert_allclose(darker.mean(axis=0), (914.5, 1514.5), atol=1)
    assert change_image.shape == first.shape


def test_other_file_with_same_stem_does_not_replace_result(pair_files, visits, tmp_path):
    sdrn.series([pair_files[0], visits["near"]], tmp_path, model=predict_zero_field, no_images=True)
    with pytest.raises(sdrn.InputError, match="already exists"):
        sdrn.series(
            [pair_files[0], visits["far"]], tmp_path, model=predict_zero_field, no_images=True
        )


@pytest.mark.parametrize("job", ["batch", "series"])
def test_results_are_kept_while_inputs_are_inaccessible(job, pair_files, tmp_path):
    drive, table, output_directory = tmp_path / "drive", tmp_path / "table.csv", tmp_path / "out"
    drive.symlink_to(pair_files[0].parent)
    table.write_text(
        {
            "batch": "fixed,moving\ndrive/fixed.png,drive/moving.png\n",
            "series": "eye,image,date\nA,drive/fixed.png,2020\nA,drive/moving.png,2021\n",
        }[job]
    )

    def run_job():
        statuses = {
            row["status"]
            for row in getattr(sdrn, job)(table, output_directory, model=predict_zero_field)
        }
        return statuses, {
            path: path.stat().st_mtime_ns
            for path in output_directory.glob("*/**/*.*")
            if path.name != "error.json"
        }

    first = run_job()
    drive.rename(tmp_path / "elsewhere")
    assert run_job() == ({"error"}, first[1])
    (tmp_path / "elsewhere").rename(drive)
    assert run_job() == first
