"""In SQL too, a row sees only the events before its instant."""

from datetime import UTC, date, datetime, timedelta
from itertools import cycle
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest

import woodlot as wl
from woodlot.features import Recipe, RelatedAggregate
from woodlot.runtime.encoding import Encoding
from woodlot.runtime.program import Program

START = datetime(2024, 10, 26, 22, tzinfo=UTC)
ROWS, EVENTS = (
    pl.DataFrame(
        {"key": 1, name: [START + timedelta(minutes=one) for one in range(5, 360, step)]}
    ).with_columns(pl.col(name).dt.convert_time_zone("Europe/Berlin"))
    for name, step in [("now", 25), ("at", 10)]
)


def counter(rows, events):
    """Return a program that predicts the count of a row's events."""
    miner = wl.FeatureMiner(mine=False, recipe=Recipe([RelatedAggregate("events", "count")]))
    links = [wl.Link("events", "key", time="at")]
    miner.fit(rows, times=rows["now"], related={"events": events}, links=links)
    encoding, operations = Encoding(("events: count",), (None,)), tuple(miner.recipe_.operations_)
    return Program(encoding, (), miner.schema_, operations, related=miner.related_)


def local(frame):
    return frame.with_columns(pl.col(pl.Datetime("us", "*")).dt.replace_time_zone(None))


def found(database, program, rows, events):
    # Reading a TIMESTAMPTZ back would need another package.
    query, database.query = database.query, lambda _: None
    database(program, rows, events=events)
    del database.query
    return sorted(query("SELECT prediction FROM predictions")["prediction"])


def test_the_repeated_hour_keeps_its_order(database):
    program, instants = counter(ROWS, EVENTS), EVENTS["at"].dt.epoch()
    expected = [(instants < now).sum() for now in ROWS["now"].dt.epoch()]
    assert found(database, program, ROWS, EVENTS) == expected
    for rows, events in [(local(ROWS), EVENTS), (ROWS, local(EVENTS))]:
        in_python = program.predict(rows, related={"events": events})
        assert np.all(in_python <= expected)
        assert found(database, program, rows, events) == sorted(in_python)


@pytest.mark.parametrize("spell", [local, pl.DataFrame])
@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime])
def test_bare_dates_are_not_seen_on_their_day(database, spell, kind):
    program = counter(spell(ROWS), spell(EVENTS))
    days = pl.DataFrame({"key": 1, "at": [date(2024, 10, 26), date(2024, 10, 27)]})
    assert set(found(database, program, spell(ROWS), days.cast({"at": kind}))) == {1}


def test_events_from_several_zones_need_their_zones(database):
    zones = cycle(map(ZoneInfo, ["Asia/Shanghai", "America/New_York"]))
    spelled = [at.astimezone(next(zones)).isoformat() for at in EVENTS["at"]]
    program = counter(ROWS, EVENTS.with_columns(at=pl.Series(spelled)))
    expected = [(EVENTS["at"].dt.epoch() < now).sum() for now in ROWS["now"].dt.epoch()]
    assert found(database, program, ROWS, EVENTS) == expected
    with pytest.raises((duckdb.Error, psycopg.Error), match="at had several zones"):
        found(database, program, ROWS, local(EVENTS))
