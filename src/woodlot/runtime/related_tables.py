"""The rows of related tables, as operations are given them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar, runtime_checkable

import polars as pl

from woodlot.errors import WoodlotError

Result = TypeVar("Result")


@runtime_checkable
class LongTable(Protocol):
    """A related table that is not held in memory."""

    def summarise(self, history: Any, columns: dict[str, pl.Series], tables: "Tables") -> Any:
        """Return what `History.summarise` would."""


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """Typed related tables by name."""

    frames: Mapping[str, pl.DataFrame | LongTable] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        if name not in self.frames:
            raise WoodlotError(
                f"The model reads the related table {name!r}. Give it with related= (--related)."
            )
        return self.frames[name]

    def once(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """Keep what is made of the tables, such as a sort order, for later batches and folds."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def __getstate__(self) -> dict[str, Any]:
        return {"frames": self.frames}

    @cached_property
    def _made(self) -> dict[Hashable, Any]:
        return {}
