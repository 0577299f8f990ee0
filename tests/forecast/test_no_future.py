"""No target after an origin changes a forecast from it: in training, backtests or prediction."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import woodlot as wl
from woodlot.data.dataset import Dataset
from woodlot.forecast.examples import Examples
from woodlot.forecast.features import past_of, propose
from woodlot.forecast.panel import Panel
from woodlot.forecast.planning import planned
from woodlot.runtime.past import CUTOFF

pytestmark = pytest.mark.filterwarnings("ignore::woodlot.errors.Notice")


def ragged(seed, step_days, n_periods):
    """Series with gaps, repeated times, late starts and early ends, in no order."""
    rng = np.random.default_rng(seed)
    shop, item, period = np.indices((2, 2, n_periods)).reshape(3, -1)
    edges = rng.integers(0, n_periods // 3, (2, 2, 2)) * rng.integers(0, 2, (2, 2, 2))
    is_open = (period >= edges[shop, item, 0]) & (period < n_periods - edges[shop, item, 1])
    rows = np.flatnonzero(is_open & (rng.random(len(period)) < 0.9))
    rows = rng.permutation(np.append(rows, rng.choice(rows, 10)))
    times = [datetime(2020, 1, 6) + timedelta(days=step_days * int(one)) for one in period[rows]]
    columns = dict(zip(("y", "visits", "price"), rng.gamma(5, 2, (3, len(rows))), strict=True))
    return pl.DataFrame({"shop": shop[rows], "item": item[rows], "time": times} | columns)


def panel_of(table, horizon):
    dataset = Dataset.read(table, "y", "regression", None, None, None, "time")
    return Panel.of(planned(dataset, ["shop", "item"], horizon, ["visits"], "US"))


def spoiled(table, is_later):
    noise = pl.Series(np.random.default_rng(1).gamma(1, 500, table.height))
    return table.with_columns(
        pl.when(pl.Series(is_later)).then(noise).otherwise(name).alias(name)
        for name in ("y", "visits")
    )


@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    clock=st.sampled_from([(7, 130), (1, 420), (1 / 24, 400), (14, 40)]),
    horizon=st.integers(1, 70),
    share=st.floats(0.1, 0.99),
)
def test_no_training_or_backtest_feature_sees_past_its_cutoff(seed, clock, horizon, share):
    table = ragged(seed, *clock)
    panel = panel_of(table, horizon)
    examples, (made, _) = Examples.of(panel, seed), propose(panel, [], ["price"])
    cutoff = int(np.quantile(examples.cutoffs, share, method="lower"))
    rows = examples.table(panel).filter(pl.col(CUTOFF) <= cutoff).to_dict()

    def features(panel):
        return pl.DataFrame(past_of(panel, made, list(made.sources)).on_columns(rows))

    changed = panel_of(spoiled(table, panel.periods >= cutoff), horizon)
    assert_frame_equal(features(changed), features(panel), check_exact=True)
    ahead = panel.periods[examples.rows] - examples.cutoffs + 1
    assert ahead.min() >= 1
    assert ahead.max() <= horizon
    for train, test in examples.folds:
        assert panel.periods[examples.rows[train]].max() < examples.cutoffs[test].min()


def test_the_period_before_the_cutoff_is_seen():
    table = ragged(0, 7, 130)
    panel = panel_of(table, 4)
    made, _ = propose(panel, [], [])
    rows = panel.dataset.table.filter(pl.Series(panel.periods == -50)).to_dict()
    changed = panel_of(spoiled(table, panel.periods == -51), 4)
    before, after = (past_of(one, made, ["last y"]).on_columns(rows) for one in (panel, changed))
    assert not before["last y"].equals(after["last y"])


@pytest.mark.parametrize("horizon", [2, 12])
def test_a_backtest_is_the_same_whatever_follows_its_origin(horizon):
    table = ragged(3, 7, 70)
    roles = {"time_column": "time", "series": ["shop", "item"], "past_only": ["visits"]}

    def backtest(table):
        return wl.run(table, "y", horizon=horizon, folds=1, n_jobs=1, **roles).outer

    first, periods = backtest(table), panel_of(table, horizon).periods
    # A short horizon is tested from one origin after another: spoil all after the last of them.
    start, end = periods[first.rows].min(), periods[first.rows].max()
    second = backtest(spoiled(table, periods >= end - (end - start) % horizon))
    assert (first.scored.truth != second.scored.truth).any()
    np.testing.assert_array_equal(first.scored.predicted, second.scored.predicted)


def test_a_forecast_ignores_its_own_and_later_actuals(fitted, sales):
    _, test, later = sales
    first = test.filter(pl.col("week") == test["week"].min())
    wild = pl.concat([test, later]).with_columns(pl.col("units") * 1000)
    expected = fitted.model.predict(first)
    np.testing.assert_array_equal(fitted.model.predict(first, history=wild), expected)
    np.testing.assert_array_equal(
        fitted.model.predict(wild.head(8)), fitted.model.predict(test.head(8))
    )


def test_noise_scores_no_better_than_its_mean(make_sales):
    table = make_sales().with_columns(pl.col("units").shuffle(0), price=pl.int_range(pl.len()) % 7)
    result = wl.run(
        table, "units", time_column="week", series=["shop"], horizon=20, folds=1, n_jobs=1
    )
    assert result.scores["r2"].mean < 0.02
