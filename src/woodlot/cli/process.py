"""How a command meets its process: the standard streams, and signals to stop."""

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from woodlot.errors import WoodlotError

_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def guarded_output() -> Iterator[None]:
    """Escape what standard output cannot encode, and end without a traceback if it fails."""
    if sys.stdout is None:
        raise WoodlotError(f"Standard output is closed. To discard it, send it to {os.devnull}.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.filename is not None:
            raise WoodlotError(f"Cannot use {error.filename}: {error.strerror}.") from error
        # Otherwise Python would try the unwritten text again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(1)  # The reader, such as `head`, has all that it wants.
        raise WoodlotError(f"Cannot write the output: {error.strerror or error}.") from error


class _Stopped(BaseException):
    """A signal asked the process to end."""


@contextmanager
def cleanup_on_signals() -> Iterator[None]:
    """Unwind on SIGTERM or SIGHUP, which removes temporary files, and then end by that signal."""
    received = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise _Stopped

    # A signal that is ignored, as under nohup, stays so.
    caught = [each for each in _STOP_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    for each in caught:
        signal.signal(each, stop)
    try:
        yield
    finally:
        for each in caught:
            signal.signal(each, signal.SIG_DFL)
        if received:
            traceback.clear_frames(sys.exc_info()[2])
            gc.collect()  # Suspended readers remove their copies when they are collected.
            signal.raise_signal(received[0])
