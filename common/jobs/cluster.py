"""The connection to a Dask cluster, and the checks of its workers."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from common import __version__
from common.errors import InputError
from common.log import logger

CONNECT_TIMEOUT_SECONDS = 10
WORKER_POLL_INTERVAL_SECONDS = 1


@contextmanager
def connect_cluster(address: str) -> Iterator[Executor]:
    """Yield the executor of the cluster at `address`, once it has a worker of this release."""
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask: pip install 'retina-registration[dask]'"
        ) from error
    try:
        get_address_host_port(address)
    except ValueError as error:
        raise InputError(f"expected a scheduler as tcp://HOST:PORT, got {address!r}") from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError as error:
        raise InputError(f"{address}: no Dask scheduler answers there") from error
    with ExitStack() as stack:
        # The client logs tracebacks when it loses its scheduler. An InputError replaces them.
        client_logger = logging.getLogger("distributed.client")
        stack.callback(client_logger.setLevel, client_logger.level)
        client_logger.setLevel(logging.CRITICAL + 1)
        stack.enter_context(client)
        if not client.nthreads():
            logger.warning(f"{address} has no workers yet; waiting for one")
            client.wait_for_workers(1)
        _validate_workers(client)
        stop_event = threading.Event()
        monitor = threading.Thread(target=_monitor_workers, args=(client, address, stop_event))
        monitor.daemon = True
        monitor.start()
        stack.callback(stop_event.set)
        yield client.get_executor(pure=False)


def validate_worker_version(worker_version: str | None, job_version: str) -> None:
    if worker_version != job_version:
        raise InputError(
            f"a worker has {f'release {worker_version}' if worker_version else 'no installation'} "
            f"of retina-registration; install release {job_version} on every machine"
        )


def _validate_workers(client: Any) -> None:
    # A nested function is pickled by value, so it runs on a worker that lacks this module.
    def get_version() -> str | None:
        try:
            import common
        except ImportError:
            return None
        return getattr(common, "__version__", None)

    # A worker that leaves during the call gives no answer.
    for version in client.run(get_version, on_error="ignore").values():
        validate_worker_version(version, __version__)


def _monitor_workers(client: Any, address: str, stop_event: threading.Event) -> None:
    """Log a warning whenever the cluster loses its last worker, until `stop_event` is set."""
    had_workers = True
    with suppress(Exception):  # The job itself reports a lost scheduler.
        while not stop_event.wait(WORKER_POLL_INTERVAL_SECONDS):
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                logger.warning(
                    f"{address} has no workers left; waiting for one. Finished rows are kept if "
                    "you stop the job"
                )
            had_workers = has_workers
