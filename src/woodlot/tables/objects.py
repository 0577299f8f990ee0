"""A column of Python objects as a Polars series of one type."""

import math
import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError

_THREE_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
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
        dtype = pl.Float32 if types == {np.float32} else pl.Float64
        return pl.Series(name, _as(float, values, types), dtype)
    if all(issubclass(kind, timedelta) for kind in types):
        return pl.Series(name, values, pl.Duration("us"), strict=False)
    if types <= {date, datetime} and not any(getattr(value, "tzinfo", None) for value in values):
        return pl.Series(name, values, pl.Datetime("us"), strict=False)
    if any(issubclass(kind, dict | list | set | tuple | np.ndarray) for kind in types):
        return pl.Series(name, values, pl.Object)
    if 2 * sum(isinstance(value, Real) for value in values) >= len(values) - values.count(None):
        values = [spell_float(value) if isinstance(value, float) else value for value in values]
    return pl.Series(name, _as(str, values, types), pl.String)


def spell_float(value: float) -> str:
    """Spell a number that stands among text, so that 1.234 cannot be taken for a thousand."""
    text = str(value)
    return f"{text}0" if _THREE_DECIMALS.fullmatch(text) else text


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
