"""No row sees a later event, whatever their zones. The oracle compares Python's aware datetimes."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import woodlot as wl
from woodlot.features import Recipe, RelatedAggregate
from woodlot.runtime import long_tables

BERLIN, SEVERAL = ["Europe/Berlin"], ["Asia/Shanghai", "America/New_York", "Europe/Berlin"]
LINK = wl.Link("events", "key", time="at")
COUNT = RelatedAggregate("events", "count", name="n")


def table(name, zones, n_rows, seed):
    """Times around the end of Berlin's summer time."""
    rng, start = np.random.default_rng(seed), datetime(2024, 10, 26, 22, tzinfo=UTC)
    times = [
        (start + timedelta(minutes=int(minutes))).astimezone(ZoneInfo(zone)).isoformat()
        for minutes, zone in zip(
            rng.integers(1, 360, n_rows), rng.choice(zones, n_rows), strict=True
        )
    ]
    return pl.DataFrame({"key": rng.integers(0, 4, n_rows), name: times})


def counts(rows, events, hours=1e6):
    parsed = [(key, datetime.fromisoformat(at)) for key, at in events.select("key", "at").rows()]
    return [
        sum(
            key == own and timedelta(0) < datetime.fromisoformat(now) - at <= timedelta(hours=hours)
            for own, at in parsed
        )
        for key, now in rows.select("key", "now").rows()
    ]


def fitted(rows, related, steps=(COUNT,), links=(LINK,)):
    miner = wl.FeatureMiner(mine=False, recipe=Recipe(list(steps)), keep=rows.columns)
    return miner, miner.fit_transform(rows, times=rows["now"], related=related, links=links)


def later(miner, now, times):
    related = {"events": pl.DataFrame({"key": 1, "at": times})}
    return miner.transform(pl.DataFrame({"key": [1], "now": [now]}), related=related)["n"].item()


@pytest.mark.parametrize("theirs", [["UTC"], BERLIN, SEVERAL])
@pytest.mark.parametrize("own", [["UTC"], BERLIN, SEVERAL])
def test_counts_equal_a_join_on_instants(own, theirs):
    rows, events = table("now", own, 60, 0), table("at", theirs, 200, 1)
    recent = RelatedAggregate("events", "count", window=1 / 8, name="recent")
    miner, made = fitted(rows, {"events": events}, [COUNT, recent])
    assert made.columns == ["key", "now", "n", "recent"]
    assert made["n"].to_list() == counts(rows, events)
    assert made["recent"].to_list() == counts(rows, events, hours=3)

    rows, events = table("now", SEVERAL, 60, 2), table("at", SEVERAL, 200, 3)
    assert miner.transform(rows, related={"events": events})["n"].to_list() == counts(rows, events)


def test_typed_zones_and_streamed_events_keep_the_repeated_hour(tmp_path, monkeypatch):
    rows, events = table("now", BERLIN, 60, 0), table("at", BERLIN, 200, 1)
    typed = pl.col("^(now|at)$").str.to_datetime(time_zone="UTC").dt.convert_time_zone(*BERLIN)
    events.with_columns(typed).write_parquet(path := tmp_path / "events.parquet")
    monkeypatch.setattr(long_tables, "PART_EVENTS", 80)
    miner, made = fitted(rows.with_columns(typed), {"events": path})
    assert made["n"].to_list() == counts(rows, events)
    assert miner.transform(rows, related={"events": path})["n"].to_list() == counts(rows, events)


@pytest.mark.parametrize("zones", [BERLIN, SEVERAL])
def test_times_through_joins_and_ages_are_instants_too(zones):
    rows = table("now", zones, 60, 0)
    events = table("at", ["UTC"], 200, 1).with_row_index("id")
    users = table("at", zones, 4, 2).with_columns(key=pl.int_range(4))
    lines = pl.concat([events.select("id", "key")] * 2)
    related = {"events": events, "lines": lines.drop("key"), "users": users}
    links = [LINK, wl.Link("lines", "id", "events"), wl.Link("users", "key")]
    steps = [RelatedAggregate("lines", "count"), RelatedAggregate("users", "age", "at", name="age")]
    doubled = [2 * count for count in counts(rows, events)]
    _, made = fitted(rows, related, steps, links)
    assert made["lines: count"].to_list() == doubled
    assert made["age"].is_not_null().to_list() == counts(rows, users)

    links = [wl.Link("lines", "key", time="events.at"), wl.Link("events", "id", "lines")]
    _, made = fitted(rows, {"lines": lines, "events": events}, steps[:1], links)
    assert made["lines: count"].to_list() == doubled


