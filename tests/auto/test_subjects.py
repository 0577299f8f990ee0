import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

import woodlot as wl


def visits(rng, first, n_people, n_visits):
    """Return people's visits, and for each row the person's own effect."""
    who = np.repeat(np.arange(n_people), n_visits)
    own = {"age": rng.uniform(20, 80, n_people).round(1), "kg": rng.integers(50, 110, n_people)}
    table = pl.DataFrame({name: values[who] for name, values in own.items()}).with_columns(
        patient=pl.Series([f"P{first + each}" for each in who]), dose=rng.normal(size=len(who))
    )
    return table, rng.normal(size=n_people)[who]


@pytest.mark.parametrize("dropped", [[], ["patient"]])
def test_new_subjects_fare_as_under_groups_and_known_ones_get_their_own_label(dropped, tmp_path):
    rng = np.random.default_rng(0)
    (old, effect), (new, new_effect) = visits(rng, 0, 40, 12), visits(rng, 100, 300, 1)
    by_group = wl.AutoClassifier().fit(old.drop("patient"), effect > 0, groups=old["patient"])
    old = old.drop(dropped)
    wl.save(wl.AutoClassifier().fit(old, effect > 0), tmp_path / "model.woodlot")
    model = wl.load(tmp_path / "model.woodlot")
    ours, theirs = (log_loss(new_effect > 0, each.predict_proba(new)) for each in (model, by_group))
    # Without the key, the same groups fall into other folds.
    assert ours <= theirs * (1.3 if dropped else 1.001)
    again = old.with_columns(dose=rng.normal(size=len(old)))
    assert log_loss(effect > 0, model.predict_proba(again)) < 0.1
    np.testing.assert_allclose(
        model.predict_proba(again.row(0, named=True)), model.predict_proba(again)[:1]
    )
    assert model.audit_.id_column is None


def test_a_known_subject_keeps_what_varies_between_its_rows():
    rng = np.random.default_rng(0)
    table, effect = visits(rng, 0, 60, 10)
    table = table.select("patient", "dose")
    model = wl.AutoRegressor().fit(table, 3 * effect + table["dose"])
    again = table.with_columns(dose=rng.normal(size=len(table)))
    assert root_mean_squared_error(3 * effect + again["dose"], model.predict(again)) < 0.7
    assert model.explain(again[:5]).prediction == pytest.approx(model.predict(again[:5]))


def test_with_like_these_the_key_is_a_feature():
    table, effect = visits(np.random.default_rng(0), 0, 40, 12)
    model = wl.AutoClassifier("forest", like_these=True).fit(table, effect > 0)
    assert (model.audit_.excluded, model.program_.adjustment) == ([], None)


@pytest.mark.parametrize("key", ["player_id", "who"])
def test_forward_in_time_a_keys_number_is_no_quantity(key):
    """Older players have higher numbers, until the newcomers get higher ones still."""
    rng, day = np.random.default_rng(0), np.arange(2400)
    joined = day // 12 + rng.integers(12, size=len(day))
    player = np.where(joined < 150, 149 - joined, joined)
    y = 10 + (150 - np.minimum(joined, 150)) / 20 + rng.normal(size=250)[joined]
    y += rng.normal(size=len(day))
    table = pl.DataFrame({"date": np.datetime64("2000-01-01") + day, key: player})
    model = wl.AutoRegressor().fit(table[:1800], y[:1800], times=table["date"][:1800])
    assert [each.column for each in model.audit_.excluded] == [key]
    assert root_mean_squared_error(y[1800:], model.predict(table[1800:])) < 2


@pytest.mark.parametrize(
    ("common", "rare", "positive"), [("legit", "fraud", "fraud"), ("yes", "no", "yes"), (1, 0, 1)]
)
def test_the_positive_class_is_the_rarer_unless_the_other_is_a_yes(common, rare, positive):
    x = np.random.default_rng(0).random((100, 2))
    model = wl.AutoClassifier("tree").fit(x, np.where(np.arange(100) % 5, common, rare))
    assert model.classes_[model.positive_] == positive
