"""SDRN's time column: from two 256-px greyscale images in memory to a dense field."""

import time

import cv2
import numpy as np

from benchmarks.baselines.classical import TUNED_BASELINES
from benchmarks.papers import published
from benchmarks.papers.methods import load_cached_image
from benchmarks.papers.tables import format_counts, format_number, format_table
from common.models.litert_cache import load_litert_model
from common.models.network import make_model_inputs
from sdrn.presets import compute_grayscale_input


def measure_speed(run, pairs):
    inputs = [
        make_model_inputs(
            *(compute_grayscale_input(load_cached_image(path)) for path in pair.get_image_paths())
        )
        for pair in pairs
    ]
    networks = {"SDRN paper": load_litert_model(run), **TUNED_BASELINES}
    seconds = {name: _time_network(network, inputs) for name, network in networks.items()}
    lines = [
        [
            name,
            format_number(duration, 4),
            format_number(duration / seconds["SDRN paper"], 0),
            format_number(published.SDRN_METHODS[name][3]),
        ]
        for name, duration in seconds.items()
    ]
    counts = format_counts([vars(pair) for pair in pairs])
    title = f"SDRN's speed: {counts}, {cv2.getNumThreads()} core(s)"
    return format_table(
        title, ["method", "seconds a pair", "times SDRN's", "published seconds"], lines
    )


def _time_network(network, inputs):
    network(inputs[0])  # The first call loads libraries.
    start = time.perf_counter()
    for pair in inputs:
        np.asarray(network(pair)["field"])
    return (time.perf_counter() - start) / len(inputs)
