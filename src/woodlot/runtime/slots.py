"""The named columns that operations read and write, in a batch and in a single row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.errors import WoodlotError
from woodlot.tables.keys import key_frame
from woodlot.tables.names import nameless
from woodlot.tables.objects import without_nan
from woodlot.tables.parse.cells import as_levels

Columns = dict[str, pl.Series]
Row = dict[str, Any]
"""Plain Python values, with None for a missing one."""
Reading = Literal["number", "text", "level", "key", "date", "days", "value"]

MICROSECONDS_PER_DAY = 86_400_000_000
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


class NeedsBatch(Exception):
    """A row holds something that only the batch evaluator is sure to get right."""


@dataclass(frozen=True)
class Slot:
    """A column, and what to read it as.

    A "level" is text in which 3 and 3.0 are spelled alike. A "key" is a float, a text, or a
    date's microseconds. "days" is a number, or a date's days since 1970.
    """

    name: str
    read_as: Reading = "number"

    def column(self, columns: Columns) -> pl.Series:
        """Return the column without its name, and with null for NaN."""
        return nameless(_COLUMN_READERS[self.read_as](columns[self.name], self.name))

    def cell(self, row: Row) -> Any:
        """Return what `column` would hold for this row."""
        value = row[self.name]
        return None if value is None else _CELL_READERS[self.read_as](value)


def scratch(name: str) -> str:
    """Name a slot that passes a value between two operations, and is no feature."""
    return f"⟨{name}⟩"


def is_scratch(name: str) -> bool:
    """Tell whether `scratch` made this name."""
    return name.startswith("⟨") and name.endswith("⟩")


def is_date(column: pl.Series) -> bool:
    """Tell whether a column holds dates, with or without a time."""
    return isinstance(column.dtype, pl.Datetime | pl.Date)


def microseconds(moment: datetime) -> int:
    """Count the microseconds since 1970."""
    return (moment - _EPOCH) // _MICROSECOND


def finite(values: Floats) -> pl.Series:
    """Return numbers as a column, in which NaN and infinity are missing."""
    series = pl.Series(values)
    if math.isfinite(series.sum()):
        return series
    return pl.Series(np.where(np.isinf(values), np.nan, values), nan_to_null=True)


def typed(column: pl.Series) -> pl.Series:
    """Give a derived column one of the four types of a typed frame, with null for not a number."""
    kind = column.dtype
    if kind in (pl.String, pl.Int64):
        return column
    if kind == pl.Boolean or kind.is_integer():
        return column.cast(pl.Int64)
    if kind.is_numeric() or kind in (pl.Duration, pl.Null):
        numbers = nameless(column).dt.total_days(fractional=True) if kind == pl.Duration else column
        return finite(numbers.cast(pl.Float64).to_numpy()).alias(column.name)
    return column.cast(pl.Datetime("us") if is_date(column) else pl.String)


def _numbers(column: pl.Series, name: str) -> pl.Series:
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean or not column.count()):
        raise WoodlotError(
            f"Column {name!r} does not hold numbers. Read the table with woodlot.read_table, "
            "or take the numbers out of it first with ExtractNumber."
        )
    return without_nan(column.cast(pl.Float64))


def _dates(column: pl.Series, name: str) -> pl.Series:
    if not is_date(column) and column.count():
        raise WoodlotError(
            f"Column {name!r} does not hold dates. Read the table with woodlot.read_table, "
            "which parses them."
        )
    return column.cast(pl.Datetime("us"))


def _days(column: pl.Series, name: str) -> pl.Series:
    if not is_date(column):
        return _numbers(column, name)
    return finite(nameless(_dates(column, name)).to_physical().to_numpy() / MICROSECONDS_PER_DAY)


def _values(column: pl.Series, name: str) -> pl.Series:
    is_declared = column.dtype in (pl.Categorical, pl.Enum)
    return column.cast(pl.String) if is_declared else without_nan(column)


_COLUMN_READERS: dict[Reading, Callable[[pl.Series, str], pl.Series]] = {
    "number": _numbers,
    "text": lambda column, _: without_nan(column).cast(pl.String),
    "level": lambda column, _: as_levels(nameless(column)),
    "key": lambda column, _: key_frame(pl.DataFrame({"key": column}), ["key"]).to_series(),
    "date": _dates,
    "days": _days,
    "value": _values,
}


def _number(value: Any) -> float:
    if not isinstance(value, int | float):
        raise NeedsBatch
    return float(value)


def _text(value: Any) -> str:
    # Python and Polars spell a float alike until one of them turns to an exponent.
    is_plain = type(value) is float and (value == 0 or 1e-4 <= abs(value) < 1e12)
    if not (type(value) in (str, int) or is_plain):
        raise NeedsBatch
    return str(value)


def _date(value: Any) -> datetime:
    if not isinstance(value, datetime):
        raise NeedsBatch
    return value


def _key(value: Any) -> Any:
    if isinstance(value, datetime):
        return microseconds(value)
    return value if isinstance(value, str) else _number(value)


_CELL_READERS: dict[Reading, Callable[[Any], Any]] = {
    "number": _number,
    "text": _text,
    "level": lambda value: _text(value).removesuffix(".0" * isinstance(value, float)),
    "key": _key,
    "date": _date,
    "days": lambda value: (
        float(microseconds(value)) / MICROSECONDS_PER_DAY
        if isinstance(value, datetime)
        else _number(value)
    ),
    "value": lambda value: value,
}
