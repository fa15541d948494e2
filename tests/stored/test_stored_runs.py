import importlib
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

import sdrn

TOLERANCE_PX = 1e-3
PRESETS = pytest.mark.parametrize("preset", ["default", "paper"])
TRAINING_IMAGES = ("fixed.png", "mirrored.png")

pytestmark = pytest.mark.usefixtures("convert_in_process")


def load_model(package, run_directory):
    importlib.import_module(f"{package.__name__}.model")
    return keras.saving.load_model(Path(run_directory, "model.keras"))


def read_history(run_directory):
    path = Path(run_directory, "history.csv")
    return np.genfromtxt(path, delimiter=",", names=True, encoding="utf-8-sig")


def register_points(cli, run_directory, points):
    result = cli("register", "fixed.png", "moving.png", "--model", run_directory, "-o", "result")
    assert result.exit_code == 0, result.output
    return sdrn.Transform.load("result/transform.npz").map_points(points)


def test_archive_covers_the_layer_that_only_sdrn_paper_records():
    with zipfile.ZipFile("runs/sdrn-paper/model.keras") as archive:
        config = archive.read("config.json").decode()
    assert '"module": "sdrn.equalise"' in config
    assert '"registered_name": "retina_registration>Equalise"' in config


@PRESETS
def test_keras_loads_model_with_stored_outputs(package, preset):
    name = f"{package.__name__}-{preset}"

    outputs = load_model(package, f"runs/{name}")(dict(np.load("model-inputs.npz")))

    with np.load(f"{name}-outputs.npz") as stored:
        assert np.abs(stored["field"]).max() > 1e-3  # far above the tolerance, so zeros would fail
        for key in ("field", "moved"):
            np.testing.assert_allclose(outputs[key], stored[key], rtol=1e-4, atol=1e-5)


def test_model_option_with_paper_run_maps_points_as_when_stored(package, cli, expected):
    name = f"{package.__name__}-paper"

    mapped_points = register_points(cli, f"runs/{name}", expected["points"])

    np.testing.assert_allclose(mapped_points, expected["runs"][name]["points"], atol=TOLERANCE_PX)


def test_model_option_with_default_run_uses_its_weights(package, cli, expected):
    """The pipeline around a `default` network may improve, so its stored points aren't compared."""
    run_directory = f"runs/{package.__name__}-default"

    mapped_points = register_points(cli, run_directory, expected["points"])

    result = package.register("fixed.png", "moving.png", model=load_model(package, run_directory))
    expected_points = result.transform.map_points(expected["points"])
    np.testing.assert_allclose(mapped_points, expected_points, atol=TOLERANCE_PX)


@pytest.mark.usefixtures("eager_execution")
def test_init_option_starts_from_stored_weights(package, cli):
    run_directory = f"runs/{package.__name__}-paper"
    options = ["--steps=1", "--learning-rate=0", "--crop=32", "--batch-size=1", "--device=cpu"]

    result = cli("train", "fixed.png", "--init", run_directory, *options, "-o", "tuned")

    assert result.exit_code == 0, result.output
    # Batch statistics change even at a learning rate of 0, and aren't trainable.
    tuned, stored = (load_model(package, d).trainable_weights for d in ("tuned", run_directory))
    for tuned_weight, stored_weight in zip(tuned, stored, strict=True):
        np.testing.assert_array_equal(tuned_weight.numpy(), stored_weight.numpy())


@pytest.mark.usefixtures("eager_execution")
def test_resume_option_ends_like_the_uninterrupted_run(package, cli):
    complete = f"runs/{package.__name__}-default"
    resumed = f"{complete}-interrupted"
    assert len(read_history(resumed)) < len(read_history(complete))

    result = cli("train", *TRAINING_IMAGES, "--resume", "--device", "cpu", "-o", resumed)

    assert result.exit_code == 0, result.output
    history, stored_history = read_history(resumed), read_history(complete)
    for column in stored_history.dtype.names:
        np.testing.assert_allclose(history[column], stored_history[column], atol=1e-4)
    weights, stored_weights = (load_model(package, d).get_weights() for d in (resumed, complete))
    for weight, stored_weight in zip(weights, stored_weights, strict=True):
        np.testing.assert_allclose(weight, stored_weight, rtol=1e-4, atol=1e-4)
