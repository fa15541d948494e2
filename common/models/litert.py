"""Running a `.tflite` model in LiteRT, without TensorFlow."""

import math
import threading
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from common.models.network import INPUT_NAMES, make_model_inputs
from common.stderr import suppress_native_stderr
from common.types import Array

MAX_SIZE_CLASS = 10  # All inputs over 512 x 512 px share an interpreter, which bounds the memory.
MAX_THREADS = 4  # these networks are too small to benefit from more


class LiteRTModel:
    """A `.tflite` model, which runs without TensorFlow. Its only output is `field`.

    An interpreter takes as long to change its input's shape as to run. So there is one for each
    power of four in pixel count, which keeps a shape for each level of the pyramid.
    """

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._lock = threading.Lock()
        with suppress_native_stderr():
            runner = self._create_runner()
            # The first call prints a banner. A free dimension is reported as 1.
            shape = np.maximum(runner.get_input_details()["pair"]["shape"][1:3], 32)
            self._runners = {_compute_size_class(shape.prod()): runner}
            self(make_model_inputs(*np.zeros((2, *shape))))

    def __call__(self, inputs: dict[str, Array]) -> Mapping[str, Array]:
        # OpenCV interleaves the channels ten times as fast as LiteRT's concatenation does.
        pair = cv2.merge([inputs[name][0] for name in INPUT_NAMES])[None]
        size_class = _compute_size_class(inputs["fixed"].size)
        with self._lock:
            if size_class not in self._runners:
                self._runners[size_class] = self._create_runner()
            return self._runners[size_class](pair=pair)

    def release_buffers(self) -> None:
        """Free the interpreters. The next call creates them again."""
        with self._lock:
            self._runners.clear()

    def _create_runner(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        # OpenCV's thread count respects this process's CPU affinity, and batch workers lower it.
        thread_count = max(1, min(cv2.getNumThreads(), MAX_THREADS))
        interpreter = Interpreter(model_content=self._content, num_threads=thread_count)
        return interpreter.get_signature_runner()


def _compute_size_class(pixel_count: int) -> int:
    return min(math.ceil(math.log(pixel_count, 4)), MAX_SIZE_CLASS)
