from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

import woodlot as wl
from woodlot.evaluation.drift import Histogram
from woodlot.workflow import check


def homes(n_rows, seed, first_day=date(2020, 1, 1)):
    rng = np.random.default_rng(seed)
    area, power = rng.lognormal(4.5, 0.4, n_rows), rng.integers(10, 400, n_rows)
    garden = np.where(rng.random(n_rows) < 0.1, rng.uniform(50, 900, n_rows), 0)
    town = rng.choice(["Ely", "Rye", "Diss"], n_rows)
    price = area + garden / 3 + power / 4 + 40 * (town == "Ely") + rng.normal(0, 10, n_rows)
    days = [first_day + timedelta(int(day)) for day in rng.integers(0, 365, n_rows)]
    boiler = [f"{one} kW, type {rng.integers(10**6)}" for one in power]
    columns = {"area": area, "garden": garden, "boiler": boiler, "town": town, "sold": days}
    return pl.DataFrame(columns | {"noise": rng.normal(size=n_rows), "price": price})


@pytest.fixture(scope="module")
def model():
    return wl.AutoRegressor().fit(homes(800, 0), "price")


def test_later_files_like_the_training_rows_pass(model):
    checks = [check(model, homes(n, n, date(2024, 1, 1))) for n in (1, 5, 40, 300, 3000)]

    assert [one.failures for one in checks] == [[]] * 5
    assert checks[-1].score.mean == pytest.approx(model.reference_.score.mean, rel=0.3)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"area": pl.col("area") * 10.76}, ["area"]),
        ({"garden": pl.col("garden") / 1000}, ["garden"]),
        ({"area": pl.col("noise"), "noise": pl.col("area")}, ["area"]),
        ({"town": pl.lit(None, pl.String)}, ["town"]),
        ({"town": pl.col("boiler")}, ["town"]),
        ({"boiler": pl.col("boiler").str.replace(r"^(\d)\d+", "$1")}, ["boiler"]),
        ({"noise": pl.col("noise") + 5}, []),
    ],
)
def test_a_change_fails_by_name_if_the_column_matters(model, change, named):
    result = check(model, homes(500, 1).drop("price").with_columns(**change))

    assert [one.column for one in result.columns if one.status == "failed"] == named
    assert result.passed == (not named)
    assert all(name in result.verdict for name in named)


def test_a_score_that_has_fallen_fails_though_no_column_moved(model):
    result = check(model, homes(500, 1).with_columns(pl.col("price").reverse()))

    assert [failure[:11] for failure in result.failures] == ["The RMSE is"]


def test_a_lost_column_fails_and_an_older_model_is_told_to_refit(model):
    saved = Path(__file__).parents[1] / "storage/saved/format-1"

    assert "no column 'area'" in check(model, homes(50, 1).drop("area")).verdict
    with pytest.raises(wl.WoodlotError, match="Fit it again"):
        check(wl.load(saved / "auto-regressor.woodlot"), saved / "rows.csv")


def test_the_distance_is_the_kolmogorov_smirnov_statistic_at_the_edges():
    rng = np.random.default_rng(0)
    before, after = rng.integers(0, 8, 900), rng.integers(1, 10, 700)
    histogram = Histogram.of(pl.Series(before))

    drift = histogram.drift(histogram.count(pl.Series(after)), 0.01)

    assert drift.distance == pytest.approx(ks_2samp(before, after).statistic)
    assert (drift.relation, drift.after) == ("above", pytest.approx((after > drift.value).mean()))
