"""Forecasting the coming periods, where a model needs no rows from its user."""

from dataclasses import replace
from typing import Any

import polars as pl

from woodlot.display import percent
from woodlot.errors import notify
from woodlot.runtime.coming import coming_rows
from woodlot.runtime.forecasts import ForecastIntervals
from woodlot.tables import ReadOptions, frame_of
from woodlot.workflow.prediction import PredictionLayout


def forecast(
    model: Any,
    history: Any = None,
    *,
    interval: float | None = 0.9,
    options: ReadOptions | None = None,
) -> pl.DataFrame:
    """Return each series' forecast for the periods up to the horizon, with its interval.

    `model` is a fitted `AutoRegressor` or its program, and `history` a path or frame of newer
    actuals. A model that needs other columns takes its future rows through `predict` instead.
    """
    layout = PredictionLayout.of(model, interval=interval)
    intervals = layout.program.intervals
    if isinstance(intervals, ForecastIntervals) and interval is not None and 0 < interval < 1:
        n_errors = len(intervals.conformal.errors)
        if interval > n_errors / (n_errors + 1):
            notify(f"The history is too short for a {percent(interval)} interval, so it has none.")
            layout = replace(layout, interval=None)
    program = replace(layout.program.with_history(history, options), id_column=None)
    frames = replace(layout, program=program).rows(coming_rows(program), None)
    table = pl.concat([frame for _, frame in frames], how="vertical_relaxed")
    return frame_of(table.get_columns()[1:])
