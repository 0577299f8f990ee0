"""A column of Python objects as a Polars series of one type."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError

_NONE = {type(None)}


class NestedValueError(WoodlotError, TypeError):
    """A cell that is not one value. scikit-learn's protocol asks for a `TypeError` here."""


def series_from_objects(name: str, values: Sequence[Any]) -> pl.Series:
    """Keep Python values of one type in that type, and spell a mixture of types as text.

    Lists and records stay objects.
    """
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
    if types <= {date, datetime} and not any(getattr(value, "tzinfo", None) for value in values):
        return pl.Series(name, values, pl.Datetime("us"), strict=False)
    if any(issubclass(kind, dict | list | set | tuple | np.ndarray) for kind in types):
        return pl.Series(name, values, pl.Object)
    return pl.Series(name, _as(str, values, types), pl.String)


def unboxed(column: pl.Series) -> pl.Series:
    """Return a column of Polars' Object type in a plain type, or refuse it."""
    if column.dtype == pl.Object:
        column = series_from_objects(column.name, column.to_list())
    if column.dtype == pl.Object:
        raise NestedValueError(
            f"Column {column.name!r} holds lists or records, where each argument must be a string, "
            "a number or a date. Flatten the column, or drop it."
        )
    return column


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
