"""The rows of a forecast's coming periods."""

import shlex

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError, notify
from woodlot.runtime.past import PERIOD, Past
from woodlot.runtime.program import Program
from woodlot.tables.numbering import Codes

# So many weeks without a Sunday, or a night hour, say that there will be none.
_TELLING_WEEKS = 4


def coming_rows(program: Program) -> pl.DataFrame:
    """Return a row for each current series in each period from the history's end to the horizon."""
    if (past := program.past) is None:
        raise WoodlotError("This model is no forecast. Fit it with a horizon (--horizon).")
    time = past.clock.column
    if needed := [name for name in program.inputs if name not in (time, *past.series.columns)]:
        options = shlex.join(word for name in needed for word in ("--past-only", name))
        raise WoodlotError(
            f"The model needs {', '.join(map(repr, needed))} for the coming periods. Give it those "
            f"rows with 'woodlot predict', or fit it again with {options}."
        )
    held = past.rows[PERIOD].to_numpy().astype(np.intp)
    ends = np.full(past.series.height, held.min())
    np.maximum.at(ends, past.codes, held)
    periods = _open_periods(past, np.unique(held))
    # One that is silent for longer than the horizon, and than the usual gaps, has ended.
    current = np.flatnonzero(held.max() - ends <= max(past.horizon, _longest_gap(held)))
    silence = past.clock.spell(past.horizon)
    if n_ended := len(ends) - len(current):
        notify(f"Left out {n_ended:,} series with no actual in the last {silence}.")
    times = past.clock.times(periods)
    if times.dtype.is_temporal() and (times == times.dt.truncate("1d")).all():
        times = times.dt.date()
    series = past.series[np.repeat(current, len(periods))]
    columns = {one.name: one for one in series if one.name in (*past.keys, *program.inputs)}
    return pl.DataFrame(columns | {time: times[np.tile(np.arange(len(times)), len(current))]})


def _open_periods(past: Past, held: Codes) -> Codes:
    """The periods up to the horizon, but for those times of the week that never occur."""
    periods, week = held[-1] + 1 + np.arange(past.horizon), round(7 / past.clock.step)
    if past.clock.kind != "days" or week < 2 or np.ptp(held) < _TELLING_WEEKS * week:
        return periods
    is_open = np.isin(periods % week, held % week)
    return periods[is_open] if is_open.any() else periods


def _longest_gap(held: Codes) -> int:
    return int(np.diff(np.unique(held)).max(initial=1))
