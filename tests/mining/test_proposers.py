"""A new proposer needs one list entry, and a feature of many columns is screened as a whole."""

import numpy as np
import polars as pl

import woodlot as wl
from woodlot.features import Expression
from woodlot.features.proxy import BinnedColumn
from woodlot.mining import discovery
from woodlot.mining.screen import Screen


def test_a_listed_proposer_gets_its_useful_feature_kept_and_no_other(monkeypatch):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.integers(0, 10_000, 600) for name in "ab"})

    def remainders(search):
        steps = [Expression(name=f"{name} mod 3", sql=f"{name} % 3") for name in "ab"]
        yield search.shortlist(search.pool.add_all(steps), 2)

    monkeypatch.setattr(discovery, "PROPOSERS", [remainders])
    miner = wl.FeatureMiner(keep=["a", "b"]).fit(table, table["a"] % 3 + rng.normal(size=600))

    assert [feature.name for feature in miner.features_] == ["a mod 3"]


def test_the_screen_finds_a_signal_in_any_column_and_none_in_many_of_noise():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(41, 1_000))
    columns = [BinnedColumn.of_numbers(column, 32) for column in values]
    residuals = values[-1] + rng.normal(size=1_000)
    screen = Screen(residuals[:, None], np.ones((1_000, 1)), np.arange(1_000))

    assert screen.binned_score(columns[:-1]) < 2
    assert screen.binned_score(columns) > 10
    screen.explain_by_bins(columns)
    assert screen.binned_score(columns) < 2
