"""`History` against a plain join and filter."""

import statistics
from datetime import datetime, timedelta
from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from woodlot.errors import Notice, WoodlotError
from woodlot.runtime.events import Aggregate, History, Statistic, fused, table_needs
from woodlot.runtime.operations import run
from woodlot.runtime.related_tables import Tables
from woodlot.runtime.slots import Slot

KEYS = st.sampled_from([1, 2, 3, None])
HOURS = st.none() | st.integers(0, 12)
VALUES = st.none() | st.integers(-50, 50).map(lambda number: number / 10)
EVENTS = st.lists(st.tuples(KEYS, st.sampled_from("ab"), HOURS, VALUES), max_size=40)
ROWS = st.lists(st.tuples(KEYS | st.just(4), st.sampled_from("ab"), HOURS), min_size=1, max_size=8)
WINDOWS = [(None, 0), (None, 2), (3, 0), (7, 2), (1, 5)]


def frame(rows, key_type):
    schema = {"key": key_type, "part": pl.String, "at": pl.Int64, "value": pl.Float64}
    table = pl.DataFrame([(*row, None)[:4] for row in rows], schema, orient="row")
    return table.with_columns(at=datetime(2024, 1, 1) + pl.duration(hours="at"))


def history(*aggregates, **settings):
    keys, at = (Slot("key", "value"), Slot("part", "value")), Slot("at", "date")
    return History("events", keys, keys, aggregates, at, at, **settings)


def everything(events, rows):
    aggregates = [
        Aggregate(f"{name} {start} {end}", name, Slot("value"), start and start / 24, end / 24)
        for name in get_args(Statistic)
        for start, end in WINDOWS
        if name != "distinct" or start is None
    ]
    tables = Tables({"events": frame(events, pl.Float64)})
    return history(*aggregates).on_tables(frame(rows, pl.Int64).to_dict(), tables)


def by_filtering(events, row, start, end):
    *key, cutoff = row
    seen = [
        (at / 24, value)
        for *other, at, value in events
        if other == key
        and None not in (*key, cutoff, at, value)
        and cutoff - (start or 99) <= at < cutoff - end
    ]
    times, values = [at for at, _ in seen], [value for _, value in seen]
    counts = {"count": len(seen), "distinct_times": len(set(times)), "distinct": len(set(values))}
    if not seen:
        return counts | {"sum": 0}
    return counts | {
        "sum": sum(values),
        "mean": statistics.mean(values),
        "min": min(values),
        "max": max(values),
        "sd": statistics.stdev(values) if len(seen) > 1 else None,
        "trend": statistics.linear_regression(times, values).slope if len(set(times)) > 1 else None,
        "last": statistics.mean(value for at, value in seen if at == max(times)),
        "since_last": cutoff / 24 - max(times),
        "since_first": cutoff / 24 - min(times),
    }


@given(EVENTS, ROWS)
def test_aggregates_equal_a_join_and_filter(events, rows):
    found = everything(events, rows)
    for start, end in WINDOWS:
        expected = [by_filtering(events, row, start, end) for row in rows]
        for name in get_args(Statistic):
            if (column := found.get(f"{name} {start} {end}")) is not None:
                wanted = [one.get(name) for one in expected]
                assert column.to_list() == pytest.approx(wanted, abs=1e-7), (name, start, end)


@settings(max_examples=25)
@given(EVENTS, EVENTS, st.integers(0, 12), st.randoms())
def test_later_events_and_other_rows_move_no_bit(events, others, cutoff, random):
    past = [event for event in events if event[2] is not None and event[2] < cutoff]
    changed = [(key, part, cutoff + (at or 0), value) for key, part, at, value in others]
    random.shuffle(changed)
    alone = everything(events, [(2, "a", cutoff)])
    among = everything(changed + past, [(1, "a", 12), (2, "a", cutoff)])
    assert {name: one[0] for name, one in alone.items()} == {k: v[1] for k, v in among.items()}


def test_a_huge_early_value_and_a_far_mean_cost_no_precision():
    events = [(1, "a", 0, 1e15), (1, "a", 5, 0.1), (1, "a", 6, 0.2)]
    events += [(2, "a", at, 1e9 + at) for at in (4, 5, 6)]
    found = everything(events, [(1, "a", 7), (2, "a", 7)])
    assert found["sum 3 0"][0] == pytest.approx(0.3, abs=1e-12)
    assert found["sd 3 0"][1] == pytest.approx(1.0)


def test_tied_texts_give_the_least_in_any_order():
    events = frame([(1, "a", 1), (1, "a", 2), (1, "a", 2), (2, "a", 2)], pl.Int64)
    events = events.with_columns(value=pl.Series(["a", "z", "m", "q"]))
    rows = frame([(1, "a", 3), (2, "a", 3), (3, "a", 3)], pl.Int64).to_dict()
    last = history(Aggregate("last", "last", Slot("value", "text")))
    for order in (events, events.reverse()):
        assert last.on_tables(rows, Tables({"events": order}))["last"].to_list() == ["m", "q", None]


def test_windows_may_depend_on_the_row_but_never_pass_its_cutoff():
    events = pl.DataFrame({"step": np.arange(10), "units": np.arange(10) * 10})
    rows = pl.DataFrame({"step": [5, 5, 5], "end": [2, -3, None]})
    latest = Aggregate("latest", "max", Slot("units"), end=Slot("end"))
    one_series = History("events", (), (), (latest,), Slot("step"), Slot("step"))
    found = one_series.on_tables(rows.to_dict(), Tables({"events": events}))
    assert found["latest"].to_list() == [20, 40, None]


def test_events_are_joined_to_their_own_look_ups():
    key = (Slot("product", "value"),)
    price = History("products", key, key, (Aggregate("⟨price⟩", "last", Slot("price")),))
    customer = (Slot("customer", "value"),)
    spent = History("orders", customer, customer, (Aggregate("spent", "sum", Slot("⟨price⟩")),))
    count = History("orders", customer, customer, (Aggregate("orders", "count"),))
    [both] = fused([History(**vars(spent) | {"joins": (price,)}), count])
    orders = pl.DataFrame({"customer": [1, 1, 2], "product": ["a", "b", "c"]})
    products = pl.DataFrame({"product": ["b", "a"], "price": [2.0, 3.0]})
    tables = Tables({"orders": orders, "products": products})

    found = run([both], {"customer": pl.Series([1, 2])}, tables)

    assert (found["spent"].to_list(), found["orders"].to_list()) == ([5, 0], [2, 1])
    assert both.sources() == {"spent": ["products.price"], "orders": ["orders.*"]}
    assert table_needs([both]) == {
        "orders": ["product", "customer"],
        "products": ["product", "price"],
    }


def test_missing_unmatched_and_stale_tables_are_told():
    events = Tables({"events": frame([(1, "a", 0, 1.0)], pl.Int64)})
    rows = frame([(2, "a", 1)] * 30, pl.Int64)
    watched = history(Aggregate("n", "count"), match_rate=0.9, longest_gap=2.0)
    with pytest.raises(WoodlotError, match="related table 'events'"):
        run([watched], rows.to_dict())
    with pytest.warns(Notice, match="Only 0% of the rows"):
        run([watched], rows.to_dict(), events)
    later = rows.with_columns(key=1, at=pl.col("at") + timedelta(days=3))
    with pytest.warns(Notice, match="stop long before the time of 30 rows"):
        run([watched], later.to_dict(), events)
