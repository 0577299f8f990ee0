from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest

from woodlot import WoodlotError, read_table
from woodlot.tables import Schema

JAN_31, FEB_1 = datetime(2024, 1, 31), datetime(2024, 2, 1)


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/01/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/2024", "2/1/2024"],
        ["31.01.2024", "1.2.2024"],
        ["31/01/24", "01/02/24"],
        ["31-01-24", "01-02-24"],
        ["31 Jan 2024", "1st February 2024"],
        ["31-Jan-24", "01FEB2024"],
        ["January 31, 2024", "Thu, Feb 1 2024"],
        ["2024年1月31日", " 2024-02-01 00:00:00 "],
    ],
)
def test_spellings_give_the_same_dates(table, cells, repeats):
    source = table(day=cells * repeats)
    schema, _ = Schema.settle({"day": [date(2020, 1, 1)]})

    for typed in (read_table(source), schema.conform(source)):
        assert typed["day"].dtype == pl.Datetime("us")
        assert typed["day"].to_list() == [JAN_31, FEB_1] * repeats


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 17:30",
        "2024-01-31T17:30:00",
        "2024-01-31T17:30:00.000Z",
        "2024-01-31T17:30:00+05:30",
        "2024-01-31T17:30:00-0500",
        "1/31/2024 5:30 PM",
        "Wed, 31 Jan 2024 17:30:00 GMT",
    ],
)
def test_times_are_on_the_local_clock(table, cell, repeats):
    assert set(read_table(table(at=[cell] * repeats))["at"]) == {datetime(2024, 1, 31, 17, 30)}


def test_two_digit_years_are_told_and_follow_the_training_years(table, notices):
    assert read_table(table(born=["13/02/65"]))["born"][0] == datetime(1965, 2, 13)
    assert "1940 to 2039" in notices[0]

    schema, _ = Schema.settle({"born": [date(1921, 1, 1), date(1999, 1, 1)]})
    assert schema.conform(table(born=["13/02/25"])).item() == datetime(1925, 2, 13)


def test_a_doubtful_order_asks_for_the_option(table):
    source = table(day=["01/02/2024", "03/04/2024"])

    with pytest.raises(WoodlotError, match=r"'day'.*'01/02/2024'.*--date-order"):
        read_table(source)
    assert read_table(source, date_order="dmy")["day"][0] == FEB_1
    assert read_table(source, date_order="mdy")["day"][0] == datetime(2024, 1, 2)


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(
    "cells",
    [
        ["1990-01", "1991-12"],
        ["1990/01", "1991-Dec"],
        ["Jan 1990", "December, 1991"],
        ["Jan-1990", "DEC1991"],
        ["1/1990", "12-1991"],
    ],
)
def test_a_month_is_its_first_day(table, cells, repeats):
    schema, typed = Schema.settle(table(x=cells * repeats))

    assert typed["x"].to_list() == [datetime(1990, 1, 1), datetime(1991, 12, 1)] * repeats
    assert schema.conform(table(x=["1990-01-01", "Dec 1991"]))["x"].equals(typed["x"][:2])


@pytest.mark.parametrize(
    "cells",
    [
        ["Aug-62", "Mar-12"],
        ["2009-10", "2010-11", "2011-12"],
        ["2019-1", "2019-2"],
        ["4711-01", "4712-02"],
        ["Lot 1990", "Lot 1991"],
    ],
)
def test_what_only_looks_like_a_month_stays_text(table, cells):
    assert read_table(table(x=cells))["x"].to_list() == cells


DAYS = [datetime(2024, 1, 3), datetime(2024, 1, 4)]
AS_NUMBERS = [
    [20240103, 20240104],
    [int(day.replace(tzinfo=UTC).timestamp()) for day in DAYS],
    [int(day.replace(tzinfo=UTC).timestamp()) * 1000 for day in DAYS],
]


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize("name", ["order_date", "createdAt", "Timestamp"])
@pytest.mark.parametrize("numbers", AS_NUMBERS)
def test_numbers_named_as_dates_are_dates_in_any_later_spelling(name, numbers, repeats, notices):
    schema, typed = Schema.settle({name: [*numbers, None] * repeats})

    assert typed[name].to_list() == [*DAYS, None] * repeats
    [notice] = notices
    assert f"{numbers[0]}, read as dates" in notice
    mixed, floats = [str(numbers[0]), "2024-01-04"], [float(number) for number in numbers]
    for later in (*AS_NUMBERS, DAYS, mixed, floats):
        assert schema.conform({name: later * repeats})[name].to_list() == DAYS * repeats


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("amount", AS_NUMBERS[0]),
        ("candidate_id", AS_NUMBERS[1]),
        ("lifetime_value", AS_NUMBERS[1]),
        ("date", [20240103, 20240230]),
        ("time", [1_700_000_000, 12]),
    ],
)
def test_other_whole_numbers_stay_numbers(name, numbers):
    assert read_table({name: numbers})[name].to_list() == numbers


