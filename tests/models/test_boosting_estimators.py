import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_absolute_error, mean_tweedie_deviance
from sklearn.utils.estimator_checks import parametrize_with_checks

import woodlot as wl
from woodlot import BoostingClassifier, BoostingRegressor, WoodlotError

# scikit-learn's own boosting fails this one too.
RANDOM_DRAWS = {"check_sample_weight_equivalence_on_dense_data": "rows are sampled"}


@parametrize_with_checks(
    [BoostingClassifier(), BoostingRegressor()], expected_failed_checks=lambda _: RANDOM_DRAWS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def shops(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    shop, price = rng.integers(12, size=n_rows), rng.normal(size=n_rows)
    mean = np.exp(shop % 3 - price / 2)
    price[rng.random(n_rows) < 0.05] = np.nan
    table = pl.DataFrame(
        {"shop": [f"shop {n}" for n in shop], "price": price, "noise": rng.random(n_rows)}
    )
    return table, rng.gamma(3, mean / 3)


def test_it_takes_every_parameter_of_scikit_learns():
    pairs = (
        (BoostingClassifier, HistGradientBoostingClassifier),
        (BoostingRegressor, HistGradientBoostingRegressor),
    )
    X, y = make_classification(200, random_state=0)
    for ours, theirs in pairs:
        assert ours(**theirs().get_params()).fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classes_are_predicted_as_well_as_by_scikit_learn(n_classes):
    X, y = make_classification(
        5000, 12, n_informative=6, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    ours, theirs = (
        log_loss(
            y[2500:],
            kind(early_stopping=True, random_state=0)
            .fit(X[:2500], y[:2500])
            .predict_proba(X[2500:]),
        )
        for kind in (BoostingClassifier, HistGradientBoostingClassifier)
    )
    assert ours < 1.04 * theirs


@pytest.mark.parametrize(
    ("loss", "power"),
    [("squared_error", 0), ("poisson", 1), ("gamma", 2), ("absolute_error", None)],
)
def test_each_loss_is_as_low_as_scikit_learns(loss, power):
    X, y = make_friedman1(4000, random_state=0)
    y = np.random.default_rng(0).gamma(20, (y + 1) / 20)
    scores = []
    for kind in (BoostingRegressor, HistGradientBoostingRegressor):
        predicted = kind(loss, random_state=0).fit(X[:2000], y[:2000]).predict(X[2000:])
        pair = y[2000:], predicted
        scores.append(
            mean_absolute_error(*pair)
            if power is None
            else mean_tweedie_deviance(*pair, power=power)
        )
    assert scores[0] < 1.04 * scores[1]


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "tweedie"])
@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
def test_the_units_of_target_and_weights_do_not_matter(loss, factor):
    table, y = shops(500)
    model = BoostingRegressor(loss, max_iter=10, random_state=0)
    plain = model.fit(table, y).predict(table)
    scaled = model.fit(table, y * factor, np.full(500, factor)).predict(table)
    np.testing.assert_allclose(scaled / factor, plain, rtol=1e-3)


def test_early_stopping_keeps_the_trees_up_to_the_least_held_out_loss():
    (table, y), (new, new_y) = shops(600), shops(600, 1)
    model = BoostingRegressor(random_state=0).fit(table, y, X_val=new, y_val=new_y)
    halves = np.array([np.mean((new_y - staged) ** 2) / 2 for staged in model.staged_predict(new)])
    assert 5 < model.n_iter_ == len(halves) < 200
    np.testing.assert_allclose(-model.validation_score_[5::5], halves[4::5], rtol=1e-4)
    assert halves[-1] == halves[4::5].min()


def test_pure_noise_gets_next_to_no_trees():
    rng = np.random.default_rng(0)
    model = BoostingClassifier(random_state=0).fit(rng.random((3000, 5)), rng.random(3000) < 0.3)
    assert model.predict_proba(rng.random((500, 5)))[:, 1].std() < 0.05


def test_a_class_of_one_row_and_a_single_class_are_learned():
    table, y = shops(400)
    labels = np.where(y > 2, "high", "low").astype(object)
    labels[7] = "rare"
    model = BoostingClassifier(random_state=0).fit(table, labels, X_val=table[:6], y_val=labels[:6])
    assert model.predict_proba(table).min() > 0
    assert BoostingClassifier().fit(table, labels).predict_proba(table)[7, 2] > 1e-3
    assert BoostingClassifier().fit(table, ["a"] * 400).predict_proba(table[:2]).tolist() == [
        [1],
        [1],
    ]


def test_rows_of_zero_weight_teach_nothing():
    table, y = shops(600)
    weights = np.arange(600) % 3
    first, second = (
        BoostingRegressor(random_state=0).fit(table, own, weights).predict(table)
        for own in (y, np.where(weights, y, 1e9))
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("named", [["code"], [1], [False, True]])
def test_numbers_can_be_declared_categories(named):
    code = np.random.default_rng(0).integers(20, size=2000)
    table = pd.DataFrame({"flat": 0.0, "code": code})
    chosen = {"max_iter": 1, "learning_rate": 1, "max_leaf_nodes": 2, "early_stopping": False}
    model = BoostingRegressor(categorical_features=named, **chosen).fit(table, code % 2)
    np.testing.assert_allclose(model.predict(table), code % 2, atol=0.01)


def test_a_warm_start_adds_trees():
    table, y = shops(800)
    model = BoostingRegressor("gamma", max_iter=5, early_stopping=False, warm_start=True)
    before = model.fit(table, y).predict(table)
    stages = list(model.set_params(max_iter=30).fit(table, y).staged_predict(table))
    np.testing.assert_array_equal(stages[4], before)
    assert len(stages) == 30
    assert mean_tweedie_deviance(y, stages[-1], power=2) < 0.7 * mean_tweedie_deviance(
        y, before, power=2
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_model_is_saved_and_explained(n_classes, tmp_path):
    table, y = shops(2500)
    if n_classes:
        model = BoostingClassifier(random_state=0).fit(
            table, np.digitize(y, [2, 5][: n_classes - 1])
        )
    else:
        model = BoostingRegressor("tweedie", random_state=0).fit(table, y)
    method = "predict_proba" if n_classes else "predict"
    expected = getattr(model, method)(table)
    wl.save(model, tmp_path / "model.woodlot")
    path = tmp_path / "model.woodlot"
    for copy in (wl.load(path), wl.load_program(path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(getattr(copy, method)(table), expected)
    assert wl.load(path).feature_importances_.argmin() == 2

    explanation = model.explain(table[:50], of=1 if n_classes else None)
    total = explanation.base + explanation.contributions.sum(axis=1)
    np.testing.assert_allclose(total, expected[:50, 1] if n_classes else expected[:50])
    assert np.ptp(explanation.base) < 1e-9
    assert np.abs(explanation.contributions).mean(axis=0).argmin() == 2


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"max_leaf_nodes": 300}, "from 2 to 256"),
        ({"loss": "huber"}, "'squared_error'"),
        ({"loss": "quantile"}, "needs a quantile"),
        ({"loss": "poisson"}, "never negative"),
        ({"loss": "gamma"}, "above 0"),
        ({"scoring": "r2"}, "watches the loss"),
        ({"validation_fraction": 100}, "no rows to learn from"),
        ({"categorical_features": ["store"]}, "the columns are"),
    ],
)
def test_bad_settings_are_named(chosen, message):
    table, y = shops(100)
    with pytest.raises(WoodlotError, match=message):
        BoostingRegressor(**chosen).fit(table, y - 1)


def test_huge_outliers_do_not_disturb_the_median():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = np.where(rng.random(3000) < 0.01, 1e9, X[:, 0] + 0.1 * rng.normal(size=3000))
    model = BoostingRegressor("absolute_error", random_state=0).fit(X, y)
    assert np.median(np.abs(model.predict(X) - X[:, 0])) < 0.03


def test_a_fit_that_diverges_says_so():
    with pytest.raises(WoodlotError, match="Lower the learning_rate"):
        BoostingRegressor(learning_rate=50, early_stopping=False).fit(*shops(300))
