import pickle

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from woodlot import ForestClassifier, ForestRegressor, Notice, WoodlotError

# scikit-learn's own forests fail this one too.
RANDOM_DRAWS = {"check_sample_weight_equivalence_on_dense_data": "a bootstrap is random"}


@parametrize_with_checks(
    [ForestClassifier(5), ForestRegressor(5)], expected_failed_checks=lambda _: RANDOM_DRAWS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def classes():
    return make_classification(
        600, 8, n_informative=3, n_redundant=0, n_classes=3, shuffle=False, random_state=0
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(ForestClassifier, RandomForestClassifier), (ForestRegressor, RandomForestRegressor)],
)
def test_parameters_and_defaults_are_scikit_learns(ours, theirs):
    assert theirs().get_params().items() <= ours().get_params().items()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ForestRegressor(40), RandomForestRegressor(40)),
        (ForestRegressor(40, splitter="random", bootstrap=False), ExtraTreesRegressor(40)),
        (ForestClassifier(60), RandomForestClassifier(60)),
        (
            ForestClassifier(60, criterion="entropy"),
            RandomForestClassifier(60, criterion="entropy"),
        ),
    ],
)
def test_held_out_score_and_importances_are_level_with_scikit_learns(ours, theirs):
    X, y = make_friedman1(4000, 7, noise=1, random_state=0)
    y = np.digitize(y, [12, 17]) if hasattr(ours, "predict_proba") else y
    for forest in (ours, theirs):
        forest.set_params(random_state=0).fit(X[:700], y[:700])
    assert ours.score(X[700:], y[700:]) == pytest.approx(theirs.score(X[700:], y[700:]), abs=0.02)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.03)


def test_it_works_inside_scikit_learns_tools(classes):
    forest = ForestClassifier(15, random_state=0)
    steps = make_pipeline(SelectFromModel(forest), CalibratedClassifierCV(forest, cv=2))
    grid = {"calibratedclassifiercv__estimator__max_depth": [1, None]}
    search = GridSearchCV(steps, grid, cv=2).fit(*classes)
    assert list(search.best_params_.values()) == [None]
    assert {0, 1} <= set(search.best_estimator_[0].get_support(indices=True)) <= {0, 1, 2}


def test_the_trees_can_be_used_one_by_one(classes):
    X, y = classes
    forest = ForestClassifier(7, min_samples_leaf=3, max_samples=0.5, random_state=0).fit(X, y)
    size = len(pickle.dumps(forest))

    each = [tree.predict_proba(X) for tree in forest]

    np.testing.assert_allclose(np.mean(each, axis=0), forest.predict_proba(X))
    np.testing.assert_array_equal(forest[3].apply(X), forest.apply(X)[:, 3])
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[3] : starts[4]] != forest[3].decision_path(X)).nnz == 0
    rows = forest.estimators_samples_[3]
    assert (len(rows), len(set(rows))) == (300, forest[3].tree_.n_node_samples[0])
    assert len(pickle.dumps(forest)) == size


def test_a_warm_start_ends_where_one_fit_does(classes):
    whole = ForestClassifier(40, oob_score=True, random_state=0).fit(*classes)
    warm = ForestClassifier(9, warm_start=True, random_state=0).fit(*classes)
    assert len(warm.estimators_) == 9
    warm.set_params(n_estimators=40, oob_score=True).fit(*classes)
    np.testing.assert_array_equal(warm.oob_decision_function_, whole.oob_decision_function_)
    assert len(warm.estimators_) == 40
    with pytest.raises(WoodlotError, match="same rows"):
        warm.set_params(n_estimators=41).fit(classes[0][1:], classes[1][1:])
    with pytest.raises(WoodlotError, match="at least the 40 trees"):
        warm.set_params(n_estimators=5).fit(*classes)


def test_out_of_bag_scores(classes):
    X, y = classes
    forest = ForestClassifier(40, oob_score=balanced_accuracy_score, random_state=0).fit(X, y)
    assert forest.oob_score_ == balanced_accuracy_score(y, forest.oob_decision_function_.argmax(1))
    with pytest.warns(Notice, match="no out-of-bag prediction"):
        few = ForestRegressor(2, oob_score=True, random_state=0).fit(X, y)
    scored = ~np.isnan(few.oob_prediction_)
    assert few.oob_score_ == pytest.approx(r2_score(y[scored], few.oob_prediction_[scored]))


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {"rare": 9}])
def test_class_weights_even_out_the_classes(class_weight, bootstrap):
    forest = ForestClassifier(20, class_weight=class_weight, bootstrap=bootstrap, random_state=0)
    forest.fit(np.zeros((500, 1)), np.repeat(["common", "rare"], [450, 50]))
    np.testing.assert_allclose(forest.predict_proba([[0]]), 0.5, atol=0.02)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_a_row_without_weight_has_no_say(bootstrap):
    X, y = np.arange(100.0)[:, None], np.tile([1.0, 1000.0], 50)
    forest = ForestRegressor(5, bootstrap=bootstrap).fit(X, y, sample_weight=y == 1)
    np.testing.assert_array_equal(forest.predict(X), 1)


