import json
import re
import shutil

import cv2
import keras
import numpy as np
import pytest

import fundusnet
import sdrn
from common.nn import devices
from common.training.dataset import Dataset
from common.training.examples import prepare_examples
from sdrn.presets import DEFAULT


def read_weights(directory):
    return np.concatenate(
        [
            array.ravel()
            for array in keras.saving.load_model(directory / "model.keras").get_weights()
        ]
    )


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_each_preset_trains_and_reports_its_best_validation(
    package, preset, get_trained_run, read_history, inputs
):
    run = get_trained_run(package.__name__, preset)
    names = {"run.json", "model.keras", "checkpoint.npz", "history.csv", "history.png", "logs"}
    assert {path.name for path in run.directory.iterdir() if path.suffix != ".tflite"} == names
    lines = run.result.stderr.splitlines()
    assert lines[0] == f"Training {package.__name__} ({preset}) on CPU:0 with tensorflow"
    rows = read_history(run.directory)
    best = rows[rows["validation_loss"].argmin()]
    expected = f"before, {best['after']:.3f} after;"
    if "--init" in run.arguments:
        assert rows["step"][0] == 0 and best["step"] > 0
        expected = (
            f"without the network, {rows['after'][0]:.3f} with the starting weights, "
            f"{best['after']:.3f} after step {best['step']:.0f};"
        )
    assert run.result.stdout.startswith(f"validation NCC {best['before']:.3f} {expected}")
    record = json.loads((run.directory / "run.json").read_text())
    assert (record["format_version"], record["preset"], record["seed"]) == (2, preset, 0)
    assert record["settings"]["steps"] == rows["step"][-1]
    assert record["versions"]["keras"] == keras.__version__
    model = keras.saving.load_model(run.directory / "model.keras")
    assert model.name == f"{package.__name__}_{preset}"
    assert 0 < np.abs(model(inputs)["field"]).max() < 32


def test_non_photographs_are_logged_and_subdirectories_are_eyes(get_trained_run, image_directory):
    lines = get_trained_run("sdrn", "default").result.stderr.splitlines()
    assert [line for line in lines if line.startswith("left out")] == [
        f"left out {image_directory / 'notes.txt'}: not an image in a known format, such as JPEG, "
        "PNG, TIFF or DICOM",
        f"left out {image_directory / 'right/mask.png'}: a mask or a drawing, not a photograph",
    ]
    assert "Examples: 3. Eyes: 1 to train on, 1 for validation" in lines


def test_invalid_table_rows_are_logged_and_split_is_by_eye(
    pair_files, image_directory, tmp_path, caplog
):
    fixed, moving, other = pair_files
    table = tmp_path / "pairs.csv"
    table.write_text(
        f"fixed,moving,eye\n{fixed},{moving},a\n{fixed},{other},a\n{fixed},gone.png,a\n"
        f",{moving},a\n{image_directory / 'left/2.png'},,a\n{other},,b\n"
    )
    data = prepare_examples([table], DEFAULT, DEFAULT.settings)
    unaligned, missing, empty = re.findall("left out (.*)", caplog.text)
    assert unaligned.startswith(f"{fixed} with {other}: ")
    assert missing == f"{table}, row 4: {tmp_path / 'gone.png'}: No such file or directory"
    assert empty == f"{table}, row 5: the fixed image is missing"
    for seed in range(4):
        *datasets, counts = data.split(seed)
        assert counts == (1, 1)
        assert sorted(sum(map(len, dataset.groups)) for dataset in datasets) == [1, 2]


def test_individual_image_paths_are_separate_eyes(image_directory):
    data = prepare_examples(sorted(image_directory.glob("left/*")), DEFAULT, DEFAULT.settings)
    assert data.eye_indices == [0, 1]


def test_tensorboard_reads_scalars_and_images(get_trained_run, read_history):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    directory = get_trained_run("sdrn", "default").directory
    events = EventAccumulator(str(directory / "logs")).Reload()
    for name in ("loss", "validation_loss", "before", "after"):
        points = [(event.step, event.value) for event in events.Scalars(name)]
        np.testing.assert_allclose(
            points, read_history(directory)[["step", name]].tolist(), rtol=1e-5
        )
    for name in ("overlay/before", "overlay/after", "field"):
        png = np.frombuffer(events.Images(name)[-1].encoded_image_string, np.uint8)
        image = cv2.imdecode(png, cv2.IMREAD_COLOR)
        assert image.shape == (32, 4 * 32, 3)
        assert image.std() > 10


def test_fine_tuning_keeps_fingerprints_of_initial_run(get_trained_run):
    pretrained, tuned = (
        set(json.loads((directory / "run.json").read_text())["photographs"])
        for directory in (
            sdrn.method.SDRN.weights_directory / "default",
            get_trained_run("sdrn", "default").directory,
        )
    )
    assert pretrained < tuned
    assert len(tuned - pretrained) == 3


