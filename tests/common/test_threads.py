import subprocess
import sys

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sdrn
from common import threads


@pytest.fixture
def set_thread_count():
    previous_count = cv2.getNumThreads()
    yield cv2.setNumThreads
    cv2.setNumThreads(previous_count)


def test_transform_does_not_depend_on_thread_count(known_pair, set_thread_count):
    targets = []
    for thread_count in (1, 2):
        set_thread_count(thread_count)
        targets.append(sdrn.register(*known_pair[:2]).transform.grid.targets)
    np.testing.assert_array_equal(*targets)


@pytest.mark.parametrize("thread_count", [1, 2])
def test_error_names_the_first_image_at_fault(thread_count, set_thread_count, known_pair, tmp_path):
    set_thread_count(thread_count)
    with pytest.raises(sdrn.InputError, match="first.jpg"):
        sdrn.register(tmp_path / "first.jpg", tmp_path / "second.jpg")
    with pytest.raises(sdrn.InputError, match="second.jpg"):
        sdrn.register(known_pair[0], tmp_path / "second.jpg")


def test_blas_limit_is_restored_when_the_last_of_overlapping_contexts_ends(set_thread_count):
    def get_counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    set_thread_count(2)
    first, second = threads.limit_blas_threads(), threads.limit_blas_threads()
    with threadpool_limits(2, "blas"):
        initial_counts = get_counts()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert sum(get_counts()) < sum(initial_counts)
        second.__exit__(None, None, None)
        assert get_counts() == initial_counts


def test_work_runs_in_a_thread_that_outlives_the_main_thread():
    script = """
import threading, cv2
from common.threads import run_concurrently, start_in_background

def work():
    threading.main_thread().join()
    with start_in_background(lambda: run_concurrently(int, float)) as get_result:
        print(get_result())

cv2.setNumThreads(2)
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0, 0.0]\n"
