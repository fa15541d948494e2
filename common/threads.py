"""Running independent work in threads. OpenCV, NumPy and the codecs release the GIL."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import cv2

_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_entry_count = 0


def run_concurrently[Result](*functions: Callable[[], Result]) -> list[Result]:
    """Call each function, on as many threads as OpenCV uses, and return the results in order."""
    thread_count = min(_get_thread_count(), len(functions))
    if thread_count <= 1:
        return [function() for function in functions]
    with ThreadPoolExecutor(thread_count) as executor:
        return list(executor.map(lambda function: function(), functions))


@contextmanager
def start_in_background[Result](function: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Yield a getter of `function`'s result. With a single thread, the getter computes it."""
    if _get_thread_count() <= 1:
        yield function
        return
    with ThreadPoolExecutor(1) as executor:
        yield executor.submit(function).result


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Keep BLAS on one thread while any thread is inside the context.

    After each product its other threads busy-wait, on the cores that the network needs.
    """
    global _blas_entry_count
    with _blas_lock:
        if not _blas_entry_count and _get_thread_count() > 1:
            _blas_limit.enter_context(
                _get_thread_pool_controller().limit(limits=1, user_api="blas")
            )
        _blas_entry_count += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_entry_count -= 1
            if not _blas_entry_count:
                _blas_limit.close()


@cache
def _get_thread_pool_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _get_thread_count() -> int:
    """Return OpenCV's count, or 1 after the main thread has ended, when executors take no work."""
    return cv2.getNumThreads() if threading.main_thread().is_alive() else 1
