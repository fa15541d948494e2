"""Our packages and the baselines behind one interface, which maps points between two arrays."""

import importlib
import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.baselines.lightglue import LightGlueWorker
from benchmarks.baselines.retinalysis import RetinalysisWorker

WORKER_CLASSES = {"retinalysis": RetinalysisWorker, "lightglue": LightGlueWorker}
TOOL_NAMES = ("sdrn", "fundusnet", "global", *WORKER_CLASSES)  # `global` runs no network


class Tool(NamedTuple):
    """`map_points(fixed, moving, points)` maps into `fixed`, or raises `RegistrationError`."""

    map_points: Callable
    get_cpu_time: Callable[[], float]


def create_tool(name):
    if name in WORKER_CLASSES:
        worker = WORKER_CLASSES[name]()
        return Tool(worker.map_arrays, lambda: worker.cpu_time)
    register = importlib.import_module("sdrn" if name == "global" else name).register

    def map_points(fixed, moving, points):
        return register(fixed, moving, global_only=name == "global").transform.map_points(points)

    return Tool(map_points, time.process_time)