def test_the_year_may_be_declared_first(table):
    assert read_table(table(day=["24-01-31"]), date_order="ymd")["day"][0] == JAN_31


def test_other_date_columns_settle_the_order(table, notices):
    assert read_table(table(day=["2/1/2024"], other=["1/31/2024"]))["day"][0] == FEB_1
    assert "month first" in notices[0]


def test_training_settles_the_order_of_a_single_row(table, notices):
    schema, _ = Schema.settle(table(day=["31/01/2024", "01/02/2024"]))

    assert schema.conform(table(day=["01/02/2024"]))["day"][0] == FEB_1
    assert "as in training" in notices[0]
    assert schema.conform(table(day=["02/01/2024", "01/31/2024", "01/30/2024"]))["day"][0] == FEB_1
    with pytest.raises(WoodlotError, match="'01/31/2024' has the month first"):
        schema.conform(table(day=["02/01/2024", "01/31/2024"]))


def test_a_column_in_both_orders_is_refused(table):
    with pytest.raises(WoodlotError, match="mixes two spellings"):
        read_table(table(day=["31/01/2024", "01/31/2024", "01/02/2024"]))


def test_serial_numbers_in_a_trained_date_column_are_converted(table, notices):
    schema, _ = Schema.settle({"day": [date(2020, 1, 1)]})

    for later in (table(day=["45322", "45323.5"]), {"day": [45322, 45323.5]}):
        assert schema.conform(later)["day"].to_list() == [JAN_31, datetime(2024, 2, 1, 12)]
    assert "serial" in notices[0]
    assert schema.conform({"day": [20240131]}).item() == JAN_31


def test_an_impossible_date_is_missing_and_told(table, notices):
    typed = read_table(table(day=["2024-01-31"] * 40 + ["2024-02-30", "n/a"]))

    assert typed["day"].to_list() == [JAN_31] * 40 + [None, None]
    [notice] = notices
    assert "1 cell" in notice
    assert "row 41" in notice


def test_serial_numbers_named_as_dates_are_dates(file, notices):
    typed = read_table(file("order_date,price,days\n45322.5,45322,45322\n"))

    assert typed.row(0) == (datetime(2024, 1, 31, 12), 45322, 45322)
    [notice] = notices
    assert "'order_date'" in notice


def test_iso_weeks_are_their_monday(file):
    typed = read_table(file("week,n\n2020-W53,1\n2021W01,2\n2025-w1,3\n2024-W03-2,4\n"))

    days = [(2020, 12, 28), (2021, 1, 4), (2024, 12, 30), (2024, 1, 16)]
    assert typed["week"].to_list() == [datetime(*day) for day in days]


def test_quarters_are_their_first_day_in_a_frame_and_its_csv(file):
    frame = pd.DataFrame({"quarter": pd.period_range("2023Q4", periods=2, freq="Q"), "n": [1, 2]})

    for source in (frame, file(frame.to_csv(index=False))):
        assert read_table(source)["quarter"].to_list() == [
            datetime(2023, 10, 1),
            datetime(2024, 1, 1),
        ]


def test_dates_that_mean_never_are_kept_and_do_not_move_the_century(table):
    cells = ["0001-01-01", "2024-01-31", "9999-12-31"]
    schema, typed = Schema.settle(table(ends=cells))

    assert typed["ends"].to_list() == [datetime.min, JAN_31, datetime(9999, 12, 31)]
    assert schema.conform(table(ends=["31/01/24"]))["ends"][0] == JAN_31
    assert read_table({"end_date": [20240131, 99991231]})["end_date"].equals(typed["ends"][1:])


NOVEMBER = [f"{day:02}/11/2023" for day in range(1, 11)]


@pytest.mark.parametrize(
    "cells", [NOVEMBER * 2, [*NOVEMBER, "20/11/2023", "21/11/2023"]], ids=["ambiguous", "shown"]
)
def test_a_typo_does_not_turn_its_neighbours_round(table, cells):
    schema, _ = Schema.settle(table(day=["31/01/2024"], other=["31/01/2024"]))
    n_cells = len(cells) + 1

    later = schema.conform(table(day=[*cells, "11/13/2023"], other=["01/11/2023"] * n_cells))

    assert set(later["day"].dt.month()) == set(later["other"].dt.month()) == {11}


def test_too_few_cells_against_training_are_named(table):
    schema, _ = Schema.settle(table(day=["31/01/2024"]))

    with pytest.raises(WoodlotError, match=r"'11/13/2023' has the month first.*--date-order"):
        schema.conform(table(day=[*NOVEMBER, "11/13/2023"]))
    changed = schema.conform(table(day=[*NOVEMBER, "11/13/2023", "11/14/2023", "11/15/2023"]))
    assert changed["day"][0] == datetime(2023, 1, 11)
