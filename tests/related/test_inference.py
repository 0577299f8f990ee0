"""Made-up schemas of many trades get the right links, or a question that offers them."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from woodlot import Link
from woodlot.errors import no_notices
from woodlot.related.links import LinksInDoubt
from woodlot.related.reading import read_related
from woodlot.related.table import Table
from woodlot.tables import Schema

RNG = np.random.default_rng(0)
N, M = 200, 1_000


def ids(n):
    return np.arange(1, n + 1)


def among(n_keys, n=M):
    return RNG.integers(1, n_keys + 1, n)


def times(n=M, first=0):
    return [datetime(2023, 1, 1) + timedelta(days) for days in RNG.uniform(first, 365, n)]


def spelled(pattern, keys):
    return [pattern.format(key) for key in keys]


CUSTOMERS = {"customer_id": ids(N), "now": times(N, 200)}
ORDERS = {"order_id": ids(M), "customer_id": among(N), "at": times()}
BY_CUSTOMER = Link("orders", "customer_id", time="at")

CLEAR = {
    "padded keys": (
        CUSTOMERS | {"customer_id": spelled("{:06}", ids(N))},
        {"orders": ORDERS},
        [BY_CUSTOMER],
    ),
    "keys in another case": (
        CUSTOMERS | {"customer_id": spelled("CU-{}", ids(N))},
        {"orders": ORDERS | {"customer_id": spelled("cu-{}", among(N))}},
        [BY_CUSTOMER],
    ),
    "a code that both tables have": (
        CUSTOMERS | {"status_code": among(4, N)},
        {"orders": ORDERS | {"status_code": among(4)}},
        [BY_CUSTOMER],
    ),
    "each table numbers its rows": (
        {"id": ids(N), "customer_id": among(80, N), "now": times(N, 200)},
        {"orders": {"id": ids(M), "customer_id": among(80), "at": times()}},
        [BY_CUSTOMER],
    ),
    "a row twice in a look-up": (
        {"product_id": among(30, N)},
        {"dim_product": {"id": [*ids(30), 3], "price": RNG.random(31)}},
        [Link("dim_product", "id", parent_on="product_id")],
    ),
    "both ends of a transfer": (
        {"account_id": ids(N), "now": times(N, 200)},
        {"moves": {"from_account_id": among(N), "to_account_id": among(N), "at": times()}},
        [Link("moves", f"{end}_account_id", None, "account_id", "at") for end in ("from", "to")],
    ),
    "lines that repeat the customer but have no time": (
        CUSTOMERS,
        {"lines": {"order_id": among(M), "customer_id": among(N)}, "orders": ORDERS},
        [BY_CUSTOMER, Link("lines", "order_id", "orders")],
    ),
    "a key without a name": (
        {"account_id": among(M, N)},
        {
            "account": {"account_id": ids(M), "district_id": among(20)},
            "district": {"A1": ids(20), "A2": RNG.random(20)},
        },
        [Link("account", "account_id"), Link("district", "A1", "account", "district_id")],
    ),
}

DOUBTFUL = {
    "a clock of numbers": (
        {"unit_id": among(30, N), "now": among(200, N)},
        {"readings": {"unit_id": among(30), "cycle": among(200), "heat": RNG.random(M)}},
        Link("readings", "unit_id", time="cycle"),
    ),
    "a time in the table that events look up": (
        {"product_id": among(30, N), "now": times(N, 200)},
        {
            "lines": {"order_id": among(M), "product_id": among(30)},
            "orders": {"id": ids(M), "at": times()},
        },
        Link("lines", "product_id", time="orders.at"),
    ),
    "dates as numbers": (
        CUSTOMERS,
        {"orders": ORDERS | {"at": [int(f"{one:%Y%m%d}") for one in times()]}},
        BY_CUSTOMER,
    ),
    "a date that most events lack": (
        CUSTOMERS,
        {"orders": ORDERS | {"at": [*times(M // 4), *[None] * (M - M // 4)]}},
        Link("orders", "customer_id", time=""),
    ),
    "a calendar": (
        {"now": [one.date() for one in times(N)]},
        {"days": {"day": pl.date_range(date(2023, 1, 1), date(2024, 1, 1), eager=True)}},
        Link("days", "day", parent_on="now"),
    ),
    "numbers that each site gives out anew": (
        {"site": np.repeat(list("ABCDEFGHIJ"), 20), "patient_no": np.tile(ids(20), 10)},
        {"visits": {"site": RNG.choice(list("ABCDEFGHIJ"), M), "patient_no": among(20)}},
        Link("visits", ["site", "patient_no"]),
    ),
    "the test rows in the same folder": (
        {"customer_id": among(50, N), "now": times(N), "plan": among(3, N)},
        {"test": {"customer_id": among(50, N), "now": times(N), "plan": among(3, N)}},
        Link("test", "customer_id", time="now"),
    ),
    "row numbers": (
        {"Unnamed: 0": ids(N)},
        {"other": {"Unnamed: 0": ids(M), "size": RNG.random(M)}},
        Link("other", "Unnamed: 0"),
    ),
    "ages that happen to differ": (
        {"age": among(60, N)},
        {"staff": {"pay": RNG.random(15), "age": RNG.permutation(60)[:15]}},
        Link("staff", "age"),
    ),
    "values alone": (
        {"account_id": ids(N) + 5_000},
        {"moves": {"amount": RNG.random(M), "sender": among(N) + 5_000}},
        Link("moves", "sender", parent_on="account_id"),
    ),
    "a prefix for each table": (
        {"c_custkey": ids(N)},
        {"orders": {"o_orderkey": ids(M), "o_custkey": among(N)}},
        Link("orders", "o_custkey", parent_on="c_custkey"),
    ),
}


def linked(main, related, links=()):
    table = Table("", *Schema.settle(pl.DataFrame(main)))
    frames = {name: pl.DataFrame(columns) for name, columns in related.items()}
    with no_notices():
        return read_related(table, "now" if "now" in main else None, frames, links, None, [None])


@pytest.mark.parametrize("case", CLEAR)
def test_clear_links_are_taken(case):
    main, related, expected = CLEAR[case]
    found = linked(main, related)
    assert found.links == expected
    assert all(survey.match_rate > 0.8 for survey in found.surveys.values())


@pytest.mark.parametrize("case", DOUBTFUL)
def test_doubtful_links_are_offered(case):
    main, related, expected = DOUBTFUL[case]
    with pytest.raises(LinksInDoubt) as raised:
        linked(main, related)
    assert expected in raised.value.choices[expected.table]


def test_a_given_link_takes_the_namesake_of_a_time_that_is_a_number():
    main = {"player": among(30, N), "now": 2000 + among(20, N)}
    related = {"seasons": {"player": among(30), "Now": 2000 + among(20)}}
    assert linked(main, related, [Link("seasons", "player")]).links[0].time == "Now"
