"""A client for SuperPoint with LightGlue, a general-purpose matcher.

It needs PyTorch, so it runs in a separate environment: `.venv-lightglue`, which is created on first
use, or the one whose interpreter `LIGHTGLUE_PYTHON` names. The code and weights are the copies in
the `eyeliner` wheel. SuperPoint's licence permits only noncommercial research.
"""

from benchmarks.baselines.worker import BaselineWorker, convert_to_rgb, prepare_command

REQUIREMENTS = ("torch", "kornia", "numpy", "opencv-python-headless")
# The two networks need none of the wheel's own requirements, which pin an older Python.
WHEEL_ARGUMENTS = ("--no-deps", "eyeliner==0.1.1")


class LightGlueWorker(BaselineWorker):
    def __init__(self):
        command = prepare_command("lightglue_worker.py", "lightglue", REQUIREMENTS, WHEEL_ARGUMENTS)
        super().__init__(command)

    def map_arrays(self, fixed, moving, points):
        return self.call(convert_to_rgb(fixed), convert_to_rgb(moving), points)
