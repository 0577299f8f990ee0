"""From a user's options to the plan of a forecast, and recognising a table that is series."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from woodlot.data.dataset import Dataset
from woodlot.data.forecast_plan import ForecastPlan, Horizon
from woodlot.errors import WoodlotError, notify
from woodlot.features.base import as_names, without
from woodlot.forecast.steps import checked_clock, infer_clock, steps_in
from woodlot.forecast.time_parts import find_parts
from woodlot.runtime.past import series_codes
from woodlot.tables import find_column, frame_of
from woodlot.tables.numbering import count_distinct, level_codes

Names = str | Sequence[str]

_MIN_TIMES = 12
_TIMES_JUDGED = 30
_MAX_KEYS = 4
_MAX_CANDIDATES = 8
# Of the pairs of a series and a time: nearly all are distinct, and most that could occur do.
_DISTINCT, _FILLED = 0.98, 0.5


def planned(
    dataset: Dataset,
    series: Names | None,
    horizon: Horizon | None,
    past_only: Names = (),
    holidays: str | None = None,
) -> Dataset:
    """Return the dataset with its plan, or as it is if no forecast is asked for."""
    if series is None and horizon is None:
        if past_only or holidays:
            raise WoodlotError("past_only and holidays are for a forecast. Give a horizon too.")
        return dataset
    if dataset.times is None:
        raise WoodlotError("A forecast needs its time: give time_column (--time-column) or times.")
    if horizon is None:
        raise WoodlotError(
            "Say how far ahead to forecast: give a horizon (--horizon) such as 13 or '91 days', "
            "or a test table."
        )
    if dataset.target.classes is not None:
        raise WoodlotError(f"A forecast is of a number, and {dataset.target.name!r} holds classes.")
    if dataset.groups is not None:
        raise WoodlotError(
            "A forecast is scored on later times, not on new groups. Name that column in series "
            "(--series) instead."
        )
    table, time = dataset.table, dataset.times.name
    if time not in table.columns:  # The rows to forecast have to give theirs.
        raise WoodlotError(
            "A forecast's times must be a column of the table, and keep its name: give "
            "times=X['date'], or just the name. reset_index() makes a column of a pandas index."
        )
    keys, past = (
        tuple(dict.fromkeys(_column(dataset, name) for name in as_names(names or ())))
        for names in (series, past_only)
    )
    for name in {time, *past}.intersection(keys) | {time}.intersection(past):
        raise WoodlotError(f"{name!r} can be only one of the time, a series' key and past_only.")
    parts = find_parts(table, time, (*keys, *past))
    times = table[time] if parts is None else parts.read(table.to_dict())
    if parts is not None and len(parts.columns) > 1:
        notify(f"The time is read from {' and '.join(map(repr, parts.columns))}.")
    if series is None:
        others = without(table, [*past, *(parts.columns if parts else [time])])
        if keys := find_series(frame_of([*others, times]), times.name) or ():
            notify(f"Each {' and '.join(map(repr, keys))} is taken to be a series.")
    clock = replace(checked_clock(times, series_codes(table, keys)), parts=parts)
    n_steps = steps_in(horizon, clock, clock.periods(times))
    return replace(
        dataset, times=times, forecast=ForecastPlan(clock, keys, n_steps, past, holidays)
    )


def find_series(table: pl.DataFrame, time: str) -> tuple[str, ...] | None:
    """Return the fewest columns that make a table plainly a set of regular series, or None."""
    moments = level_codes(table[time])
    if moments.max(initial=0) + 1 < _MIN_TIMES:
        return None
    recent = table.filter(moments > moments.max() - _TIMES_JUDGED)
    n_times = count_distinct(recent[time])
    counts = {
        one.name: count_distinct(one)
        for one in recent
        if one.name != time and not one.dtype.is_float()
    }
    names = [
        name for name, count in counts.items() if 1 < count <= recent.height / n_times / _FILLED
    ]
    names = sorted(names, key=lambda name: -counts[name])[:_MAX_CANDIDATES]
    for size in range(_MAX_KEYS + 1):
        for keys in combinations([name for name in table.columns if name in names], size):
            series = series_codes(recent, keys)
            n_pairs = series_codes(recent, (*keys, time)).max() + 1
            if n_pairs >= max(_DISTINCT * recent.height, _FILLED * (series.max() + 1) * n_times):
                return keys if _is_regular(recent[time], series) else None
    return None


def _is_regular(times: pl.Series, series: np.ndarray) -> bool:
    try:
        clock = infer_clock(times, series)
    except WoodlotError:
        return False
    periods = clock.periods(times)
    is_on_step = clock.times(periods).to_physical().to_numpy() == times.to_physical().to_numpy()
    return bool(is_on_step.mean() > _FILLED and len(np.unique(periods)) > _FILLED * np.ptp(periods))


def _column(dataset: Dataset, typed: str) -> str:
    name = find_column([*dataset.table.columns, dataset.target.name], typed)
    if name == dataset.target.name:
        raise WoodlotError(f"{name!r} is the target, whose past a forecast always uses.")
    return name
