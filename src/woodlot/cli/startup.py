"""Shortening a command's start, most of which is spent importing libraries."""

import atexit
import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# Two thirds of the time that scikit-learn takes to import, for functions that no command calls.
_UNUSED_BY_COMMANDS = ("scipy.stats", "pandas")


def import_libraries() -> None:
    """Import what every command on a table needs. This changes the process, so only they call it.

    Imports make many objects and no garbage, so the collector need never search those.
    """
    gc.disable()
    with _put_off(_UNUSED_BY_COMMANDS):
        for name in ("polars", "numba", "sklearn.base"):
            import_module(name)
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    atexit.register(gc.freeze)


@contextmanager
def _put_off(names: Iterable[str]) -> Iterator[None]:
    """Within this block, importing these modules costs nothing. After it, imports are as ever."""
    absent = [name for name in names if name not in sys.modules and find_spec(name)]
    stand_ins = [sys.modules.setdefault(name, _StandIn(name)) for name in absent]
    try:
        yield
    finally:
        for stand_in in stand_ins:
            _withdraw(stand_in)


class _StandIn(ModuleType):
    """Imports the module of its name when something in it is first used."""

    def __getattr__(self, attribute: str) -> Any:
        _withdraw(self)
        return getattr(import_module(self.__name__), attribute)


def _withdraw(stand_in: ModuleType) -> None:
    if sys.modules.get(stand_in.__name__) is stand_in:
        del sys.modules[stand_in.__name__]
