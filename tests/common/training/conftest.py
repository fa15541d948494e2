"""Small runs, each trained once for the whole session, because tracing a step takes seconds."""

import fcntl
import functools
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import sdrn
from common.io.encoding import write_image

ROOT = Path(__file__).parents[3]
# With 8 pairs, two devices swap the same ones for the antisymmetry loss as one device does.
SMALL_RUN_OPTIONS = "--crop 32 --batch-size 8 --learning-rate 0.0003"
OPTIONS = {
    ("sdrn", "default"): f"{SMALL_RUN_OPTIONS} --steps 10 --init pretrained",
    ("sdrn", "paper"): f"{SMALL_RUN_OPTIONS} --steps 2 --preset paper --widths 4,4,4,4,4",
    ("fundusnet", "default"): f"{SMALL_RUN_OPTIONS} --steps 11 --widths 4,4,4",
    ("fundusnet", "paper"): f"{SMALL_RUN_OPTIONS} --steps 2 --preset paper --widths 4,4,4",
}


@pytest.fixture(scope="session")
def create_once(tmp_path_factory):
    """Returns a directory and the result of `create(directory)`, which one xdist worker calls."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def get_directory(name, create):
        directory, result_path = root / f"shared-{name}", root / f"shared-{name}.json"
        with (root / f"shared-{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not result_path.exists():
                directory.mkdir(exist_ok=True)
                result_path.write_text(json.dumps(create(directory)))
        return directory, json.loads(result_path.read_text())

    return get_directory


@pytest.fixture(scope="session")
def image_directory(retina, create_once):
    """Three photographs of two eyes, a mask and a text file."""
    return create_once("photographs", functools.partial(write_photographs, retina))[0]


def write_photographs(retina, directory):
    images = {
        "left/1.png": retina,
        "left/2.png": retina[::-1],
        "right/visit/1.png": retina[:, ::-1],
        "right/mask.png": np.uint8(255) * (retina[..., 0] > 20),
    }
    for name, image in images.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        write_image(directory / name, np.ascontiguousarray(image))
    (directory / "notes.txt").write_text("two eyes")


@pytest.fixture(scope="session")
def run_command():
    """Runs a command of the named package in this process."""

    def run(package, *arguments):
        main = importlib.import_module(f"{package}.__main__").main
        return CliRunner().invoke(
            main, [str(argument) for argument in arguments], catch_exceptions=False
        )

    return run


@pytest.fixture(scope="session")
def get_trained_run(run_command, image_directory, create_once):
    """Returns a run's `directory`, its `arguments` without `-o`, and the command's `result`."""

    def get_run(package, preset):
        arguments = ["train", image_directory, *OPTIONS[package, preset].split()]

        def train(directory):
            result = run_command(package, *arguments, "--device", "cpu", "-o", directory)
            assert result.exit_code == 0, result.output
            return {"stdout": result.stdout, "stderr": result.stderr}

        directory, output = create_once(f"{package}-{preset}", train)
        result = SimpleNamespace(**output)
        return SimpleNamespace(directory=directory, arguments=arguments, result=result)

    return get_run


@pytest.fixture(scope="session")
def run_script(tmp_path_factory):
    """Runs a script in a new process, without this process's TensorFlow log level."""

    def run(script, *arguments, **environment_variables):
        environment = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
        return subprocess.run(
            [sys.executable, "-c", script, *map(str, arguments)],
            env=environment | {"PYTHONPATH": str(ROOT)} | environment_variables,
            cwd=tmp_path_factory.mktemp("elsewhere"),
            capture_output=True,
            text=True,
            timeout=600,
        )

    return run


@pytest.fixture(scope="session")
def read_history():
    """Reads a run's `history.csv`, by column."""
    return lambda directory: np.genfromtxt(
        directory / "history.csv", delimiter=",", names=True, encoding="utf-8-sig", ndmin=1
    )


@pytest.fixture(scope="session")
def inputs():
    """A batch of three smooth, non-square image pairs."""
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(0).standard_normal((3, 64, 96, 1), np.float32)
    fixed = 6 * gaussian_filter(noise, (0, 2, 2, 0))
    return {"fixed": fixed, "moving": np.roll(fixed, 1, axis=2)}


@pytest.fixture(scope="session")
def export_directory(run_command, tmp_path_factory):
    """The first exported version of SDRN's pretrained weights."""
    directory = tmp_path_factory.mktemp("served")
    assert run_command("sdrn", "export", "-o", directory).stdout == f"{directory / '1'}\n"
    return directory / "1"


@pytest.fixture(scope="session")
def training_set(image_directory):
    return sdrn.dataset(image_directory, crop=32, batch_size=8, steps=1)


@pytest.fixture(scope="session")
def validation_set(image_directory):
    return sdrn.dataset(image_directory, subset="validation", crop=32, batch_size=8, steps=2)


@pytest.fixture(scope="session")
def custom_fit(training_set, validation_set, tmp_path_factory):
    """A user's own `model` after `fit` with the optional losses and with Keras's callbacks.

    `directory` holds `mine.keras`, a checkpoint `epoch-<n>.keras` for each epoch, and `logs/`.
    """
    from keras import callbacks

    from tests.support.keras_models import build_custom_model

    directory, model = tmp_path_factory.mktemp("custom"), build_custom_model()
    trainer = sdrn.trainer(
        model, similarity=sdrn.NCC(window=9), regularizer=sdrn.BendingEnergy(), steps=4
    )
    history = trainer.fit(
        training_set,
        epochs=4,
        verbose=0,
        validation_data=validation_set,
        callbacks=[
            callbacks.ModelCheckpoint(directory / "epoch-{epoch}.keras"),
            callbacks.EarlyStopping(min_delta=10, patience=1, restore_best_weights=True),
            callbacks.TensorBoard(directory / "logs"),
        ],
    ).history
    model.save(directory / "mine.keras")
    return SimpleNamespace(model=model, directory=directory, history=history)
