"""Hours are on the local clock, and the same instant in another zone is the same value."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from woodlot.tables import Column, Schema, read_table

YEAR = [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(hours=97 * n) for n in range(90)]
PACIFIC, INDIA = ZoneInfo("America/Los_Angeles"), timezone(timedelta(hours=5, minutes=30))
FORMS = {
    "text": lambda times: {"at": [time.isoformat() for time in times]},
    "email": lambda times: {"at": [time.strftime("%d %b %Y %H:%M %z") for time in times]},
    "objects": lambda times: {"at": times},
    "pandas": lambda times: pd.DataFrame({"at": times}),
    "arrow": lambda times: pa.table({"at": times}),
}


def moved(times, zone):
    return [time.astimezone(zone) for time in times]


def clocks(times):
    return [time.replace(tzinfo=None) for time in times]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zone", [PACIFIC, INDIA, timezone(timedelta(hours=-3)), UTC], ids=str)
def test_a_time_is_one_value_with_any_offset_or_none(form, zone):
    local = moved(YEAR, zone)
    schema, typed = Schema.settle(FORMS[form](local))

    assert typed["at"].to_list() == clocks(local)
    assert schema["at"].instants(typed["at"]).to_list() == clocks(YEAR)
    others = (local, YEAR, moved(YEAR, ZoneInfo("Europe/Berlin")), clocks(local))
    assert all(schema.conform(FORMS["text"](times)).equals(typed) for times in others)
    assert schema.conform(pl.DataFrame({"at": YEAR})).equals(typed)


def test_summer_is_on_the_local_clock_after_training_on_winter():
    schema, _ = Schema.settle({"at": ["2024-01-10T09:00-08:00", "2024-01-11T09:00-08:00"]})

    later = schema.conform({"at": ["2024-07-10T09:00-07:00", "2024-07-10T09:00-08:00"]})

    assert later["at"].to_list() == [datetime(2024, 7, 10, 9)] * 2


def test_times_from_several_places_each_keep_their_clock(table, notices):
    cells = ["2024-01-10T09:00+09:00", "2024-01-10T09:00-05:00", "2024-01-10T09:00Z"]
    schema, typed = Schema.settle(table(at=cells))

    assert typed["at"].to_list() == [datetime(2024, 1, 10, 9)] * 3
    assert schema.conform(table(at=cells[::-1]))["at"].equals(typed["at"])
    assert notices == []
    schema.conform(table(at=cells[2:] * 5))
    assert "in UTC" in notices[0]


def test_a_column_saved_before_zones_were_kept_is_in_utc():
    schema = Schema((Column("at", "date"),))

    assert schema.conform({"at": "2024-01-10T09:00-08:00"}).item() == datetime(2024, 1, 10, 17)


def test_the_last_day_is_not_moved_past_the_calendar():
    cells = ["2024-01-10T09:00:00+09:00", "9999-12-31T23:59:59Z"]

    assert read_table({"at": cells})["at"][1] == datetime(9999, 12, 31, 23, 59, 59)
    assert read_table({"at": "9999-12-31T23:00-05:00"}).item() == datetime(9999, 12, 31, 23)


def test_the_time_between_places_is_measured_in_utc(table):
    left = ["2024-01-10T09:00+09:00", "2024-01-10T09:00-05:00"]
    landed = ["2024-01-10T09:00-05:00", "2024-01-10T12:00-08:00"]
    source = table(left=left, landed=landed)
    schema, typed = Schema.settle(source)

    assert (typed["landed (UTC)"] - typed["left (UTC)"]).dt.total_hours().to_list() == [14, 6]
    assert typed["landed"].dt.hour().to_list() == [9, 12]
    assert schema.conform(source).equals(typed)
    assert schema.conform(typed).equals(typed)
    assert schema.conform_row({"left": left[0]}, ["left (UTC)"]) == [datetime(2024, 1, 10)]
    assert schema.select(["left (UTC)"]).conform({"left": clocks(YEAR)}).null_count().item() == 90
