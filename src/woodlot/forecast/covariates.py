"""The features of the calendar, and of the columns beside the target."""

import numpy as np
import polars as pl

from woodlot.features.base import enclosed
from woodlot.forecast import holidays
from woodlot.forecast.lookback import Lookback, past
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import Lookup
from woodlot.runtime.past import KNOWN, PERIOD, STEPS_AHEAD
from woodlot.runtime.slots import Slot
from woodlot.tables.numbering import Codes

_MAX_LEVELS = 5


def add_calendar(made: Lookback) -> None:
    """The parts of the date that change from step to step, or the place in a season."""
    column, step = made.clock.column, made.clock.step
    made.known.append(made.feature(f"{enclosed(column)}: period", Slot(PERIOD), column))
    parts = {
        "day of year": 28,
        "month": 364,
        "day of month": 28,
        "weekday": 7,
        "minute of day": 1,
    }
    for part, below in parts.items() if made.clock.kind != "number" else ():
        if step < below and (made.seasons.year or part not in ("day of year", "month")):
            formula = call(part.replace(" ", "_"), Slot(column, "date"))
            made.known.append(made.feature(f"{enclosed(column)}: {part}", formula, column))
    if cycle := made.seasons.short.get("season"):
        formula = call("modulo", Slot(PERIOD), float(cycle))
        name = f"{enclosed(column)}: place in a season of {cycle}"
        made.known.append(made.feature(name, formula, column))


def add_holidays(made: Lookback, days: Codes, table: pl.DataFrame) -> None:
    """The nearest holiday. It comes before `add_years`, which aligns last year on it."""
    day = call("add", call("day", Slot(made.clock.column, "date")), 0.0)
    made.calendar_lookups.append(
        Lookup((day,), pl.DataFrame({"day": days.astype(np.float64)}), table)
    )
    for name in (holidays.NEAREST, holidays.DAYS_FROM):
        made.sources[name] = made.clock.column
        made.known.append(name)


def add_trailing(made: Lookback, column: pl.Series) -> list[str]:
    """Means up to the row itself, of a column that is known in advance. Return their names."""
    names, short = [], min(made.seasons.short.values(), default=4)
    sizes = sorted({3, max(short // 3, 3), short, 3 * short, 7 * short if short > 7 else 3})
    for label, value in _readings(column).items():
        for size in sizes:
            mean = made.aggregate("mean", float(size), 0.0, value=value, table=KNOWN)
            names.append(made.feature(f"{label} {made.over(size)}", mean, column.name))
            if size in (short, sizes[-1]) and column.dtype.is_numeric():
                name = f"{column.name} less its mean {made.over(size)}"
                names.append(made.feature(name, call("subtract", value, mean), column.name))
    made.reach = max(made.reach, sizes[-1])
    made.known += names
    return names


def add_past_only(made: Lookback, column: pl.Series) -> None:
    """Values up to the origin, of a column that the future rows lack."""
    for label, value in _readings(column).items():
        for size in dict.fromkeys((1, made.lately, made.seasons.windows[-1])):
            mean = made.aggregate("mean", float(size), 0.0, value=value)
            name = f"{label} {made.over(size)} before the forecast"
            made.feature(name, mean, past(column.name))
        if column.dtype.is_numeric():
            # A leading column matters at one lag, which is so many steps before the origin.
            for lag in dict.fromkeys([2, 3, 4, made.seasons.cycle]):
                wait = call("subtract", float(lag), Slot(STEPS_AHEAD))
                name = f"{column.name} {made.clock.spell(lag)} before"
                made.feature(name, made.at(wait, value=value), past(column.name))


def _readings(column: pl.Series) -> dict[str, Formula]:
    """What a column can be averaged as: its numbers, or whether it is each of a few levels."""
    name = column.name
    if column.dtype.is_numeric():
        return {f"mean {name}": Slot(name)}
    levels = column.alias("").drop_nulls().unique().sort()
    if column.dtype != pl.String or len(levels) > _MAX_LEVELS:
        return {}
    return {
        f"share of {name} = {level}": call("equals", Slot(name, "value"), level)
        for level in (levels[1:] if len(levels) == 2 else levels)
    }
