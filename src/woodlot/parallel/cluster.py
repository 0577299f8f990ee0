"""Running whole fits and parts of a table on the active Dask cluster or, without one, here."""

import math
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from woodlot.parallel.threads import Input, Result, map_threads, on_worker


def active_client() -> Any:
    """Return the user's Dask client, or None. On a worker, work stays on that worker."""
    distributed = sys.modules.get("distributed")
    if distributed is None or on_worker.get():
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        return distributed.Client.current()
    return None


def share(client: Any, work: Callable[..., Any]) -> Any:
    """Send `work`, with the data that it holds, to the cluster once, for `work_alone` to call.

    It goes as a task, which the scheduler can run again. Scattered data dies with its worker.
    """
    import cloudpickle

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, cloudpickle.dumps(work), pure=False)


def work_alone(work: Callable[..., Result], *arguments: Any) -> Result:
    """Call `work` as a task of a cluster: on one thread, and with no tasks of its own."""
    context = copy_context()
    context.run(on_worker.set, True)
    return context.run(work, *arguments)


def map_jobs(
    work: Callable[[Input], Result],
    tasks: Iterable[Input],
    n_jobs: int | None,
    on_done: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Like `map_threads` for whole fits, but on the Dask cluster when a client is active."""

    def work_and_tell(task: Input) -> Result:
        result = work(task)
        on_done()
        return result

    client = active_client()
    if client is None:
        return map_threads(work_and_tell, tasks, n_jobs)
    shared = share(client, work)
    futures = [client.submit(work_alone, shared, task, pure=False) for task in tasks]
    try:
        for future in sys.modules["distributed"].as_completed(futures):
            if future.status != "finished":
                future.result()
            on_done()
        return client.gather(futures)
    finally:
        client.cancel(futures)


@dataclass(frozen=True)
class RemotePart(Generic[Input]):
    """A part of a table that lies on a cluster in pieces. Calling it fetches and joins them."""

    pieces: list[Any]
    join: Callable[[list[Any]], Input]

    def __call__(self) -> Input:
        return self.join(active_client().gather(self.pieces))


def map_parts(
    work: Callable[[int, Input], Result], parts: Sequence[Callable[[], Input]], deadline: float
) -> list[Result]:
    """Run `work` on each part's position and contents, as far as `deadline` allows.

    Remote parts are worked on where they lie. Others are loaded one at a time, to spare memory.
    """
    if remote := [part for part in parts if isinstance(part, RemotePart)]:
        return _map_remote_parts(work, remote, deadline)
    results, part_seconds = [], 0.0
    for position, load in enumerate(parts):
        started = time.monotonic()
        if deadline - started <= 2 * part_seconds:
            break
        results.append(work(position, load()))
        part_seconds = time.monotonic() - started
    return results


def _map_remote_parts(
    work: Callable[[int, Input], Result], parts: list[RemotePart[Input]], deadline: float
) -> list[Result]:
    client = active_client()
    shared = share(client, partial(_join_and_work, parts[0].join, work))
    futures = [
        client.submit(work_alone, shared, position, part.pieces, pure=False)
        for position, part in enumerate(parts)
    ]
    try:
        if deadline == math.inf:
            return client.gather(futures)
        with suppress(TimeoutError):
            sys.modules["distributed"].wait(futures, max(deadline - time.monotonic(), 0) / 2)
        return client.gather([future for future in futures if future.done()])
    finally:
        client.cancel(futures)


def _join_and_work(
    join: Callable[[list[Any]], Input],
    work: Callable[[int, Input], Result],
    position: int,
    pieces: list[Any],
) -> Result:
    return work(position, join(pieces))
