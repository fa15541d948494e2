import signal

import keras
import numpy as np
import pytest

from common.nn import devices

# Kills the process halfway through writing the checkpoint of the second validation.
KILL_SCRIPT = """
import os, signal
import numpy as np
from fundusnet.__main__ import main

save, paths = np.savez, []

def save_and_kill(path, *arrays, **named):
    save(path, *arrays, **named)
    paths.append(path)
    if len(paths) == 3:
        os.truncate(path, path.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)

np.savez = save_and_kill
main()
"""
# Sends SIGINT from the prefetch thread, while earlier steps are running.
INTERRUPT_SCRIPT = """
import os, signal
from common.training.dataset import Dataset
from fundusnet.__main__ import main

make_batch = Dataset.make_batch

def interrupt(self, step):
    if step == 9:
        Dataset.make_batch = make_batch
        os.kill(os.getpid(), signal.SIGINT)
    return make_batch(self, step)

signal.signal(signal.SIGINT, signal.default_int_handler)
Dataset.make_batch = interrupt
main()
"""
DEVICES = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


def read_state(directory):
    """Return the last weights, the optimizer's variables and the best weights, concatenated."""
    with np.load(directory / "checkpoint.npz") as stored:
        arrays = [stored[name] for name in stored if name != "history"]
    arrays += keras.saving.load_model(directory / "model.keras").get_weights()
    return np.concatenate([array.ravel() for array in arrays])


@pytest.mark.parametrize("device", DEVICES)
def test_killed_then_interrupted_run_equals_uninterrupted_run(
    device, get_trained_run, run_script, run_command, read_history, tmp_path
):
    if device == "gpu" and not devices.list_gpus():
        pytest.skip("no GPU")
    uninterrupted = get_trained_run("fundusnet", "default")
    arguments = [*uninterrupted.arguments, "--device", device, "-o", tmp_path, "--resume"]
    # This process may hold the GPU too.
    environment = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}

    first_line = f"Training fundusnet (default) on {device.upper()}:0"
    killed = run_script(KILL_SCRIPT, *arguments, **environment)
    assert killed.returncode == -signal.SIGKILL
    assert killed.stderr.startswith(first_line)
    assert list(tmp_path.glob(".partial-*/checkpoint.npz"))

    stopped = run_script(INTERRUPT_SCRIPT, *arguments, **environment)
    assert stopped.returncode == 1
    # This script imports Keras before the command can suppress TensorFlow's startup messages.
    assert first_line in stopped.stderr
    assert "Interrupted; the same command with --resume" in stopped.stderr
    assert stopped.stderr.endswith("Aborted!\n")
    assert 4 < read_history(tmp_path)["step"][-1] < 11

    resumed = run_command("fundusnet", *arguments)
    assert resumed.exit_code == 0
    assert not list(tmp_path.glob(".partial-*"))
    actual, expected = (
        read_history(directory).tolist() for directory in (tmp_path, uninterrupted.directory)
    )
    # A GPU adds in no fixed order, and may multiply in TensorFloat-32.
    tolerance = 1e-6 if device == "cpu" else 0.03
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    np.testing.assert_allclose(
        read_state(tmp_path), read_state(uninterrupted.directory), tolerance, tolerance
    )
