"""Baselines whose dependencies conflict with ours, each in a process and environment of its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

from common.errors import RegistrationError

WORKERS_DIRECTORY = Path(__file__).with_name("workers")


def prepare_command(script_name, environment_name, *pip_arguments):
    """Return the command that runs a script of `WORKERS_DIRECTORY` in the baseline's environment.

    The variable `<ENVIRONMENT_NAME>_PYTHON` may name the interpreter. Otherwise, the first call
    creates `.venv-<environment_name>`, and runs `pip install` for each list of `pip_arguments`.
    """
    script = WORKERS_DIRECTORY / script_name
    if interpreter := os.environ.get(f"{environment_name.upper()}_PYTHON"):
        return [interpreter, script]
    directory = WORKERS_DIRECTORY.parents[2] / f".venv-{environment_name}"
    if not (directory / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        for arguments in pip_arguments:
            subprocess.run([directory / "bin/pip", "install", "--quiet", *arguments], check=True)
        (directory / "installed").touch()
    return [directory / "bin/python", script]


class BaselineWorker:
    """A persistent process. `cpu_time` is the seconds that it has spent on requests."""

    def __init__(self, command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, **pipes)
        self.cpu_time = 0.0

    def call(self, *arguments):
        """Return the worker's result, or raise its exception's text as a `RegistrationError`."""
        pickle.dump(arguments, self.process.stdin)
        self.process.stdin.flush()
        result, error_message, cpu_time = pickle.load(self.process.stdout)
        self.cpu_time += cpu_time
        if error_message:
            raise RegistrationError(error_message)
        return result


def convert_to_rgb(image):
    return np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)).copy()
