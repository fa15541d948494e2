"""Write `format-1.tar.xz`. Run it with commit 2280709 on `PYTHONPATH`: see `README.md`."""

import contextlib
import hashlib
import itertools
import json
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import cv2
import keras
import numpy as np
import skimage.data
from job_hashes import JOBS, compute_hash, compute_job_hashes, replace_json_strings

import fundusnet
import sdrn

ARCHIVE = Path(__file__).resolve().with_name("format-1.tar.xz")
WIDTHS = {sdrn: (4, 4, 4, 4, 4), fundusnet: (4, 4, 4)}
LEARNING_RATES = {"default": 3e-3, "paper": 1e-3}
STEP_COUNT = 6
INTERRUPTED_STEP = 3
POINTS = np.array(list(itertools.product([90.0, 160.5, 230.0], repeat=2)))


def write_inputs():
    """Write the green channel at 320 px, a rotated and resized copy, and a mirror image."""
    fixed = cv2.resize(skimage.data.retina()[..., 1], (320, 320), interpolation=cv2.INTER_AREA)
    # A larger motion would make the barely trained `paper` networks' results refusals.
    matrix = cv2.getRotationMatrix2D((150, 170), angle=0.6, scale=1)
    rotated = cv2.warpAffine(fixed, matrix, fixed.shape, flags=cv2.INTER_CUBIC)
    cv2.imwrite("fixed.png", fixed)
    cv2.imwrite("moving.png", cv2.resize(rotated, (336, 332), interpolation=cv2.INTER_CUBIC))
    cv2.imwrite("mirrored.png", fixed[:, ::-1])
    rows = [f"{name},{fixed},{moving}\n" for name, (fixed, moving) in JOBS["batch"][1].items()]
    Path("pairs.csv").write_text("pair,fixed,moving\n" + "".join(rows))
    Path("visits.csv").write_text(
        "eye,image,date\nleft,moving.png,2021-03-15\nleft,fixed.png,2019-11-02\n"
    )


def write_transforms():
    Path("transforms").mkdir()
    transform = sdrn.register("fixed.png", "moving.png").transform
    expected = {}
    for name, variant in {"plain": transform, "inverted": transform.inverse()}.items():
        variant.save(f"transforms/{name}.npz")
        expected[name] = {
            "points": variant.map_points(POINTS),
            "inverse_points": variant.inverse().map_points(POINTS),
            "overlap_shape": variant.overlap().shape,
            "overlap_area": variant.overlap().sum(),
        }
    return expected


def train_run(package, preset, run_directory):
    package.train(
        ["fixed.png", "mirrored.png"],
        run_directory,
        preset=preset,
        seed=7,
        device="cpu",
        widths=WIDTHS[package],
        steps=STEP_COUNT,
        crop=64,
        batch_size=2,
        learning_rate=LEARNING_RATES[preset],
    )


def train_interrupted_run(package, preset, run_directory):
    """Raise KeyboardInterrupt when the checkpoint after `INTERRUPTED_STEP` is about to be saved."""
    effects = [mock.DEFAULT] * (INTERRUPTED_STEP + 1) + [KeyboardInterrupt]
    with (
        mock.patch("numpy.savez", wraps=np.savez, side_effect=effects),
        contextlib.suppress(KeyboardInterrupt),
    ):
        train_run(package, preset, run_directory)


def write_runs():
    image = cv2.imread("fixed.png", cv2.IMREAD_GRAYSCALE)[..., None].astype(np.float32) / 255
    inputs = {"fixed": image[None, 128:160, 40:104], "moving": image[None, 129:161, 42:106]}
    np.savez("model-inputs.npz", **inputs)
    expected = {}
    for package, preset in itertools.product(WIDTHS, LEARNING_RATES):
        name = f"{package.__name__}-{preset}"
        train_run(package, preset, f"runs/{name}")
        if preset == "default":
            train_interrupted_run(package, preset, f"runs/{name}-interrupted")
        outputs = keras.saving.load_model(f"runs/{name}/model.keras")(inputs)
        np.savez(f"{name}-outputs.npz", **{key: value.numpy() for key, value in outputs.items()})
        result = package.register("fixed.png", "moving.png", model=f"runs/{name}")
        expected[name] = {"points": result.transform.map_points(POINTS)}
    # The name of a TensorBoard log holds the host's name. Nothing reads the logs or the plot.
    for run_directory in Path("runs").iterdir():
        shutil.rmtree(run_directory / "logs")
        (run_directory / "history.png").unlink(missing_ok=True)
    return expected


def compute_model_hash(package, run_directory):
    """Return the part of a result's key that is the same on every machine."""
    from common.workflows.runs import Run

    method = getattr(package.method, package.__name__.upper())
    weights_hash = hashlib.sha256((run_directory / "model.keras").read_bytes()).hexdigest()
    run_hash = compute_hash(weights_hash, Run.open(method, run_directory).settings)
    return compute_hash(package.__version__, package.__name__, "default", run_hash)


def write_jobs():
    expected = {}
    for package, (job_name, (arguments, _)) in itertools.product(WIDTHS, JOBS.items()):
        name = f"{package.__name__}-{job_name}"
        job_directory = Path("jobs", name)
        run_directory = Path(f"runs/{package.__name__}-default")
        no_images = package is fundusnet  # covers both forms, and halves the size
        rows = getattr(package, job_name.partition("-")[0])(
            arguments if job_name == "series-list" else arguments[0],
            job_directory,
            model=run_directory,
            no_images=no_images,
            workers=1,
        )
        model_hash = compute_model_hash(package, run_directory)
        hashes = compute_job_hashes(job_name, Path.cwd(), model_hash)
        replace_json_strings(job_directory, {value: key for key, value in hashes.items()})
        # An error's reason quotes the absolute path of the missing file.
        for path in job_directory.rglob("*"):
            if path.suffix in (".json", ".csv", ".html"):
                path.write_bytes(path.read_bytes().replace(bytes(Path.cwd()) + b"/", b""))
        expected[name] = {
            "model_hash": model_hash,
            "no_images": no_images,
            "points": {
                row["folder"]: package.Transform.load(
                    job_directory / row["folder"] / "transform.npz"
                ).map_points(POINTS)
                for row in rows
                if row["status"] == "registered"
            },
        }
    return expected


def downsample_overlays():
    """At full size, the overlays would be half of the archive. Only their existence is tested."""
    for path in Path("jobs").rglob("overlay.png"):
        cv2.imwrite(path, cv2.imread(path)[::16, ::16])


def write_archive():
    """Pack the current directory, without owners or timestamps."""
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            assert bytes(Path.cwd()) not in path.read_bytes(), f"{path} holds an absolute path"
            member = tarfile.TarInfo(path.as_posix())
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)


def main():
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_inputs()
        expected = {
            "points": POINTS,
            "transforms": write_transforms(),
            "runs": write_runs(),
            "jobs": write_jobs(),
        }
        Path("expected.json").write_text(json.dumps(expected, default=lambda array: array.tolist()))
        downsample_overlays()
        write_archive()


if __name__ == "__main__":
    main()