def test_permutation_importance_is_twice_the_variance_that_a_column_explains():
    X = np.random.default_rng(0).integers(2, size=(2000, 3))
    forest = ForestRegressor(30, permutation_importance=True, random_state=0).fit(X, X @ [2, 1, 0])
    np.testing.assert_allclose(forest.permutation_importances_, [2, 0.5, 0], rtol=0.05)
    assert 0 < forest.permutation_importances_sd_[0] < 0.2


def test_correlated_noise_does_not_outrank_the_cause_of_a_rare_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    X[:, 2] = X[:, 1] + 0.3 * X[:, 2]
    y = rng.random(4000) < 1 / (1 + np.exp(4 - 1.3 * X[:, 0]))
    forest = ForestClassifier(40, permutation_importance=True, random_state=0).fit(X, y)
    cause, *noise = forest.permutation_importances_
    assert cause > 2 * np.abs(noise).max()


def test_permutation_importance_does_not_favour_an_id_as_impurity_does():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(3000), rng.integers(2, size=3000)])
    forest = ForestClassifier(40, permutation_importance=True, random_state=0)
    forest.fit(X, rng.integers(2, size=3000))
    assert forest.feature_importances_[0] > 0.9
    np.testing.assert_allclose(forest.permutation_importances_, 0, atol=0.02)


@pytest.mark.parametrize("n_levels", [40, 1000, 100_000])
def test_a_text_column_of_noise_costs_little(n_levels):
    rng = np.random.default_rng(0)
    X, y = make_friedman1(6000, 5, noise=2, random_state=0)
    table = pl.DataFrame(X).with_columns(
        noise=pl.Series(rng.integers(n_levels, size=6000)).cast(str)
    )
    with_noise, without = (
        ForestRegressor(30, random_state=0).fit(t[:3000], y[:3000]).score(t[3000:], y[3000:])
        for t in (table, table.drop("noise"))
    )
    assert with_noise > without - 0.02


def test_a_text_column_with_thousands_of_telling_levels_is_learned():
    rng = np.random.default_rng(0)
    codes = rng.integers(2000, size=24_000)
    table = pl.DataFrame({"shop": pl.Series(codes).cast(str), "noise": rng.random(24_000)})
    y = rng.normal(size=2000)[codes] + rng.normal(0, 0.5, 24_000)
    forest = ForestRegressor(10, random_state=0).fit(table[4000:], y[4000:])
    assert forest.score(table[:4000], y[:4000]) > 0.68  # The truth would score 0.8.


def test_close_dates_and_a_target_far_from_zero_are_told_apart():
    X = np.tile([20240103, 20240104], 50)[:, None]
    y = 1e9 + (X[:, 0] - 20240103) / 1024
    np.testing.assert_allclose(ForestRegressor(4).fit(X, y).predict(X), y, rtol=0, atol=1e-6)


def test_being_missing_is_learned():
    x = np.random.default_rng(0).normal(size=200)
    x[::2] = np.nan
    forest = ForestClassifier(5, max_depth=1).fit(x[:, None], np.isnan(x))
    assert forest.predict([[np.nan], [-np.inf], [1e300]]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"monotonic_cst": [1]}, {}, "monotonic_cst"),
        ({"criterion": "ginni"}, {}, "'criterion'.*one of 'gini'"),
        ({"min_samples_leaf": 0}, {}, "min_samples_leaf"),
        ({"bootstrap": False, "oob_score": True}, {}, "oob_score.*bootstrap"),
        ({"class_weight": {7: 1}}, {}, "names 7"),
        ({"max_samples": 1e12}, {}, "limit"),
        ({}, {"X": csr_matrix(np.eye(3))}, "sparse"),
        ({}, {"y": np.eye(3)}, "several outputs"),
        ({}, {"y": ["a", None, "b"]}, "missing.*row 2"),
        ({}, {"sample_weight": [1, -1, 1]}, "sample_weight"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(parameters, arguments, message):
    with pytest.raises(WoodlotError, match=message):
        ForestClassifier(**parameters).fit(**{"X": np.eye(3), "y": [0, 1, 1]} | arguments)
