import json
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import fundusnet
import sdrn

STANDALONE_SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["common", "fundusnet", "sdrn"]))
import numpy as np
import tensorflow as tf

version, directory = sys.argv[1:]
inputs = dict(np.load(f"{directory}/inputs.npz"))
served = tf.saved_model.load(version)
outputs = served.signatures["serving_default"](**inputs)

for name in ("common", "fundusnet", "sdrn"):
    del sys.modules[name]
import keras
import sdrn.model

loaded = keras.saving.load_model(f"{directory}/model.keras")(inputs)["field"]
np.savez(f"{directory}/outputs.npz", **outputs, loaded=loaded)
"""


@pytest.fixture(scope="module")
def expected(inputs):
    outputs = sdrn.load_pretrained()(inputs)
    assert np.median(outputs["field"][..., 0]) > 0.5
    return outputs


@pytest.fixture(scope="module")
def standalone_outputs(export_directory, inputs, run_script, tmp_path_factory):
    """What a new process gets from the export, and then from a saved Keras model."""
    directory = tmp_path_factory.mktemp("outputs")
    np.savez(directory / "inputs.npz", **inputs)
    sdrn.load_pretrained().save(directory / "model.keras")
    process = run_script(STANDALONE_SCRIPT, export_directory, directory)
    assert process.returncode == 0, process.stderr
    return dict(np.load(directory / "outputs.npz"))


@pytest.fixture(scope="module")
def paper_export(get_trained_run, tmp_path_factory):
    """A version of a FundusNet run, whose batch normalization must be frozen."""
    directory = tmp_path_factory.mktemp("paper") / "not yet made"
    return fundusnet.export(directory, model=get_trained_run("fundusnet", "paper").directory)


def read_meta_graph(version):
    (graph,) = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs
    return graph


def test_the_export_runs_in_a_process_without_this_project(standalone_outputs, expected):
    for name in ("field", "moved"):
        np.testing.assert_allclose(standalone_outputs[name], expected[name], atol=1e-3)


def test_a_saved_model_loads_in_a_new_process(standalone_outputs, expected):
    np.testing.assert_allclose(standalone_outputs["loaded"], expected["field"], atol=1e-3)


def test_the_export_runs_through_the_c_api(export_directory, inputs, expected):
    signature = read_meta_graph(export_directory).signature_def["serving_default"]
    names = [signature.inputs[side].name for side in inputs] + [signature.outputs["field"].name]
    (library,) = Path(tf.sysconfig.get_lib()).glob("libtensorflow_cc.*")
    arguments = [Path(__file__).with_name("c_api.py"), library, export_directory, *names]
    process = subprocess.run(
        [sys.executable, "-I", "-S", *arguments, *map(str, inputs["fixed"].shape[:3])],
        input=b"".join(images.tobytes() for images in inputs.values()),
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr.decode()
    field = np.frombuffer(process.stdout, np.float32)
    np.testing.assert_allclose(field, np.ravel(expected["field"]), atol=1e-3)


def test_graph_contains_no_xla_or_python_operation(export_directory, paper_export):
    for version in (export_directory, paper_export):
        graph = read_meta_graph(version).graph_def
        functions = graph.library.function
        nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
        operations = {node.op for node in nodes}
        assert {"Conv2D", "GatherV2", "DecodePng"} <= operations
        assert not [name for name in operations if "Xla" in name or "PyFunc" in name]
        assert not any(item.attr["_XlaMustCompile"].b for item in [*nodes, *functions])
        assert not any(node.device for node in nodes if "CPU" not in node.device)


def test_a_run_is_exported_in_its_own_preset(paper_export, get_trained_run):
    record = json.loads((paper_export / "assets.extra/export.json").read_text())
    assert (paper_export.name, record["package"], record["preset"]) == ("1", "fundusnet", "paper")
    images = np.random.default_rng(0).random((2, 1, 512, 512, 1), np.float32)
    inputs = dict(zip(("fixed", "moving"), images, strict=True))
    loaded = tf.saved_model.load(str(paper_export))
    model = keras.saving.load_model(get_trained_run("fundusnet", "paper").directory / "model.keras")
    field = loaded.signatures["serving_default"](**inputs)["field"]
    np.testing.assert_allclose(field, model(inputs)["field"], atol=1e-4)


def test_keras_model_is_exported_atomically_as_next_version(
    export_directory, tmp_path, monkeypatch
):
    for number in ("2", "10"):
        shutil.copytree(export_directory, tmp_path / number)
    save, visible_versions = tf.saved_model.save, []

    def save_and_list_versions(*arguments, **options):
        save(*arguments, **options)
        visible_versions.extend(path.name for path in tmp_path.glob("[0-9]*"))

    monkeypatch.setattr(tf.saved_model, "save", save_and_list_versions)
    assert sdrn.export(tmp_path, model=sdrn.build_model(widths=(2,) * 5)) == tmp_path / "11"
    assert sorted(visible_versions) == ["10", "2"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "11", "2"]
    assert (tmp_path / "11/saved_model.pb").is_file()


def test_a_full_disk_leaves_no_version(run_command, tmp_path, monkeypatch):
    def raise_disk_full(archive, directory, **options):
        Path(directory, "variables").mkdir(parents=True)
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    monkeypatch.setattr(tf.saved_model, "save", raise_disk_full)
    result = run_command("sdrn", "export", "-o", tmp_path)
    assert (result.exit_code, result.stderr) == (1, f"error: {tmp_path}: No space left on device\n")
    assert not list(tmp_path.iterdir())


def test_export_rejects_directory_of_another_model(
    run_command, export_directory, get_trained_run, tmp_path
):
    (tmp_path / "1").mkdir()
    other_preset = ["--model", get_trained_run("sdrn", "paper").directory]
    for package, directory, arguments, message in [
        (
            "fundusnet",
            export_directory.parent,
            [],
            "sdrn (default), which a server would swap for fund",
        ),
        ("sdrn", export_directory.parent, other_preset, "would swap for sdrn (paper)"),
        ("sdrn", export_directory, [], "this is one version"),
        ("sdrn", tmp_path, [], "not an export of sdrn"),
    ]:
        before = list(directory.iterdir())
        result = run_command(package, "export", "-o", directory, *arguments)
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr
        assert list(directory.iterdir()) == before


def test_export_rejects_other_models(tmp_path):
    for model in (print, keras.Sequential([keras.layers.Conv2D(2, 3)])):
        with pytest.raises(sdrn.InputError, match="expected a keras.Model from fixed and moving"):
            sdrn.export(tmp_path, model=model)
