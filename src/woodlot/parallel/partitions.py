"""Passing over a table's partitions on the active Dask cluster or, without one, here."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

from woodlot.errors import WoodlotError
from woodlot.parallel.cluster import RemotePart, active_client, share, work_alone
from woodlot.parallel.threads import Result

Part = TypeVar("Part")


def map_partitions(
    work: Callable[[int, Any], Result], partitions: Sequence[Any]
) -> Iterator[Result]:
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
            summaries = [_spill(files, *made) for made in map_partitions(split, partitions)]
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


def _spill(files: Sequence[IO[bytes]], summary: Any, *pieces: Any) -> Any:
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
