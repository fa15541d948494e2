"""Suppression of third-party diagnostics, in the processes that this project owns.

File descriptor 2 and the warning filters belong to the whole process. Only the command line and its
workers change them, with `own_stderr`. In any other process `suppress_native_stderr` does nothing.
"""

import faulthandler
import io
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stderr,
)
from pathlib import Path

from common.log import is_stderr_open

STDERR_DESCRIPTOR = 2
# These report on damaged files, for which an `InputError` gives the cause in one line.
DECODER_PACKAGES = ("PIL", "imagecodecs", "pydicom", "tifffile")
IGNORED_WARNING_MODULES = (*DECODER_PACKAGES, "common.io", "keras.src.saving")


class _NullRedirection:
    """Points descriptor 2 at the null device while at least one thread is inside the context."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._saved_descriptor = -1

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                with Path(os.devnull).open("wb") as null_device:
                    self._saved_descriptor = os.dup(STDERR_DESCRIPTOR)
                    os.dup2(null_device.fileno(), STDERR_DESCRIPTOR)
            self._entry_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                os.dup2(self._saved_descriptor, STDERR_DESCRIPTOR)
                os.close(self._saved_descriptor)


_redirection: _NullRedirection | None = None


def suppress_native_stderr() -> AbstractContextManager[None]:
    """Mark a call in which native code prints banners. They are discarded only in `own_stderr`.

    Native output outside such calls, such as a fatal error during training, is never discarded.
    """
    return _redirection or nullcontext()


def reserve_stderr_descriptor() -> None:
    """Open the null device as descriptor 2 if that is closed. An open one is left alone.

    Otherwise the next file or pipe would take that number, and a worker process would inherit it as
    its standard error, or start without one.
    """
    try:
        os.fstat(STDERR_DESCRIPTOR)
    except OSError:
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        if null_descriptor != STDERR_DESCRIPTOR:
            os.dup2(null_descriptor, STDERR_DESCRIPTOR)
            os.close(null_descriptor)
        os.set_inheritable(STDERR_DESCRIPTOR, True)


def replace_missing_stderr() -> AbstractContextManager[object]:
    """Substitute a buffer for a `sys.stderr` that is None or closed, for code that requires one."""
    reserve_stderr_descriptor()
    return nullcontext() if is_stderr_open() else redirect_stderr(io.StringIO())


@contextmanager
def own_stderr() -> Iterator[None]:
    """Hide third-party diagnostics. Only an entry point may call this, never a library function."""
    global _redirection
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        for module in IGNORED_WARNING_MODULES:
            warnings.filterwarnings("ignore", module=module)
        null_handler = logging.NullHandler()  # keeps records from `logging.lastResort`
        for decoder_logger in map(logging.getLogger, DECODER_PACKAGES):
            decoder_logger.addHandler(null_handler)
            stack.callback(decoder_logger.removeHandler, null_handler)
        previous_redirection = _redirection
        # In a process that started without standard error, descriptor 2 may be any open file.
        if is_stderr_open() and sys.__stderr__ is not None:
            if sys.stderr is sys.__stderr__:
                stack.enter_context(_duplicate_python_stderr())
            _redirection = previous_redirection or _NullRedirection()
        stack.enter_context(replace_missing_stderr())
        try:
            yield
        finally:
            _redirection = previous_redirection


def import_keras() -> None:
    """Import Keras. In `own_stderr`, TensorFlow's notices on the CPU and absent GPUs are hidden."""
    if _redirection:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with suppress_native_stderr():
        import keras  # noqa: F401


@contextmanager
def _duplicate_python_stderr() -> Iterator[None]:
    """Give `sys.stderr` and crash reports a descriptor that is never redirected."""
    original = sys.stderr
    original.flush()
    # It stays open, because log handlers that libraries create meanwhile keep a reference to it.
    sys.stderr = os.fdopen(
        os.dup(STDERR_DESCRIPTOR),
        "w",
        buffering=1,
        encoding=original.encoding,
        errors=original.errors,
        closefd=False,
    )
    faulthandler.enable(sys.stderr)
    try:
        yield
    finally:
        sys.stderr = original
