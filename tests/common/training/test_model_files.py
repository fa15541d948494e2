"""`--model FILE.keras` and `--init FILE.keras`."""

import csv
import hashlib
import json
import shutil
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import fundusnet
import sdrn
from common.models import litert_cache
from common.models.litert import LiteRTModel
from common.models.model_file import open_stored_model
from common.models.network import predict_field
from common.models.training_record import TrainingRecord, write_record
from sdrn.method import SDRN
from tests.support.fake_models import predict_zero_field
from tests.support.keras_models import build_custom_model

pytestmark = pytest.mark.usefixtures("convert_in_process")


@pytest.fixture(scope="module")
def model_path(custom_fit):
    return custom_fit.directory / "mine.keras"


@pytest.fixture
def table(pair_files, tmp_path):
    """A pair whose fixed image is also in `image_directory`, and a pair of an unseen image."""
    fixed, moving, _ = pair_files
    unseen = shutil.copy(moving, tmp_path / "unseen.png")
    path = tmp_path / "pairs.csv"
    path.write_text(f"fixed,moving\n{fixed},{moving}\n{unseen},{unseen}\n")
    return path


def rewrite_config(source, target, edit_layers):
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(target, "w") as edited:
        for name in original.namelist():
            content = original.read(name)
            if name == "config.json":
                config = json.loads(content)
                edit_layers(config["config"]["layers"])
                content = json.dumps(config)
            edited.writestr(name, content)
    return target


def test_register_with_file_matches_the_keras_model(custom_fit, model_path, pair_files, landmarks):
    from_file, from_model, without_network = (
        sdrn.register(*pair_files[:2], **options).transform.map_points(landmarks[:, 2:])
        for options in ({"model": model_path}, {"model": custom_fit.model}, {"global_only": True})
    )
    assert np.abs(from_model - without_network).max() > 0.01
    np.testing.assert_allclose(from_file, from_model, atol=1e-3)
    network = litert_cache.load_litert_model(open_stored_model(SDRN, model_path, None))
    assert isinstance(network, LiteRTModel)


@pytest.mark.parametrize("command", ["demo", "batch", "series", "mosaic"])
def test_command_takes_model_file(command, run_command, model_path, pair_files, table, tmp_path):
    arguments = {
        "demo": [],
        "batch": [table, "--workers", 1],
        "series": [*pair_files[:2], "--workers", 1],
        "mosaic": pair_files[:2],
    }[command]
    result = run_command("sdrn", command, *arguments, "--model", model_path, "-o", tmp_path / "out")
    assert result.exit_code == 0, result.output
    assert list((tmp_path / "out").rglob("*.npz"))


def test_export_adds_full_size_field_and_moved_image(custom_fit, model_path, inputs, tmp_path):
    served = tf.saved_model.load(str(sdrn.export(tmp_path, model=model_path)))
    outputs = served.signatures["serving_default"](**inputs)
    field = sdrn.BicubicUpsampling(8)(custom_fit.model(inputs))
    np.testing.assert_allclose(outputs["field"], field, atol=1e-5)
    moved = sdrn.SpatialTransformer()([inputs["moving"], field])
    np.testing.assert_allclose(outputs["moved"], moved, atol=1e-4)


@pytest.mark.parametrize("name", ["mine.keras", "epoch-2.keras"])
def test_evaluate_flags_eyes_of_fit_and_names_the_model(custom_fit, name, table, tmp_path):
    path = custom_fit.directory / name
    sdrn.evaluate(table, tmp_path / "out", model=path)
    summary = json.loads((tmp_path / "out/summary.json").read_text())["all"]
    expected = {
        "seen": 1,
        "pairs": 1,
        "package": "sdrn",
        "preset": "default",
        "model": name,
        "model_sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "version": sdrn.__version__,
    }
    assert {key: summary[key] for key in expected} == expected
    with (tmp_path / "out/pairs.csv").open() as file:
        assert [row["seen"] for row in csv.DictReader(file)] == ["True", "False"]


@pytest.mark.usefixtures("eager_execution")
def test_init_keeps_architecture_record_and_unbeaten_weights(
    custom_fit, model_path, run_command, pair_files, read_history, tmp_path
):
    arguments = ["train", pair_files[1], "--init", model_path, "-o", tmp_path, "--device", "cpu"]
    arguments += ["--steps", 2, "--crop", 32, "--learning-rate", 100]
    for option, message in [
        ("--context-layers=2", "keeps its architecture; got context_layers=2"),
        ("--mixed-precision", "keeps its layers' precision"),
    ]:
        assert message in run_command("sdrn", *arguments, option).stderr

    result = run_command("sdrn", *arguments)

    history = read_history(tmp_path)
    assert history["step"].tolist() == [0, 1, 2]
    assert f"{history['after'][0]:.3f} with the starting weights; no step lowered" in result.stdout
    run = open_stored_model(SDRN, tmp_path, None)
    assert (len(run.image_fingerprints), run.has_unknown_images) == (4, False)
    for kept, initial in zip(run.load_model().weights, custom_fit.model.weights, strict=True):
        np.testing.assert_array_equal(kept.numpy(), initial.numpy())
    assert run_command("sdrn", *arguments, "--resume").stdout == result.stdout


