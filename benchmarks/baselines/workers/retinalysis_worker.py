"""The process that `retinalysis.py` starts in the baseline's environment.

With the arguments FIXED MOVING OUT, it does the work of the `register` command. Without arguments,
it answers pickled requests from standard input.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
from protocol import serve_requests
from rtnls_registration import Registration, open_image


def fit_transform(fixed, moving):
    """Return the baseline's transform from `moving` to `fixed`, and the two images."""
    images = [open_image(item) if isinstance(item, str) else item for item in (fixed, moving)]
    return Registration()(*images[::-1]), *images


def handle_request(operation, fixed, moving, points):
    """Return the result of `operation`, and its duration in seconds."""
    start = time.perf_counter()
    transform, fixed, moving = fit_transform(fixed, moving)
    if operation == "warp":
        start = time.perf_counter()
        transform.warp(moving, out_size=fixed.shape[:2])
        return None, time.perf_counter() - start
    mapped = transform.apply(points) if operation == "to_fixed" else transform.apply_inverse(points)
    return np.asarray(mapped), time.perf_counter() - start


def register_files(fixed, moving, output_directory):
    transform, fixed, moving = fit_transform(fixed, moving)
    Path(output_directory).mkdir(exist_ok=True)
    moved = transform.warp(moving, out_size=fixed.shape[:2])
    cv2.imwrite(f"{output_directory}/registered.png", moved[..., ::-1])
    Path(output_directory, "transform.txt").write_text(repr(transform.to_dict()))


if __name__ == "__main__":
    register_files(*sys.argv[1:]) if sys.argv[1:] else serve_requests(handle_request)
