"""Steps that merge a category's levels."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import Feature, Step, as_names, unnamed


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
        levels = as_levels(unnamed(table, self.column))
        if self.others == "keep":
            return levels.replace(self.renamed_)
        others = None if self.others == "missing" else self.others
        merged = levels.replace_strict(self.renamed_, default=others, return_dtype=pl.String)
        return merged.set(levels.is_null(), None)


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
            levels = as_levels(unnamed(table, name)).drop_nulls()
            is_common = levels.unique_counts() >= self.min_rows
            self.common_[name] = sorted(levels.unique(maintain_order=True).filter(is_common))

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        columns = {name: as_levels(unnamed(table, name)) for name in self.common_}
        return [
            levels.set(~levels.is_in(self.common_[name]).fill_null(True), self.label).alias(name)
            for name, levels in columns.items()
        ]


def as_levels(column: pl.Series) -> pl.Series:
    """Spell a column as text, so that 3 and 3.0 are one level whichever a later table holds."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def category_names(table: pl.DataFrame, columns: str | Sequence[str] | None) -> list[str]:
    """Return the names given, or else those of all the columns that hold text."""
    if columns is not None:
        return as_names(columns)
    kinds = (pl.String, pl.Categorical, pl.Enum)
    return [name for name, dtype in table.schema.items() if dtype in kinds]
