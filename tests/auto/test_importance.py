import numpy as np
import polars as pl
import pytest
from sklearn.inspection import permutation_importance

import woodlot as wl
from woodlot.features import Arithmetic, GroupOutcome, Recipe


def normal_table(n_rows, names, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pl.DataFrame(rng.normal(size=(n_rows, len(names))), list(names))


@pytest.mark.parametrize("model", ["auto", "forest", "tree"])
def test_shares_match_scikit_learns_shuffling_of_unseen_rows(model):
    rng, table = normal_table(3000, "abcd")
    y = (2 * table["a"] + table["b"] * table["c"]).to_numpy() + 0.3 * rng.normal(size=3000)
    recipe = Recipe([Arithmetic(["b", "c"], "product")])
    fitted = wl.AutoRegressor(model, mine=False, recipe=recipe).fit(table[:1500], y[:1500])

    unseen = table[1500:].to_pandas()
    rises = permutation_importance(fitted, unseen, y[1500:], n_repeats=2, random_state=0)

    expected = rises.importances_mean / rises.importances_mean.sum()
    np.testing.assert_allclose(fitted.feature_importances_, expected, atol=0.08)
    assert fitted.features_[1].name == "b × c"
    assert 0 < fitted.features_[0].sd < 0.1


def test_near_copies_share_what_one_of_them_would_get():
    rng, table = normal_table(1500, "ab")
    table = table.with_columns(twin=pl.col("a") + 0.05 * rng.normal(size=1500))

    model = wl.AutoRegressor(mine=False).fit(table, table["a"] + table["b"] + rng.normal(size=1500))

    a, b, twin = model.feature_importances_
    assert a + twin == pytest.approx(b, abs=0.15)
    assert min(a, twin) > 0.1


def test_a_key_gets_nothing_for_having_seen_its_own_rows():
    rng, table = normal_table(1500, "a")
    table = table.with_columns(shop=rng.integers(0, 30, 1500), till=rng.integers(0, 20, 1500))
    y = table["a"].to_numpy() + rng.normal(size=1500) > 1.8

    model = wl.AutoClassifier(mine=False, recipe=Recipe([GroupOutcome(["shop", "till"])]))

    assert model.fit(table, y).feature_importances_[0] > 0.9
