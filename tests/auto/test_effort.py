"""High effort, and the members that a user adds."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import LinearSVC

import woodlot as wl
from woodlot.errors import Notice, WoodlotError


def table(n_rows=120, seed=0):
    rng = np.random.default_rng(seed)
    a, b, idle = rng.normal(size=(3, n_rows))
    kind = rng.choice(["p", "q", "r"], n_rows)
    idle[::7] = np.nan
    X = pl.DataFrame({"a": a, "b": b, "idle": idle, "kind": kind})
    return X, a * b + (kind == "q") + 0.01 * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def high():
    X, y = table()
    return wl.AutoClassifier(effort="high", mine=False, n_jobs=1).fit(X, y > 0.3)


@pytest.fixture(scope="module")
def joined():
    members = {
        "quadratic": make_pipeline(PolynomialFeatures(2), LinearRegression()),
        "constant": DummyRegressor(),
    }
    return wl.AutoRegressor(extra_members=members, mine=False).fit(*table(400))


def test_high_effort_adds_members_whose_held_out_scores_beat_chance(high):
    scores = dict(high.leaderboard_.select("member", "log_loss").rows())
    added = ["network", "refitted extra trees", "slowly boosted extra trees"]
    share = np.mean(table()[1] > 0.3)
    assert max(scores[name] for name in added) < 0.95 * entropy([share, 1 - share])


def test_high_effort_is_the_same_on_any_number_of_threads_and_once_saved(high, tmp_path):
    (X, y), new = table(), table(30, 1)[0]
    other = wl.AutoClassifier(effort="high", mine=False, n_jobs=3).fit(X, y > 0.3)
    wl.save(other, tmp_path / "m.woodlot")
    loaded = wl.load(tmp_path / "m.woodlot")
    assert "network" in " ".join(member.name for member in loaded.blend_.members)
    np.testing.assert_array_equal(loaded.predict_proba(new), high.predict_proba(new))


@pytest.mark.parametrize("order", ["groups", "times"])
def test_high_effort_takes_groups_and_times(order):
    X, y = table(90)
    model = wl.AutoRegressor(effort="high", mine=False).fit(X, y, **{order: np.arange(90) // 3})
    assert ("network" in model.leaderboard_["member"]) == (order == "groups")


def test_high_effort_adds_nothing_once_the_time_is_up():
    model = wl.AutoRegressor(effort="high", time_limit=1e-6).fit(*table())
    assert model.leaderboard_["member"].to_list() == ["boosted trees"]


def test_an_extra_member_is_weighted_by_its_merit(joined):
    weights = dict(joined.leaderboard_.select("member", "weight").rows())
    X, y = table(200, 1)
    assert weights["quadratic"] > 0.9
    assert weights["constant"] == 0
    assert np.std(joined.predict(X) - y) < 0.05


def test_a_model_with_an_extra_member_pickles_and_explains(joined):
    X = table(20, 1)[0]
    why = pickle.loads(pickle.dumps(joined)).explain(X)
    np.testing.assert_allclose(why.base + why.contributions.sum(axis=1), joined.predict(X))
    sizes = dict(zip(why.columns, np.abs(why.contributions).mean(axis=0), strict=True))
    assert sizes.get("idle", 0) < 0.05 * min(sizes["a"], sizes["b"], sizes["kind"])


def test_saving_refuses_an_extra_member_by_name(joined, tmp_path):
    for model in (joined, joined.program_):
        with pytest.raises(WoodlotError, match="extra member 'quadratic'"):
            wl.save(model, tmp_path / "m.woodlot")
    assert not list(tmp_path.iterdir())


def test_an_extra_member_is_cloned_and_seeded():
    members = {"mine": RandomForestRegressor(3)}
    first, second = (
        wl.AutoRegressor(extra_members=members, mine=False).fit(*table(60)) for _ in range(2)
    )
    assert first.leaderboard_.equals(second.leaderboard_)
    assert not hasattr(members["mine"], "estimators_")


def test_a_class_that_a_fold_lacks_keeps_its_place():
    X = table(90)[0]
    labels = np.where(X["kind"] == "q", "yes", "no")
    labels[0] = "a"
    model = wl.AutoClassifier(extra_members={"own": LogisticRegression()}, metric="accuracy")
    assert dict(model.fit(X, labels).leaderboard_.select("member", "accuracy").rows())["own"] > 0.95


def test_what_an_extra_member_could_not_get_is_told():
    X, y = table(60)
    model = wl.AutoRegressor(extra_members={"near": KNeighborsRegressor()}, mine=False)
    with pytest.warns(Notice, match="'near' takes no sample_weight"):
        model.fit(X, y, sample_weight=np.arange(60) + 1)
    with pytest.warns(Notice, match="too short for the extra member 'near'"):
        model.set_params(time_limit=1e-6).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"effort": "low"}, "Choose normal or high"),
        ({"effort": "high", "model": "forest"}, "not a lone forest"),
        ({"extra_members": [DummyClassifier()]}, "names each estimator"),
        ({"extra_members": {"linear": DummyClassifier()}}, "already has a member 'linear'"),
        ({"extra_members": {"x": DummyClassifier}}, "'x' is not a scikit-learn estimator"),
        ({"extra_members": {"x": DummyRegressor()}}, "'x' must be a classifier"),
        ({"extra_members": {"x": LinearSVC()}}, "with predict_proba"),
        ({"extra_members": {"x": MultinomialNB()}}, "'x' failed: Negative"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    X, y = table(40)
    with pytest.raises(WoodlotError, match=message):
        wl.AutoClassifier(mine=False, **settings).fit(X, y > 0)


def test_run_takes_extra_members_unless_it_must_save_them(tmp_path):
    X, y = table(60)
    settings = {"extra_members": {"line": LinearRegression()}, "mine": False, "folds": 1}
    assert "line" in wl.run(X.with_columns(y=y), "y", **settings).model.leaderboard_["member"]
    with pytest.raises(WoodlotError, match="cannot be saved"):
        wl.run(X.with_columns(y=y), "y", out=tmp_path, **settings)
