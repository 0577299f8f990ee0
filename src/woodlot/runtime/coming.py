"""The rows of a forecast's coming periods."""

import shlex

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError, notify
from woodlot.runtime.past import PERIOD, Past
from woodlot.runtime.program import Program
from woodlot.tables.numbering import Codes


def coming_rows(program: Program) -> pl.DataFrame:
    """Return a row for each current series in each period from the history's end to the horizon."""
    if (past := program.past) is None:
        raise WoodlotError("This model is no forecast. Fit it with a horizon (--horizon).")
    at_hand = (*past.clock.columns, *past.series.columns)
    if needed := [name for name in program.inputs if name not in at_hand]:
        options = shlex.join(word for name in needed for word in ("--past-only", name))
        raise WoodlotError(
            f"The model needs {', '.join(map(repr, needed))} for the coming periods. Give it those "
            f"rows with 'woodlot predict', or fit it again with {options}."
        )
    held = past.rows[PERIOD].to_numpy().astype(np.intp)
    ends = np.full(past.series.height, held.min())
    np.maximum.at(ends, past.codes, held)
    # One that is silent for longer than the horizon, and than the usual gaps, has ended.
    current = np.flatnonzero(held.max() - ends <= max(past.horizon, _longest_gap(held)))
    silence = past.clock.spell(past.horizon)
    if n_ended := len(ends) - len(current):
        notify(f"Left out {n_ended:,} series with no actual in the last {silence}.")
    times = _coming_times(past, held)
    series = past.series[np.repeat(current, len(times))]
    columns = {one.name: one for one in series if one.name in (*past.keys, *program.inputs)}
    times = times[np.tile(np.arange(len(times)), len(current))]
    return pl.DataFrame(columns | past.clock.write(times))


def _coming_times(past: Past, held: Codes) -> pl.Series:
    """The times up to the horizon, but for those that the table or its zone's clock skips."""
    periods = held.max() + 1 + np.arange(past.horizon)
    is_open = past.clock.is_open(periods, held)
    times = past.clock.times(periods[is_open] if is_open.any() else periods).alias("")
    if not times.dtype.is_temporal():
        return times
    if (times == times.dt.truncate("1d")).all():
        return times.dt.date()
    zone = past.schema[past.clock.column].zone or "UTC"
    zoned = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return times.filter(zoned.is_not_null()) if zoned.count() else times


def _longest_gap(held: Codes) -> int:
    return int(np.diff(np.unique(held)).max(initial=1))
