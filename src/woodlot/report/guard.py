"""A finished fit is never lost to a fault in describing it."""

from collections.abc import Iterator
from contextlib import contextmanager

from woodlot.errors import notify


@contextmanager
def dispensable(what: str) -> Iterator[None]:
    """If the block fails, tell the user that `what` is left out, and go on."""
    try:
        yield
    except Exception as error:
        notify(f"Left out {what}, which failed with {type(error).__name__}: {error}")
