"""Random tables in random spellings, and random input to each parser."""

import csv
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from woodlot import WoodlotError, read_table
from woodlot.tables import ReadOptions, Schema, read_cells
from woodlot.tables.parse.dates import read_dates
from woodlot.tables.parse.numbers import read_numbers

AMOUNTS = st.decimals(-(10**9), 10**9, places=2)
MOMENTS = st.datetimes(datetime(1941, 1, 1), datetime(2039, 1, 1))
WORDS = st.text('abcé ,;"|\n', min_size=1, max_size=8).map(lambda text: f"w{text}w")
MARKS = [("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ","), ("'", ".")]
DAY_FORMS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y"]
CLOCK_FORMS = [" %H:%M:%S", "T%H:%M:%S", " %I:%M:%S %p"]
NUMBER_LIKE = st.text("0123456789" * 3 + ".,.,+-eE %$()'−１\u00a0\n\x1cnaif٣", max_size=9)
DATE_PIECES = ["2024", "24", "0", "01", "2", "13", "31", "99999", "Jan", "pm", "Z", "٣", "+05:30"]
DATE_LIKE = st.lists(st.sampled_from([*DATE_PIECES, *"--//..  ::T,"]), max_size=9).map("".join)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "table.csv"


@given(
    rows=st.lists(st.tuples(AMOUNTS, MOMENTS, WORDS), min_size=2, max_size=8),
    repeats=st.sampled_from([1, 30]),
    marks=st.sampled_from(MARKS),
    forms=st.tuples(st.sampled_from(DAY_FORMS), st.sampled_from(CLOCK_FORMS)),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_spelling_reads_back_the_same_values(
    path, rows, repeats, marks, forms, separator, line_end, quoting, encoding
):
    # One day past the twelfth shows the order.
    rows = [*rows, (Decimal(1), datetime(2024, 1, 31), "word")] * repeats
    respell = str.maketrans(dict(zip(",.", marks, strict=True)))
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=line_end, quoting=quoting)
        writer.writerow(["amount", "moment", "word"])
        for amount, moment, word in rows:
            writer.writerow(
                [f"{amount:,.2f}".translate(respell), moment.strftime("".join(forms)), word]
            )

    schema, typed = Schema.settle(path)

    assert typed["amount"].to_list() == [float(row[0]) for row in rows]
    assert typed["moment"].to_list() == [row[1].replace(microsecond=0) for row in rows]
    assert [w.split() for w in typed["word"]] == [row[2].split() for row in rows]
    cells = read_cells(path)
    assert all(schema.conform(cells[row]).row(0) == typed.row(row) for row in range(3))


@settings(max_examples=150)
@given(NUMBER_LIKE, st.sampled_from(".,"))
def test_a_number_reads_the_same_alone_and_in_any_company(cell, mark):
    columns = ([cell], [cell] * 40, [cell, "$5"], [cell, "15%", "1.234,5"])

    readings = [read_numbers(pl.Series(cells), mark) for cells in columns]

    assert len({(parsed.values[0], 0 in parsed.unread) for parsed in readings}) == 1


@settings(max_examples=150)
@given(DATE_LIKE | MOMENTS.map(str), st.sampled_from(["dmy", "mdy", "ymd"]))
def test_a_date_reads_the_same_alone_and_in_any_company(cell, order):
    columns = ([cell], [cell] * 40, [cell] + ["2024-01-31"] * 40, [cell, "1 Jan 2024 5:30"])

    readings = [read_dates(pl.Series(cells), order, numbers_too=True) for cells in columns]

    assert len({(parsed.values[0], 0 in parsed.unread) for parsed in readings}) == 1


@settings(max_examples=100)
@given(st.lists(NUMBER_LIKE | DATE_LIKE | st.text(max_size=4) | st.none(), min_size=1, max_size=6))
def test_training_cells_conform_to_what_they_were_settled_as(cells):
    options = ReadOptions(decimal=".", date_order="dmy")
    frame = pl.DataFrame({"x": cells}, {"x": pl.String})

    schema, typed = Schema.settle(frame, options)

    assert schema.conform(frame, options).equals(typed)
    assert schema.conform(typed).equals(typed)


@settings(max_examples=100)
@given(st.binary(max_size=40) | st.text('a1,;\t"\n\r #.\0=sep', max_size=40).map(str.encode))
def test_any_bytes_give_a_table_or_a_message(path, content):
    path.write_bytes(content)

    with suppress(WoodlotError):
        assert len(read_table(path)) > 0
