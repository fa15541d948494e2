"""Measure training's batches, wait for data and memory, and serving's traffic and accuracy.

Usage: python -m benchmarks.performance.training DATA [batches] [waiting] [memory] [serving]
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import fundusnet
import sdrn
from benchmarks.weights.training_tables import list_ridb_pairs, write_pairs
from common.datasets.pairs import read_pairs
from common.io.landmarks import read_landmarks
from common.stderr import import_keras
from examples.serving_client import served

WARMUP_STEPS = 20  # untimed, because they include tracing
TIMED_STEPS = 150
IMAGE_COUNT = 20  # `memory` also trains on ten times as many
MEMORY_STEPS = 100
PAIR_STRIDE = 6  # `serving` uses every sixth pair of FIRE


def list_training_images(data_directory):
    return sorted((data_directory / "idrid").glob("*.jpg"))


def link_images(paths, directory):
    directory.mkdir()
    for index, path in enumerate(paths):
        (directory / f"{index}{path.suffix}").symlink_to(path.resolve())
    return directory


def measure_batch_time(data_directory, temporary_directory):
    """Print the median CPU time of making a batch from single images and pairs."""
    table = temporary_directory / "batches.csv"
    write_pairs(table, list_ridb_pairs(data_directory, range(1, 3))[::4])
    sources = [*list_training_images(data_directory)[:5], table]
    for package, preset in itertools.product((sdrn, fundusnet), ("default", "paper")):
        dataset = package.dataset(sources, preset=preset)
        times = [time.process_time()]
        for step in range(TIMED_STEPS):
            dataset.make_batch(step)
            times.append(time.process_time())
        milliseconds = 1000 * np.median(np.diff(times))
        print(f"{package.__name__}, {preset}: {milliseconds:.1f} ms a batch")


def measure_data_wait(data_directory, temporary_directory):
    """Print the fraction of a step spent reading its batch from the stream, as `fit` reads it."""
    directory = link_images(
        list_training_images(data_directory)[:IMAGE_COUNT], temporary_directory / "waiting"
    )
    for package in (sdrn, fundusnet):
        trainer = package.trainer(package.build_model())
        trainer.make_train_function()
        batches, times = iter(package.dataset(directory).stream()), []
        for _ in range(WARMUP_STEPS + TIMED_STEPS):
            start = time.perf_counter()
            batch = next(batches)
            loaded_time = time.perf_counter()
            float(trainer.train_function([batch])["loss"])
            times.append((loaded_time - start, time.perf_counter() - start))
        wait_ms, step_ms = np.mean(times[WARMUP_STEPS:], axis=0) * 1000
        print(
            f"{package.__name__}: waits {wait_ms:.1f} of {step_ms:.1f} ms, {wait_ms / step_ms:.1%}"
        )


def measure_peak_memory(data_directory, temporary_directory):
    """Print `train`'s peak memory. If there are too few images they repeat, and each is cached."""
    peaks = []
    for count in (IMAGE_COUNT, 10 * IMAGE_COUNT):
        directory = link_images(
            np.resize(list_training_images(data_directory), count),
            temporary_directory / f"images-{count}",
        )
        arguments = [
            "train",
            directory,
            "--steps",
            str(MEMORY_STEPS),
            "-o",
            temporary_directory / f"run-{count}",
        ]
        with subprocess.Popen(
            [sys.executable, "-m", "sdrn", *arguments], stdout=sys.stderr
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise click.ClickException(
                f"training on {count} images ended with wait status {status}"
            )
        peaks.append(usage.ru_maxrss / 1024)
        print(f"{count} images: {peaks[-1]:.0f} MB, {peaks[-1] / peaks[0]:.2f} times")


def measure_serving(data_directory, temporary_directory):
    """Compare the example client, against the fake server, with the local LiteRT model."""
    import_keras()
    import keras
    import tensorflow as tf

    from benchmarks.performance.fake_serving_server import create_predict_handler, start_server

    pairs = read_pairs(data_directory / "fire/pairs.csv")[::PAIR_STRIDE]
    for package in (sdrn, fundusnet):
        name, model = package.__name__, package.load_pretrained()
        model.save(temporary_directory / f"{name}.keras")
        loaded = keras.saving.load_model(temporary_directory / f"{name}.keras")
        version = package.export(temporary_directory / name, model=loaded)
        inputs = package.prepare(*pairs[0].get_image_paths()).inputs
        exported = tf.saved_model.load(str(version))
        field = exported.signatures["serving_default"](**inputs)["field"]
        print(f"{name}: served field within {np.abs(field - model(inputs)['field']).max():.1e} px")
        traffic, errors = [], []
        with start_server(create_predict_handler(version)) as server:
            for pair in pairs:
                server.traffic, points = 0, read_landmarks(pair.points)
                networks = (served(server.url, model.name), None)
                results = [
                    package.register(*pair.get_image_paths(), model=network) for network in networks
                ]
                mapped = [result.transform.map_points(points[:, 2:]) for result in results]
                errors.append([np.linalg.norm(m - points[:, :2], axis=1).mean() for m in mapped])
                traffic.append(server.traffic / 1e6)
        remote, local = np.mean(errors, axis=0)
        print(
            f"{name}, {len(pairs)} pairs: {np.mean(traffic):.2f} MB a pair, at most "
            f"{max(traffic):.2f}; error {remote:.3f} px served, {local:.3f} px local"
        )


PARTS = {
    "memory": measure_peak_memory,
    "batches": measure_batch_time,
    "waiting": measure_data_wait,
    "serving": measure_serving,
}


@click.command()
@click.argument("data_directory", metavar="DATA", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(data_directory, parts):
    with tempfile.TemporaryDirectory() as temporary_directory:
        for part in parts or PARTS:
            PARTS[part](data_directory, Path(temporary_directory))


if __name__ == "__main__":
    main()
