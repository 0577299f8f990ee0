"""Running independent tasks on threads or on a Dask cluster, with results in task order."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from woodlot.errors import WoodlotError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every core, -2 all but one, and so on."""
    if n_jobs == 0:
        raise WoodlotError("n_jobs cannot be 0. Give a number of threads, or -1 for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, cores + 1 + (n_jobs or -1))


def map_threads(
    work: Callable[[Task], Outcome], tasks: Iterable[Task], n_jobs: int | None
) -> list[Outcome]:
    """Run `work` on each task. Ctrl-C or an error cancels the tasks that have not started."""
    tasks = list(tasks)
    n_threads = min(thread_count(n_jobs), len(tasks))
    if n_threads <= 1:
        return [work(task) for task in tasks]
    pool = ThreadPoolExecutor(n_threads)
    try:
        # The copied context carries the notice listener into each thread.
        futures = [pool.submit(copy_context().run, work, task) for task in tasks]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _BlasLimit:
    """The limit is the whole process's, so the first fit to start sets it and the last lifts it."""

    lock = threading.Lock()
    n_holders = 0
    limiter: Any = None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep linear algebra on its caller's thread, so that its bits do not depend on `n_jobs`."""
    from threadpoolctl import threadpool_limits

    with _BlasLimit.lock:
        if not _BlasLimit.n_holders:
            _BlasLimit.limiter = threadpool_limits(1, "blas")
        _BlasLimit.n_holders += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.n_holders -= 1
            if not _BlasLimit.n_holders:
                _BlasLimit.limiter.restore_original_limits()


def active_client() -> Any:
    """Return the user's Dask client, or None. On a worker, work stays on that worker."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            return None
    return None


def map_jobs(
    work: Callable[[Task], Outcome],
    tasks: Iterable[Task],
    n_jobs: int | None,
    on_done: Callable[[], None] = lambda: None,
) -> list[Outcome]:
    """Like `map_threads` for whole fits, but on the Dask cluster when a client is active."""

    def work_and_tell(task: Task) -> Outcome:
        outcome = work(task)
        on_done()
        return outcome

    client = active_client()
    if client is None:
        return map_threads(work_and_tell, tasks, n_jobs)
    futures = client.map(work, list(tasks), pure=False)
    for _ in sys.modules["distributed"].as_completed(futures):
        on_done()
    return client.gather(futures)
