"""Other backends, devices and precisions reproduce a run on one CPU device under TensorFlow."""

import json

import keras
import numpy as np
import pytest

import sdrn
from common.nn import devices

WITHOUT_TENSORFLOW_SCRIPT = """
import sys
sys.modules["tensorflow"] = sys.modules["tensorboard"] = None
from sdrn.__main__ import main

main(standalone_mode=False)
run = sys.argv[-1]
main(["export", "-o", "served", "--model", run], standalone_mode=False)
main(["demo", "--model", run], standalone_mode=False)
"""
THREE_DEVICES_SCRIPT = """
import tensorflow as tf
from sdrn.__main__ import main

devices = [tf.config.LogicalDeviceConfiguration()] * 3
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], devices)
main()
"""
requires_gpu = pytest.mark.skipif(not devices.list_gpus(), reason="no GPU")


@pytest.fixture
def reference(get_trained_run):
    return get_trained_run("sdrn", "default")


@pytest.fixture
def assert_matches_reference(reference, read_history):
    """Asserts that a run has the reference's history, and moved its weights the same way."""

    def read_weight_update(directory):
        with np.load(directory / "checkpoint.npz") as stored:
            return np.ravel(stored["arr_0"] - sdrn.load_pretrained().get_weights()[0])

    def assert_run_matches(directory, tolerance):
        directories = (directory, reference.directory)
        np.testing.assert_allclose(*(read_history(f).tolist() for f in directories), atol=tolerance)
        actual_update, expected_update = map(read_weight_update, directories)
        assert np.linalg.norm(actual_update - expected_update) < 0.5 * np.linalg.norm(
            expected_update
        )

    return assert_run_matches


def test_jax_trains_without_tensorflow(reference, run_script, assert_matches_reference, tmp_path):
    arguments = [*reference.arguments, "--device", "cpu", "-o", tmp_path]
    process = run_script(WITHOUT_TENSORFLOW_SCRIPT, *arguments, KERAS_BACKEND="jax")
    assert process.stderr.startswith("Training sdrn (default) on CPU:0 with jax\n"), process.stderr
    assert process.stdout.startswith("validation NCC"), process.stderr
    assert (
        "error: a SavedModel is made by TensorFlow; set KERAS_BACKEND=tensorflow\n"
        in process.stderr
    )
    assert "LiteRT needs TensorFlow" in process.stderr.splitlines()[-1]
    assert_matches_reference(tmp_path, 2e-3)


def test_batch_of_eight_uses_two_of_three_devices(
    reference, run_script, assert_matches_reference, tmp_path
):
    process = run_script(
        THREE_DEVICES_SCRIPT, *reference.arguments, "--device", "cpu", "-o", tmp_path
    )
    assert process.returncode == 0, process.stderr
    assert "Training sdrn (default) on CPU:0, CPU:1 with tensorflow\n" in process.stderr
    assert_matches_reference(tmp_path, 5e-3)  # each device clips its own gradient


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("gpu", marks=[pytest.mark.gpu, requires_gpu])]
)
def test_mixed_precision_trains_and_saves_a_float32_model(
    device, reference, run_command, assert_matches_reference, read_history, tmp_path
):
    arguments = [*reference.arguments, "--device", device, "-o", tmp_path]
    first = run_command("sdrn", *arguments, "--mixed-precision")
    assert first.exit_code == 0
    assert read_history(tmp_path)["loss"][1] != read_history(reference.directory)["loss"][1]
    assert json.loads((tmp_path / "run.json").read_text())["mixed_precision"]
    regressor = keras.saving.load_model(tmp_path / "model.keras").get_layer("regressor")
    assert {layer.compute_dtype for layer in regressor.layers} == {"float32"}
    assert keras.config.dtype_policy().name == "float32"
    assert_matches_reference(tmp_path, 0.02)
    assert run_command("sdrn", *arguments, "--resume").stdout == first.stdout


@pytest.mark.gpu
@requires_gpu
def test_gpu_is_used_by_default(reference, run_command, assert_matches_reference, tmp_path):
    result = run_command("sdrn", *reference.arguments, "-o", tmp_path)
    assert result.stderr.startswith("Training sdrn (default) on GPU:0")
    assert_matches_reference(tmp_path, 0.02)


def test_training_step_compiles_with_xla(reference, training_set, read_history):
    """With `jit_compile=True`, an operation that XLA lacks is an error."""
    trainer = sdrn.trainer(sdrn.load_pretrained(), steps=10, learning_rate=0.0003)
    trainer.compile(trainer.optimizer, jit_compile=True)
    assert trainer.jit_compile
    losses = trainer.fit(training_set, epochs=2, verbose=0).history["loss"]
    np.testing.assert_allclose(losses, read_history(reference.directory)["loss"][1:3], atol=2e-3)
