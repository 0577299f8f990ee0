"""Expressions: right against SQLite, and unable to reach beyond their row."""

import sqlite3
from contextlib import closing, suppress
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from woodlot.errors import WoodlotError
from woodlot.features import Expression
from woodlot.runtime.sql import FUNCTIONS

TABLE = pl.DataFrame(
    {"a": [1, 2, None, 7], "b": [0.5, 0.0, 3.0, -2.0], "s": ["x y", "", None, "Z"]}
)


def apply(sql, table=TABLE):
    return Expression(sql, "made").fit_transform(table)["made"].to_list()


@pytest.mark.parametrize(
    "sql",
    [
        "1 + a * b - -a",
        "a / b",
        "a / 3.0",
        "a / nullif(b, 0)",
        "a > 1 AND NOT b < 0",
        "a IN (1, 7)",
        "b IN (0.5, -2)",
        "a BETWEEN 2 AND 7 OR b IS NULL",
        "CASE WHEN a = 1 THEN 'one' WHEN s LIKE 'Z%' THEN 'z' ELSE 'it''s' END",
        "coalesce(a, abs(b))",
        "upper(substr(s, 1, 1)) || '!'",
        "length(s) + cast(b AS INTEGER)",
    ],
)
def test_values_match_sqlite(sql):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (a INTEGER, b REAL, s TEXT)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?)", TABLE.rows())
        expected = [value for (value,) in database.execute(f"SELECT {sql} FROM t")]

    assert apply(sql) == expected


def test_dates_give_parts_and_days():
    table = pl.DataFrame({"start": [datetime(2024, 1, 1)], "stop": [datetime(2024, 1, 3, 12)]})

    assert apply("stop - start", table) == [2.5]
    assert apply("date_part('year', stop)", table) == [2024]
    assert apply("year(stop) + month(stop) + day(stop) + hour(stop)", table) == [2040]
    assert apply("stop BETWEEN '2024-01-03' AND '2024-01-03 12:00:00'", table) == [1]


@given(st.text(min_size=1) | st.sampled_from(["*", "^a.*$", "select", "end", 'a"b', "c1", "--"]))
def test_any_column_name_can_be_quoted(name):
    table = pl.DataFrame({name + "x": [10], name: [2]})

    assert apply('"{}" + 1'.format(name.replace('"', '""')), table) == [3]


def test_no_file_is_read(tmp_path):
    (tmp_path / "other.csv").write_text("a\n1\n")

    with pytest.raises(WoodlotError, match="Cannot use"):
        apply(f"a IN (SELECT a FROM read_csv('{tmp_path / 'other.csv'}'))")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("sum(a)", "not among the functions"),
        ("a + random()", "not among the functions"),
        ("log(a)", "Use LN or LOG10. They are: ABS"),
        ("now()", "not among the functions"),
        ("abs(a) OVER (ORDER BY b)", "not among the functions"),
        ("(SELECT 1)", "out of place"),
        ("coalesce(*)", "out of place"),
        ("a; a", "not allowed"),
        ("a + 'open", "closing quote"),
        ("1 + 1", "names no column"),
        ("a + aa", "Did you mean 'a'"),
        ("a +", "not valid SQL"),
        ("a, b", "not valid SQL|Cannot compute"),
        ("s * 2", "Cannot compute"),
        ("(" * 21 + "a" + ")" * 21, "nests too deeply"),
        ("nullif(" * 15 + "a" + ", 1)" * 15, "nests too deeply"),
        ("a" + " BETWEEN 0 AND 1" * 30, "nests too deeply"),
        ("+".join(["a"] * 300), "over 200 operations"),
        ("a" + " " * 20_000, "longer than"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals_say_why(sql, message):
    with pytest.raises(WoodlotError, match=message):
        apply(sql)


values = st.sampled_from(
    ["a", "b", "s", "1", "-2", "0.5", "1e999", "9" * 30, "'x'", "NULL", "TRUE"]
)
signs = st.sampled_from(["+", "*", "/", "%", "||", "<", "=", "AND", "LIKE", "IS", "IN", "AS", ","])
formulas = st.recursive(
    values,
    lambda inner: (
        st.builds("{} {} {}".format, inner, signs, inner)
        | st.builds(
            lambda name, arguments: f"{name}({', '.join(arguments)})",
            st.sampled_from(["", *FUNCTIONS]),
            st.lists(inner, max_size=3),
        )
    ),
    max_leaves=6,
)


@settings(max_examples=400)
@given(formulas | st.text("ab1 ()'\"*,.-", max_size=12))
def test_any_text_is_refused_or_computed_row_by_row(sql):
    with suppress(WoodlotError):
        together = apply(sql)
        assert together == [apply(sql, TABLE[row])[0] for row in range(TABLE.height)]