def test_file_without_record_has_unknown_eyes(table, tmp_path, caplog):
    """The pretrained weights' own file has its record in `run.json`, as a first release's has."""
    path = shutil.copy(SDRN.weights_directory / "paper/model.keras", tmp_path)
    assert open_stored_model(SDRN, path, None).get_training_record() is None
    for model in (keras.saving.load_model(path), predict_zero_field):
        summary = sdrn.evaluate(table, tmp_path / "out", model=model, overwrite=True)["all"]
        assert (summary["seen"], summary["pairs"]) == ("unknown", 2)
    assert "unknown whether it trained on the eyes of 2 of 2 pairs" in caplog.text
    with (tmp_path / "out/pairs.csv").open() as file:
        assert [row["seen"] for row in csv.DictReader(file)] == ["unknown"] * 2


def test_model_that_litert_cannot_run_uses_keras(tmp_path, inputs):
    model = build_custom_model(final_layer=keras.layers.UpSampling2D(2, interpolation="lanczos3"))
    model.save(tmp_path / "lanczos.keras")
    (tmp_path / "lanczos-mine.tflite").touch()
    network = litert_cache.load_litert_model(
        open_stored_model(SDRN, tmp_path / "lanczos.keras", None)
    )
    images = [side[0, ..., 0] for side in inputs.values()]
    assert isinstance(network, keras.Model)
    np.testing.assert_array_equal(*(predict_field(n, *images, 4) for n in (network, model)))
    assert (tmp_path / "lanczos-mine.tflite").exists()


def test_record_selects_the_preset_of_a_fixed_size_model(tmp_path, known_pair):
    model, path = build_custom_model(size=256), tmp_path / "mine.keras"
    model.save(path)
    with pytest.raises(sdrn.InputError, match=r"takes only images of size \(256, 256\)"):
        open_stored_model(SDRN, path, None).load_model()
    write_record(model, TrainingRecord("sdrn", "paper"))
    model.save(path)
    network = litert_cache.load_litert_model(open_stored_model(SDRN, path, None))
    assert isinstance(network, LiteRTModel)
    with pytest.raises(sdrn.InputError, match="of the paper preset, not of default"):
        sdrn.register(*known_pair[:2], model=path, preset="default")
    with pytest.raises(sdrn.InputError, match="mine.keras: the model is one of sdrn, not of fund"):
        fundusnet.register(*known_pair[:2], model=path)


def test_lambda_layer_is_not_run_even_with_safe_mode_off(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def create_marker(field):
        __import__("pathlib").Path("marker").touch()
        return field

    create_marker.__name__ = "<lambda>"  # Keras then saves the bytecode.
    build_custom_model(final_layer=keras.layers.Lambda(create_marker)).save(tmp_path / "a.keras")
    (tmp_path / "marker").unlink()
    monkeypatch.setattr("keras.src.saving.serialization_lib.in_safe_mode", lambda: False)

    for arguments in (["demo", "--model"], ["export", "--model"], ["train", tmp_path, "--init"]):
        result = run_command("sdrn", *arguments, tmp_path / "a.keras", "-o", tmp_path / "out")
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert "contains 'Lambda', which would run code" in result.stderr
    assert not (tmp_path / "marker").exists()

    keras.saving.load_model(tmp_path / "a.keras")(
        dict.fromkeys(["fixed", "moving"], np.ones((1, 8, 8, 1)))
    )
    assert (tmp_path / "marker").exists()  # Without the check, the file does run its code.


@pytest.mark.parametrize(
    "changes",
    [
        {"module": "keras_cv", "class_name": "Marker"},
        {"module": "keras_cv", "class_name": "Marker", "registered_name": "retina_registration>X"},
        {"module": "marker_module", "class_name": "Marker", "registered_name": "Custom>Marker"},
        {"module": "keras.utils", "class_name": "function", "config": "set_random_seed"},
        {"class_name": "TFSMLayer"},
        {"class_name": "StringLookup"},
        {"config": {"activation": {"class_name": "function", "module": "keras_cv", "config": "f"}}},
    ],
)
def test_config_cannot_import_or_call_other_code(model_path, changes, tmp_path, monkeypatch):
    for module in ("keras_cv", "marker_module"):  # Keras's own safe mode imports the first.
        (tmp_path / f"{module}.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    path = rewrite_config(model_path, tmp_path / "a.keras", lambda all_: all_[-1].update(changes))
    with pytest.raises(sdrn.InputError, match="a.keras: the model contains .* would run code"):
        sdrn.export(tmp_path / "out", model=path)
    assert not (tmp_path / "marker").exists()


def test_unusable_file_gives_one_line_error(run_command, model_path, tmp_path):
    (tmp_path / "empty.keras").touch()
    (tmp_path / "cut.keras").write_bytes(model_path.read_bytes()[:-100])
    (tmp_path / "model.h5").touch()
    rewrite_config(model_path, tmp_path / "edited.keras", list.pop)
    keras.Sequential([keras.Input((8,)), keras.layers.Dense(2)]).save(tmp_path / "dense.keras")
    for name, message in {
        "gone.keras": "No such file",
        "empty.keras": "damaged, or not a Keras model",
        "cut.keras": "damaged, or not a Keras model",
        "model.h5": "nor a .keras file",
        "edited.keras": "damaged, or needs another Keras",
        "dense.keras": "expected a keras.Model from fixed and moving",
    }.items():
        result = run_command("sdrn", "export", "--model", tmp_path / name, "-o", tmp_path / "out")
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert f"{name}: " in result.stderr and message in result.stderr
