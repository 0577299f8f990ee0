import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score, log_loss, r2_score
from sklearn.model_selection import cross_val_score

import woodlot as wl


def shop(n_rows, seed):
    """Prices follow a size that is hidden in text, and a category."""
    rng = np.random.default_rng(seed)
    size, kind = rng.integers(10, 500, n_rows), rng.choice(["oak", "ash", "elm"], n_rows)
    table = pl.DataFrame({"size": [f"{x} kg" for x in size], "kind": kind, "x": rng.random(n_rows)})
    return table, size * np.where(kind == "oak", 3, 1) * rng.lognormal(0, 0.2, n_rows)


def answers(price, task):
    if task == "regression":
        return price
    return np.array(["low", "mid", "top"])[
        np.digitize(price, [300] if task == "two" else [200, 500])
    ]


def estimator(task, **settings):
    return (wl.AutoRegressor if task == "regression" else wl.AutoClassifier)(**settings)


@pytest.mark.parametrize("kind", ["auto", "forest", "tree"])
@pytest.mark.parametrize("task", ["two", "three", "regression"])
def test_a_row_gets_one_prediction_however_it_is_asked(task, kind, tmp_path):
    (table, price), (new, new_price) = shop(300, 0), shop(200, 1)
    model = estimator(task, model=kind, n_jobs=2).fit(table, answers(price, task))
    assert model.score(new, answers(new_price, task)) > 0.75

    wl.save(model, tmp_path / "model.woodlot")
    new.write_csv(tmp_path / "new.csv")
    one_thread = clone(model).set_params(n_jobs=1).fit(table, answers(price, task))
    tolerance = 1e-12 if kind == "auto" else 0
    for outputs in (
        wl.load(tmp_path / "model.woodlot").outputs(tmp_path / "new.csv"),
        pickle.loads(pickle.dumps(model)).outputs(new.to_pandas()),
        one_thread.outputs(new.select("x", "kind", "size")),
        np.vstack([*(model.outputs(new[row]) for row in range(5)), model.outputs(new[5:])]),
    ):
        np.testing.assert_allclose(outputs, model.outputs(new), rtol=tolerance, atol=tolerance)


def test_the_blend_is_a_convex_mix_and_beats_its_forest():
    (table, price), (new, new_price) = shop(600, 0), shop(2000, 1)
    model = wl.AutoRegressor().fit(table, price)
    board = model.leaderboard_.filter(pl.col("member") != "blend")
    assert board["weight"].sum() == pytest.approx(1)
    assert set(board.filter(pl.col("weight") > 0)["member"]) == {
        m.name for m in model.blend_.members
    }
    raw_forest = wl.AutoRegressor("forest", mine=False).fit(table, price)
    assert r2_score(new_price, model.predict(new)) > r2_score(new_price, raw_forest.predict(new))
    low, high = model.predict_interval(new, 0.9).T
    assert 0.86 < np.mean((low <= new_price) & (new_price <= high)) < 0.95


def test_it_works_in_scikit_learn_on_arrays():
    x = np.random.default_rng(0).normal(size=(200, 3))
    assert cross_val_score(wl.AutoClassifier("forest"), x, x[:, 0] > 0, cv=2).min() > 0.9


@pytest.mark.parametrize("labels", [[" no", " yes"], ["0", "1"], [False, True], [3, 7]])
def test_labels_come_back_as_they_were_given(labels):
    x = np.random.default_rng(0).normal(size=(80, 2))
    y = pd.Series([labels[int(value + noise > 0)] for value, noise in x])
    assert wl.AutoClassifier("tree", mine=False).fit(x, y).classes_.tolist() == labels


def test_spellings_of_one_class_are_merged_and_blanks_left_out():
    y = ["Yes"] * 20 + ["yes "] + ["No"] * 20 + [None]
    with pytest.warns(wl.Notice) as notices:
        model = wl.AutoClassifier("tree").fit(np.random.default_rng(0).random((42, 2)), y)
    assert model.classes_.tolist() == ["No", "Yes"]
    assert any("1 row without a target" in str(each.message) for each in notices)


def test_a_class_of_one_row_stays_a_class():
    table, price = shop(120, 0)
    y = [*answers(price, "two")[:-1], "rare"]
    model = wl.AutoClassifier().fit(table, y)
    assert model.classes_.tolist() == ["low", "mid", "rare"]
    assert np.isfinite(log_loss(y, model.predict_proba(table)))
    assert model.predict_proba(table).min() > 0


def test_aiming_at_f1_lowers_the_threshold_of_a_rare_class():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    y = np.where(x[:, 0] + 2 * rng.normal(size=4000) > 2.8, "fraud", "ok")
    plain, aimed = (
        wl.AutoClassifier("forest", mine=False, metric=metric, positive="fraud").fit(
            x[:1000], y[:1000]
        )
        for metric in (None, "f1")
    )
    assert aimed.threshold_ < plain.threshold_ == 0.5
    scores = [f1_score(y[1000:], m.predict(x[1000:]), pos_label="fraud") for m in (plain, aimed)]
    assert scores[1] > scores[0] + 0.05


