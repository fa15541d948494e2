import json
import shutil

import keras
import numpy as np
import pytest
from skimage.measure import block_reduce

import sdrn
from common.geometry.coordinates import CELL_SIZE
from common.models.litert import LiteRTModel
from common.models.litert_conversion import convert_to_litert
from sdrn.method import SDRN

REGISTER_SCRIPT = """
import sys
from fundusnet.__main__ import main

main(standalone_mode=False)
assert not {"keras", "tensorflow"} & sys.modules.keys()
"""


@pytest.fixture
def run(get_trained_run, tmp_path):
    return shutil.copytree(get_trained_run("sdrn", "paper").directory, tmp_path / "run")


def assert_same_field(content, directory, inputs):
    single_pair = {side: images[:1] for side, images in inputs.items()}
    expected = keras.saving.load_model(directory / "model.keras")(single_pair)["field"]
    assert np.abs(expected).max() > 0.0002
    cell_means = block_reduce(np.asarray(expected), (1, CELL_SIZE, CELL_SIZE, 1), np.mean)
    np.testing.assert_allclose(
        LiteRTModel(content)(single_pair)["field"], cell_means, atol=1e-4 * np.abs(expected).max()
    )


def test_run_is_converted_to_litert_once_and_register_never_imports_tensorflow(
    get_trained_run, run_script, pair_files, inputs, tmp_path
):
    directory = shutil.copytree(get_trained_run("fundusnet", "default").directory, tmp_path / "run")
    (directory / "model-0123456789abcdef.tflite").write_bytes(b"of earlier weights")
    first, second = (
        run_script(REGISTER_SCRIPT, "register", *pair_files[:2], "--model", directory, "-o", "out")
        for _ in range(2)
    )
    assert (first.returncode, second.returncode) == (0, 0), first.stderr
    assert first.stderr.startswith(f"Converting {directory} to LiteRT")
    assert (first.stderr.count("\n"), second.stderr) == (1, "")
    assert first.stdout == second.stdout
    (litert_path,) = directory.glob("*.tflite")
    assert_same_field(litert_path.read_bytes(), directory, inputs)


def test_sdrn_litert_field_matches_keras(get_trained_run, inputs):
    directory = get_trained_run("sdrn", "default").directory
    model = keras.saving.load_model(directory / "model.keras")
    assert_same_field(convert_to_litert(model, CELL_SIZE), directory, inputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "a run in format 3, newer than this release's 2; upgrade"),
        ({"package": "fundusnet"}, "a run of fundusnet, not of sdrn"),
        ({"preset": "fast"}, "expected the preset default or paper, got 'fast'"),
        ({"settings": {}}, "run.json: the file is damaged"),
        ({"format_version": None}, "run.json: the file is damaged"),
    ],
)
def test_invalid_record_gives_one_line_error(
    run, run_command, pair_files, tmp_path, changes, message
):
    record = run / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | changes))
    for arguments in (["register", *pair_files[:2], "--model"], ["train", tmp_path, "--init"]):
        result = run_command("sdrn", *arguments, run, "-o", tmp_path / "out")
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr


@pytest.mark.parametrize("name", ["run.json", "model.keras"])
def test_error_names_truncated_or_missing_file(run, name, tmp_path):
    (run / name).write_bytes((run / name).read_bytes()[:300])
    with pytest.raises(sdrn.InputError, match=f"{name}: the file is damaged"):
        sdrn.export(tmp_path / "out", model=run)
    (run / name).unlink()
    with pytest.raises(sdrn.InputError, match=f"has no {name}"):
        sdrn.export(tmp_path / "out", model=run)
    assert not (tmp_path / "out").exists()


def test_weights_of_another_run_are_rejected(run, get_trained_run, tmp_path):
    shutil.copy(get_trained_run("sdrn", "default").directory / "model.keras", run)
    with pytest.raises(sdrn.InputError, match="damaged, or from another run"):
        sdrn.export(tmp_path / "out", model=run)


def test_run_of_another_preset_is_rejected(run, pair_files):
    with pytest.raises(sdrn.InputError, match="a run of the paper preset, not of default"):
        sdrn.register(*pair_files[:2], model=run, preset="default")


def test_litert_field_is_the_same_after_its_buffers_are_released(inputs):
    (path,) = (SDRN.weights_directory / "default").glob("*.tflite")
    network = LiteRTModel(path.read_bytes())
    single_pair = {side: images[:1] for side, images in inputs.items()}
    expected = network(single_pair)["field"]
    network.release_buffers()
    assert np.abs(expected).max() > 0
    np.testing.assert_array_equal(network(single_pair)["field"], expected)
