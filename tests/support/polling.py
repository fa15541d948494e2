"""Waiting for another process in a test."""

import time

TIMEOUT_SECONDS = 60


def wait_until(condition):
    """Return the first true value of `condition()`, or fail after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value
