"""The columns that may say when a row happened: a date, or a year with its month."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from woodlot.audit.ids import words_of
from woodlot.tables import nameless

_MIN_MOMENTS = 12
_MAX_MISSING = 0.05
_YEAR, _MONTH, _DAY = {"year", "yr"}, {"month", "mo", "mon", "mnth"}, {"day", "dom"}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_OWN_TIME = re.compile(r"(?i)date|time|date[\W_]?time|time[\W_]?stamp|day|week|month|period|ds")
_COUNTED_TIME = re.compile(r"(?i)year|yr|day|week|month|period|time|t|(time[\W_]?)?step")
# A number of a day, week or month up to this may start again each year.
_LONGEST_CYCLE = 53


class Timeline(NamedTuple):
    """A moment for each row. `is_own`: by its name or the rows' order, it is the row's own time."""

    columns: list[str]
    moments: pl.Series
    is_own: bool


def timelines(table: pl.DataFrame) -> Iterator[Timeline]:
    """Yield each way to put the rows in order of time. A row without a time comes first."""
    for columns, moments, is_own in _candidates(table):
        if moments.null_count() <= _MAX_MISSING * len(moments):
            moments = moments.fill_null(strategy="min")
            if moments.n_unique() >= _MIN_MOMENTS:
                yield Timeline(columns, moments, is_own or _runs_in_order(moments))


def _candidates(table: pl.DataFrame) -> Iterator[Timeline]:
    for column in table:
        name, values = column.name, nameless(column)
        if values.dtype in (pl.Datetime, pl.Date):
            yield Timeline([name], values, bool(_OWN_TIME.fullmatch(name)))
        elif not values.dtype.is_numeric():
            continue
        elif (month := _sibling(table, name, _MONTH)) is not None:
            moments, columns = values * 12 + _month_numbers(nameless(month)), [name, month.name]
            if (day := _sibling(table, name, _DAY)) is not None and day.dtype.is_numeric():
                moments, columns = moments * 32 + nameless(day), [*columns, day.name]
            yield Timeline(columns, moments, len(words_of(name)) == 1)
        elif _COUNTED_TIME.fullmatch(name) and (values > _LONGEST_CYCLE).any():
            # Alone, a year is more often that of a birth or a make.
            known = values.drop_nulls()
            if known.is_sorted() or (known.diff() == 1).sum() >= 0.7 * len(known):
                yield Timeline([name], values, True)


def _sibling(table: pl.DataFrame, year: str, part: set[str]) -> pl.Series | None:
    """Find the column that is named like a year's but for that word: `YrSold` and `MoSold`."""
    if _YEAR.isdisjoint(words_of(year)):
        return None
    rest = set(words_of(year)) - _YEAR
    for column in table:
        if set(words_of(column.name)) - part == rest and not part.isdisjoint(words_of(column.name)):
            return column
    return None


def _month_numbers(month: pl.Series) -> pl.Series:
    if month.dtype != pl.String:
        return month.cast(pl.Float64)
    numbers = dict(zip(_MONTHS, range(1, 13), strict=True))
    named = month.str.to_lowercase().str.head(3).replace_strict(numbers, default=None)
    return named.cast(pl.Float64).fill_null(month.cast(pl.Float64, strict=False))


def _runs_in_order(moments: pl.Series) -> bool:
    """Whether time nearly always steps one way, also if it starts again for each series."""
    steps = np.sign(np.diff(moments.to_physical().to_numpy()))
    return bool(abs(steps.sum()) >= 0.7 * np.count_nonzero(steps) > 0)
