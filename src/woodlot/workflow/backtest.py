"""The score of a forecast: the whole fit is redone at several origins, at the real horizon."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.base import clone

from woodlot.arrays import Floats
from woodlot.auto.base import AutoModel
from woodlot.data.dataset import Dataset
from woodlot.display import format_label
from woodlot.errors import WoodlotError, counted, no_notices, notify
from woodlot.evaluation.backtest import COVERAGE, BacktestScore, best_naive, by_steps, scaled
from woodlot.evaluation.intervals import Replicates, Score
from woodlot.evaluation.metrics import METRICS, Scored, metrics_for
from woodlot.evaluation.outer_score import OuterScore
from woodlot.forecast.origins import N_BACKTESTS, Backtest, backtests
from woodlot.forecast.panel import MIN_PERIODS, Panel
from woodlot.runtime.past import CUTOFF, STEPS_AHEAD


@dataclass(frozen=True)
class _Outcome:
    predicted: Floats
    ends: Floats
    ahead: Floats
    scales: Floats
    naive: dict[str, Floats]


def plan_backtests(panel: Panel, n_origins: int | None) -> list[Backtest]:
    """Return the origins that leave enough history to fit on."""
    if n_origins is not None and n_origins < 0:
        raise WoodlotError(f"The number of folds cannot be {n_origins}. Give 0 to skip the score.")
    if n_origins == 0:
        return []
    present = np.unique(panel.periods)
    tests = backtests(panel.periods, panel.horizon, n_origins or N_BACKTESTS, whole=True)
    tests = [test for test in tests if np.count_nonzero(present <= test.origin) >= MIN_PERIODS]
    if not tests:
        notify("The history is too short to backtest at this horizon, so there is no score.")
    return tests


def score_backtests(
    model: AutoModel, panel: Panel, tests: list[Backtest], advance: Callable[[str, int, int], None]
) -> OuterScore:
    """Refit copies of `model` up to each origin, and score them beside the naive forecasts."""
    outcomes = []
    for n_done, test in enumerate(tests):
        advance("Scoring by backtests", n_done, len(tests))
        with no_notices():
            outcomes.append(_refit(model, panel, test))
    rows, sizes = np.concatenate([test.rows for test in tests]), [len(one.rows) for one in tests]
    predicted, ends, ahead, scales = (
        np.concatenate([getattr(outcome, name) for outcome in outcomes])
        for name in ("predicted", "ends", "ahead", "scales")
    )
    dataset, metric = panel.dataset, METRICS[model.metric_]
    truth = dataset.target.values[rows]
    main = Scored(
        truth, predicted, weights=None if dataset.weights is None else dataset.weights[rows]
    )
    # An early origin may have no last year yet.
    naive = {
        name: np.concatenate([one.naive.get(name, one.naive["last value"]) for one in outcomes])
        for name in outcomes[-1].naive
    }
    best, baseline = best_naive(main, naive, metric)
    # The series of one period share their surprises.
    replicates = Replicates.of(sizes, pl.Series(panel.periods[rows]), drifts=True)

    def scores(scored: Scored) -> dict[str, Score]:
        found = replicates.scores(scored, [*metrics_for("regression"), METRICS["wape"]])
        if len(known := np.flatnonzero(scales > 0)):
            found |= replicates.take(known).scores(scaled(scored, scales), [METRICS["mase"]])
        return found

    is_inside = ((ends[:, 0] <= truth) & (truth <= ends[:, 1]))[np.isfinite(ends[:, 0])]
    backtest = BacktestScore(
        list(map(format_label, panel.clock.times(np.array([test.origin for test in tests])))),
        best,
        replicates.gain(main, baseline, metric),
        by_steps(main, baseline, scales, ahead.astype(np.intp), panel.horizon),
        float(is_inside.mean()) if len(is_inside) else None,
        replicates.fold,
        ends[:, 1] - predicted,
    )
    furthest = max(int((panel.periods[one.rows] - one.cutoffs).max()) + 1 for one in tests)
    method = (
        f"backtests from {counted(len(tests), 'origin')}, up to {panel.clock.spell(furthest)} ahead"
    )
    both = scores(main), scores(baseline)
    return OuterScore(method, len(tests), rows, main, *both, backtest=backtest)


def _refit(model: AutoModel, panel: Panel, test: Backtest) -> _Outcome:
    dataset, is_known = panel.dataset, panel.periods <= test.origin
    # Fewer rows may not prove a leak that the final model was denied.
    leaks = [each.column for each in model.audit_.excluded if each.is_leak]
    train = dataset.take(np.flatnonzero(is_known)).without(set(leaks) - set(model.schema_.names))
    model = clone(model)
    model.fit_dataset(train, ranks=False)
    program = model.with_related(dataset.tables).program_
    if (is_newer := ~is_known & (panel.periods < test.cutoffs.max())).any():
        program = program.with_history(_with_target(dataset.take(np.flatnonzero(is_newer))))
    columns = program.columns(
        dataset.inputs[test.rows].with_columns(pl.Series(CUTOFF, test.cutoffs))
    )
    predicted = program.outputs_of(columns, model.n_jobs)[:, 0]
    ends = np.full((len(predicted), 2), np.nan)
    with suppress(WoodlotError):  # Too few errors for an interval.
        ends = program.around(predicted, COVERAGE, columns)
    naive = model.naive_forecasts(columns)
    scales = panel.naive_errors(test.origin)[panel.series[test.rows]]
    return _Outcome(predicted, ends, columns[STEPS_AHEAD].to_numpy(), scales, naive)


def _with_target(dataset: Dataset) -> pl.DataFrame:
    return dataset.table.with_columns(dataset.labels)
