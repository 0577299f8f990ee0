"""Kinds and classes are decided once, from the whole table, and reach the fitted model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import woodlot as wl
from woodlot.auto.base import AutoModel
from woodlot.data.sampling import sampling_keys

RNG = np.random.default_rng(0)
STORE = RNG.integers(1, 9, 200)
X = RNG.normal(size=200)
Y = np.isin(STORE, [1, 4, 7]) ^ (RNG.random(200) < 0.1)
QUICK = {"model": "tree", "mine": False}


@pytest.fixture
def fitted_models(monkeypatch):
    """Every Auto model that is fitted, those of the folds included."""
    models, fit_dataset = [], AutoModel.fit_dataset

    def recording(model, *arguments, **options):
        models.append(model)
        return fit_dataset(model, *arguments, **options)

    monkeypatch.setattr(AutoModel, "fit_dataset", recording)
    return models


def n_levels(model, name):
    return model.program_.encoding.n_levels[model.program_.encoding.names.index(name)]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"store": pd.Categorical(STORE), "x": X, "y": Y}),
        pl.DataFrame({"store": pl.Series(STORE.astype(str), dtype=pl.Categorical), "x": X, "y": Y}),
    ],
    ids=["pandas", "polars"],
)
def test_a_declared_category_of_numbers_stays_a_category(table, fitted_models):
    wl.AutoClassifier(**QUICK).fit(table[["store", "x"]], Y)
    wl.run(table, "y", folds=2, **QUICK)

    assert len(fitted_models) >= 4
    for model in fitted_models:
        assert model.schema_["store"].kind == "category"
        assert n_levels(model, "store") >= 8


def test_a_fold_that_lacks_the_one_word_of_a_column_keeps_its_kind(fitted_models):
    children = [*map(str, STORE[:-1] % 3), "3+"]

    result = wl.run(pl.DataFrame({"children": children, "x": X, "y": Y}), "y", folds=3, **QUICK)

    assert result.train.schema["children"].kind == "category"
    assert len(fitted_models) >= 4
    assert {model.schema_["children"].kind for model in fitted_models} == {"category"}


def test_a_level_that_only_unlabelled_rows_had_is_new_to_the_model():
    table = pl.DataFrame({"town": ["far", *np.where(Y, "east", "west")[1:]], "x": X})

    model = wl.AutoRegressor(**QUICK).fit(table, [None, *X[1:] + RNG.normal(size=199)])

    assert set(model.schema_["town"].levels) == {"east", "west"}


@pytest.mark.parametrize("estimator", [wl.AutoClassifier(**QUICK), wl.FeatureMiner(mine=False)])
def test_fit_takes_a_path_the_name_of_the_target_and_reading_options(estimator, tmp_path):
    days = [f"0{store}/0{9 - store}/2024" for store in STORE]
    pl.DataFrame({"day": days, "x": X, "y": Y}).write_csv(tmp_path / "train.csv")

    with pytest.raises(wl.WoodlotError, match=r"date.order"):
        estimator.fit(tmp_path / "train.csv", "y")
    estimator.set_params(date_order="dmy").fit(tmp_path / "train.csv", "y", header_row=1)

    later = estimator.schema_.conform({"day": "01/02/2024", "x": 0.0})
    assert later.columns == ["day", "x"]
    assert later["day"].dt.month().to_list() == [2]


def test_the_decimal_mark_also_serves_the_target_and_later_rows():
    table = pl.DataFrame({"x": STORE})
    model = wl.AutoRegressor(decimal=",", **QUICK).fit(table, [f"{each},125" for each in STORE])

    assert model.predict({"x": "2,000"}) == pytest.approx([2.125])


@pytest.mark.parametrize("estimator", [wl.AutoClassifier(**QUICK), wl.FeatureMiner(mine=False)])
def test_a_target_in_another_row_order_is_refused(estimator):
    with pytest.raises(wl.WoodlotError, match="order"):
        estimator.fit(pd.DataFrame({"x": X}), pd.Series(Y).sort_values())


@pytest.mark.parametrize(
    "groups", [pl.Series(np.arange(4_000)), pl.Series(np.arange(4_000)).cast(str)]
)
def test_a_group_has_one_key_in_every_partition_and_seeds_draw_apart(groups):
    unused = np.zeros(len(groups))
    first, second = (sampling_keys(unused, groups, None, seed) for seed in (0, 1))

    assert np.array_equal(sampling_keys(unused[7:], groups[7:], None, 0), first[7:])
    assert np.mean(first < 0.5) == pytest.approx(0.5, abs=0.03)
    assert np.mean((first < 0.5) & (second < 0.5)) == pytest.approx(0.25, abs=0.03)
