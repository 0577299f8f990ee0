"""Recognising a time that is packed into a number, or goes on in other columns."""

from collections.abc import Collection

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.runtime.past import series_codes
from woodlot.runtime.slots import is_date
from woodlot.runtime.time_parts import TimeParts, Unit, month_key

_HEADERS: dict[Unit, tuple[str, ...]] = {
    "year": ("year", "yr"),
    "quarter": ("quarter", "qtr"),
    "month": ("month", "mo", "mnth"),
    "week": ("week", "wk"),
    "day": ("day",),
    "hour": ("hour", "hr"),
}
_FINER: dict[Unit, tuple[Unit, ...]] = {
    "year": ("week", "month", "quarter"),
    "month": ("day",),
    "day": ("hour",),
    "date": ("hour",),
}
_PACKINGS: list[tuple[tuple[Unit, ...], int]] = [
    (("year", "quarter"), 10),
    (("year", "quarter"), 100),
    (("year", "month"), 100),
    (("year", "week"), 100),
    (("year", "month", "day"), 100),
    (("year", "month", "day", "hour"), 100),
]
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_YEARS = (1700, 2199)
# A finer part tells apart this many times the rows. The hour of a day's peak does not.
_MORE_TIMES = 1.5


def find_parts(table: pl.DataFrame, time: str, keys: Collection[str]) -> TimeParts | None:
    """Return how to make dates of `time` and the columns beside it, or None if it is the time."""
    if table[time].dtype.is_integer() and (packed := _packed(table[time])):
        return packed
    named = {
        unit: name
        for name in reversed(table.columns)
        for unit, headers in _HEADERS.items()
        if name.strip().lower() in headers and name not in keys
    }
    if is_date(table[time]):
        parts = TimeParts((time,), ("date",))
    elif time in named.values() and "year" in named and _holds_years(table[named["year"]]):
        parts = TimeParts((named["year"],), ("year",))
    else:
        return None
    while finer := _finer(table, parts, named, keys):
        parts = finer
    is_own = time in parts.columns and parts.units != ("date",)
    return parts if is_own else None


def _holds_years(column: pl.Series) -> bool:
    return column.dtype.is_integer() and bool(column.alias("").is_between(*_YEARS).all())


def _packed(column: pl.Series) -> TimeParts | None:
    """Take the coarsest units that all values fit."""
    distinct, misfit = column.alias("").unique(), None
    for units, base in _PACKINGS:
        if _holds_years(distinct // base ** (len(units) - 1)):
            parts = TimeParts((column.name,), units, base)
            bad = distinct.filter(parts.read({column.name: distinct}).is_null())
            if not len(bad):
                return parts
            misfit = bad[0] if len(bad) < 0.1 * len(distinct) and misfit is None else misfit
    if misfit is not None:
        raise WoodlotError(f"{column.name!r} holds dates written as numbers, but {misfit} is none.")
    return None


def _finer(
    table: pl.DataFrame, parts: TimeParts, named: dict[Unit, str], keys: Collection[str]
) -> TimeParts | None:
    """Add the column that tells most of the rows with equal parts apart, if one does."""
    best, most = None, 0.0
    for unit in _FINER.get(parts.units[-1], ()):
        if (name := named.get(unit)) is None or name in parts.columns:
            continue
        column = table[name].alias("")
        months = _month_names(column) if unit == "month" else parts.months
        if not (column.dtype.is_integer() or (unit == "month" and months)):
            continue
        longer = TimeParts((*parts.columns, name), (*parts.units, unit), months=months)
        before, after = (
            series_codes(table, (*keys, *one.columns)).max() + 1 for one in (parts, longer)
        )
        is_finer = after >= _MORE_TIMES * before and after > most
        if is_finer and not longer.read(table.to_dict()).has_nulls():
            best, most = longer, after
    return best


def _month_names(column: pl.Series) -> tuple[str, ...]:
    """Return the twelve months as an English column spells them."""
    if column.dtype != pl.String:
        return ()
    spelled = {month_key(name): name for name in column.drop_nulls().unique().sort()}
    return tuple(spelled.get(month_key(name), name) for name in _MONTHS)
