import pickle
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import SimpleNamespace

import polars as pl
import pytest

from woodlot import WoodlotError, read_table
from woodlot.tables import Schema, col, find_column, read_source, require_column


@pytest.fixture
def schema():
    return Schema.settle({"Age": [20, 30, 40], "home_town": ["a", "b", "a"]})[0]


def test_later_columns_are_matched_by_name(schema, file):
    later = file("extra,Home Town , AGE,target\nx,b,7,1\n")

    assert schema.conform(later).to_dicts() == [{"Age": 7, "home_town": "b"}]


def test_an_exact_name_comes_first(schema):
    assert schema.conform({"age": 1, "Age": 2, "home_town": "a"})["Age"][0] == 2


def test_an_absent_column_is_named_with_the_nearest(schema, file):
    with pytest.raises(WoodlotError, match=r"table0.csv.*'home_town'.*Did you mean 'hometwn'"):
        schema.conform(file("Age,hometwn\n1,a\n"))


def test_colliding_headers_are_named(schema, file):
    with pytest.raises(WoodlotError, match="'age' and 'AGE'"):
        schema.conform(file("age,AGE,home_town\n1,2,a\n"))
    with pytest.raises(WoodlotError, match="columns are named 'Age'"):
        schema.conform(file("Age,Age ,home_town\n1,2,a\n"))


def test_one_header_does_not_serve_two_columns():
    schema, _ = Schema.settle({"a": [1], "A": [2]})

    with pytest.raises(WoodlotError, match="no column 'A'"):
        schema.conform({"a": [1]})


def test_an_unnamed_column_is_found_wherever_it_stands(file):
    schema, _ = Schema.settle(file(",x\n0,a\n1,b\n"))

    assert schema.conform(file("x,\na,7\n"), None).row(0) == (7, "a")


def test_blanks_and_empty_columns_are_read_and_counted(schema, table, notices):
    typed = schema.conform(table(Age=["1", "", "3"], home_town=["", "", ""]))

    assert typed.rows() == [(1, None), (None, None), (3, None)]
    assert typed.dtypes == [pl.Int64, pl.String]
    assert "'Age' has 1 cell left blank" in notices[0]
    assert "'home_town' has 3 cells left blank" in notices[1]


def test_an_empty_column_is_told_even_if_training_had_blanks(notices):
    schema, _ = Schema.settle({"day": [date(2024, 1, 1), None]})

    assert schema.conform({"day": [None] * 10}).dtypes == [pl.Datetime("us")]
    assert "empty in all 10 rows" in notices[0]


def test_a_column_wholly_missing_leaves_the_others_their_names(file):
    assert read_table(file("a,b,c\n1,,x\n2,,y\n")).row(0, named=True) == {
        "a": 1,
        "b": None,
        "c": "x",
    }


def test_every_plain_dtype_becomes_one_of_the_four():
    frame = pl.DataFrame(
        {
            "small": pl.Series([1], dtype=pl.UInt8),
            "single": pl.Series([0.5], dtype=pl.Float32),
            "decimal": [Decimal("1.25")],
            "huge": pl.Series([2**64 - 1], dtype=pl.UInt64),
            "flag": [True],
            "day": [date(2024, 1, 31)],
            "clock": [time(5, 30)],
            "lapse": [timedelta(minutes=1)],
            "nothing": [None],
        }
    )
    schema, typed = Schema.settle(frame)

    expected = (1, 0.5, 1.25, str(2**64 - 1), "True", datetime(2024, 1, 31), "05:30:00", 60, None)
    assert typed.row(0) == schema.conform(frame).row(0) == expected
    assert set(typed.dtypes) == {pl.Int64, pl.Float64, pl.String, pl.Datetime("us")}
    assert schema.conform(frame.clear()).schema == typed.schema


@pytest.mark.parametrize("name", ["*", "^a.*$", 'say "hi"', "select", "a,b:c"])
def test_any_name_is_just_a_name(name, table):
    schema, typed = Schema.settle(table(**{name: ["1", "2"], "ab": ["3", "4"]}))

    assert typed.select(col(name)).to_dict(as_series=False) == {name: [1, 2]}
    assert schema.select([name]).conform(typed).columns == [name]
    assert require_column(typed, name).to_list() == [1, 2]


def test_a_typed_name_finds_its_column():
    assert find_column(["Sale Price", "Id"], "sale_price") == "Sale Price"
    with pytest.raises(WoodlotError, match="Did you mean 'Survived'"):
        find_column(["Survived"], "Survivd")


def test_like_takes_a_model(schema):
    model = SimpleNamespace(schema_=pickle.loads(pickle.dumps(schema)))

    assert read_table({"home_town": "A", "Age": "5"}, like=model).row(0) == (5, "a")
    with pytest.raises(WoodlotError, match="fitted model"):
        read_table({"a": 1}, like=object())


def test_ids_are_kept_as_typed_and_skipped_columns_are_not_read(file):
    cells, schema, typed = read_source(file("id,day\n1.0,01/02/2024\n2.50,\n"), skip=["DAY"])

    assert cells["id"].to_list() == ["1.0", "2.50"]
    assert schema.names == typed.columns == ["id"]


def test_blanks_are_counted_apart_from_other_trouble(schema, notices):
    schema.conform({"Age": ["x", None, None], "home_town": ["new", None, "a"]})

    assert [notice.split(" (first")[0] for notice in notices] == [
        "Column 'Age' has 1 cell that could not be read as a number, now missing",
        "Column 'Age' has 2 cells left blank, where training had none",
        "Column 'home_town' has 1 cell with a value that training did not have",
        "Column 'home_town' has 1 cell left blank, where training had none",
    ]