def test_nan_stops_a_run_that_keeps_its_best_weights(
    run_command, get_trained_run, read_history, tmp_path, monkeypatch
):
    """It starts from a run, with a rate of 0, so the best weights are known."""
    initial_run, make_batch, requested_steps = (
        get_trained_run("sdrn", "paper"),
        Dataset.make_batch,
        [],
    )

    def make_batch_with_nan(self, step):
        requested_steps.append(step)
        batch = make_batch(self, step)
        return batch | {"fixed": batch["fixed"] * np.nan} if step == 12 else batch

    monkeypatch.setattr(Dataset, "make_batch", make_batch_with_nan)
    options = [
        "--init",
        initial_run.directory,
        "--steps",
        100,
        "--learning-rate",
        0,
        "-o",
        tmp_path,
    ]
    result = run_command("sdrn", *initial_run.arguments, *options)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1] == (
        f"error: {tmp_path}: the loss turned NaN after step 10; model.keras keeps the best "
        "weights until then; train again with a lower --learning-rate"
    )
    assert max(requested_steps) < 19
    assert read_history(tmp_path)["step"].tolist() == [0, 10]
    np.testing.assert_array_equal(read_weights(tmp_path), read_weights(initial_run.directory))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "run.json already exists; pass --overwrite"),
        (["--overwrite", "--init", "RUN"], "model.keras is an input and would be replaced"),
        (["--overwrite", "--init", "nowhere"], "nowhere: not a training run"),
        (["--overwrite", "--init", "pretrained", "--preset", "default"], "keeps its widths"),
        (["--overwrite", "--preset", "default", "--normalize"], "needs the paper preset"),
        (["--overwrite", "--context-layers", -1], "expected context_layers from 0 to 16"),
        (["--resume", "--no-normalize"], "cannot resume with normalize=False; run.json has True"),
        (["--overwrite", "--crop", 50], "expected crop to be a multiple of 32"),
        (["--overwrite", "--learning-rate", "inf"], "expected learning_rate to be a finite number"),
        (["--overwrite", "--seed", -1], "expected a seed from 0"),
        (["--overwrite", "nowhere.csv"], "nowhere.csv: No such file"),
        (["--resume", "--steps", 7], "cannot resume with steps=7; run.json has 2"),
        (["--resume", "--seed", 7], "cannot resume with seed=7; run.json has 0"),
        (["--resume", "--mixed-precision"], "with mixed_precision=True; run.json has False"),
        (["--resume", "--preset", "default"], "a run of the paper preset, not of default"),
        (["--resume", "PHOTOGRAPHS"], "the run was started on other photographs"),
    ],
)
def test_rejected_command_leaves_run_unchanged(
    run_command, get_trained_run, image_directory, arguments, message
):
    run = get_trained_run("sdrn", "paper")
    before = read_files(run.directory)
    arguments = [
        {"RUN": run.directory, "PHOTOGRAPHS": image_directory}.get(argument, argument)
        for argument in arguments
    ]
    result = run_command("sdrn", *run.arguments, "-o", run.directory, *arguments)
    assert result.exit_code == 1
    assert re.match(f"error: .*{message}", result.stderr.splitlines()[-1])
    assert read_files(run.directory) == before


def test_directory_without_photographs_is_an_error(package, tmp_path):
    with pytest.raises(package.InputError, match="found no photograph to train on"):
        package.train(tmp_path, tmp_path / "run")


def test_resuming_finished_run_restores_its_plot_and_trains_no_step(
    run_command, get_trained_run, tmp_path
):
    run = get_trained_run("fundusnet", "default")  # Its last validation interval is incomplete.
    directory = shutil.copytree(run.directory, tmp_path / "run")
    expected = read_files(directory)
    (directory / "history.png").unlink()
    assert run_command("fundusnet", *run.arguments, "-o", directory, "--resume").exit_code == 0
    assert read_files(directory) == expected


def test_resume_without_valid_checkpoint_keeps_weights(run_command, get_trained_run, tmp_path):
    run = get_trained_run("sdrn", "paper")
    directory = shutil.copytree(run.directory, tmp_path / "run")
    checkpoint = directory / "checkpoint.npz"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    result = run_command("sdrn", *run.arguments, "-o", directory, "--resume")
    assert result.stderr.endswith(f"error: {checkpoint}: the checkpoint is damaged\n")
    checkpoint.unlink()
    result = run_command("sdrn", *run.arguments, "-o", directory, "--resume")
    assert result.stderr.endswith("it has no checkpoint.npz to resume; fine-tune it with --init\n")
    np.testing.assert_array_equal(read_weights(directory), read_weights(run.directory))


def test_gpu_device_without_gpu_is_an_error(cli, pair_files, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "list_gpus", list)
    table = tmp_path / "pairs.csv"
    table.write_text(f"fixed,moving\n{pair_files[0]},{pair_files[1]}\n")
    for arguments in (["train", table], ["evaluate", table], ["register", *pair_files[:2]]):
        result = cli(*arguments, "--device", "gpu", "-o", tmp_path / "out")
        assert result.exit_code == 1
        assert result.stderr == (
            "error: device='gpu', but tensorflow detects no GPU; it needs an NVIDIA driver "
            "and the gpu extra\n"
        )
        assert not (tmp_path / "out").exists()


def test_a_gpu_registers_through_keras(known_pair, landmarks, monkeypatch):
    """The CPU is reported as a GPU."""
    litert_points = fundusnet.register(*known_pair[:2]).transform.map_points(landmarks[:, 2:])
    monkeypatch.setattr(devices, "list_gpus", lambda: ["/device:CPU:0"])
    monkeypatch.setattr("common.registration.registrar.load_litert_model", pytest.fail)
    result = fundusnet.register(*known_pair[:2], device="gpu")
    np.testing.assert_allclose(
        result.transform.map_points(landmarks[:, 2:]), litert_points, atol=0.01
    )
