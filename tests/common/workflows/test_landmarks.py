"""Registration from clicked points, in `register`, `batch` and `series`."""

import json

import cv2
import numpy as np
import pytest

import sdrn
from common.geometry.field_of_view import FieldOfView
from common.geometry.landmark_fit import LandmarkFit
from common.io.encoding import write_image
from tests.support.fake_models import predict_zero_field

CLICKED_INDICES = [0, 4, 19, 22]  # of the 5 x 5 `landmarks`, far apart


@pytest.fixture(scope="module")
def clicks(landmarks):
    """Four points whose moving ends are each 1.2 px off, which is 5 px at FIRE's size."""
    errors = 1.2 * np.array([[1, 0], [0, 1], [-1, 0], [0.6, -0.8]])
    return landmarks[CLICKED_INDICES] + np.pad(errors, [(0, 0), (2, 0)])


@pytest.fixture(scope="module")
def blurred(known_pair):
    return cv2.GaussianBlur(known_pair[1], None, 15)


def write_landmarks(path, points):
    np.savetxt(path, points, "%.2f", ",", header="x1,y1,x2,y2", comments="")
    return path


def compute_errors(transform, landmarks):
    return np.linalg.norm(transform.map_points(landmarks[:, 2:]) - landmarks[:, :2], axis=1)


def test_confirmed_clicks_give_the_automatic_result(known_pair, clicks, landmarks):
    result = sdrn.register(*known_pair[:2], landmarks=clicks)
    assert (result.quality["initialization"], result.quality["verified"]) == ("landmarks", True)
    automatic = sdrn.register(*known_pair[:2])
    errors = [compute_errors(r.transform, landmarks).mean() for r in (result, automatic)]
    assert errors[0] == pytest.approx(errors[1], abs=0.1)


def test_unconfirmed_fit_is_marked_in_every_output(
    cli, pair_files, blurred, clicks, landmarks, tmp_path
):
    write_image(tmp_path / "blurred.png", blurred)
    images, output = (pair_files[0], tmp_path / "blurred.png"), tmp_path / "out"
    path = write_landmarks(tmp_path / "clicks.csv", clicks)
    result = cli("register", *images, "--landmarks", path, "-o", output)
    assert (result.exit_code, result.stdout.split()[0]) == (0, "unverified")
    record = json.loads((output / "result.json").read_text())
    assert (record["status"], record["verified"]) == ("unverified", False)
    transform = sdrn.Transform.load(output / "transform.npz")
    assert not transform.inverse().then(transform).verified
    assert compute_errors(transform, landmarks).mean() < 4
    applied = cli("apply", output / "transform.npz", images[1], "-o", tmp_path / "moved.png")
    assert "unverified" in applied.stderr


def test_estimate_grows_away_from_the_clicks(retina, clicks):
    result = sdrn.register(retina, np.full_like(retina, 90), landmarks=clicks[:3])
    assert not result.quality["verified"]
    assert compute_errors(result.transform, clicks[:3]).max() < 0.01  # Three points fit exactly.
    assert 1 < result.error[200, 520] < result.error[600, 200] / 2


def test_six_points_fit_curvature_and_five_do_not():
    frame = FieldOfView.from_shape((1000, 1000))
    points = np.array([[50, 50], [950, 60], [60, 940], [930, 950], [500, 500], [500, 40]], float)

    def bend(positions):
        return positions + 400 + 1e-4 * (positions - 500) ** 2

    rows = np.hstack([points, bend(points)])
    terms = np.column_stack([np.ones(5), points[:5]])
    affine = terms @ np.linalg.lstsq(terms, rows[:5, 2:])[0]
    np.testing.assert_allclose(LandmarkFit(rows[:5], frame, frame)(points[:5]), affine, atol=1e-3)
    assert np.abs(affine - rows[:5, 2:]).max() > 10
    np.testing.assert_allclose(LandmarkFit(rows, frame, frame)(points), rows[:, 2:], atol=2)


def shift_row(points, index, offset):
    shifted = points.copy()
    shifted[index, 2:] += offset
    return shifted


@pytest.mark.parametrize(
    ("select", "message"),
    [
        (lambda p, c: c[:2], "rows 1, 2: expected 3 to 200 landmarks"),
        (lambda p, c: p[:4], "rows 1, 2, 3, 4: .* collinear"),
        (lambda p, c: c[[0, 1, 1]], "rows 1, 2, 3: .* collinear"),
        (lambda p, c: shift_row(c, 2, (900, 0)), "row 3: .* outside the moving image"),
        (lambda p, c: shift_row(c, 1, (np.nan, 0)), "row 2: a coordinate is missing"),
        (lambda p, c: c * [1, 1, -1, 1] + [0, 0, 719, 0], "rows 1, 2, 3, 4: .* mirrored"),
        (lambda p, c: shift_row(c, 1, (-70, 30)), "row 2: the other points contradict"),
        (lambda p, c: shift_row(p[::3], 5, (0, 40)), "row 6: the other points contradict"),
        (lambda p, c: c[:, :2], r"got shape \(4, 2\)"),
    ],
)
def test_invalid_points_name_their_rows(retina, blurred, landmarks, clicks, select, message):
    with pytest.raises(sdrn.InputError, match=message):
        sdrn.register(retina, blurred, landmarks=select(landmarks, clicks))


def test_point_that_the_vessels_contradict_is_named_by_its_line(known_pair, clicks, tmp_path):
    path = write_landmarks(tmp_path / "clicks.csv", shift_row(clicks[:3], 1, (-60, 40)))
    with pytest.raises(sdrn.InputError, match="clicks.csv, row 3: the vessels contradict"):
        sdrn.register(*known_pair[:2], landmarks=path)


def test_clicks_cannot_force_another_eye(pair_files, clicks):
    with pytest.raises(sdrn.InputError, match="vessels contradict .* different eyes"):
        sdrn.register(pair_files[0], pair_files[2], landmarks=clicks)


@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("batch", "fixed,moving,Landmarks\na.png,b.png,{}\n"),
        ("series", "eye,image,date,Landmarks\nx,a.png,2020-01-01,\nx,b.png,2021-01-01,{}\n"),
    ],
)
def test_landmarks_column_rescues_a_refused_row(retina, blurred, clicks, tmp_path, command, table):
    write_image(tmp_path / "a.png", retina)
    write_image(tmp_path / "b.png", blurred)

    def run(cell, points):
        write_landmarks(tmp_path / "clicks.csv", points)
        (tmp_path / "table.csv").write_text(table.format(cell))
        job = getattr(sdrn, command)
        return job(tmp_path / "table.csv", tmp_path / "out", model=predict_zero_field)[-1]

    assert run("", clicks)["status"] == "refused"
    assert run("clicks.csv", clicks)["status"] == "unverified"
    row = run("clicks.csv", clicks[:2])
    assert row["status"] == "error"
    assert row["reason"].startswith("clicks.csv, rows 2, 3: ")
    assert (tmp_path / "out" / row["folder"] / "transform.npz").exists()
