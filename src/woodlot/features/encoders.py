"""Steps that turn categories into numbers, for models that need numbers."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError, counted, notify
from woodlot.features.base import Step, unnamed
from woodlot.features.levels import category_names, index_of
from woodlot.tables.keys import KeyIndex
from woodlot.tables.numbering import number_rows
from woodlot.tables.parse.cells import as_levels

MAX_ONE_HOT_LEVELS = 1000
_MISSING = -1


class _Encoder(Step):
    """Replaces each column, by default each text column, with numbers made from its level codes."""

    columns: str | Sequence[str] | None

    def _names(self, column: str) -> list[str]:
        raise NotImplementedError

    def _encode(self, column: str, codes: NDArray[np.int64]) -> Sequence[Any]:
        raise NotImplementedError

    def inputs(self) -> list[str]:
        return list(self.levels_)

    def outputs(self) -> list[str]:
        return list(self.sources())

    def sources(self) -> dict[str, list[str]]:
        return {name: [column] for column in self.levels_ for name in self._names(column)}

    def dropped(self) -> list[str]:
        outputs = self.sources()
        return [column for column in self.levels_ if column not in outputs]

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        self.levels_: dict[str, list[str]] = {}
        for name in category_names(table, self.columns):
            column = unnamed(table, name)
            # Numbers sort as numbers, so that 10 comes after 9.
            column = column if column.dtype.is_numeric() else as_levels(column)
            levels = as_levels(number_rows(column)[0].sort(multithreaded=False)).to_list()
            self.levels_[name] = [level for level in levels if level is not None]

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        return [
            pl.Series(name, values)
            for column in self.levels_
            for name, values in zip(
                self._names(column), self._encode(column, self._codes(table, column)), strict=True
            )
        ]

    def _codes(self, table: pl.DataFrame, column: str) -> NDArray[np.int64]:
        levels = as_levels(unnamed(table, column))
        # Missing comes first in the index, so that an unseen level gets the code below it.
        codes = self._indexes[column].find(levels) - 1
        if len(unseen := np.flatnonzero(codes < _MISSING)):
            notify(
                f"Column {column!r} has {counted(len(unseen), 'row')} with a level not "
                f"seen in training, such as {levels[int(unseen[0])]!r}."
            )
        return codes

    @cached_property
    def _indexes(self) -> dict[str, KeyIndex]:
        return {name: index_of([None, *levels]) for name, levels in self.levels_.items()}


class OneHot(_Encoder):
    """Replace a category with a 0/1 column for each level, named `column=level`.

    A column with gaps in training also gets `column is missing`. An unseen level is all zeros.
    `drop_first` leaves out the first level, so that two levels make one flag.
    """

    def __init__(self, columns: str | Sequence[str] | None = None, drop_first: bool = False):
        self.columns = columns
        self.drop_first = drop_first

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        super().learn(table, y)
        for name, levels in self.levels_.items():
            if len(levels) > MAX_ONE_HOT_LEVELS:
                raise WoodlotError(
                    f"Column {name!r} has {len(levels):,} levels, and OneHot takes at most "
                    f"{MAX_ONE_HOT_LEVELS:,}. Use MergeRareLevels first, or BinaryCodes."
                )
        self.with_gaps_ = [
            name for name in self.levels_ if as_levels(unnamed(table, name)).has_nulls()
        ]

    def _slots(self, column: str) -> dict[int, str]:
        slots = {code: f"{column}={level}" for code, level in enumerate(self.levels_[column])}
        if self.drop_first:
            slots.pop(0, None)
        if column in self.with_gaps_:
            slots[_MISSING] = f"{column} is missing"
        return slots

    def _names(self, column: str) -> list[str]:
        return list(self._slots(column).values())

    def _encode(self, column: str, codes: NDArray[np.int64]) -> Sequence[Any]:
        return [(codes == code).astype(np.int64) for code in self._slots(column)]


class BinaryCodes(_Encoder):
    """Replace a category with the binary digits of its level's number: 8 columns for 255 levels.

    Levels count from 1 in sorted order; missing and unseen levels are all zeros.
    """

    def __init__(self, columns: str | Sequence[str] | None = None) -> None:
        self.columns = columns

    def _names(self, column: str) -> list[str]:
        return [f"{column} bit {bit}" for bit in range(len(self.levels_[column]).bit_length())]

    def _encode(self, column: str, codes: NDArray[np.int64]) -> Sequence[Any]:
        numbers = np.maximum(codes + 1, 0)
        return [(numbers >> bit) & 1 for bit in range(len(self._names(column)))]


class OrdinalCodes(_Encoder):
    """Replace each level with its position, from 0; missing and unseen levels become missing.

    Levels are sorted, unless `order` maps the column to a list of its levels, lowest first.
    """

    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        order: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        self.columns = columns
        self.order = order

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        super().learn(table, y)
        for name, order in (self.order or {}).items():
            levels = as_levels(pl.Series(order, strict=False)).unique(maintain_order=True).to_list()
            left_out = set(as_levels(unnamed(table, name)).drop_nulls()) - set(levels)
            if left_out:
                raise WoodlotError(
                    f"The order for {name!r} lacks its level {min(left_out)!r}. Add it to the list."
                )
            self.levels_[name] = levels

    def _names(self, column: str) -> list[str]:
        return [column]

    def _encode(self, column: str, codes: NDArray[np.int64]) -> Sequence[Any]:
        return [pl.Series(codes).scatter(np.flatnonzero(codes < 0), None)]
