"""Steps that combine several columns of a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.features.base import (
    Feature,
    as_names,
    enclosed,
    finite_series,
    numbers_of,
    numeric_column,
    require_choice,
    unnamed,
)
from woodlot.features.dates import MICROSECONDS_PER_DAY, is_date
from woodlot.features.formulas import TextFormula
from woodlot.tables import col, require_column
from woodlot.tables.objects import without_nan

OPERATIONS = {
    "sum": (" + ", np.add),
    "difference": (" - ", np.subtract),
    "product": (" × ", np.multiply),
    "ratio": (" / ", np.divide),
}


class Arithmetic(Feature):
    """The "sum", "difference", "product" or "ratio" of columns, from left to right.

    A sum skips missing values, and is missing only if all are. The other results are missing if
    any value is, and after a division by zero. The difference of two dates is in days.
    """

    def __init__(
        self, columns: Sequence[str], operation: str = "sum", name: str | None = None
    ) -> None:
        self.columns = columns
        self.operation = operation
        self.name = name

    def default_name(self) -> str:
        return OPERATIONS[self.operation][0].join(map(enclosed, self.inputs()))

    def inputs(self) -> list[str]:
        return as_names(self.columns)

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        require_choice("operation", self.operation, tuple(OPERATIONS))
        columns = [require_column(table, name) for name in _at_least(2, self.inputs())]
        is_gap = self.operation == "difference" and len(columns) == 2
        self.of_dates_ = is_gap and all(map(is_date, columns))
        if not self.of_dates_:
            for name in self.inputs():
                numeric_column(table, name)

    def compute(self, table: pl.DataFrame) -> pl.Series:
        if self.of_dates_:
            later, earlier = (unnamed(table, name).dt.epoch("us") for name in self.inputs())
            return pl.Series((later - earlier).to_numpy() / MICROSECONDS_PER_DAY, nan_to_null=True)
        values = [numbers_of(table, name) for name in self.inputs()]
        result = _combine(self.operation, values)
        if self.operation == "sum" and (is_gap := np.isnan(result)).any():
            gaps = np.flatnonzero(is_gap)
            terms = np.array([column[gaps] for column in values])
            total = _combine("sum", list(np.where(np.isnan(terms), 0, terms)))
            result[gaps] = np.where(np.isnan(terms).all(axis=0), np.nan, total)
        return finite_series(result)


class CountValue(Feature):
    """How many of `columns` hold `value`; by default, how many are missing."""

    def __init__(
        self,
        columns: str | Sequence[str],
        value: str | float | None = None,
        name: str | None = None,
    ) -> None:
        self.columns = columns
        self.value = value
        self.name = name

    def default_name(self) -> str:
        names = [enclosed(name) for name in self.inputs()]
        value = "missing" if self.value is None else repr(self.value)
        if len(names) == 1:
            return f"{names[0]} is {value}"
        listed = ", ".join(names) if len(names) <= 6 else f"{len(names)} columns from {names[0]}"
        return f"count of {value} in {listed}"

    def inputs(self) -> list[str]:
        return as_names(self.columns)

    def compute(self, table: pl.DataFrame) -> pl.Series:
        names = _at_least(1, self.inputs())
        counts = np.zeros(table.height, dtype=np.min_scalar_type(len(names)))
        for name in names:
            column = unnamed(table, name)
            if isinstance(self.value, str):
                counts += (column.cast(pl.String) == self.value).cast(pl.UInt8).to_numpy() == 1
            elif self.value is not None:
                counts += _as_numbers(column, name) == self.value
            elif (column := without_nan(column)).has_nulls():
                counts += column.is_null().to_numpy()
        return pl.Series(counts.astype(np.int64))


class Cross(TextFormula):
    """The combination of several categories, as one: `female & 3`."""

    def __init__(self, columns: Sequence[str], name: str | None = None) -> None:
        self.columns = columns
        self.name = name

    def default_name(self) -> str:
        return " & ".join(map(enclosed, self.inputs()))

    def inputs(self) -> list[str]:
        return as_names(self.columns)

    def formula(self) -> pl.Expr:
        # Without the fraction, 3 and 3.0 spell the same level.
        levels = [
            col(name).cast(pl.String).str.strip_suffix(".0").fill_null("missing")
            for name in _at_least(2, self.inputs())
        ]
        return pl.concat_str(levels, separator=" & ")


def _as_numbers(column: pl.Series, name: str) -> NDArray[np.float64]:
    try:
        return column.cast(pl.Float64).to_numpy()
    except pl.exceptions.PolarsError:
        raise WoodlotError(f"Column {name!r} holds text. Give the value as text too.") from None


def _combine(operation: str, values: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Work from left to right, in one new array."""
    apply = OPERATIONS[operation][1]
    with np.errstate(all="ignore"):
        result = apply(values[0], values[1])
        for column in values[2:]:
            apply(result, column, out=result)
    return result


def _at_least(count: int, names: list[str]) -> list[str]:
    if len(names) < count:
        raise WoodlotError(f"columns has {len(names)} names, and this step needs {count} or more.")
    return names
