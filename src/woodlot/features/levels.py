"""Steps that merge a category's levels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import Feature, Operations, Step, as_names, enclosed, read
from woodlot.runtime.formulas import call
from woodlot.runtime.lookups import by_level
from woodlot.runtime.slots import Slot, scratch
from woodlot.tables.numbering import number_rows
from woodlot.tables.parse.cells import as_levels


class AsCategory(Feature):
    """A column's numbers as levels, for codes whose order means nothing."""

    def __init__(self, column: str, name: str | None = None) -> None:
        self.column = column
        self.name = name

    def default_name(self) -> str:
        return f"{enclosed(self.column)} as a category"

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        return self._computed_by(Slot(self.column, "level"))


class MergeLevels(Feature):
    """Rename levels by a map from each new level to the old ones that it takes in.

    `others` is what becomes of a level that the map does not name: "keep", "missing", or any
    other text as its new name. The column is replaced unless `name` is given.
    """

    def __init__(
        self,
        column: str,
        groups: Mapping[str, Sequence[Any]],
        others: str = "keep",
        name: str | None = None,
    ) -> None:
        self.column = column
        self.groups = groups
        self.others = others
        self.name = name

    def default_name(self) -> str:
        return self.column

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        renamed: dict[str, str] = {}
        for new, members in self.groups.items():
            for old in as_levels(pl.Series(as_names(members), strict=False)):
                if renamed.setdefault(old, new) != new:
                    raise WoodlotError(
                        f"Level {old!r} of {self.column!r} is under both "
                        f"{renamed[old]!r} and {new!r}. Keep it in one group."
                    )
        keeps, merged = self.others == "keep", scratch("merged")
        other = None if self.others in ("keep", "missing") else self.others
        names = pl.Series([*renamed.values(), None, other], dtype=pl.String, strict=False)
        lookup = by_level(
            self.column, [*renamed, None], {merged if keeps else self.output(): names}
        )
        kept = call("coalesce", Slot(merged, "level"), Slot(self.column, "level"))
        return [lookup, *self._computed_by(kept)] if keeps else [lookup]


class MergeRareLevels(Step):
    """Give one name to the levels with fewer than `min_rows` training rows, and to unseen ones.

    By default it works on every text column. Missing stays missing.
    """

    def __init__(
        self, columns: str | Sequence[str] | None = None, min_rows: int = 10, label: str = "rare"
    ) -> None:
        self.columns = columns
        self.min_rows = min_rows
        self.label = label

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        lookups = []
        for name in category_names(table, self.columns):
            levels, codes = number_rows(read(table, name, "level"))
            common = levels[np.flatnonzero(np.bincount(codes) >= self.min_rows)].drop_nulls()
            kept = [*sorted(common), None]
            lookups.append(by_level(name, kept, {name: [*kept, self.label]}))
        return lookups


def category_names(table: pl.DataFrame, columns: str | Sequence[str] | None) -> list[str]:
    """Return the names given, or else those of all the columns that hold text."""
    if columns is not None:
        return as_names(columns)
    kinds = (pl.String, pl.Categorical, pl.Enum)
    return [name for name, dtype in table.schema.items() if dtype in kinds]
