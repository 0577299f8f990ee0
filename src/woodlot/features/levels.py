"""Steps that merge a category's levels."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import Feature, Step, as_names, unnamed
from woodlot.tables.keys import KeyIndex
from woodlot.tables.numbering import number_rows, per_distinct
from woodlot.tables.parse.cells import as_levels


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

    def inputs(self) -> list[str]:
        return [self.column]

    def default_name(self) -> str:
        return self.column

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        self.renamed_: dict[str, str] = {}
        for new, members in self.groups.items():
            for old in as_levels(pl.Series(as_names(members), strict=False)):
                if self.renamed_.setdefault(old, new) != new:
                    raise WoodlotError(
                        f"Level {old!r} of {self.column!r} is under both "
                        f"{self.renamed_[old]!r} and {new!r}. Keep it in one group."
                    )

    def compute(self, table: pl.DataFrame) -> pl.Series:
        return per_distinct(as_levels(unnamed(table, self.column)), self._merged)

    def _merged(self, levels: pl.Series) -> pl.Series:
        old, new = self._renaming
        places = old.find(levels)
        merged = new[places + 1]
        if self.others == "keep":
            return merged.zip_with(pl.Series(places >= 0), levels)
        return merged.set(levels.is_null(), None) if levels.has_nulls() else merged

    @cached_property
    def _renaming(self) -> tuple[KeyIndex, pl.Series]:
        """The old levels; and their new names, after that of all others."""
        new = [None if self.others == "missing" else self.others, *self.renamed_.values()]
        return index_of(list(self.renamed_)), pl.Series(new, dtype=pl.String, strict=False)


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

    def inputs(self) -> list[str]:
        return list(self.common_)

    outputs = inputs

    def sources(self) -> dict[str, list[str]]:
        return {name: [name] for name in self.common_}

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        self.common_: dict[str, list[str]] = {}
        for name in category_names(table, self.columns):
            levels, codes = number_rows(as_levels(unnamed(table, name)))
            common = levels[np.flatnonzero(np.bincount(codes) >= self.min_rows)]
            self.common_[name] = sorted(level for level in common.to_list() if level is not None)

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        columns = {name: as_levels(unnamed(table, name)) for name in self.common_}
        return [
            levels.set(pl.Series(self._kept[name].find(levels) < 0), self.label).alias(name)
            for name, levels in columns.items()
        ]

    @cached_property
    def _kept(self) -> dict[str, KeyIndex]:
        return {name: index_of([*levels, None]) for name, levels in self.common_.items()}


def index_of(levels: Sequence[str | None]) -> KeyIndex:
    """Prepare to look texts up among `levels`."""
    return KeyIndex(pl.Series(levels, dtype=pl.String))


def category_names(table: pl.DataFrame, columns: str | Sequence[str] | None) -> list[str]:
    """Return the names given, or else those of all the columns that hold text."""
    if columns is not None:
        return as_names(columns)
    kinds = (pl.String, pl.Categorical, pl.Enum)
    return [name for name, dtype in table.schema.items() if dtype in kinds]
