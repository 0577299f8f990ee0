"""Time zones. A typed table holds the local clock, since hours and weekdays mean what it shows.

An *offset* is the local clock less UTC, in microseconds; null for a cell that gave none.
"""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import available_timezones

import polars as pl

DATE = pl.Datetime("us")
HOUR = 3_600_000_000

_RULES_KNOWN = datetime(1970, 1, 1), datetime(2037, 1, 1)
_FIRST_TRIAL = 20


def split_zone(values: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """Return the local clock of a Date or Datetime column, and its offsets if it has a zone."""
    if not getattr(values.dtype, "time_zone", None):
        return values.cast(DATE, strict=False), None
    zoned = values.dt.cast_time_unit("us")
    local = zoned.dt.replace_time_zone(None)
    return local, local.to_physical() - zoned.to_physical()


def with_zone(instants: pl.Series, zone: str) -> pl.Series:
    """Return naive UTC datetimes as a column in `zone`."""
    return instants.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)


def to_instants(local: pl.Series, offsets: pl.Series) -> pl.Series:
    """Return naive UTC datetimes; null where there is no offset."""
    return (local.to_physical() - offsets).cast(DATE)


def to_zone(local: pl.Series, offsets: pl.Series, zone: str, kept: int | None) -> pl.Series:
    """Move cells to the clock of `zone`, but for those with no offset or the offset `kept`."""
    moved, _ = split_zone(with_zone(to_instants(local, offsets), zone))
    # 9999-12-31 must not be pushed into a year that Python cannot hold.
    moves = offsets.ne_missing(kept) & moved.is_between(datetime.min, datetime.max)
    return moved.zip_with(moves.fill_null(False), local)


def find_zone(local: pl.Series, offsets: pl.Series) -> str:
    """Return a zone whose rules give every cell its offset, or "" if they are from several places.

    Of the zones that fit, it is one that changes its clocks as most of them do in the next year.
    """
    instants = to_instants(local, offsets)
    known = instants.is_between(*_RULES_KNOWN).fill_null(False)
    rows = known if known.any() else instants.is_not_null()
    instants, offsets = instants.filter(rows), offsets.filter(rows)
    if not offsets.ne(0).any():
        return "UTC" if len(offsets) else ""
    # Within one day and offset, a zone that fits the first and last cell fits those between.
    cells = pl.DataFrame({"at": instants, "offset": offsets})
    days = cells.group_by(pl.col("at").dt.date().alias("day"), "offset")
    ends = pl.concat([days.min(), days.max()])
    start: datetime = instants.clip(*_RULES_KNOWN).max()  # type: ignore[assignment]
    next_year = pl.datetime_range(start, start + timedelta(365), "1w", eager=True)
    alike = defaultdict(list)
    for zone in _zones():
        if all(_fits(zone, part) for part in (ends.head(_FIRST_TRIAL), ends)):
            alike[tuple(_offsets_in(zone, next_year))].append(zone)
    return max(alike.values(), key=len, default=[""])[0]


def _fits(zone: str, cells: pl.DataFrame) -> bool:
    return bool((_offsets_in(zone, cells["at"]) == cells["offset"]).all())


def _offsets_in(zone: str, instants: pl.Series) -> pl.Series:
    return split_zone(with_zone(instants, zone))[0].to_physical() - instants.to_physical()


@cache
def is_known(zone: str) -> bool:
    """Return whether Polars has the rules of a zone. It checks a name only when it is used."""
    try:
        split_zone(with_zone(pl.Series([0]), zone))
    except pl.exceptions.ComputeError:
        return False
    return True


@cache
def _zones() -> list[str]:
    return sorted(filter(is_known, available_timezones()))
