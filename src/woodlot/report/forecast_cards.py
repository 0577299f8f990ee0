"""The parts of the page about a forecast: the error by steps ahead, and plots of some series."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.figure import Figure

from woodlot.arrays import Floats
from woodlot.data.privacy import MIN_ROWS
from woodlot.display import format_label, format_value, percent
from woodlot.errors import WoodlotError, no_notices
from woodlot.evaluation.backtest import COVERAGE
from woodlot.forecast.panel import Panel
from woodlot.report.forecast_plots import Curve, plot_series
from woodlot.report.markup import chart, parts
from woodlot.report.run import Run
from woodlot.runtime.coming import coming_rows
from woodlot.runtime.past import series_codes
from woodlot.tables.numbering import Codes

_MAX_POINTS = 500
_HISTORY_SHOWN = 2.5
# The largest series, and some more down the order of size.
_SHOWN_RANKS = (0.0, 0.1, 0.3, 0.6)


@dataclass(frozen=True)
class _Points:
    """Rows of some series. `reach` runs from a value to its interval's high end."""

    series: Codes
    periods: Codes
    values: Floats
    reach: Floats | None = None

    def of(self, series: int) -> Self:
        rows = self.series == series
        return type(self)(*(None if one is None else one[rows] for one in vars(self).values()))  # type: ignore[arg-type]

    def totals(self, values: Floats) -> tuple[Codes, Floats]:
        periods, places = np.unique(self.periods, return_inverse=True)
        return periods, np.bincount(places, values, len(periods)).astype(np.float64)


def steps_ahead(run: Run) -> Iterator[Markup]:
    """The backtests' error by steps ahead, beside the baseline's."""
    if (backtest := run.backtest) is None:
        return
    rows = [
        (
            f"{line['from']:,}" + f" to {line['to']:,}" * (line["to"] > line["from"]),
            f"{line['rows']:,}",
            *(
                f"{format_value(line[name])} ({format_value(line['baseline_' + name])})"
                for name in ("rmse", "wape", "mase")
            ),
        )
        for line in backtest.by_steps.iter_rows(named=True)
    ]
    caption = f"From the origins {', '.join(backtest.origins)}. In brackets: the {backtest.naive}."
    if backtest.coverage is not None:
        caption += f" The 90% intervals held {percent(backtest.coverage)} of the actuals."
    table = parts.table(["Steps ahead", "Rows", "RMSE", "WAPE", "MASE"], rows)
    yield parts.card("Error by steps ahead", caption, table)


def series_plots(run: Run) -> Iterator[Markup]:
    """Actuals, backtests and the forecast: of the total, and of a few series of all sizes."""
    if run.dataset.forecast is None:
        return
    panel, y = Panel.of(run.dataset), run.dataset.target.values
    backtests, forecast = _backtests(run, panel), _forecast(run, panel)
    start = min(
        (one.periods.min() for one in backtests), default=panel.periods.max() - panel.horizon
    )
    is_shown = panel.periods >= start - _HISTORY_SHOWN * max(panel.horizon, 12)
    actual = _Points(panel.series[is_shown], panel.periods[is_shown], y[is_shown])
    draw = partial(_draw, panel, floor=0.0 if y.min() >= 0 else -np.inf)
    if not (keys := panel.plan.series):
        yield chart(
            run.dataset.target.name, "", partial(draw, actual, backtests, forecast, 1.0, 10), "wide"
        )
        return
    caption = "Summed over the series. Their errors partly cancel, as far as in the backtests."
    total = partial(draw, actual, backtests, forecast, _cancelling(run, backtests), 10)
    yield chart("Total", caption, total, "wide")
    sizes = np.bincount(actual.series, np.abs(actual.values))
    order = np.argsort(-sizes, kind="stable")
    order = order[np.bincount(actual.series)[order] >= MIN_ROWS]
    ranks = [max(int(share * len(order)), least) for least, share in enumerate(_SHOWN_RANKS)]
    for series in order[ranks[: len(order)]]:
        row = int((panel.series == series).argmax())
        title = ", ".join(f"{key} {format_label(run.dataset.table[key][row])}" for key in keys)
        own = (
            actual.of(series),
            [one.of(series) for one in backtests],
            forecast and forecast.of(series),
        )
        yield chart(title, "", partial(draw, *own, 1.0, 5.5), "half")


