"""What a command prints on standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from common.log import logger
from common.progress import ProgressAwareHandler
from common.stderr import own_stderr


@contextmanager
def configure_console() -> Iterator[None]:
    """Print the library's messages and progress bars, and hide third-party diagnostics."""
    handler = ProgressAwareHandler()
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # absl adds a root handler, which would repeat each line
    try:
        with own_stderr():
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
