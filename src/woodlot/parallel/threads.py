"""Running independent tasks on threads, with results in task order."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from typing import TypeVar

from woodlot.errors import WoodlotError

Input = TypeVar("Input")
Result = TypeVar("Result")

on_worker = ContextVar("on_worker", default=False)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every core, -2 all but one, and so on."""
    if n_jobs == 0:
        raise WoodlotError("n_jobs cannot be 0. Give a number of threads, or -1 for all cores.")
    if on_worker.get():
        return 1  # Dask gives each of a worker's threads a task of its own.
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _core_count() + 1 + (n_jobs or -1))


@cache
def _core_count() -> int:
    """joblib heeds a container's CPU quota. It reads files to do so, too slowly for each row."""
    from joblib import cpu_count

    return cpu_count()


def map_threads(
    work: Callable[[Input], Result], tasks: Iterable[Input], n_jobs: int | None
) -> list[Result]:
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


def share_tasks(
    work: Callable[[Input], Result], tasks: Iterable[Input], n_jobs: int | None
) -> list[Result]:
    """Like `map_threads`, for tasks so short that starting threads would count.

    The calling thread takes every task that no helper has begun, so it never waits for a helper
    that a busy machine has yet to wake.
    """
    tasks = list(tasks)
    if len(tasks) <= 1 or thread_count(n_jobs) == 1:
        return [work(task) for task in tasks]
    pool = _helpers(thread_count(n_jobs) - 1, os.getpid())
    futures = {i: pool.submit(copy_context().run, work, tasks[i]) for i in range(1, len(tasks))}
    try:
        own = {i: work(task) for i, task in enumerate(tasks) if i == 0 or futures[i].cancel()}
        return [own[i] if i in own else futures[i].result() for i in range(len(tasks))]
    finally:
        for future in futures.values():
            future.cancel()


@lru_cache(maxsize=4)
def _helpers(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Threads that sleep between calls. A forked process has lost them, and needs its own."""
    return ThreadPoolExecutor(n_threads, "woodlot")
