"""The functions of numbers and dates that a formula may call.

Model files name them, so a function's meaning never changes: a new meaning takes a new name.
"""

import math
import operator
from collections.abc import Callable
from datetime import datetime
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from woodlot.runtime.slots import MICROSECONDS_PER_DAY, NeedsBatch, finite, microseconds
from woodlot.tables.numbering import per_distinct

EARTH_DIAMETER = 12_742.0


def _needs_batch(*_: Any) -> Any:
    raise NeedsBatch


class Function(NamedTuple):
    """One function for columns and for a row's values. Either may be given constants too."""

    on_columns: Callable[..., pl.Series]
    on_cells: Callable[..., Any] = _needs_batch
    takes_missing: bool = False
    """Otherwise a missing argument gives a missing result, without a call of `on_cells`."""


def _array(argument: Any) -> Any:
    if isinstance(argument, pl.Series):
        return argument.cast(pl.Float64).to_numpy()
    return np.nan if argument is None else float(argument)


def _numeric(function: Callable[..., Any]) -> Callable[..., pl.Series]:
    """Compute in NumPy: Polars divides by a constant's reciprocal, so a batch would round apart."""

    def on_columns(*arguments: Any) -> pl.Series:
        with np.errstate(all="ignore"):
            return finite(np.asarray(function(*map(_array, arguments)), np.float64))

    return on_columns


def _arithmetic(combine: Callable[[Any, Any], Any]) -> Function:
    """Combine from left to right. An undefined or infinite result is missing."""

    def on_cells(*values: float) -> float | None:
        try:
            result = reduce(combine, map(float, values))
        except ZeroDivisionError:
            return None
        return result if math.isfinite(result) else None

    return Function(_numeric(lambda *arrays: reduce(combine, arrays)), on_cells)


def _sum_arrays(*arrays: Any) -> Any:
    total = sum(np.where(np.isnan(array), 0.0, array) for array in arrays)
    return np.where(reduce(np.logical_and, map(np.isnan, arrays)), np.nan, total)


def _sum_cells(*values: float | None) -> float | None:
    known = [value for value in values if value is not None]
    return FUNCTIONS["add"].on_cells(*known) if known else None


def _extreme(of_arrays: np.ufunc, of_cells: Callable[..., Any]) -> Function:
    """Skip missing values."""

    def on_cells(*values: float | None) -> float | None:
        return of_cells((float(value) for value in values if value is not None), default=None)

    return Function(_numeric(lambda *arrays: reduce(of_arrays, arrays)), on_cells, True)


def _in_numpy(function: Callable[..., Any]) -> Function:
    """Give a row to NumPy too, whose functions may round otherwise than Python's."""

    def on_cells(*values: float) -> float | None:
        with np.errstate(all="ignore"):
            result = float(function(*np.array(values, np.float64)[:, None])[0])
        return result if math.isfinite(result) else None

    return Function(_numeric(function), on_cells)


def _kilometres(north: Any, east: Any, other_north: Any, other_east: Any) -> Any:
    """The haversine formula, for two places in degrees. Numbers beyond 360 are no place."""
    up, across = (np.sin(np.radians(gap) / 2) for gap in (other_north - north, other_east - east))
    share = up * up + np.cos(np.radians(north)) * np.cos(np.radians(other_north)) * across * across
    is_place = reduce(np.maximum, map(np.abs, (north, east, other_north, other_east))) <= 360
    return np.where(is_place, EARTH_DIAMETER * np.arcsin(np.sqrt(np.clip(share, 0, 1))), np.nan)


def _coalesce(column: pl.Series, *others: Any) -> pl.Series:
    if not column.count():  # Nothing tells the type of a column without values.
        last = others[-1]
        column = column.cast((last if isinstance(last, pl.Series) else pl.Series([last])).dtype)
    for other in others:
        column = column.fill_null(other) if column.has_nulls() else column
    return column


def _if_cell(condition: int | None, then: float | None, otherwise: float | None) -> float | None:
    chosen = then if condition == 1 else otherwise
    return None if chosen is None else float(chosen)


