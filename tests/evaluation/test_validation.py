import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics, model_selection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from woodlot import ForestClassifier, ForestRegressor, WoodlotError
from woodlot.evaluation import cross_validate, learning_curve, roc_curve
from woodlot.evaluation.cloning import seeded_clone
from woodlot.evaluation.experiment import Experiment
from woodlot.features import Impute, ImputeByModel

X, CODES = make_classification(150, 5, n_informative=3, flip_y=0.2, random_state=0)
Y = np.array(["no", "yes"])[CODES]
FOLDS = model_selection.KFold(4, shuffle=True, random_state=0)


class LatestSeen(RegressorMixin, BaseEstimator):
    """Predicts the largest of the groups or times that its fit was given."""

    def fit(self, X, y, groups=None, times=None):
        self.seen_ = set(times if groups is None else groups)
        return self

    def predict(self, X):
        return [-1.0 if value in self.seen_ else max(self.seen_) for value in X[:, 0]]


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_scores_and_predictions_match_scikit_learn(convert):
    model = LogisticRegression()
    scoring = ["accuracy", "neg_log_loss", "roc_auc"]
    expected = model_selection.cross_validate(model, X, Y, cv=FOLDS, scoring=scoring)
    proba = model_selection.cross_val_predict(model, X, Y, cv=FOLDS, method="predict_proba")

    result = cross_validate(model, convert(X), Y, folds=FOLDS)

    for ours, theirs in zip(result.values.values(), scoring, strict=True):
        np.testing.assert_allclose(ours, np.abs(expected[f"test_{theirs}"]))
    np.testing.assert_allclose(result.predictions["p_yes"], proba[:, 1])
    np.testing.assert_allclose(result.roc_curve().aucs, expected["test_roc_auc"])
    np.testing.assert_allclose(result.table["sd"][2], expected["test_accuracy"][:3].std(ddof=1))
    counts = metrics.confusion_matrix(CODES, proba.argmax(axis=1))
    np.testing.assert_array_equal(result.confusion_matrix().counts, counts)


def test_weights_count_in_fitting_and_in_scoring():
    inputs, y = make_regression(60, 3, noise=30, random_state=0)
    weights = np.random.default_rng(0).exponential(size=60)
    train, test = np.arange(40), np.arange(40, 60)
    predicted = Ridge().fit(inputs[train], y[train], weights[train]).predict(inputs[test])

    pipeline = make_pipeline(Impute(), Ridge())
    result = cross_validate(pipeline, inputs, y, folds=[(train, test)], sample_weight=weights)

    expected = metrics.root_mean_squared_error(y[test], predicted, sample_weight=weights[test])
    assert result.scores["rmse"].mean == pytest.approx(expected)


def test_groups_and_times_shape_the_folds_and_reach_the_model():
    key = np.repeat(np.arange(20.0), 3)

    by_group = cross_validate(LatestSeen(), key[:, None], key, groups=key, repeats=2).predictions
    by_time = cross_validate(LatestSeen(), key[:, None], key, times=key, repeats=2).predictions

    assert by_group.height == 2 * len(key)
    assert (by_group["predicted"] >= 0).all()
    assert (by_time["predicted"] < by_time["actual"]).all()
    assert by_time["row"].is_unique().all()


def test_a_class_of_one_row_keeps_its_column_and_every_score_is_finite():
    result = cross_validate(GaussianNB(), X, ["lone", *Y[1:]])

    assert result.predictions["p_lone"][0] == 0
    assert all(np.isfinite(score.mean) for score in result.scores.values())


def test_an_unseeded_forest_gives_one_result_on_any_number_of_threads():
    one, two = (cross_validate(ForestClassifier(10), X, Y, n_jobs=n_jobs) for n_jobs in (1, 2))

    assert one.predictions.equals(two.predictions)


def test_the_work_can_be_sent_to_another_process():
    experiment = Experiment.of([ForestClassifier()], pl.DataFrame(X), Y)
    trial = experiment.trials(make_pipeline(Impute(), ForestClassifier(5)))[0]

    work, sent = pickle.loads(pickle.dumps((experiment.score, trial)))

    assert work(sent) == experiment.score(trial)


def test_one_roc_curve_matches_scikit_learn_for_either_class():
    score = X[:, 0].round(1)

    area = metrics.roc_auc_score(CODES, score)

    assert roc_curve(Y, score).auc == pytest.approx(area)
    assert roc_curve(Y, score, positive="no").auc == pytest.approx(1 - area)


def test_the_learning_curve_ends_at_the_cross_validated_scores():
    folds = model_selection.KFold(3)
    expected = model_selection.cross_validate(GaussianNB(), X, Y, cv=folds, return_train_score=True)

    curve = learning_curve(GaussianNB(), X, Y, sizes=4, folds=folds)

    assert curve.sizes.tolist() == [10, 40, 70, 100]
    np.testing.assert_allclose(curve.test[-1], expected["test_score"])
    np.testing.assert_allclose(curve.train[-1], expected["train_score"])


def test_the_smallest_training_set_holds_every_class():
    rare = np.arange(150) < 6

    curve = learning_curve(LogisticRegression(), X, rare, sizes=[2], folds=3, metric="log_loss")

    assert np.isfinite(curve.test).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "groups has 2"),
        ({"metrics": "acuracy"}, "Did you mean 'accuracy'"),
        ({"metrics": "log_loss"}, "needs a model with predict_proba"),
        ({"folds": "oob"}, "Give a number of folds"),
        ({"folds": []}, "Each fold needs"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(WoodlotError, match=message):
        cross_validate(RidgeClassifier(), X, Y, **options)


def test_copies_share_no_state_and_keep_a_seed_that_was_given():
    shared = np.random.RandomState(0)
    given = make_pipeline(ImputeByModel("x0", ForestRegressor()), ForestClassifier(random_state=7))
    model = make_pipeline(given, Ridge(random_state=shared))

    first, second = seeded_clone(model, seed=1), seeded_clone(model, seed=2)

    assert [copy[0][0].model.random_state for copy in (first, second)] == [1, 2]
    assert first[0][1].random_state == 7
    assert first[1].random_state.rand() == second[1].random_state.rand() == shared.rand()
    assert given[0].model.random_state is None
