"""Reading the times that decide which events a row sees, so that it never sees one early."""

from dataclasses import replace
from datetime import timedelta

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.parse.cells import Parsed
from woodlot.tables.parse.zones import to_instants, to_zone
from woodlot.tables.schema.column import Column

_REST_OF_DAY = timedelta(days=1, microseconds=-1)
# As in 00:00, 12 AM, 20240131T000000 and Unix seconds.
_TIME_OF_DAY = r"(?i)\d:\d|\d ?a\.?m|\dT\d|\d{9}"


def instants_of(column: Column) -> Column:
    """Return the column that repeats a column with a `bound` in UTC."""
    return replace(column, name=f"{column.name} (instant)", utc_of=column.name, complete=False)


def bounded(column: Column, cells: pl.Series, parsed: Parsed) -> pl.Series:
    """Return the times of a column that has a `bound`, or refuse those that cannot be placed."""
    local, offsets, name = parsed.values, parsed.offsets, column.utc_of or column.name
    if column.bound == "latest":
        local = _with_whole_days(local, cells)
    if column.utc_of:
        known = local.clear(len(local)) if offsets is None else to_instants(local, offsets)
        if known.count() == local.count():
            return known
        if column.has_several_zones:
            example = cells.filter(known.is_null() & local.is_not_null())[0]
            raise WoodlotError(
                f"Column {name!r} had times from several zones in training, so {str(example)!r}, "
                "which has no offset, cannot be put in order with the times of other tables. "
                "Give each time with its offset, as in 2024-03-01 18:00+08:00."
            )
        return known.fill_null(column.instants(local))
    if offsets is None or not offsets.count() or (column.has_offsets and not column.zone):
        return local
    if not column.zone:
        raise WoodlotError(
            f"Column {name!r} has offsets or a time zone, but had none in training, so a row could "
            "see later events. Give the times on the clock of training and without offsets, or fit "
            "again on times that have them."
        )
    return to_zone(local, offsets, column.zone, column.offset)


def _with_whole_days(times: pl.Series, cells: pl.Series) -> pl.Series:
    """Move bare dates to the end of their day. Typed ones show only in that all are midnight."""
    is_midnight = times == times.dt.truncate("1d")
    if is_midnight.all():
        return times + _REST_OF_DAY
    if cells.dtype != pl.String:
        return times
    rows = is_midnight.arg_true()
    rows = rows.filter(~cells.gather(rows).str.contains(_TIME_OF_DAY))
    return times.clone().scatter(rows, times.gather(rows) + _REST_OF_DAY)
