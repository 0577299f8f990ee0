import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import woodlot as wl
from woodlot import ForestClassifier, ForestRegressor, WoodlotError
from woodlot.evaluation import cross_validate
from woodlot.features import Impute
from woodlot.selection import CompleteRows, GridSearch, RandomSearch

X, Y = make_regression(60, 20, n_informative=4, noise=60, random_state=0)


def test_grid_search_ranks_as_scikit_learn_does():
    model = make_pipeline(Impute(), Ridge())
    grid = {"ridge__alpha": [0.1, 10, 1000], "ridge__fit_intercept": [True, False]}
    scoring = "neg_root_mean_squared_error"
    theirs = GridSearchCV(model, grid, cv=KFold(3), scoring=scoring).fit(X, Y)

    ours = GridSearch(model, grid, folds=KFold(3)).fit(X, Y)

    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(
        ours.table_.table["rmse"], np.sort(-theirs.cv_results_["mean_test_score"])
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_random_search_draws_from_distributions_and_repeats():
    first, second = (
        RandomSearch(Ridge(), {"alpha": stats.loguniform(0.1, 100)}, 4, folds=2).fit(X, Y)
        for _ in range(2)
    )

    assert first.table_.table["alpha"].n_unique() == 4
    assert first.table_.table.equals(second.table_.table)


def test_the_out_of_bag_score_is_the_forests_own():
    inputs, y = make_classification(100, 5, random_state=0)
    grid = {"max_depth": [1, None]}

    for forest, table, metric in (
        (ForestClassifier(40, random_state=3), (inputs, y), "accuracy"),
        (ForestRegressor(40, random_state=3), (X, Y), "r2"),
    ):
        search = GridSearch(forest, grid, folds="oob", metric=metric).fit(*table)

        alone = forest.set_params(oob_score=True, **search.best_params_).fit(*table)
        assert search.best_score_ == pytest.approx(alone.oob_score_)


def test_a_search_is_an_estimator_that_can_be_scored_and_saved(tmp_path):
    search = GridSearch(ForestClassifier(5), {"max_depth": [1, 3]}, folds=2)

    result = cross_validate(search, X, Y > 0, folds=2)
    wl.save(search.fit(X, Y > 0), tmp_path / "search.woodlot")

    assert is_classifier(search)
    assert list(result.scores) == ["accuracy", "log_loss", "roc_auc"]
    loaded = wl.load(tmp_path / "search.woodlot")
    np.testing.assert_array_equal(loaded.predict_proba(X), search.predict_proba(X))


def test_mistakes_are_explained():
    with pytest.raises(WoodlotError, match="Did you mean 'alpha'"):
        GridSearch(Ridge(), {"alfa": [1]}).fit(X, Y)
    with pytest.raises(WoodlotError, match="Ridge has no out-of-bag score"):
        GridSearch(Ridge(), {"alpha": [1]}, folds="oob").fit(X, Y)
    with pytest.raises(WoodlotError, match="ignore groups and time"):
        GridSearch(ForestRegressor(), {"max_depth": [1]}, folds="oob").fit(X, Y, groups=Y > 0)


def test_complete_rows_trains_on_some_rows_and_predicts_all():
    table = pl.DataFrame({"a": [1.0, np.nan, 3.0, 4.0], "b": ["x", "y", None, "x"]})

    model = CompleteRows(DummyRegressor()).fit(table, [1.0, 100.0, 100.0, 3.0])

    assert is_regressor(model)
    assert model.predict(table).tolist() == [2.0] * 4
