"""The miner finds what people make by hand, and keeps its features easy to read."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics.pairwise import haversine_distances

import woodlot as wl
from woodlot import features as f
from woodlot.mining import trial

N = 1_500
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N)
MONTHS = np.rint(RNG.normal(size=(N, 6)) * 2 + RNG.normal(size=(N, 1)))
LATE = pl.DataFrame(MONTHS, [f"PAY_{month}" for month in range(1, 7)])
NORTH, EAST, TO_NORTH, TO_EAST = RNG.normal([40.7, -74, 40.7, -74], 0.1, (N, 4)).round(5).T
KILOMETRES = 6_371 * np.array(
    [
        haversine_distances(np.radians([start]), np.radians([end])).item()
        for start, end in zip(np.c_[NORTH, EAST], np.c_[TO_NORTH, TO_EAST], strict=True)
    ]
)


def mined(table, effect):
    y = pl.Series("y", effect / effect.std() + NOISE / 3)
    return [feature.name for feature in wl.FeatureMiner(n_jobs=1).fit(table, y).features_]


def made(step, table):
    return step.fit_transform(table)[:, -1].to_numpy()


STATISTICS = {
    "mean": np.nanmean,
    "max": np.nanmax,
    "min": np.nanmin,
    "range": lambda row: np.nanmax(row) - np.nanmin(row),
    "trend": lambda row: np.polyfit(range(6), np.nan_to_num(row, nan=np.nanmean(row)), 1)[0],
    "positives": lambda row: np.sum(row > 0),
}


@pytest.mark.parametrize("statistic", STATISTICS)
def test_row_statistics_match_numpy_and_skip_missing_values(statistic):
    values = np.where(np.arange(300).reshape(50, 6) % 7 == 0, np.nan, MONTHS[:50])
    table = pl.DataFrame(np.vstack([values, np.full(6, np.nan)]), LATE.columns)

    found = made(f.RowStatistic(LATE.columns, statistic), table)

    np.testing.assert_allclose(found, [*map(STATISTICS[statistic], values), np.nan], atol=1e-12)


@pytest.mark.parametrize("statistic", ["max", "trend", "positives"])
def test_a_statistic_across_months_is_found(statistic):
    effect = np.array(list(map(STATISTICS[statistic], MONTHS)))

    assert mined(LATE[:, ::-1], effect)[0] == f.RowStatistic(LATE.columns, statistic).output()


def test_a_bill_over_its_limit_is_found():
    rng = np.random.default_rng(1)
    limit, used = rng.lognormal(9, 1, N), rng.random(N).round(1)

    assert mined(pl.DataFrame({"limit": limit, "bill": limit * used}), used)[0] == "bill / limit"


def test_two_near_equal_columns_among_many_are_compared():
    rng = np.random.default_rng(1)
    values = rng.lognormal(size=(N, 30))
    gap = rng.normal(0, 0.01, N)
    table = pl.DataFrame(values).with_columns(twin=values[:, 29] * (1 + gap))

    best = mined(table, gap / 0.01 + np.log(values[:, :12]).sum(axis=1) / 4)[0]

    assert set(best.split(" / ")) == {"twin", "column_29"}


def test_whole_numbers_are_codes_only_if_their_order_means_nothing():
    rng = np.random.default_rng(1)
    shop, rooms = rng.integers(0, 30, (2, N))
    y = rng.normal(size=30)[shop] + np.sin(rooms / 5) + NOISE

    proposed = wl.FeatureMiner().fit(pl.DataFrame({"shop": shop, "rooms": rooms}), y).proposed_

    assert [name for name in proposed if "category" in name] == ["shop as a category"]
    assert "shop + rooms" not in proposed


def test_distances_match_scikit_learn():
    table = pl.DataFrame({"a": NORTH, "b": EAST, "c": TO_NORTH, "d": TO_EAST})

    np.testing.assert_allclose(made(f.Distance(table.columns), table), KILOMETRES)
    to_first = f.Distance(["a", "b"], to=[TO_NORTH[0], TO_EAST[0]])
    assert made(to_first, table)[0] == pytest.approx(KILOMETRES[0])


@pytest.mark.parametrize("spelling", ["({0}, {1})", "{0},{1}", "POINT ({1} {0})"])
def test_a_trip_is_measured_between_a_cell_and_two_columns(spelling):
    start = list(map(spelling.format, NORTH, EAST))
    table = pl.DataFrame({"start": start, "endLat": TO_NORTH, "endLng": TO_EAST})

    miner = wl.FeatureMiner(n_jobs=1)
    features = miner.fit_transform(table, KILOMETRES + NOISE)

    np.testing.assert_allclose(features[miner.features_[0].name], KILOMETRES)


def test_a_slanted_border_is_found():
    side = (NORTH - 40.7) * np.cos(np.pi / 6) + (EAST + 74) / 2 > 0

    assert mined(pl.DataFrame({"lat": NORTH, "lon": EAST}), side)[0] == "(lat, lon) rotated by 30°"


def test_a_feature_that_is_hard_to_read_must_pay_more(monkeypatch):
    first, second = np.random.default_rng(1).lognormal(size=(2, N))
    table = pl.DataFrame({"a": first, "b": second})
    assert " × " in mined(table, first * second > 1)[0]

    monkeypatch.setattr(trial, "PRICE_OF_DIFFICULTY", 10)

    assert mined(table, first * second > 1) == []
    assert " / " in mined(table, first > second)[0]


def test_ages_are_in_the_unit_that_most_are_written_in():
    rng = np.random.default_rng(1)
    count, is_young = rng.integers(1, 12, N), rng.random(N) < 0.3
    ages = [
        f"{n} {'months' if young else 'years'}" for n, young in zip(count, is_young, strict=True)
    ]

    assert mined(pl.DataFrame({"age": ages}), count / (1 + 11 * is_young))[0] == "age in years"


@pytest.mark.parametrize(("labels", "name"), [("no yes", "y"), ("left stayed", "y 'stayed'")])
def test_a_class_is_named_by_its_label(labels, name):
    rng = np.random.default_rng(1)
    team = rng.integers(0, 300, N)
    y = pl.Series(
        "y", np.array(labels.split())[(rng.normal(size=300)[team] > NOISE / 3).astype(int)]
    )

    miner = wl.FeatureMiner().fit(pl.DataFrame({"team": [f"t{n * 7919 % 997}" for n in team]}), y)

    assert f"{name} rate by team" in miner.sources_


def test_no_proposal_names_a_value_that_few_rows_hold():
    answers = np.random.default_rng(1).choice(["no", "yes"], (60, 4)).astype(object)
    answers[0] = "zelda"
    table = pl.DataFrame(answers.astype(str), list("abcd"), orient="row").with_columns(
        size=pl.Series([f"{n} {'yvonne' if n < 3 else 'items'} left" for n in range(60)])
    )

    proposed = " ".join(wl.FeatureMiner().fit(table, NOISE[:60]).proposed_)

    assert "count of 'yes'" in proposed
    assert "zelda" not in proposed
    assert "yvonne" not in proposed
