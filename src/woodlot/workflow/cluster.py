"""Connecting to a Dask cluster, and passing over partitions there or, without one, here."""

import asyncio
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

from woodlot.errors import WoodlotError, notify
from woodlot.parallel import RemotePart, active_client, share, work_alone

Outcome = TypeVar("Outcome")
Part = TypeVar("Part")

CONNECT_SECONDS = 5


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    """Make the cluster at this address the active one. None changes nothing."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise WoodlotError(
            "A scheduler needs Dask. Install woodlot with the extra 'dask', as woodlot[dask], here "
            "and on the cluster."
        ) from None
    try:
        # On a thread of its own, since a notebook's has an event loop already.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, _greet(scheduler)).result()
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WoodlotError(
            f"Cannot reach a Dask scheduler at {scheduler}. Give the address that 'dask scheduler' "
            "prints, such as tcp://HOST:8786, or leave it out to run on this machine."
        ) from error
    try:
        if not client.nthreads():
            notify(f"Waiting for a worker. Start one with: dask worker {scheduler}")
        with client.as_current():
            yield
    except KilledWorker as error:
        raise WoodlotError(
            "Each worker that took one of the tasks died, most likely for want of memory. Give "
            "the workers more of it, or fewer threads."
        ) from error
    finally:
        client.close()


async def _greet(scheduler: str) -> None:
    """A client would wait for ever on a port that accepts a connection and says nothing."""
    from distributed import Security
    from distributed.comm.core import connect

    settings = Security().get_connection_args("client")
    channel = await asyncio.wait_for(connect(scheduler, **settings), CONNECT_SECONDS)
    await channel.close()


def map_partitions(
    work: Callable[[int, Any], Outcome], partitions: Sequence[Any]
) -> Iterator[Outcome]:
    """Yield `work` of each partition's position and contents, in order. Few wait at a time."""
    client = active_client()
    if client is None:
        for position, part in enumerate(partitions):
            yield work(position, part.compute() if hasattr(part, "compute") else part)
        return
    from dask.delayed import delayed

    shared, n_ahead = share(client, work), 2 * sum(client.nthreads().values()) + 2
    waiting: deque[Any] = deque()
    for position, part in enumerate(partitions):
        waiting.append(client.compute(delayed(work_alone)(shared, position, part)))
        if len(waiting) > n_ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


@contextmanager
def shuffled(
    split: Callable[[int, Any], tuple[Any, ...]],
    join: Callable[[list[Any]], Part],
    partitions: Sequence[Any],
    n_parts: int,
) -> Iterator[tuple[list[Any], list[Callable[[], Part]]]]:
    """Regroup partitions into parts, which wait on the workers or in temporary files.

    `split` returns a partition's summary and then its piece of each part. Yields the summaries,
    and for each part a function that loads it.
    """
    client = active_client()
    if client is None:
        with ExitStack() as stack:
            files = [stack.enter_context(TemporaryFile(prefix="woodlot-")) for _ in range(n_parts)]
            summaries = [_stow(files, *made) for made in map_partitions(split, partitions)]
            yield summaries, [partial(_fetch, file, len(partitions), join) for file in files]
        return
    from dask.delayed import delayed

    shared, task = share(client, split), delayed(work_alone, nout=1 + n_parts)
    splits = [task(shared, position, part) for position, part in enumerate(partitions)]
    futures = client.compute([each for made in splits for each in made])
    summaries, *parts = (futures[start :: 1 + n_parts] for start in range(1 + n_parts))
    try:
        yield client.gather(summaries), [RemotePart(pieces, join) for pieces in parts]
    finally:
        client.cancel(futures)


def _stow(files: Sequence[IO[bytes]], summary: Any, *pieces: Any) -> Any:
    try:
        for file, piece in zip(files, pieces, strict=True):
            pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        raise WoodlotError(
            f"Cannot keep the shuffled rows in the temporary folder: {error.strerror}. Set TMPDIR "
            "to a folder with more room."
        ) from error
    return summary


def _fetch(file: IO[bytes], n_pieces: int, join: Callable[[list[Any]], Part]) -> Part:
    file.seek(0)
    return join([pickle.load(file) for _ in range(n_pieces)])
