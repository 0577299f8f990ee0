"""Inferring a table's step of time, and reading a horizon in it."""

import math
import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.data.forecast_plan import Horizon
from woodlot.errors import WoodlotError
from woodlot.runtime.clock import DAYS_IN, DAYS_PER_MONTH, Clock
from woodlot.runtime.slots import Slot, is_date
from woodlot.tables.numbering import Codes

# A gap that this share of all gaps have is the step, however many periods are absent.
_COMMON = 0.1
_MAX_PERIODS = 20_000_000
_FEW_TIMES = 5
_SHORTEST_MONTH = 28
_ROUND_STEPS = np.array([1, 5, 10, 15, 30, 60, 300, 600, 900, 1800, 3600, 86_400, 604_800]) / 86_400
_LENGTH = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]*)")
_SHORT_UNITS = {"y": "year", "q": "quarter", "mo": "month", "w": "week", "d": "day", "h": "hour"}
_SHORT_UNITS |= {"min": "minute", "s": "second", "": "step"}


def checked_clock(times: pl.Series, series: Codes) -> Clock:
    """Infer the step, and refuse times on which it would mislead."""
    clock = infer_clock(times, series)
    distinct = times.alias("").unique().sort()
    gaps = np.diff(clock.periods(distinct))
    at = int(gaps.argmax())
    is_stray = (
        min(at + 1, len(gaps) - at) <= _FEW_TIMES and gaps[at] > 0.8 * gaps.sum() > _FEW_TIMES
    )
    if is_stray or gaps.sum() > _MAX_PERIODS:
        raise WoodlotError(
            f"{times.name!r} goes in steps of {clock.spell(1)}, and jumps from {distinct[at]} to "
            f"{distinct[at + 1]}. Remove the rows with a stray time, or round the times."
        )
    return clock


def infer_clock(times: pl.Series, series: Codes) -> Clock:
    """Take the commonest gap between a series' successive times as the step."""
    if not (is_date(times) or times.dtype.is_numeric()):
        raise WoodlotError(
            f"A forecast needs dates or numbers in {times.name!r}, which holds {times[0]!r}."
        )
    days = Slot(times.name, "days").column({times.name: times}).to_numpy()
    order = np.lexsort((days, series))
    gaps = np.diff(days[order])[np.diff(series[order]) == 0]
    gaps = gaps[gaps > 0]
    if not len(gaps):
        raise WoodlotError(
            f"No series has two different times in {times.name!r}, so there is no history to "
            "learn from. Name as series only the columns that tell one series from another."
        )
    if not is_date(times):
        step = _commonest(np.round(gaps, 9)) or float(np.median(gaps))
        return Clock(times.name, "number", step, float(days.max()))
    months = np.rint(gaps / DAYS_PER_MONTH)
    # Four weeks are within three days of a month too, but never vary.
    is_months = (months > 0) & (np.abs(gaps - months * DAYS_PER_MONTH) < 3)
    if is_months.mean() > 0.9 and (np.rint(gaps) % 7 != 0).any():
        step = (_commonest(months) or 1.0) * DAYS_PER_MONTH
        return Clock(times.name, "months", step, _month_anchor(times, days))
    step = _commonest(np.round(gaps * 86_400, 3)) / 86_400
    step = step or float(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / np.median(gaps))).argmin()])
    clock = Clock(times.name, "days", step, float(days.max()))
    if np.median(np.abs((days - clock.anchor) / step - clock.periods(times))) > 0.1:
        # Times fall anywhere within their periods, which then start on the hour or at midnight.
        return replace(clock, anchor=(math.floor(days.max() / step) + 0.5) * step)
    return clock


def steps_in(horizon: Horizon, clock: Clock, seen: Codes) -> int:
    """Count the steps in 13, "13 steps", "91 days" or a `timedelta`.

    A count is of periods like those `seen`, so five business days are a week.
    """
    text = f"{horizon.total_seconds():f}s" if isinstance(horizon, timedelta) else str(horizon)
    found = _LENGTH.fullmatch(text.strip().lower())
    unit = found and _SHORT_UNITS.get(found[2], found[2].removesuffix("s"))
    is_known = found and (found[1].isdigit() if unit == "step" else unit in DAYS_IN)
    if not (found and is_known and float(found[1])):
        raise WoodlotError(
            "The horizon is a number of steps from 1 up, or a length of time such as '91 days' "
            f"or '6 months', not {horizon!r}."
        )
    if unit != "step" and clock.kind == "number":
        raise WoodlotError(
            f"{clock.column!r} holds numbers and not dates, so give the horizon in steps."
        )
    if unit == "step":
        return _spanned(int(found[1]), clock, seen)
    n_steps = float(found[1]) * DAYS_IN[str(unit)] / clock.step
    # A year is 52 weeks and 90 days are 3 months, but 10 days need a second week.
    return max(math.ceil(n_steps - 0.3), 1)


def _spanned(n_open: int, clock: Clock, seen: Codes) -> int:
    """Return the most steps from an open period to the one that is `n_open` open periods later."""
    week = round(7 / clock.step) if clock.kind == "days" else 0
    if not 1 < week <= np.ptp(seen):
        return n_open
    starts = np.flatnonzero(clock.is_open(np.arange(week), seen))
    weeks, rest = divmod(n_open, len(starts))
    return weeks * week + int(
        (np.append(starts, starts + week)[rest:][: len(starts)] - starts).max()
    )


def _commonest(gaps: Floats) -> float:
    """Return the commonest gap, or 0 if none is common."""
    values, counts = np.unique(gaps, return_counts=True)
    return float(values[counts.argmax()]) if counts.max() >= _COMMON * len(gaps) else 0.0


def _month_anchor(times: pl.Series, days: Floats) -> float:
    """The latest date on the usual day of the month. A late day is one that no short month cut."""
    in_month = times.dt.day().to_numpy()
    usual = in_month.max() if in_month.max() > _SHORTEST_MONTH else np.bincount(in_month).argmax()
    return float(days[in_month == usual].max())
