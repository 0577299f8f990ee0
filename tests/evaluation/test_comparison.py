import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from woodlot import ForestRegressor, WoodlotError
from woodlot.evaluation import Comparison, ablate, compare

RNG = np.random.default_rng(0)
X = pl.DataFrame(RNG.normal(size=(120, 3)), ["signal", "noise", "*"])
Y = X["signal"].to_numpy() * 2 + RNG.normal(size=120)


@pytest.mark.parametrize("n_models", [2, 5])
def test_the_interval_is_nadeau_and_bengios_with_bonferronis_level(n_models):
    values = np.random.default_rng(1).normal(size=(n_models, 20))
    gaps = values[1] - values[0]
    scale = np.sqrt((1 / 20 + 25 / 75) * gaps.var(ddof=1))
    expected = stats.t.interval(1 - 0.05 / (n_models - 1), 19, gaps.mean(), scale)

    gap = Comparison(list("abcde"[:n_models]), ["r2"], {"r2": values}, 0.25).difference("b")

    assert (gap.low, gap.high) == pytest.approx(expected)


def test_a_lower_loss_is_better():
    result = compare({"mean": DummyRegressor(), "line": LinearRegression()}, X, Y, repeats=1)

    assert result.verdict == "Clearly better than 'mean' in RMSE: 'line'."
    assert result.table["difference"][1] < 0
    assert result.trials.shape == (10, 5)


def test_a_model_does_not_differ_from_itself_since_splits_and_seeds_are_paired():
    result = compare({"a": ForestRegressor(5), "b": ForestRegressor(5)}, X, Y)

    np.testing.assert_array_equal(*result.values["rmse"])
    assert result.verdict == "No clear difference from 'a' in RMSE."


def test_ablation_finds_the_one_column_that_matters():
    assert ablate(LinearRegression(), X, Y).verdicts == {
        "without signal": "worse",
        "without noise": "no clear difference",
        "without *": "no clear difference",
    }


def test_one_split_supports_no_verdict():
    models = {"mean": DummyRegressor(), "line": LinearRegression()}

    result = compare(models, X, Y, folds=[(np.arange(90), np.arange(90, 120))])

    assert result.verdicts == {"line": "no clear difference"}


def test_models_of_two_kinds_are_refused():
    with pytest.raises(WoodlotError, match="all of one kind"):
        compare({"a": LinearRegression(), "b": LogisticRegression()}, X, Y > 0)
