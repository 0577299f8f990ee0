"""The columns that may say when a row happened: a date, or a year with its month or quarter."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from woodlot.audit.ids import words_of
from woodlot.tables import nameless
from woodlot.tables.parse.dates import read_dates
from woodlot.tables.parse.months import AmbiguousMonth

_MIN_MOMENTS = 8
_MAX_MISSING = 0.05
_YEAR = {"year", "yr", "yy", "yyyy", "jahr", "année", "annee", "año", "ano", "anno", "jaar", "年"}
_PARTS = {"month", "mo", "mon", "mnth", "quarter", "qtr", "week", "wk"}
_DAY = {"day", "dom"}
_TIME = "date|time|date ?time|time ?stamp|day|week|month|period|datum|zeit|tag|jour|fecha|дата"
_EVENT = "order|sales?|sold|transaction|invoice|purchase|trade|event|visit|record(?:ed)?|created"
_OWN_TIME = re.compile(rf"(?:{_TIME}|ds)(?: (?:{_EVENT}))?|(?:{_EVENT}) (?:{_TIME}|at|on)")
_COUNTED_TIME = re.compile(rf"{_TIME}|{'|'.join(sorted(_YEAR))}|t|(?:time ?)?step")
# A number of a day, week or month up to this may start again each year.
_LONGEST_CYCLE = 53
# From 2000 to 2039.
_UNIX_SECONDS = (946_684_800, 2_208_988_800)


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
        name, values, words = column.name, nameless(column), " ".join(words_of(column.name))
        if values.dtype in (pl.Datetime, pl.Date):
            yield Timeline([name], values, bool(_OWN_TIME.fullmatch(words)))
        elif not values.dtype.is_numeric() or not values.count():
            continue
        elif line := _with_part_of_year(table, name):
            yield line
        elif _are_packed_dates(values.drop_nulls()):
            yield Timeline([name], values, bool(_OWN_TIME.fullmatch(words)))
        elif _COUNTED_TIME.fullmatch(words) and _counts_time(values.drop_nulls(), words in _YEAR):
            yield Timeline([name], values, True)


def _with_part_of_year(table: pl.DataFrame, name: str) -> Timeline | None:
    """Join a year with the month, quarter or week that is named like it, or that stands by it."""
    part = _sibling(table, name, _PARTS)
    if part is None and (part := _month_beside(table, name)) is None:
        return None
    moments = nameless(table[name]) * (_LONGEST_CYCLE + 1) + _part_numbers(nameless(part))
    columns = [name, part.name]
    if (day := _sibling(table, name, _DAY)) is not None and day.dtype.is_numeric():
        moments, columns = moments * 32 + nameless(day), [*columns, day.name]
    return Timeline(columns, moments, name.lower() in _YEAR)


def _sibling(table: pl.DataFrame, year: str, part: set[str]) -> pl.Series | None:
    """Find the column that is named like a year's but for that word: `YrSold` and `MoSold`."""
    if _YEAR.isdisjoint(words_of(year)):
        return None
    rest = set(words_of(year)) - _YEAR
    words = ((column, set(words_of(column.name))) for column in table)
    alike = (column for column, own in words if own - part == rest and own & part)
    return max(alike, key=lambda column: column.n_unique(), default=None)


def _month_beside(table: pl.DataFrame, name: str) -> pl.Series | None:
    """Find, next to years, a column of the twelve months that are about equally common."""
    years, place = nameless(table[name]), table.columns.index(name)
    if not (years.dtype.is_integer() and years.is_between(1900, 2100).all()):
        return None
    for column in table.get_columns()[max(place - 1, 0) : place + 2][::-1]:
        months = nameless(column).drop_nulls()
        counts = months.unique_counts().to_numpy()
        is_even = len(counts) == 12 and counts.min() >= counts.mean() / 4
        if is_even and set(_part_numbers(months.unique())) == set(range(1, 13)):
            return column
    return None


def _part_numbers(part: pl.Series) -> pl.Series:
    """Return the numbers of months, in any language, or of parts such as `Q3`."""
    if part.dtype != pl.String:
        return part.to_physical().cast(pl.Float64)
    numbers = part.str.extract(r"^\D?([0-9]{1,2})\D?$").cast(pl.Float64)
    with suppress(AmbiguousMonth):
        if not numbers.count():
            return read_dates("1 " + part + " 2000", "dmy").values.dt.month().cast(pl.Float64)
    return numbers


def _are_packed_dates(numbers: pl.Series) -> bool:
    """Spot 202403, 20240331, and seconds since 1970 that run in order."""
    if not numbers.dtype.is_integer():
        return False
    if numbers.is_between(*_UNIX_SECONDS).all():
        return _runs_in_order(numbers)
    months = numbers // 100 if numbers[0] > 10**7 else numbers
    return bool((months.is_between(1900_01, 2100_12) & (months % 100).is_between(1, 12)).all())


def _counts_time(numbers: pl.Series, is_year: bool) -> bool:
    """Whether numbers run on in even steps, which a sorted age or survival time does not.

    A year that is out of order is more often that of a birth or a make.
    """
    steps = np.diff(np.unique(numbers.to_numpy()))
    if not len(steps) or not (numbers > _LONGEST_CYCLE).any():
        return False
    is_even = is_year or np.mean(np.isclose(steps, np.median(steps), rtol=0.1)) >= 0.5
    is_ordered = numbers.is_sorted() or (numbers.diff() == 1).sum() >= 0.7 * len(numbers)
    return bool(is_even and is_ordered)


def _runs_in_order(moments: pl.Series) -> bool:
    """Whether time nearly always steps one way, also if it starts again for each series."""
    steps = np.sign(np.diff(moments.to_physical().to_numpy()))
    return bool(abs(steps.sum()) >= 0.7 * np.count_nonzero(steps) > 0)
