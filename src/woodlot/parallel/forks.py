"""Refusing work on tables in a forked process, where Polars would wait for ever.

A fork copies a thread pool but not its threads, and Polars cannot start its pool again.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from woodlot.errors import WoodlotError

_POLARS_WORKER = re.compile(rb"polars-\d+|async-executor")


class _Pool:
    had_started = False
    is_lost = False


def watch_forks() -> None:
    """Note at each fork whether the child loses Polars' threads. Only Linux names its threads."""
    if sys.platform == "linux":
        os.register_at_fork(before=_look_for_workers, after_in_child=_lose_workers)


def require_polars_threads() -> None:
    """Raise if this process was forked after Polars had started its threads."""
    if _Pool.is_lost:
        raise WoodlotError(
            "This process was forked after Polars had started its threads, so work on a table "
            "would hang. Start workers with multiprocessing.get_context('spawn'), or fork "
            "before the first read, fit or prediction. Loading a model before the fork is safe."
        )


def _look_for_workers() -> None:
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has just ended.
            _Pool.had_started |= bool(_POLARS_WORKER.match(name.read_bytes()))


def _lose_workers() -> None:
    _Pool.is_lost = _Pool.had_started
