import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_regression
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from woodlot import ForestClassifier, ForestRegressor, WoodlotError
from woodlot.evaluation import cross_validate
from woodlot.selection import (
    DropCorrelated,
    Importances,
    SelectByImportance,
    SelectStepwise,
    importances,
)

RNG = np.random.default_rng(0)
X = pl.DataFrame(RNG.normal(size=(300, 4)), ["noise", "weak", "strong", "more noise"])
Y = (2 * X["weak"] + 3 * X["strong"]).to_numpy() + RNG.normal(size=300)


def test_the_threshold_is_strict_and_relative_to_the_largest():
    ranking = Importances(["a", "b", "c"], np.array([4.0, 1.1, 1.0]), None, "impurity", 25)

    assert ranking.relative.tolist() == pytest.approx([100, 27.5, 25])
    assert ranking.kept == ["a", "b"]


@pytest.mark.parametrize("y", [Y, Y > 0], ids=["amount", "class"])
def test_importance_keeps_the_planted_columns_in_order(y):
    assert SelectByImportance().fit_transform(X, y).columns == ["strong", "weak"]


def test_shuffling_costs_a_linear_model_twice_each_terms_variance():
    ranking = importances(LinearRegression().fit(X, Y), X, Y)

    expected = [2 * 9 * X["strong"].var() / Y.var(), 2 * 4 * X["weak"].var() / Y.var(), 0, 0]
    np.testing.assert_allclose(ranking.values, expected, rtol=0.15, atol=0.01)


def test_a_model_without_importances_is_told_how_to_get_them():
    with pytest.raises(WoodlotError, match="permutation_importance=True"):
        importances(ForestRegressor(2).fit(X, Y))


def test_selection_inside_a_pipeline_finds_nothing_in_noise():
    rng = np.random.default_rng(1)
    noise, y = rng.normal(size=(80, 300)), np.arange(80) % 2
    pipeline = make_pipeline(SelectByImportance(threshold=50), ForestClassifier(30))

    assert cross_validate(pipeline, noise, y).scores["accuracy"].mean < 0.62


@pytest.mark.parametrize(("direction", "n_kept"), [("forward", 3), ("backward", 2)])
def test_stepwise_takes_scikit_learns_steps(direction, n_kept):
    inputs, y = make_regression(60, 5, n_informative=4, noise=80, random_state=0)
    shared = {"direction": direction}
    theirs = SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=n_kept, cv=KFold(3), scoring="r2", **shared
    ).fit(inputs, y)

    ours = SelectStepwise(
        LinearRegression(), folds=KFold(3), metric="r2", patience=None, max_steps=3, **shared
    ).fit(inputs, y)

    moved = theirs.get_support() == (direction == "forward")
    assert set(ours.path_.columns) - {None} == {f"x{i}" for i in np.flatnonzero(moved)}


@pytest.mark.parametrize("patience", [0, 1])
def test_stepwise_stops_after_its_patience_and_goes_back_to_the_best(patience):
    selector = SelectStepwise(ForestRegressor(30), folds="oob", patience=patience).fit(X, Y)

    assert selector.transform(X).columns == ["weak", "strong"]
    assert selector.path_.sizes == [1, 2, 3, 4][: 3 + patience]
    assert selector.path_.best == 1


def test_backward_selection_prefers_the_smaller_of_equal_sets():
    table = pl.DataFrame({"flat": [0] * 40, "sign": [0, 1] * 20, "level": [1] * 40})

    selector = SelectStepwise(direction="backward").fit(table, table["sign"])

    assert selector.selected_ == ["sign"]


def test_only_a_kept_column_drops_others():
    a, b = np.random.default_rng(0).normal(size=(2, 500))
    table = {"a": a, "near": a + 0.3 * b, "far": a + 0.6 * b, "flipped": -np.exp(a)}

    selector = DropCorrelated(0.92).fit({**table, "text": ["x"] * 500})

    assert selector.selected_ == ["a", "far", "text"]
    assert selector.dropped_["flipped"] == ("a", pytest.approx(-1))


def test_a_sparse_column_cannot_stand_in_for_a_full_one():
    table = {"sparse": [1.0, 2.0, None, None, None], "full": [1, 2, 9, 3, 7]}

    assert DropCorrelated().fit(table).selected_ == ["sparse", "full"]
