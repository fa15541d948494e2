"""The lock that gives one command at a time the right to write to an output directory."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from pathlib import Path

from common.errors import InputError
from common.filesystem import create_directory, translate_os_errors
from common.stderr import reserve_stderr_descriptor
from common.types import PathLike

LOCK_FILENAME = ".lock"


@contextmanager
def lock_directory(directory: PathLike) -> Iterator[None]:
    """Hold the lock of `directory`, or raise `InputError` if another command holds it.

    The operating system releases the lock of a killed process. A directory that is created here is
    removed again if it stays empty.
    """
    from filelock import FileLock, Timeout

    reserve_stderr_descriptor()
    directory = Path(directory)
    lock_path = directory.absolute() / LOCK_FILENAME
    with ExitStack() as stack:
        with translate_os_errors(directory):
            for path in reversed(lock_path.parents):
                if not os.path.lexists(path):
                    stack.callback(_remove_if_possible, path.rmdir)
            create_directory(directory)
            try:
                stack.enter_context(FileLock(lock_path, blocking=False))
            except Timeout:
                raise InputError(
                    f"{directory}: another command is writing to this directory; wait for it, or "
                    "choose another output"
                ) from None
        # The file is unlinked while it is held, and filelock rejects a lock on an unlinked file.
        stack.callback(_remove_if_possible, lock_path.unlink)
        yield


def lock_output[**Parameters, Result](
    workflow: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorate `workflow` to hold the lock of its `output` directory, if it is given one."""
    signature = inspect.signature(workflow)

    @wraps(workflow)
    def run_locked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        arguments = signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        output = arguments.arguments["output"]
        with ExitStack() as stack:
            if isinstance(output, str | os.PathLike):
                stack.enter_context(lock_directory(output))
            return workflow(*args, **kwargs)

    return run_locked


def _remove_if_possible(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
