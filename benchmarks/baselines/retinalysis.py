"""A client for retinalysis-registration, the best installable baseline.

It needs an older OpenCV, so it runs in a separate environment: `.venv-baseline`, which is created
on first use, or the one whose interpreter `BASELINE_PYTHON` names.
"""

from benchmarks.baselines.worker import BaselineWorker, convert_to_rgb, prepare_command

REQUIREMENTS = ("retinalysis-registration==1.0.0", "opencv-python-headless<5")


def prepare_worker_command():
    """Return the command that starts the worker, and install the baseline if necessary."""
    return prepare_command("retinalysis_worker.py", "baseline", REQUIREMENTS)


class RetinalysisWorker(BaselineWorker):
    """`last_duration` is the last request's wall-clock seconds, measured inside the process."""

    def __init__(self):
        super().__init__(prepare_worker_command())
        self.last_duration = None

    def send_request(self, operation, fixed, moving, points=None):
        result, self.last_duration = self.call(operation, fixed, moving, points)
        return result

    def map_files(self, fixed, moving, points):
        return self.send_request("to_fixed", str(fixed), str(moving), points)

    def map_to_moving(self, fixed, moving, points):
        return self.send_request("to_moving", str(fixed), str(moving), points)

    def map_arrays(self, fixed, moving, points):
        return self.send_request("to_fixed", convert_to_rgb(fixed), convert_to_rgb(moving), points)
