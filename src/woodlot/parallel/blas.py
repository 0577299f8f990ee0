"""Holding linear algebra to one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

# Newer releases of threadpoolctl ignore all but the thread that last set a limit, until released.
_release_control = getattr(OpenBLASController, "clear_controlling_thread", lambda force=False: None)


class _Limit:
    """The limit is the whole process's, so the first fit to start sets it and the last lifts it."""

    lock = threading.Lock()
    n_holders = 0
    limiter: Any = None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep linear algebra on its caller's thread, so that its bits do not depend on `n_jobs`."""
    with _Limit.lock:
        if not _Limit.n_holders:
            _release_control(force=True)
            _Limit.limiter = _libraries().limit(limits=1)
        _Limit.n_holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.n_holders -= 1
            if not _Limit.n_holders:
                _release_control(force=True)
                _Limit.limiter.restore_original_limits()
                _release_control()


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes milliseconds, as long as a small fit."""
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")
