"""Features along links, against joins written by hand."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import Ridge

import woodlot as wl
from woodlot.features import Recipe, RelatedAggregate, RelatedOutcome
from woodlot.runtime import long_tables

STEPS = [
    RelatedAggregate("regions", of="income", name="income"),
    RelatedAggregate("orders", "sum", "amount", window=90, name="spent"),
    RelatedAggregate("lines", "share", where="products.kind", equals="toy", name="toys"),
    RelatedAggregate("orders", "count", overall=True, window=7, name="all orders"),
]


def made(steps, main, related, links, time=None, y=None):
    """Return the features of the training rows, and check that new rows get the same."""
    miner = wl.FeatureMiner(mine=False, recipe=Recipe(steps), keep=main.columns)
    times = time and main[time]
    table = miner.fit_transform(main, y, times=times, related=related, links=links)
    assert_frame_equal(table, miner.transform(main, related=related))
    return table


def test_look_ups_windows_and_three_hops_equal_joins(shop):
    regions, orders, lines, products = shop.related.values()
    rows = shop.customers.drop("left")
    seen = rows.join(orders, on="customer_id").filter(pl.col("placed_at") < pl.col("as_of"))
    age = pl.col("as_of") - pl.col("placed_at")
    spent = (
        seen.filter(age <= pl.duration(days=90)).group_by("customer_id").agg(spent=pl.sum("amount"))
    )
    bought = seen.join(lines, left_on="id", right_on="order_id")
    bought = bought.join(products, left_on="product_id", right_on="id")
    toys = bought.group_by("customer_id").agg(toys=(pl.col("kind") == "toy").mean())
    expected = rows.join(regions, left_on="region", right_on="code")
    for other in (spent, toys):
        expected = expected.join(other, on="customer_id", how="left")
    expected = expected.with_columns(pl.col("spent").fill_null(0)).sort("customer_id")

    table = made(STEPS, rows, shop.related, shop.links, "as_of")

    assert_frame_equal(table.drop("all orders"), expected)
    ages = (rows["as_of"][0] - orders["placed_at"]).dt.total_minutes()
    assert table["all orders"][0] == ages.is_between(1, 7 * 1440).sum()


def count_before(now, times, keys=(1, 1)):
    main = pl.DataFrame({"key": [keys[0]], "now": [now]})
    events = pl.DataFrame({"key": [keys[1]] * len(times), "at": times})
    steps, links = [RelatedAggregate("events", "count")], [wl.Link("events", "key", time="at")]
    return made(steps, main, {"events": events}, links, "now")["events: count"].item()


def test_clocks_of_different_grain_or_zone_show_nothing_early():
    noon = datetime(2024, 5, 2, 12)
    assert count_before(noon, [date(2024, 5, 1), date(2024, 5, 2)]) == 1
    assert count_before(noon, [noon.replace(hour=11), noon]) == 1
    assert count_before(noon, [2022, 2023, 2024]) == 2
    assert count_before(2024, [datetime(2023, 12, 31, 23), datetime(2024, 1, 1, 1)]) == 1
    assert count_before(noon, ["2024-03", "2024-04", "2024-05", "2024-06"]) == 2
    assert count_before(noon, [date(year, 1, 1) for year in (2022, 2023, 2024)]) == 2
    assert count_before(noon, [20240501, 20240502, 20240503]) == 1
    assert count_before(noon, [1_714_651_199, 1_714_651_200]) == 1
    assert count_before(1_714_651_200, [1_714_651_199, 1_714_651_200]) == 1
    assert count_before(7, [5, 6, 7], keys=(1, 1.0)) == 2
    berlin = pl.Series([noon]).dt.replace_time_zone("Europe/Berlin")[0]
    assert count_before(berlin, ["2024-05-02T09:59:00Z", "2024-05-02T10:30:00Z"]) == 1


@pytest.mark.parametrize(
    ("own", "theirs", "counts"),
    [
        ([0, 7, 120], ["000", "007", "007", "120"], [1, 2, 1]),
        (["007", "120", "x"], [7.0, 7.0, 120.0, None], [2, 1, 0]),
        (["k-a", "k-b", "k-c"], ["K-A", "k-a", "K-B", "K-B"], [2, 2, 0]),
        (["a", "A", "b"], ["a", "A", "A", "B"], [1, 2, 0]),
        (["01", "001", "02"], ["01", "001", "001", "2"], [1, 2, 0]),
    ],
)
def test_spellings_of_a_key_meet_unless_they_tell_rows_apart(own, theirs, counts):
    visits = pl.DataFrame({"key": theirs, "visit": range(4)})
    related = {"visits": visits, "tests": pl.DataFrame({"visit": ["00", "01", "02", "03"] * 2})}
    links = [wl.Link("visits", "key"), wl.Link("tests", "visit", "visits")]
    steps = [RelatedAggregate(name, "count") for name in related]
    table = made(steps, pl.DataFrame({"key": own}), related, links)
    assert table["visits: count"].to_list() == counts
    assert (table["tests: count"] / 2).to_list() == counts


def test_events_may_take_their_time_from_a_look_up():
    main = pl.DataFrame({"product": [1, 1, 2], "now": [4, 9, 9]})
    lines = pl.DataFrame({"product": [1, 1, 1, 2], "order": [10, 11, 13, 12], "n": [1, 2, 4, 8]})
    related = {"lines": lines, "orders": pl.DataFrame({"order": [10, 11, 12], "at": [1, 4, 9]})}
    links = [wl.Link("lines", "product", time="orders.at"), wl.Link("orders", "order", "lines")]
    table = made([RelatedAggregate("lines", "sum", "n")], main, related, links, "now")
    assert table["lines: sum of n"].to_list() == [1, 3, 0]


def test_an_age_beside_years_is_in_years():
    main = pl.DataFrame({"who": [1, 2], "now": [2010, 2010]})
    people = {"who": [1, 2], "debut": [date(2001, 6, 1), date(2010, 6, 1)], "born": [1980, 1990]}
    steps = [RelatedAggregate("people", "age", name, name=name) for name in ("debut", "born")]
    table = made(steps, main, {"people": pl.DataFrame(people)}, [wl.Link("people", "who")], "now")
    assert table.select("debut", "born").rows() == [(9, 30), (None, 20)]


def test_an_event_counts_once_it_and_its_parent_have_happened():
    main = pl.DataFrame({"user": [1, 1, 1], "now": [3, 6, 9]})
    orders = pl.DataFrame({"order": [10, 11, 12], "user": [1, 1, 1], "at": [1, 7, None]})
    payments = pl.DataFrame({"order": [10, 10, 11, 12], "at": [2, 5, 2, 2]})
    links = [
        wl.Link("orders", "user", time="at"),
        wl.Link("payments", "order", "orders", time="at"),
    ]
    related = {"orders": orders, "payments": payments}
    table = made([RelatedAggregate("payments", "count")], main, related, links, "now")
    assert table["payments: count"].to_list() == [1, 2, 3]


def test_events_beyond_a_look_up_follow_the_latest_key_and_alike_events_the_rows_value():
    main = pl.DataFrame({"driver": [1, 1], "track": ["a", "b"], "now": [3, 9]})
    races = {
        "driver": [1, 1, 1],
        "team": ["x", "y", "x"],
        "track": ["b", "a", "a"],
        "at": [1, 4, 9],
    }
    points = {"team": ["x", "x", "y", "y"], "at": [2, 3, 8, 9], "n": [1, 2, 4, 8]}
    related = {"races": pl.DataFrame(races), "points": pl.DataFrame(points)}
    links = [wl.Link("races", "driver", time="at"), wl.Link("points", "team", "races", time="at")]
    steps = [
        RelatedAggregate("points", "sum", "n"),
        RelatedAggregate("races", "count", same="track"),
    ]
    table = made(steps, main, related, links, "now")
    assert table["points: sum of n"].to_list() == [1, 4]
    assert table["races: count with the same track"].to_list() == [0, 1]


def test_a_score_is_a_ridge_regression_on_counts_and_never_sees_its_own_row():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.3, (300, 12))
    y = (counts[:, :4].sum(axis=1) + rng.normal(size=300) > 1.2).astype(int)
    users, films = (np.repeat(one.ravel(), counts.ravel()) for one in np.indices(counts.shape))
    related = {"seen": pl.DataFrame({"user": users, "film": [f"f{one}" for one in films]})}
    main, links = pl.DataFrame({"user": range(300)}), [wl.Link("seen", "user")]
    miner = wl.FeatureMiner(
        mine=False, recipe=Recipe([RelatedOutcome("seen", "film", "sum", 5, "s")])
    )

    own = miner.fit_transform(main, y, related=related, links=links)["s"]

    penalty = 5 * (counts**2).sum() / np.count_nonzero(counts)
    expected = Ridge(penalty, fit_intercept=False).fit(counts, y - y.mean()).predict(counts)
    assert miner.transform(main, related=related)["s"].to_numpy() == pytest.approx(
        expected, abs=1e-6
    )
    row = counts.sum(axis=1).argmax()
    y[row] = 1 - y[row]
    assert (
        miner.fit_transform(main, y, related=related, links=links)["s"][int(row)] == own[int(row)]
    )


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_streamed_table_gives_the_same_features(shop, tmp_path, monkeypatch, on_cluster):
    from contextlib import nullcontext

    from distributed import Client

    monkeypatch.setattr(long_tables, "PART_EVENTS", 5_000)
    rows, long = shop.customers.drop("left"), dict(shop.related)
    for name in ("orders", "lines") if not on_cluster else ("lines",):
        long[name] = tmp_path / name
        long[name].mkdir()
        for at, part in enumerate(shop.related[name].iter_slices(2_500)):
            part.write_parquet(long[name] / f"part-{at}.parquet")
    settings = {"processes": False, "n_workers": 2, "dashboard_address": None}
    with Client(**settings) if on_cluster else nullcontext():
        streamed = made(STEPS, rows, long, shop.links, "as_of")
    assert_frame_equal(streamed, made(STEPS, rows, shop.related, shop.links, "as_of"))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (RelatedAggregate("order", "count"), "Did you mean 'orders'"),
        (RelatedAggregate("orders", "sum"), "needs the setting 'of'"),
        (RelatedAggregate("orders", "median", "amount"), "statistic cannot be 'median'"),
        (RelatedAggregate("lines", "sum", "products.kind"), "does not hold numbers"),
        (RelatedAggregate("regions", "count", window=3), "needs a time"),
        (RelatedAggregate("orders", "count", window=-3), "A window is above 0"),
    ],
)
def test_a_bad_step_is_refused(shop, step, message):
    with pytest.raises(wl.WoodlotError, match=f"Step 1.*{message}"):
        made([step], shop.customers, shop.related, shop.links, "as_of")
