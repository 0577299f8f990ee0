"""Inference gives the right links or a question."""

import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import woodlot as wl
from woodlot.related.links import LinksInDoubt
from woodlot.related.reading import read_related
from woodlot.related.table import Table
from woodlot.tables import Schema

RNG = np.random.default_rng(0)
DAYS = [datetime(2024, 1, day) for day in range(1, 29)]


def link(main, related, time=None, links=(), source=None):
    return read_related(Table("", *Schema.settle(main)), time, related, links, None, [source])


def choices(*arguments):
    with pytest.raises(LinksInDoubt) as raised:
        link(*arguments)
    return [one for links in raised.value.choices.values() for one in links]


def test_the_shop_is_linked_through_three_hops_with_its_match_rates(shop):
    with pytest.warns(wl.Notice) as told:
        wl.FeatureMiner(mine=False).fit(
            shop.customers, "left", times=shop.customers["as_of"], related=shop.related
        )
    assert link(shop.customers, shop.related, "as_of").links == shop.links
    sentence = "Looked up regions on code = region: 100% of rows match."
    assert sentence in [str(one.message) for one in told]


def test_tables_that_number_their_own_rows_are_not_linked_by_that():
    main = pl.DataFrame({"id": range(50), "shop_id": RNG.integers(0, 50, 50)})
    other = pl.DataFrame({"id": range(50), "size": RNG.random(50)})
    assert link(main, {"shops": other}).links == [wl.Link("shops", "id", parent_on="shop_id")]
    assert wl.Link("things", "id") in choices(main, {"things": other})
    assert wl.Link("things", "id") in choices(pl.concat([main, main]), {"things": other})
    visits = {"visits": pl.concat([main, main]), "shops": other}
    assert [one.parent for one in link(main.drop("shop_id"), visits).links] == [None, "visits"]


def test_a_few_codes_in_common_are_a_question():
    main = pl.DataFrame({"grade": list("ABCABC")})
    zones = pl.DataFrame({"letter": list("ABC"), "rate": [0.1, 0.2, 0.3]})
    assert choices(main, {"zones": zones}) == [wl.Link("zones", "letter", parent_on="grade")]


def test_a_key_may_be_composite_or_reach_one_table_twice():
    stock = pl.DataFrame({"store": np.repeat(range(5), 4), "item": np.tile(range(4), 5)})
    cities = pl.DataFrame({"iata": list("ABCDEFGHIJ"), "height": RNG.random(10)})
    main = stock.with_columns(start=pl.concat([cities["iata"]] * 2)).with_columns(
        end=pl.col("start").reverse()
    )
    found = link(main, {"stock": stock.with_columns(n=RNG.random(20)), "cities": cities})
    assert found.links[0] == wl.Link("stock", ["store", "item"])
    assert list(found.routes) == ["stock", "cities by start", "cities by end"]


def test_a_time_in_doubt_is_asked_for_even_where_the_link_is_given():
    main = pl.DataFrame({"user_id": range(28), "now": DAYS})
    events = pl.DataFrame({"user_id": RNG.integers(0, 28, 56), "a": DAYS * 2, "b": DAYS[::-1] * 2})
    given = [wl.Link("events", "user_id")]
    assert [one.time for one in choices(main, {"events": events}, "now", given)] == ["a", "b", ""]
    assert link(main, {"events": events.drop("b")}, "now", given).links[0].time == "a"


def test_a_dated_table_with_a_unique_key_may_be_events():
    main = pl.DataFrame({"user_id": range(28), "now": [datetime(2024, 1, 14)] * 28})
    closed = pl.DataFrame({"user_id": range(28), "on": DAYS})
    born = closed.with_columns(pl.col("on").dt.offset_by("-30y"))
    assert [one.time for one in choices(main, {"closed": closed}, "now")] == ["on", None]
    assert link(main, {"born": born}, "now").links == [wl.Link("born", "user_id")]


def test_an_empty_table_is_left_out_of_a_folder_but_refused_by_name(shop, tmp_path):
    shop.related["regions"].write_csv(tmp_path / "regions.csv")
    shop.related["orders"].clear().write_csv(tmp_path / "orders.csv")
    with pytest.warns(wl.Notice, match="'orders'.*It is left out"):
        assert link(shop.customers, tmp_path).links == shop.links[:1]
    with pytest.raises(wl.WoodlotError, match="no rows"):
        link(shop.customers, sorted(tmp_path.iterdir()))


def test_the_block_in_a_question_answers_it(tmp_path):
    main = pl.DataFrame({"grade": list("ABCABC")})
    zones = {"zones": pl.DataFrame({"letter": list("ABC"), "rate": [0.1, 0.2, 0.3]})}
    with pytest.raises(LinksInDoubt) as raised:
        link(main, zones)
    (path := tmp_path / "links.toml").write_text(str(raised.value).partition("for each:")[2])
    assert wl.features.Recipe.read(path).links == raised.value.choices["zones"]


def test_dated_events_beside_rows_without_a_time_are_told(shop):
    with pytest.warns(wl.Notice, match="sees all of its key's events"):
        link(shop.customers, {"orders": shop.related["orders"]})


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([wl.Link("order", "customer_id")], "Did you mean 'orders'"),
        (
            [wl.Link("orders", "customer", None, "customer_id")],
            "Related table 'orders'.*'customer'",
        ),
        ([wl.Link("orders", "id")], "The parent of Link"),
        ([wl.Link("lines", "order_id", "orders", "id")], "not reached from the main table"),
        ([wl.Link("orders", "customer_id", time="amount")], "cannot be compared"),
        (["orders"], "takes woodlot.Link"),
    ],
)
def test_bad_links_are_refused(shop, links, message):
    with pytest.raises(wl.WoodlotError, match=message):
        link(shop.customers, shop.related, "as_of", links)


@pytest.mark.parametrize("name", ["f1_dnf", "telstra_faults", "flight_delays", "walmart_sales"])
def test_public_tasks_get_their_links_or_a_question_that_names_them(data_dir, name):
    tasks = json.loads((data_dir / "tasks" / "tasks.json").read_text())
    [task], folder = [one for one in tasks if one["name"] == name], data_dir / "tasks" / name
    true = [
        wl.Link(one["table"], one["key"], None, one["parent_key"], one["time_column"])
        for one in task["links"]
        if one["parent"] == "main"
    ]
    main = wl.read_table(folder / "main.csv.gz").drop(task["target"])
    if name == "telstra_faults":
        assert set(link(main, folder, source=folder / "main.csv.gz").links) == set(true)
        return
    with pytest.raises(LinksInDoubt) as raised:
        link(main, folder, task["time_column"], source=folder / "main.csv.gz")
    assert all(repr(one) in str(raised.value) for one in true)
