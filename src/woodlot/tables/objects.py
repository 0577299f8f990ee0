"""A column of Python objects as a Polars series of one type."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import repeat
from numbers import Integral, Real
from operator import attrgetter, sub
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError

_EPOCH = datetime(1970, 1, 1)
_NONE = {type(None)}


class NestedValueError(WoodlotError, TypeError):
    """A cell that is not one value. scikit-learn's protocol asks for a `TypeError` here."""


def series_from_objects(name: str, values: Sequence[Any]) -> pl.Series:
    """Keep Python values of one type in that type, and spell a mixture of types as text."""
    if values and type(values[0]) is str:
        # Polars refuses anything but text here, which spares a pass to look at the types.
        with suppress(TypeError, ValueError, OverflowError):
            return pl.Series(name, values, pl.String)
    types = set(map(type, values)) - _NONE
    if types == {float}:
        floats = without_nan(pl.Series(name, values, pl.Float64))
        return floats if floats.count() else floats.cast(pl.String)
    if not types <= {str, int, bool, date, datetime}:
        values = [None if type(v) is not str and _is_absent(v) else v for v in values]
        types = set(map(type, values)) - _NONE
    if all(issubclass(kind, str) for kind in types):
        return pl.Series(name, values, pl.String)
    if all(issubclass(kind, bool | np.bool_) for kind in types):
        return pl.Series(name, _as(bool, values, types), pl.Boolean)
    if bool not in types and all(issubclass(kind, Integral) for kind in types):
        whole = pl.Series(name, _as(int, values, types), pl.Int64, strict=False)
        if not whole.has_nulls() or whole.null_count() == values.count(None):
            return whole
    elif bool not in types and all(issubclass(kind, Real) for kind in types):
        return pl.Series(name, _as(float, values, types), pl.Float64)
    if types <= {date, datetime} and (moments := _naive_moments(name, values)) is not None:
        return moments
    if any(issubclass(kind, dict | list | set | tuple | np.ndarray) for kind in types):
        raise NestedValueError(
            f"Column {name!r} holds lists or records, where each argument must be a string, "
            "a number or a date. Flatten the column, or drop it."
        )
    return pl.Series(name, _as(str, values, types), pl.String)


def without_nan(column: pl.Series) -> pl.Series:
    """Return a column with null for NaN, which is how pandas and NumPy mark a missing number."""
    if not (column.dtype.is_float() and math.isnan(column.sum())):
        return column
    return pl.Series(column.name, column.to_numpy(), nan_to_null=True)


def _is_absent(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _as(kind: type, values: Sequence[Any], types: set[type]) -> Sequence[Any]:
    return values if types == {kind} else [v if v is None else kind(v) for v in values]


def _naive_moments(name: str, values: Sequence[Any]) -> pl.Series | None:
    """Return dates and datetimes as a series, or None if one has a time zone."""
    try:
        # Three times as fast as Polars' own conversion, but only for datetimes with no gap.
        spans: list[timedelta] = list(map(sub, values, repeat(_EPOCH)))
    except TypeError:
        if any(getattr(value, "tzinfo", None) for value in values):
            return None
        return pl.Series(name, values, pl.Datetime("us"), strict=False)
    days, seconds, fraction = (
        np.fromiter(map(attrgetter(part), spans), np.int64, len(spans))
        for part in ("days", "seconds", "microseconds")
    )
    return pl.Series(name, (days * 86_400 + seconds) * 1_000_000 + fraction).cast(pl.Datetime("us"))