def _flag(condition: pl.Series) -> pl.Series:
    return pl.Series((condition.cast(pl.UInt8).to_numpy() == 1).astype(np.int64))


def _equals(column: pl.Series, constant: str | float) -> pl.Series:
    return _flag(column.cast(pl.String if isinstance(constant, str) else pl.Float64) == constant)


def _equals_cell(value: Any, constant: str | float) -> int:
    if value is not None and isinstance(value, str) != isinstance(constant, str):
        raise NeedsBatch
    return int(value == constant)


def _bin(values: Any, origin: float, width: float) -> Any:
    widths = (values - origin) / width
    # 0.3 / 0.1 falls short of 3 by a few units in the last place, and belongs in bin 3.
    return np.floor(widths + 4 * np.spacing(np.abs(widths)))


def _bin_labels(bins: pl.Series, origin: float, width: float) -> pl.Series:
    def labels(steps: pl.Series) -> pl.Series:
        spelled = [None if step is None else _bin_label(step, origin, width) for step in steps]
        return pl.Series(spelled, dtype=pl.String)

    return per_distinct(bins, labels)


def _bin_label(step: int, origin: float, width: float) -> str:
    return "~".join(f"{origin + edge * width:.15g}" for edge in (step, step + 1))


def _date_part(on_columns: Callable[[Any], Any], on_cells: Callable[[datetime], int]) -> Function:
    return Function(lambda dates: on_columns(dates.dt).cast(pl.Int64), on_cells)


FUNCTIONS = {
    "add": _arithmetic(operator.add),
    "subtract": _arithmetic(operator.sub),
    "multiply": _arithmetic(operator.mul),
    "divide": _arithmetic(operator.truediv),
    "modulo": _arithmetic(operator.mod),
    "sum_known": Function(_numeric(_sum_arrays), _sum_cells, takes_missing=True),
    "greatest": _extreme(np.fmax, max),
    "least": _extreme(np.fmin, min),
    "kilometres": _in_numpy(_kilometres),
    "whole": Function(
        lambda numbers: numbers.cast(pl.Int64, strict=False),
        lambda number: int(number) if abs(number) < 2**63 else None,
    ),
    "coalesce": Function(
        _coalesce, lambda *values: next((one for one in values if one is not None), None), True
    ),
    "if": Function(
        _numeric(lambda condition, then, otherwise: np.where(condition == 1, then, otherwise)),
        _if_cell,
        takes_missing=True,
    ),
    "is_missing": Function(lambda column: _flag(column.is_null()), lambda x: int(x is None), True),
    "equals": Function(_equals, _equals_cell, takes_missing=True),
    "at_least": Function(lambda x, y: (x >= y).cast(pl.Int64), lambda x, y: int(x >= y)),
    "bin": _in_numpy(_bin),
    "bin_label": Function(_bin_labels, _bin_label),
    "days_between": Function(
        lambda x, y: finite((x - y).to_physical().to_numpy() / MICROSECONDS_PER_DAY),
        lambda x, y: float(microseconds(x) - microseconds(y)) / MICROSECONDS_PER_DAY,
    ),
    "year": _date_part(lambda dt: dt.year(), lambda at: at.year),
    "month": _date_part(lambda dt: dt.month(), lambda at: at.month),
    "day_of_month": _date_part(lambda dt: dt.day(), lambda at: at.day),
    "weekday": _date_part(lambda dt: dt.weekday(), datetime.isoweekday),
    "day_of_year": _date_part(lambda dt: dt.ordinal_day(), lambda at: at.timetuple().tm_yday),
    "hour": _date_part(lambda dt: dt.hour(), lambda at: at.hour),
    "minute": _date_part(lambda dt: dt.minute(), lambda at: at.minute),
    "minute_of_day": _date_part(
        lambda dt: dt.hour().cast(pl.Int64) * 60 + dt.minute(), lambda at: at.hour * 60 + at.minute
    ),
    "day": _date_part(
        lambda dt: dt.epoch("d"), lambda at: microseconds(at) // MICROSECONDS_PER_DAY
    ),
}
