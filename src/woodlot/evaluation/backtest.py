"""The backtest of a forecast."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import METRICS, Metric, Scored
from woodlot.tables.numbering import Codes

COVERAGE = 0.9
_MAX_BANDS = 8


@dataclass(frozen=True)
class BacktestScore:
    """What a backtest adds to an outer score. The arrays are about the same rows.

    Attributes:
        origins: For each refit, the last time that it learned from.
        naive: The best naive forecast, which is the baseline.
        gain: Over the baseline on the same rows, in the model's metric.
        by_steps: RMSE, WAPE and MASE by steps ahead, and the baseline's.
        coverage: The share of the rows within their 90% interval, where there was one.
        fold: Each row's position in `origins`.
        reach: From a row's forecast to its interval's high end.
    """

    origins: list[str]
    naive: str
    gain: Score | None
    by_steps: pl.DataFrame
    coverage: float | None
    fold: Codes
    reach: Floats


def best_naive(scored: Scored, forecasts: dict[str, Floats], metric: Metric) -> tuple[str, Scored]:
    """Return the name and rows of the naive forecast that does best in the model's place."""
    rivals = [(name, replace(scored, predicted=one)) for name, one in forecasts.items()]
    return (max if metric.greater_is_better else min)(rivals, key=lambda one: metric.score(one[1]))


def scaled(scored: Scored, scales: Floats) -> Scored:
    """Return the rows that have a scale, in units of it. Their MAE is the MASE."""
    rows = np.flatnonzero(scales > 0)
    some = scored.take(rows)
    return Scored(some.truth / scales[rows], some.predicted / scales[rows], weights=some.weights)


def by_steps(
    model: Scored, baseline: Scored, scales: Floats, ahead: Codes, horizon: int
) -> pl.DataFrame:
    """Score bands of steps ahead. A row after a gap in its series counts in the last."""
    starts = np.unique(np.linspace(1, horizon + 1, _MAX_BANDS + 1).astype(np.intp))
    bands = np.searchsorted(starts, ahead.clip(1, horizon), side="right") - 1
    lines = []
    for band in np.unique(bands):
        rows = np.flatnonzero(bands == band)
        line: dict[str, float] = {
            "from": starts[band],
            "to": starts[band + 1] - 1,
            "rows": len(rows),
        }
        for prefix, scored in (("", model.take(rows)), ("baseline_", baseline.take(rows))):
            line |= {prefix + name: METRICS[name].score(scored) for name in ("rmse", "wape")}
            line[prefix + "mase"] = METRICS["mase"].score(scaled(scored, scales[rows]))
        lines.append(line)
    return pl.DataFrame(lines)
