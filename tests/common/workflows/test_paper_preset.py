"""The `paper` presets have no global alignment, so `register` validates their networks' fields."""

import json

import numpy as np
import pytest

import sdrn
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from common.registration import registrar

SHIFT = 24  # px, by which the moving image's content lies further right


def make_translation_network(width_fraction):
    """Return a network that predicts a constant shift of `width_fraction` of the image's width."""

    def predict_field(inputs):
        _, height, width, _ = inputs["fixed"].shape
        return {"field": np.broadcast_to([width_fraction * width, 0], (1, height, width, 2))}

    return predict_field


def predict_folded_field(inputs):
    """Return the true shift, except in one small square that is mirrored."""
    field = make_translation_network(SHIFT / 720)(inputs)["field"].copy()
    field[0, 100:108, 100:108, 0] -= 2 * (np.arange(8) - 3.5)
    return {"field": field}


@pytest.fixture(scope="module")
def shifted(retina):
    return np.roll(retina, SHIFT, axis=1)


def test_correct_field_is_accepted(package, retina, shifted, tmp_path):
    network = make_translation_network(SHIFT / 720)
    result = package.register(retina, shifted, tmp_path, preset="paper", model=network)
    assert result.transform.map_points([[300 + SHIFT, 200]])[0] == pytest.approx(
        [300, 200], abs=0.1
    )
    assert result.quality["distance_from_global_px"] < 1
    assert (tmp_path / "transform.npz").stat().st_size < 1e6


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (predict_folded_field, "folds"),
        (make_translation_network(0), "contradicts the global alignment"),
    ],
)
def test_incorrect_field_is_rejected(package, retina, shifted, tmp_path, network, cause):
    with pytest.raises(package.RegistrationError, match=f"{cause}.*--force"):
        package.register(retina, shifted, tmp_path, preset="paper", model=network)
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


def test_force_writes_only_image_and_reports_rejection(cli, pair_files, tmp_path, monkeypatch):
    monkeypatch.setattr(
        registrar, "load_litert_model", lambda run: make_translation_network(SHIFT / 720)
    )
    fixed, _, other_eye = pair_files
    arguments = ("register", fixed, other_eye, "-o", tmp_path, "--preset", "paper", "--overwrite")

    assert cli(*arguments, "--force").exit_code == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["registered.png", "result.json"]
    record = json.loads((tmp_path / "result.json").read_text())
    assert (record["status"], record["forced"]) == ("refused", True)
    moved, source = (SourceImage(path).pixels for path in (tmp_path / "registered.png", other_eye))
    assert np.abs(moved[:, :-SHIFT] - source[:, SHIFT:].astype(int)).max() <= 1

    outcome = cli(*arguments)
    assert outcome.exit_code == 3
    assert "--force" in outcome.output
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


@pytest.mark.parametrize("options", [["--force"], ["--preset", "paper", "--global-only"]])
def test_option_of_other_preset_is_error(cli, pair_files, tmp_path, options):
    outcome = cli("register", *pair_files[:2], "-o", tmp_path / "out", *options)
    assert outcome.exit_code == 1
    assert "paper preset" in outcome.output
    assert not (tmp_path / "out").exists()


def test_evaluate_scores_folded_field_from_fixed_to_moving(retina, shifted, tmp_path):
    write_image(tmp_path / "a.png", retina)
    write_image(tmp_path / "b.png", shifted)
    (tmp_path / "points.txt").write_text(f"500 400 {500 + SHIFT + 3} 404\n")
    (tmp_path / "pairs.csv").write_text("fixed,moving,points\na.png,b.png,points.txt\n")
    summary = sdrn.evaluate(tmp_path / "pairs.csv", preset="paper", model=predict_folded_field)[
        "all"
    ]
    assert summary["refused"] == 0
    assert summary["folded"] > 0
    assert summary["mean_error_px"] == pytest.approx(5, abs=0.01)
    assert summary["rmse"] == pytest.approx(5 * 256 / 720, abs=0.01)
