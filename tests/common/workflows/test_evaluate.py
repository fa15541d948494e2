import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import sdrn
from common.preprocessing.image import load_preprocessed_image
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN


@pytest.fixture
def saved_figures(monkeypatch):
    """Return a list that receives each Matplotlib figure as it is saved."""
    figures, save_figure = [], Figure.savefig

    def record_and_save(figure, *args, **kwargs):
        figures.append(figure)
        save_figure(figure, *args, **kwargs)

    monkeypatch.setattr(Figure, "savefig", record_and_save)
    return figures


@pytest.fixture
def expected_dice(package, known_pair):
    """The true transform's Dice. The global alignment alone is three times the tolerance below."""
    method = {"sdrn": SDRN, "fundusnet": FUNDUSNET}[package.__name__]
    images = map(load_preprocessed_image, known_pair[:2])
    dice = method.compute_metrics(*images, known_pair[2])["dice"]
    assert dice == pytest.approx(0.799, abs=1e-3) if method is SDRN else dice > 0.81
    return pytest.approx(dice, abs=0.004)


def test_summary_and_plot_match_analytic_values(
    cli, expected_dice, pair_files, landmarks, tmp_path, saved_figures
):
    fixed, moving, other = pair_files
    np.savetxt(tmp_path / "true.txt", landmarks)
    np.savetxt(tmp_path / "off.txt", landmarks + (6.3, 8.4, 0, 0))  # 10.5 px
    (tmp_path / "pairs.csv").write_text(
        "pair,category,fixed,moving,points\n"
        f"right,S,{fixed},{moving},true.txt\n"
        f"off,S,{fixed},{moving},off.txt\n"
        f"=other,A,{fixed},{other},true.txt\n"
    )
    result = cli("evaluate", tmp_path / "pairs.csv", "-o", tmp_path / "out")
    assert result.exit_code == 3
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["all"]["pairs"], summary["all"]["refused"]) == (3, 1)
    assert summary["all"]["auc"] == pytest.approx((25 + 15 + 0) / 75)
    assert summary["S"]["mean_error_px"] == pytest.approx(10.5 / 2, abs=0.2)
    assert summary["S"]["dice"] == expected_dice
    assert summary["S"]["dice_before"] < 0.3
    assert summary["S"]["folded"] == 0
    assert summary["A"]["auc"] == 0 and summary["A"]["mean_error_px"] is None
    with (tmp_path / "out/pairs.csv").open() as file:
        rows = [(row["pair"], row["status"]) for row in csv.DictReader(file)]
    assert rows == [("right", "registered"), ("off", "registered"), ("'=other", "refused")]

    # The errors are about 0 px, about 10.5 px, and infinite for the refused pair.
    thresholds = [0, 1, 10, 11, 25]
    expected_curves = {
        "all (3 pairs)": [0, 1 / 3, 1 / 3, 2 / 3, 2 / 3],
        "S (2 pairs)": [0, 1 / 2, 1 / 2, 1, 1],
        "A (1 pairs)": [0, 0, 0, 0, 0],
    }
    (figure,) = saved_figures
    (axes,) = figure.axes
    assert [line.get_label() for line in axes.lines] == list(expected_curves)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == list(expected_curves)
    for line, expected in zip(axes.lines, expected_curves.values(), strict=True):
        np.testing.assert_allclose(np.interp(thresholds, *line.get_data()), expected)
    # The file has each curve's color at 22 px. The curve of A is on the axis line, so is skipped.
    image = cv2.imread(tmp_path / "out/success.png", cv2.IMREAD_COLOR_RGB)
    for line, fraction in zip(axes.lines[:2], (2 / 3, 1), strict=True):
        x, y = axes.transData.transform((22, fraction))
        pixel = image[int(len(image) - y), int(x)]
        np.testing.assert_allclose(pixel / 255, to_rgb(line.get_color()), atol=0.1)


def test_missing_image_fails_only_its_row_and_landmarks_are_optional(
    cli, expected_dice, pair_files, tmp_path
):
    fixed, moving, _ = pair_files
    (tmp_path / "table.csv").write_text(f"fixed,moving\n{fixed},gone.png\n{fixed},{moving}\n")
    result = cli("evaluate", tmp_path / "table.csv", "-o", tmp_path)
    assert result.exit_code == 1 and "gone.png" in result.stderr
    summary = json.loads((tmp_path / "summary.json").read_text())["all"]
    assert (summary["errors"], summary["auc"]) == (1, None) and summary["dice"] == expected_dice


def test_fire_layout_is_read_without_its_invalid_landmark(pair_files, landmarks, tmp_path, caplog):
    for directory_name in ("Images", "Ground Truth"):
        (tmp_path / directory_name).mkdir()
    for image_number in (1, 2):
        shutil.copy(pair_files[image_number - 1], tmp_path / f"Images/P37_{image_number}.jpg")
    points = landmarks[:10].copy()
    points[5, 0] += 176
    np.savetxt(tmp_path / "Ground Truth/control_points_P37_1_2.txt", points)
    assert sdrn.evaluate(tmp_path)["P"]["mean_error_px"] < 0.5
    assert "row 6" in caplog.text
