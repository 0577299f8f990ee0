"""From columns to the matrix of numbers that a model's layers work on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.errors import WoodlotError, counted, notify
from woodlot.parallel import share_tasks
from woodlot.runtime.slots import NeedsBatch, Row, Slot, is_date, microseconds
from woodlot.tables.names import nameless
from woodlot.tables.parse.cells import as_levels

CELLS_WORTH_THREADS = 200_000


@dataclass(frozen=True)
class Encoding:
    """Numbers stay, dates become seconds since 1970, and a level becomes its position in `levels`.

    A missing value is NaN, and so is an unseen level, which gets a notice if `tells`.
    """

    names: tuple[str, ...]
    levels: tuple[tuple[str, ...] | None, ...]
    """For each column; None if it is not text."""
    dates: tuple[str, ...] = ()
    tells: bool = False

    def on_columns(self, columns: Sequence[pl.Series], n_jobs: int | None = 1) -> Floats:
        """Return (rows, columns) for a column for each of `names`."""
        matrix = np.empty((len(columns[0]), len(columns)), order="F")

        def fill(position: int) -> int:
            if (levels := self._enums[position]) is None:
                matrix[:, position] = self._numbers(nameless(columns[position]), position)
                return 0
            text = text_of(columns[position], self.names[position])
            codes = text.cast(levels, strict=False).to_physical()
            matrix[:, position] = codes.to_numpy()
            return codes.null_count() - text.null_count()

        n_jobs = n_jobs if matrix.size > CELLS_WORTH_THREADS else 1
        self.tell_unseen(share_tasks(fill, range(len(columns)), n_jobs))
        return matrix

    def tell_unseen(self, n_unseen: Sequence[int]) -> None:
        """Give notice of each column's count of values that are not among its levels."""
        for name, count in zip(self.names, n_unseen, strict=True):
            if count and self.tells:
                notify(
                    f"Column {name!r} has {counted(count, 'value')} not seen in training, "
                    "treated as missing."
                )

    def on_row(self, row: Row) -> Floats:
        """Return what `on_columns` would for one row, or raise `NeedsBatch`."""
        cells = []
        for name, codes in zip(self.names, self.codes, strict=True):
            value = row[name]
            if codes is not None and value is not None:
                value = codes.get(value if type(value) is str else Slot(name, "level").cell(row))
                if value is None and self.tells:
                    raise NeedsBatch
            elif isinstance(value, datetime):
                value = float(microseconds(value)) / 1e6
            elif isinstance(value, str):
                raise NeedsBatch
            cells.append(math.nan if value is None else value)
        return np.array([cells], np.float64)

    def select(self, names: Sequence[str]) -> "Encoding":
        """Return the encoding of some of the columns."""
        levels = dict(zip(self.names, self.levels, strict=True))
        return replace(self, names=tuple(names), levels=tuple(levels[name] for name in names))

    def check_loaded(self) -> None:
        """Refuse levels that are not one list for each column."""
        if not 0 < len(self.names) == len(self.levels):
            raise ValueError("the encoding's columns are damaged")

    @cached_property
    def n_levels(self) -> NDArray[np.int64]:
        """Each column's number of levels; 0 for a number."""
        return np.array([len(levels or ()) for levels in self.levels], np.int64)

    @cached_property
    def _enums(self) -> list[pl.Enum | None]:
        return [None if levels is None else pl.Enum(levels) for levels in self.levels]

    @cached_property
    def codes(self) -> list[dict[str, int] | None]:
        """For each text column, its levels' positions."""
        return [
            None if levels is None else {level: code for code, level in enumerate(levels)}
            for levels in self.levels
        ]

    def _numbers(self, column: pl.Series, position: int) -> NDArray[Any]:
        if isinstance(column.dtype, pl.Int64 | pl.Float64):
            return column.to_numpy()
        if column.dtype.is_temporal():
            ticks = column.dt.epoch("us") if is_date(column) else column.cast(pl.Duration("us"))
            return ticks.to_physical().cast(float).to_numpy() / 1e6
        name = self.names[position]
        source = column if holds_numbers(column.dtype) else text_of(column, name)
        numbers = source.cast(float, strict=False)
        if numbers.null_count() > source.null_count():
            row = (numbers.is_null() & source.is_not_null()).arg_true()[0]
            raise WoodlotError(
                f"Column {name!r} held {'dates' if name in self.dates else 'numbers'} in "
                f"training, but row {row + 1} has the text {source[row]!r}. Convert it first, "
                "for example with woodlot.read_table."
            )
        return numbers.to_numpy()


def holds_numbers(dtype: pl.DataType) -> bool:
    """Tell whether values of this type go into a matrix as they are."""
    return dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Null)


def text_of(column: pl.Series, name: str) -> pl.Series:
    """Spell a column's values as levels."""
    if column.dtype.is_nested() or isinstance(column.dtype, pl.Object):
        raise WoodlotError(
            f"Column {name!r} holds lists or records. Flatten the column, or drop it."
        )
    return as_levels(nameless(column))