def _backtests(run: Run, panel: Panel) -> list[_Points]:
    if run.outer is None or (backtest := run.backtest) is None:
        return []
    rows, predicted = run.outer.rows, run.outer.scored.predicted
    columns = panel.series[rows], panel.periods[rows], predicted, backtest.reach
    folds = (backtest.fold == fold for fold in range(len(backtest.origins)))
    return [_Points(*(column[own] for column in columns)) for own in folds]


def _forecast(run: Run, panel: Panel) -> _Points | None:
    """Of the test rows or, if the model needs nothing else, of the coming periods."""
    program, keys = run.model.with_related(run.dataset.tables).program_, panel.plan.series
    # The first rows of a long test table would give a part of the total.
    is_whole = (
        run.test is not None
        and run.predictions is not None
        and len(run.test) == len(run.predictions)
    )
    test = run.test if is_whole else None
    with no_notices():
        try:
            table = program.conform(coming_rows(program)) if test is None else test
        except WoodlotError:
            return None
        columns = program.columns(table)
    predicted, reach = program.outputs_of(columns, run.model.n_jobs)[:, 0], None
    with suppress(WoodlotError):  # Too few errors for an interval.
        reach = program.around(predicted, COVERAGE, columns)[:, 1] - predicted
    known = run.dataset.table[np.unique(panel.series, return_index=True)[1]]
    both = pl.concat([known, table], how="diagonal_relaxed")
    series = series_codes(both, keys)[known.height :]
    return _Points(series, panel.clock.periods(panel.clock.read(table.to_dict())), predicted, reach)


def _cancelling(run: Run, backtests: list[_Points]) -> float:
    """The share of the series' summed intervals that held the backtests' totals often enough."""
    if run.outer is None or run.backtest is None:
        return 1.0
    errors, shares = run.outer.scored.truth - run.outer.scored.predicted, []
    for fold, points in enumerate(backtests):
        reach = points.totals(run.backtest.reach[run.backtest.fold == fold])[1]
        missed = np.abs(points.totals(errors[run.backtest.fold == fold])[1])
        shares += (missed[reach > 0] / reach[reach > 0]).tolist()
    return float(np.quantile(shares, COVERAGE, method="higher")) if shares else 1.0


def _draw(
    panel: Panel,
    actual: _Points,
    backtests: list[_Points],
    forecast: _Points | None,
    narrowing: float,
    width: float,
    floor: float,
) -> Figure:
    # Thousands of steps would be a smear, so neighbours are averaged.
    stride = (int(np.ptp(actual.periods)) + panel.horizon) // _MAX_POINTS + 1
    if stride > 1:
        stride = min((one for one in panel.seasons.short.values() if one >= stride), default=stride)

    def curve(points: _Points, has_ends: bool = False) -> Curve:
        periods, values = points.totals(points.values)
        _, first, places = np.unique(periods // stride, return_index=True, return_inverse=True)
        values = np.bincount(places, values) / np.bincount(places)
        ends = None
        if has_ends and points.reach is not None:
            reach = (
                narrowing
                * np.bincount(places, points.totals(points.reach)[1])
                / np.bincount(places)
            )
            ends = np.maximum(values - reach, floor), values + reach
        return Curve(panel.clock.times(periods[first]).to_numpy(), values, ends)

    tested = [curve(one) for one in backtests if len(one.periods)]
    ahead = curve(forecast, True) if forecast and len(forecast.periods) else None
    label = panel.dataset.target.name + f", mean of {panel.clock.spell(stride)}" * (stride > 1)
    return plot_series(curve(actual), tested, ahead, label, width)
