"""The errors and notices that users see."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from difflib import get_close_matches
from traceback import walk_stack


class WoodlotError(ValueError):
    """Input that woodlot cannot use. The message says what is wrong and what to do next."""


class NoUsableColumn(WoodlotError):
    """Every column of a training table was excluded."""


class Notice(UserWarning):
    """Something that woodlot skipped, assumed or could not parse, and went on without."""


_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def notify(message: str) -> None:
    """Tell the user, as a `Notice` warning unless `notices_to` has set a listener."""
    listener = _listener.get()
    if listener is None:
        warnings.warn(message, Notice, stacklevel=_levels_to_caller())
    else:
        listener(message)


def _levels_to_caller() -> int:
    """Count the frames up to the user's own code, which a warning should point at."""
    names = [frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1))]
    own = (level for level, name in enumerate(names, 1) if name.partition(".")[0] == "woodlot")
    return max(own) + 1


@contextmanager
def notices_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Send notices to `listener`. Unlike a warnings filter, this is safe among threads."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def no_notices() -> Iterator[None]:
    """Drop notices about rows that woodlot itself held out, which would only confuse."""
    with notices_to(lambda message: None):
        yield


@contextmanager
def recorded_notices() -> Iterator[list[str]]:
    """Pass each distinct notice on as usual, and also keep it in the list that is yielded."""
    outer, messages = copy_context(), []

    def record(message: str) -> None:
        if message not in messages:
            messages.append(message)
            outer.copy().run(notify, message)

    with notices_to(record):
        yield messages


def suggestion(typed: str, names: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest of `names`, or "" if none is near."""
    by_folded = {name.casefold(): name for name in names}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
