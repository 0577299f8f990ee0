"""Durations as programs and people write them: `2 days 07:33:20`, `PT90M`, `2h 50m`, `3:41:07`."""

import re
from fractions import Fraction

import numpy as np
import polars as pl

from woodlot.tables.parse.cells import as_text

SECONDS_PER_DAY = 86_400

_SECONDS = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_DAYS_AND_CLOCK = re.compile(
    r"(?:(?P<d>-?[0-9]{1,9}) days?,? ?\+?|(?P<sign>-))?"
    rf"(?:(?:(?P<h>[0-9]{{1,9}}):(?=[0-5][0-9]:))?(?P<m>[0-9]{{1,3}}):(?=[0-5][0-9]\b)(?P<s>{_SECONDS}))?"
)
_ISO = re.compile(
    r"(?P<sign>-)?P(?:(?P<d>-?[0-9]{1,9})D)?"
    rf"(?:T(?:(?P<h>[0-9]{{1,9}})H)?(?:(?P<m>[0-9]{{1,9}})M)?(?:(?P<s>{_SECONDS})S)?)?"
)
_IN_WORDS = re.compile(
    r"(?:(?P<d>[0-9]{1,9}) ?(?:d|days?),? ?)?(?:(?P<h>[0-9]{1,9}) ?(?:h|hrs?|hours?),? ?)?"
    r"(?:(?P<m>[0-9]{1,9}) ?(?:m|mins?|minutes?|(?<=h[0-5][0-9])$),? ?)?"
    rf"(?:(?P<s>{_SECONDS}) ?(?:s|secs?|seconds?))?"
)
_SIZES = {"d": SECONDS_PER_DAY, "h": 3_600, "m": 60, "s": 1}

# No clock shows these. P3D alone could as well be a part's number.
NO_CLOCK = re.compile(
    r"[0-9] days?(?:$|,? \+?[0-9]+:)|P[0-9D-]*T[0-9]|^-?(?:2[5-9]|[3-9][0-9]|[0-9]{3,}):[0-9]{2}:"
)
WITH_HOURS = re.compile(r"^-?[0-9]+:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$")


def read_seconds(cell: str) -> float | None:
    """Return a duration in seconds, or None if this is none. `41:07` is minutes and seconds."""
    text = cell.strip()
    parts = _DAYS_AND_CLOCK.fullmatch(text) or _ISO.fullmatch(text) or _IN_WORDS.fullmatch(text)
    if parts is None or not any(parts[name] for name in _SIZES):
        return None
    whole, _, fraction = (parts["s"] or "0").partition(".")
    seconds = int(whole) + sum(int(parts[name] or 0) * _SIZES[name] for name in "dhm")
    exact = seconds + Fraction(int(fraction), 10 ** len(fraction)) if fraction else seconds
    return float(-exact if parts.groupdict().get("sign") else exact)


def as_seconds(spans: pl.Series) -> pl.Series:
    """Return a Duration column in seconds, rounded as `read_seconds` rounds its text."""
    return pl.Series(spans.to_numpy() / np.timedelta64(1, "s"), nan_to_null=True)


def as_clock(cells: pl.Series) -> pl.Series:
    """Spell times of day, durations or their text with no zeros at the end of a fraction."""
    if cells.dtype == pl.Time:
        cells = cells.dt.to_string("%H:%M:%S%.9f")
    elif cells.dtype == pl.Duration:
        cells = pl.Series([span if span is None else str(span) for span in cells], dtype=pl.String)
    return as_text(cells).str.replace(r"(:[0-9]{2})(?:\.0+|(\.[0-9]*[1-9])0+)$", "${1}${2}")
