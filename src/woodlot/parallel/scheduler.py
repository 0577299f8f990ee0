"""Connecting to a Dask scheduler."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from woodlot.errors import WoodlotError, notify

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
            'A scheduler needs Dask, here and on the cluster: pip install "woodlot[dask]"'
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
