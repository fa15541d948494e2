"""Executors for a job's tasks: local processes, threads or a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import cv2

from common.errors import InputError
from common.import_guard import describe_import_conflict
from common.jobs.cluster import connect_cluster
from common.jobs.process_tuning import tune_process
from common.stderr import own_stderr, replace_missing_stderr

MAX_PENDING_TASKS = 512  # Enough to occupy a large cluster, while using little memory.
# Short enough that a killed job's workers exit before the job can be restarted.
PARENT_POLL_INTERVAL_SECONDS = 0.05
# There is one worker for each core, so library thread pools would only cause contention.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)

_worker_contexts = ExitStack()  # It stays open until the worker process exits.


class WorkerCrashError(RuntimeError):
    """A worker process exited while it was running a task."""

    def __init__(self) -> None:
        super().__init__("the worker died, perhaps for lack of memory; run again to retry")


class IsolatedProcessExecutor(ThreadPoolExecutor):
    """A thread pool with one process for each thread, so that a crash fails only one task.

    In an ordinary process pool, a crash fails every pending task. Unlike the standard library,
    loky does not import the caller's script again, so the script needs no `__main__` guard.
    """

    def __init__(self, worker_count: int) -> None:
        super().__init__(worker_count)
        self._processes: dict[int, Any] = {}
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._run_in_process, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=cancel_futures)
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                process.shutdown(kill_workers=cancel_futures)
        super().shutdown(wait)

    def _run_in_process(self, *args: Any, **kwargs: Any) -> Any:
        import loky

        thread_id = threading.get_ident()
        try:
            with self._lock, replace_missing_stderr():  # loky flushes it to start a process.
                if self._closed:
                    return None
                if thread_id not in self._processes:
                    self._processes[thread_id] = loky.ProcessPoolExecutor(
                        1,
                        initializer=_initialize_worker,
                        initargs=(os.getpid(),),
                        env=SINGLE_THREAD_ENVIRONMENT,
                    )
                future = self._processes[thread_id].submit(*args, **kwargs)
            return future.result()
        except loky.BrokenProcessPool as error:
            with self._lock:
                self._processes.pop(thread_id).shutdown()
            raise WorkerCrashError from error


@contextmanager
def open_executor(
    workers: int | None, scheduler: str | None, *, in_process: bool
) -> Iterator[Executor]:
    """Yield a cluster's executor if there is a `scheduler`, and otherwise a local one.

    `in_process` selects threads, one by default. It is for a caller's model object, which may be
    neither picklable nor thread-safe.
    """
    from loky import cpu_count

    if workers is not None and scheduler:
        raise InputError(f"--workers {workers} cannot be combined with --scheduler {scheduler}")
    if workers is not None and workers < 1:
        raise InputError(f"expected --workers to be at least 1, got {workers}")
    if scheduler:
        with connect_cluster(scheduler) as cluster:
            yield cluster
        return
    # A worker imports the packages again, and the path may have changed since this process did.
    if not in_process and (conflict := describe_import_conflict()):
        raise InputError(conflict)
    executor = (
        ThreadPoolExecutor(workers or 1)
        if in_process
        else IsolatedProcessExecutor(workers or cpu_count())
    )
    try:
        yield executor
    except BaseException:
        executor.shutdown(cancel_futures=True)
        raise
    executor.shutdown()


def submit_task[T](executor: Executor, task: Callable[[], T]) -> Future[T]:
    """Submit `task`, which uses a single thread if it runs in another process."""
    return executor.submit(_run_task, task, os.getpid())


def iterate_completed[Task: Callable[[], Any]](
    executor: Executor, tasks: Iterable[Task]
) -> Iterator[tuple[Task, Future[Any]]]:
    """Run every task, and yield each with its future as it completes."""
    unsubmitted_tasks = iter(tasks)
    pending: dict[Future[Any], Task] = {}
    while True:
        for task in islice(unsubmitted_tasks, MAX_PENDING_TASKS - len(pending)):
            pending[submit_task(executor, task)] = task
        if not pending:
            return
        completed_futures = wait(pending, return_when=FIRST_COMPLETED).done
        for future in completed_futures:
            if future.cancelled():
                raise InputError(
                    "lost the connection to the scheduler; run again to resume the job"
                )
            yield pending.pop(future), future


def _run_task(task: Callable[[], Any], caller_pid: int) -> Any:
    if os.getpid() != caller_pid:
        cv2.setNumThreads(1)  # A LiteRT model uses this thread count when it loads.
    return task()


def _initialize_worker(parent_pid: int) -> None:
    tune_process()
    _worker_contexts.enter_context(own_stderr())
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    # Windows does not reparent orphans, and its launchers add an intermediate process.
    while os.name != "posix" or os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_INTERVAL_SECONDS)
    os._exit(1)