@pytest.mark.parametrize(("metric", "centre"), [("rmse", np.exp(0.5)), ("mae", 1), ("rmsle", 1.24)])
def test_the_metric_decides_which_centre_is_predicted(metric, centre):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1500, 2)), rng.lognormal(size=1500)
    model = wl.AutoRegressor(mine=False, metric=metric).fit(x, y)
    assert model.predict(rng.normal(size=(300, 2))).mean() == pytest.approx(centre, abs=0.15)


@pytest.mark.parametrize("kind", ["auto", "forest", "tree"])
def test_weights_count(kind):
    rng = np.random.default_rng(0)
    x, y = rng.integers(3, size=(600, 2)), rng.integers(2, size=600)
    model = wl.AutoClassifier(kind, mine=False).fit(x, y, sample_weight=1 + 8 * y)
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(0.9, abs=0.04)


def test_inner_folds_keep_groups_whole():
    """Each subject's rows look alike and share a random outcome: only a leak predicts it."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(60), 6)
    x, y = rng.normal(size=(60, 4))[subject], rng.integers(2, size=60)[subject]
    board = wl.AutoClassifier().fit(x, y, groups=subject).leaderboard_
    assert board["log_loss"].min() > 0.55


def test_a_model_fitted_forward_in_time_learns_from_the_latest_rows():
    day = np.arange(500)
    table = pl.DataFrame({"level": day // 20, "x": np.random.default_rng(0).random(500)})
    model = wl.AutoRegressor(mine=False).fit(
        table, 10.0 * (day >= 440) + table["x"].to_numpy(), times=day
    )
    assert model.predict(table[-20:]).min() > 7


def test_a_time_limit_that_has_already_passed_still_gives_a_model():
    table, price = shop(300, 0)
    model = wl.AutoRegressor(time_limit=1e-6).fit(table, price)
    assert [member.name for member in model.blend_.members] == ["boosted trees"]
    assert model.score(table, price) > 0.2


@pytest.mark.parametrize("y", [[0, 1], [0, 1, 0], [1.5, 2.5, 4.0, 8.0]])
def test_a_tiny_table_gives_finite_predictions(y):
    x = np.array([[0.5, 1.5], [2.5, 0.1], [0.7, 0.3], [0.9, 7.5]])[: len(y)]
    assert np.isfinite(estimator("regression" if len(y) == 4 else "two").fit(x, y).outputs(x)).all()


@pytest.mark.parametrize(
    ("settings", "extras", "message"),
    [
        ({"model": "net"}, {}, "no model 'net'"),
        ({"metric": "rmse"}, {}, "no metric 'rmse'"),
        ({"positive": "lwo"}, {}, "Did you mean 'low'"),
        ({}, {"sample_weight": -np.ones(50)}, "-1.0 in row 1"),
        ({}, {"groups": [1, 2]}, "2 groups for 50 rows"),
    ],
)
def test_a_bad_setting_is_named(settings, extras, message):
    table, price = shop(50, 0)
    with pytest.raises(wl.WoodlotError, match=message):
        wl.AutoClassifier(**settings).fit(table, answers(price, "two"), **extras)


def test_a_trend_goes_on_into_the_future():
    rng = np.random.default_rng(0)
    day, promotion = np.arange(720), rng.random(720) < 0.2
    table = pl.DataFrame({"date": np.datetime64("2021-01-01") + day, "promotion": promotion})
    sales = 100 + 0.3 * day + 25 * promotion + rng.normal(0, 5, 720)
    model = wl.AutoRegressor().fit(table[:600], sales[:600], times=table["date"][:600])
    assert np.sqrt(np.mean((model.predict(table[600:]) - sales[600:]) ** 2)) < 9


def test_an_amount_that_is_nil_in_all_rows_but_one():
    table = pl.DataFrame({"x": np.linspace(0, 1, 24)})

    model = wl.AutoRegressor().fit(table, [0.0] * 23 + [5.0])

    assert (model.predict(table) >= 0).all()


def test_groups_that_no_inner_fold_can_keep_apart_in_time():
    groups, table = ["a"] * 15 + ["b"] * 5 + ["a"] * 20, pl.DataFrame({"x": np.arange(40) % 7})

    model = wl.AutoRegressor("tree", mine=False)
    model.fit(table, table["x"] ** 2 % 5, groups=groups, times=np.arange(40))

    assert model.n_rows_ == 40


@pytest.mark.parametrize("estimator", [wl.AutoRegressor("tree"), wl.FeatureMiner()], ids=repr)
def test_a_notebook_shows_the_fitted_summary(estimator):
    fitted = clone(estimator).fit(pl.DataFrame({"x": np.arange(40) % 7}), np.arange(40) % 7 + 0.5)

    # A notebook takes the bundle, and asks for _repr_html_ only if that has no HTML.
    shown = fitted._repr_mimebundle_()["text/html"]

    assert shown == fitted._repr_html_()
    assert f"<strong>{type(fitted).__name__}</strong>" in shown