@pytest.mark.parametrize("through", ["estimator", "run"])
def test_a_saved_model_counts_as_training_did(through, tmp_path):
    rows, events = table("now", SEVERAL, 120, 0), table("at", ["UTC"], 200, 1)
    labels = [None, *(float(count) for count in counts(rows, events)[1:])]
    rows.with_columns(y=pl.Series(labels)).write_csv(path := tmp_path / "rows.csv")
    given = {"related": {"events": events}, "links": [LINK]}
    settings = {"mine": False, "recipe": Recipe([COUNT])}
    if through == "run":
        result = wl.run(path, "y", time_column="now", folds=1, model="forest", **given, **settings)
        model = result.model
    else:
        model = wl.AutoRegressor("forest", **settings).fit(path, "y", times="now", **given)
    wl.save(model, tmp_path / "model.woodlot")
    program = wl.load_program(tmp_path / "model.woodlot").with_related(given["related"])

    new = table("now", SEVERAL, 40, 2)
    assert program.columns(program.conform(new))["n"].to_list() == counts(new, events)
    assert np.abs(program.predict(new) - counts(new, events)).mean() < 2
    np.testing.assert_allclose(program.predict(new.row(0, named=True)), program.predict(new[0]))
    with pytest.raises(wl.WoodlotError, match="'now' are in several zones"):
        wl.export_model(model, tmp_path / "model.sql", to="duckdb")


def local(frame):
    return frame.with_columns(pl.col("^(now|at)$").str.head(19))


@pytest.mark.parametrize("spell", [local, pl.DataFrame])
def test_bare_dates_at_prediction_are_not_seen_on_their_day(spell):
    rows, events = spell(table("now", BERLIN, 60, 0)), spell(table("at", BERLIN, 200, 1))
    miner, _ = fitted(rows, {"events": events})
    for times in (
        [date(2024, 5, 1), date(2024, 5, 2)],
        [datetime(2024, 5, 1), datetime(2024, 5, 2)],
        ["2024-05-01", "2024-05-02"],
        ["2024-05-02 09:00", "2024-05-02"],
        ["2024-05-02 00:00", "2024-05-02 23:45"],
    ):
        assert later(miner, "2024-05-02 23:30", times) == 1
        assert later(miner, "2024-05-03 00:00", times) == 2


def test_a_repeated_time_without_an_offset_is_early_in_a_row_and_late_in_an_event():
    miner, _ = fitted(table("now", BERLIN, 60, 0), {"events": table("at", BERLIN, 200, 1)})
    assert later(miner, "2024-10-27 02:45", ["2024-10-27 02:15+01:00"]) == 0
    assert later(miner, "2024-10-27 02:45+02:00", ["2024-10-27 02:15"]) == 0
    assert later(miner, "2024-10-27 03:00", ["2024-10-27 02:15"]) == 1


def test_times_that_cannot_be_put_in_order_are_refused():
    rows, events = table("now", SEVERAL, 60, 0), table("at", SEVERAL, 200, 1)
    zoned, plain = "2024-05-02 12:00+08:00", "2024-05-02 12:00"
    miner, _ = fitted(rows, {"events": events})
    for now, at, name in [(plain, zoned, "now"), (zoned, "2024-05-02", "at")]:
        with pytest.raises(wl.WoodlotError, match=f"'{name}' had times from several zones"):
            later(miner, now, [at])
    miner, _ = fitted(local(rows), {"events": local(events)})
    for now, at, name in [(zoned, plain, "now"), (plain, zoned, "at")]:
        with pytest.raises(wl.WoodlotError, match=f"'{name}' has offsets .* had none in training"):
            later(miner, now, [at])
    events = events.with_row_index("id")
    links = [LINK, wl.Link("lines", "id", "events", time="at")]
    with pytest.raises(wl.WoodlotError, match="only some have offsets"):
        fitted(rows, {"events": events, "lines": pl.concat([local(events)] * 2)}, links=links)
