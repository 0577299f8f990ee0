"""Dates as people spell them: `2024-01-31`, `31/01/24`, `January 31, 2024 5:30 pm`, `Jan 1990`.

However many rows it has, a column holds few distinct days and few distinct times of day. So a cell
is cut in two, and each distinct half is read once, in Python.
"""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from woodlot.tables.parse.cells import (
    NO_ROWS,
    Parsed,
    distinct,
    first_match,
    holds_for_half,
    map_distinct,
    recode,
    unread_rows,
)
from woodlot.tables.parse.months import day_shape, names_month, number_months, split_day
from woodlot.tables.parse.zones import DATE, split_zone

FIRST_SHORT_YEAR = 1940

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_EPOCH = date(1970, 1, 1).toordinal()
_SERIAL_OF_EPOCH = 25_569

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_D, _M, _Y = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})", r"(?P<y>\d{4}|\d\d)"
_CERTAIN_DAYS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>\d{4})(?P<s>[-/.])(?P<m>\d\d?|[a-z]{3})(?P=s)(?P<d>\d\d?)",
        r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
        rf"{_WEEKDAY}{_D}\.?[-/ ]?{_M}[.,]?[-/ ]?{_Y}",
        rf"{_WEEKDAY}{_M}\.?[-/ ]{_D}(?:, ?|[-/ ]){_Y}",
    )
]
# A month needs its year in full, since Aug-62 and 08/12 could be much else.
_FULL_YEAR = r"(?P<y>(?:1[6-9]|20)\d\d)"
_WHOLE_MONTHS = [
    re.compile(pattern)
    for pattern in (
        rf"{_FULL_YEAR}[-/ ](?P<m>[a-z]{{3,9}})",
        rf"{_FULL_YEAR}[-/](?P<m>\d\d)",
        rf"{_M}[.,]?[-/ ]?{_FULL_YEAR}",
        rf"(?P<m>\d\d|\d(?=/))[-/]{_FULL_YEAR}",
    )
]
_QUARTER = re.compile(rf"{_FULL_YEAR}[- ]?q(?P<q>[1-4])")
_ISO_WEEK = re.compile(rf"{_FULL_YEAR}[- ]?w(?P<w>\d\d?)(?:-(?P<d>[1-7]))?")
_UNIX_TIME = re.compile(r"^ *[0-9]{9,13}(?:\.[0-9]+)? *$")
# From 1973 to 2099. So the ranges of seconds, milliseconds and 20240131 do not meet.
_UNIX_SECONDS = (1e8, 4.1e9)
_PACKED_DAY = re.compile(r"(?P<y>(?:19|20)\d\d|9999)(?P<m>\d\d)(?P<d>\d\d)")
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
_CLOCK = re.compile(
    r"(?:, ?|t)?(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)? ?(?:[+-]\d\d:?(?:\d\d)?)?"
)
_ZONE = re.compile(r"(?i)(?:([+-])(\d\d):?(\d\d)?|z|utc|gmt)$")
_CLOCK_PART = r"(?:,?\s+|T)[0-9]{1,2}:[0-9]{2}.*$"
_ISO = re.compile(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ISO_CLOCK = re.compile(r"([T ])\d\d:\d\d(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d:?\d\d)?")


def read_dates(
    cells: pl.Series,
    order: str | None = None,
    *,
    first_year: int = FIRST_SHORT_YEAR,
    numbers_too: bool = False,
    languages: str = "",
) -> Parsed:
    """Read text as datetimes on the local clock.

    `order` is that of ambiguous cells, by default the votes'. Two-digit years fall in the century
    from `first_year`. With `numbers_too`, spreadsheet serial numbers, 20240131 and Unix times in
    seconds or milliseconds are dates. `languages` are those of training's month names.
    """
    if (parsed := _read_iso(cells)) and not len(parsed.unread):
        return replace(parsed, style=order or "dmy")

    text, unix_times = cells.str.strip_chars(), None
    if numbers_too and first_match(text, _UNIX_TIME) is not None:
        unix_times = _read_unix_times(text)
        text = text.set(unix_times.is_not_null(), None)
    days, clocks = text, None
    if first_match(text, re.compile(":")) is not None:
        days = text.str.replace(_CLOCK_PART, "")
        clocks = text.str.strip_prefix(days)
    reader = _DayReader(order, first_year, numbers_too)
    readings = {day: reader.read(day) for day in distinct(days)}
    unread_days = [day for day, ways in readings.items() if not ways]
    readings |= reader.read_other_languages(unread_days, languages)
    parsed = _count_votes(days, readings)
    order = order or ("mdy" if parsed.votes["mdy"] > parsed.votes["dmy"] else "dmy")
    chosen = {
        day: ways.get(order, next(iter(ways.values()))) for day, ways in readings.items() if ways
    }
    moments = recode(days, chosen, pl.Int64)
    if clocks is not None:
        moments += map_distinct(clocks, _read_clock, pl.Int64)
        if first_match(clocks, _ZONE) is not None:
            parsed.offsets = map_distinct(clocks, _read_offset, pl.Int64)
    values = (moments if unix_times is None else moments.fill_null(unix_times)).cast(DATE)
    if unix_times is not None:
        in_utc = unix_times * 0
        parsed.offsets = in_utc if parsed.offsets is None else in_utc.fill_null(parsed.offsets)
    return replace(
        parsed,
        values=values,
        unread=unread_rows(cells, values),
        style=order,
        signs=reader.languages,
        remarks=list(reader.remarks.values()),
    )


def are_half_days(sample: list[str], order: str | None) -> bool:
    """Return whether at least half of some cells are days, but for any time after them."""
    read = _DayReader(order, FIRST_SHORT_YEAR, False).read
    days = [re.sub(_CLOCK_PART, "", cell.strip()) if ":" in cell else cell for cell in sample]
    # An id may look like a date by chance, which is no reason to load the languages.
    return holds_for_half(lambda day: read(day) or day_shape(day), days) and holds_for_half(
        lambda day: read(day) or names_month(day), days
    )


def year_range(values: pl.Series) -> list[int]:
    """Return the first and last year of datetimes, not all missing."""
    moments = values.to_physical()
    bounds = np.array([moments.min(), moments.max()], "M8[us]")
    return (bounds.astype("M8[Y]").astype(int) + 1970).tolist()


def as_dates(values: pl.Series) -> pl.Series:
    """Return a Date or Datetime column in microseconds on its local clock, without a time zone."""
    return split_zone(values)[0]


def _read_iso(cells: pl.Series) -> Parsed | None:
    """Read an ISO 8601 column with Polars' parser, in the format of its first date."""
    example = first_match(cells, _ISO)
    if example is None:
        return None
    form, text, offsets = "%Y-%m-%d", cells, None
    if clock := _ISO_CLOCK.fullmatch(example[10:]):
        seconds = {0: "", 3: ":%S"}.get(len(clock[2] or ""), ":%S%.f")
        form += f"{clock[1]}%H:%M{seconds}"
        if width := len(clock[3] or ""):
            zones = cells.str.tail(width)
            whole = {zone: _read_offset(zone) for zone in distinct(zones) if _ZONE.fullmatch(zone)}
            offsets = recode(zones, whole, pl.Int64)
            text = cells.str.head(-width).set(offsets.is_null(), None)
    values = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    # Polars would take 13-02-24 for a day in the year 13.
    if not values.count() or year_range(values)[0] < 1000:
        return None
    return Parsed(values, unread_rows(cells, values), offsets=offsets)


def _count_votes(days: pl.Series, readings: dict[str, dict[str, int]]) -> Parsed:
    """Return what the cells show of the column's order; the values are left to the caller."""
    parsed = Parsed(days, NO_ROWS)
    for (day, ways), count in zip(readings.items(), days.drop_nulls().unique_counts(), strict=True):
        if len(set(ways.values())) == 2:
            parsed.ambiguous = parsed.ambiguous or day
            parsed.n_ambiguous += count
        elif len(ways) == 1 and (order := next(iter(ways))) in ("dmy", "mdy"):
            parsed.votes[order] += count
            parsed.witnesses.setdefault(order, day)
    return parsed


def _read_unix_times(text: pl.Series) -> pl.Series:
    """Return microseconds. These hardly repeat, so they are not read one by one."""
    number, (low, high) = pl.first().cast(pl.Float64, strict=False), _UNIX_SECONDS
    microseconds = (
        pl.when(number.is_between(low, high))
        .then(number * _SECOND)
        .when(number.is_between(1_000 * low, 1_000 * high))
        .then(number * 1_000)
    )
    return text.to_frame().select(microseconds.round().cast(pl.Int64)).to_series()


class _DayReader:
    """Reads days as microseconds since 1970, and keeps what it assumed."""

    def __init__(self, order: str | None, first_year: int, numbers_too: bool) -> None:
        self.order, self.first_year, self.numbers_too = order, first_year, numbers_too
        self.remarks: dict[str, str] = {}
        self.languages = ""

    def read(self, cell: str) -> dict[str, int]:
        """Return the day in each order in which it is one; under "" if order plays no part."""
        text = " ".join(cell.lower().split())
        if parts := _THREE_NUMBERS.fullmatch(text):
            return self._read_three_numbers(*parts.groups())
        if self.numbers_too and _SERIAL.fullmatch(text):
            self.remarks.setdefault(
                "serial", f"holds spreadsheet serial numbers such as {cell}, read as dates"
            )
            seconds = round((float(text.replace(",", ".")) - _SERIAL_OF_EPOCH) * 86_400)
            return {"": seconds * _SECOND}
        for pattern in [*_CERTAIN_DAYS, _PACKED_DAY] if self.numbers_too else _CERTAIN_DAYS:
            if parts := pattern.fullmatch(text):
                return self._ways({"": (parts["y"], parts["m"], parts["d"])})
        for pattern in _WHOLE_MONTHS:
            if parts := pattern.fullmatch(text):
                return self._ways({"": (parts["y"], parts["m"], "1")})
        if parts := _QUARTER.fullmatch(text):
            return self._ways({"": (parts["y"], str(3 * int(parts["q"]) - 2), "1")})
        if parts := _ISO_WEEK.fullmatch(text):
            with suppress(ValueError):
                day = date.fromisocalendar(*map(int, parts.groups("1")))
                return {"": (day.toordinal() - _EPOCH) * _DAY}
        if text[10:11] == "/" and len(text) == 21:  # A week, as pandas writes it.
            first, last = self.read(text[:10]), self.read(text[11:])
            return first if first.get("", 0) + 6 * _DAY == last.get("") else {}
        return {}

    def read_other_languages(self, cells: list[str], trained: str) -> dict[str, dict[str, int]]:
        """Like `read`, for the cells whose months are not in English. They decide together."""
        named = {cell: parts for cell in cells if (parts := split_day(cell))}
        if not named:
            return {}
        numbers, self.languages = number_months((day.month for day in named.values()), trained)
        readings = {
            cell: self._ways({"": (year, str(numbers[month]), day)})
            for cell, (year, month, day) in named.items()
            if month in numbers
        }
        if not trained and (example := next(filter(readings.get, readings), None)):
            day = np.datetime64(readings[example][""] // _DAY, "D")
            self.remarks["months"] = f"has dates such as {example!r}, read as {day}"
        return readings

    def _read_three_numbers(self, a: str, mark: str, b: str, c: str) -> dict[str, int]:
        if mark == "." and len(a + b + c) < 6:
            return {}  # 1.2.10 is a version.
        if self.order == "ymd" and len(a) == len(c) == 2:
            return self._ways({"ymd": (a, b, c)})
        return self._ways({"dmy": (c, b, a), "mdy": (c, a, b)})

    def _ways(self, candidates: dict[str, tuple[str, str, str]]) -> dict[str, int]:
        ways = {}
        for order, (year, month, day) in candidates.items():
            first = self.first_year
            full_year = int(year) if len(year) == 4 else first + (int(year) - first) % 100
            try:
                ordinal = date(full_year, _MONTHS.get(month) or int(month), int(day)).toordinal()
            except ValueError:
                continue
            ways[order] = (ordinal - _EPOCH) * _DAY
            if len(year) == 2:
                self.remarks["year"] = f"has two-digit years, read as {first} to {first + 99}"
        return ways


def _read_clock(cell: str) -> int | None:
    """Return the microseconds from midnight, or None if this is no time of day."""
    parts = _CLOCK.fullmatch(" ".join(cell.lower().split()) or "0:00")
    if parts is None:
        return None
    hour, minute, second = (int(parts[i] or 0) for i in (1, 2, 3))
    if hour > (12 if parts[5] else 24) or minute > 59 or second > 60:
        return None
    if parts[5]:
        hour = hour % 12 + 12 * (parts[5] == "p")
    fraction = int((parts[4] or "")[:6].ljust(6, "0"))
    return ((hour * 60 + minute) * 60 + second) * _SECOND + fraction


def _read_offset(text: str) -> int | None:
    """Return the offset from UTC that `text` ends with, in microseconds, or None."""
    parts = _ZONE.search(text)
    if parts is None:
        return None
    minutes = int(parts[2] or 0) * 60 + int(parts[3] or 0)
    return (-minutes if parts[1] == "-" else minutes) * 60 * _SECOND
