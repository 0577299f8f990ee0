"""Which rows are data, which character separates their cells, and what their columns are called."""

import io

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woodlot import WoodlotError, read_table
from woodlot.tables import Schema, iter_tables, read_cells
from woodlot.tables.layout import grid
from woodlot.tables.names import distinct_names

FILMS = "title,year,gross\n" + "".join(f"Film {n},{1950 + n},{50 + n}\n" for n in range(30))
PAIRS = "1,5\n2,6\n3,7\n4,8\n5,9\n"


def later(path, batch_rows=100):
    """Return the cells of a file that a model of the numbers a and b is to predict."""
    schema, _ = Schema.settle({"a": [1, 2, None], "b": [3, 4.5, None]})
    return pl.concat(cells for cells, _ in iter_tables(path, schema, batch_rows=batch_rows))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("id,tags\n" + "7,red;green;blue;black\n" * 60, ["id", "tags"]),
        ("id,path\n1,a|b|c\n2,d|e|f\n3,g|h|i\n", ["id", "path"]),
        ("id;town\n1;Paris, TX, US\n2;Rome, GA, US\n", ["id", "town"]),
        ("id\ttags\n1\ta,b,c\n2\td,e,f\n", ["id", "tags"]),
        ("Survey\n\nid,tags\n1,a;b;c\n2,d;e;f\n3,g;h;i\n", ["id", "tags"]),
        ("Sales, by town\nname;size\nZoë;1,5\nBob;2,5\n", ["name", "size"]),
        ("name;size, kg;town\nZoë;1,5;Köln\nBob;2;Rome\n", ["name", "size, kg", "town"]),
        ("Sales\na;b\n1;2\n3;4\nSource: our own survey\n", ["a", "b"]),
    ],
)
def test_the_header_decides_the_separator(file, text, columns):
    assert read_cells(file(text)).columns == columns


@pytest.mark.parametrize(
    "cells",
    [
        ["fine", "slow; cold; dear", "good"],
        ["red;green", "green;blue;red", "blue", "red;blue"],
        ["red;green;blue"] * 30,
        ["nice, really", "bad", "so so", "good"],
        ["1,5", "2,25", "3,0"],
    ],
)
def test_a_header_without_a_separator_names_the_only_column(file, notices, cells):
    assert read_cells(file("\n".join(["x", *cells]))).to_dict(as_series=False) == {"x": cells}
    assert "--separator" in notices[0]


@pytest.mark.parametrize(
    "title",
    [
        "Sales report, March\n",
        "Sales report, March\n\n",
        "Sales, north, east, 2024\n",
        "Exported,2024-01-05\nUser,ann\n\n",
    ],
)
@pytest.mark.parametrize("text", [f"a,b\n{PAIRS}", FILMS])
def test_a_title_may_have_as_many_cells_as_the_header(file, title, text):
    assert read_cells(file(title + text)).equals(read_cells(file(text)))


@pytest.mark.parametrize(
    "rows",
    [f"kg,cm\n{PAIRS}", f"\n{PAIRS}", f"\nND,ND\n{PAIRS}ND,1\n", "ann,rome\nbob,oslo\ncy,bern\n"],
)
def test_a_header_with_spaces_is_no_title(file, rows):
    assert read_cells(file(f"a, b\n{rows}")).columns == ["a", "b"]


@given(st.lists(st.sampled_from(["a", "a", "a.1", "a.2", "a.1.1", "b"]), min_size=1, max_size=7))
def test_distinct_names_keep_each_first_one(names):
    distinct = distinct_names(names)

    assert len(set(distinct)) == len(names)
    assert all(distinct[names.index(name)] == name for name in names)


@pytest.mark.parametrize("header", ["n,n,y,n", "n,n,n.1,y", "n,y,n,y"])
def test_repeated_headers_are_numbered_as_in_pandas(file, notices, header):
    text = f"{header}\n1,2,3,4\n5,6,7,8\n"

    typed = read_table(file(text))

    assert typed.to_dict(as_series=False) == pd.read_csv(io.StringIO(text)).to_dict("list")
    assert "repeated column name" in notices[0]
    assert read_table(file(text), like=Schema.settle(typed)[0]).equals(typed)


def test_a_later_file_may_repeat_a_needed_header_only_with_the_same_cells(file):
    assert later(file("a,b,a,c,c\n1,2,1,3,4\n"))["a"].to_list() == ["1"]
    with pytest.raises(WoodlotError, match="Two different columns are named 'a'"):
        later(file("a,b,a\n1,2,3\n"))


@pytest.mark.parametrize(
    "last",
    [
        "Total Eclipse,1995,",
        "Total Eclipse,,",
        "Mean Streets,1964,",
        "Sum of All Fears,2002,",
        "Total,1960,",
        "Average,1951,",
        "Source Code: The Sequel,,",
        "The Man Who Shot Liberty Valance Again,,",
    ],
)
def test_a_last_row_is_no_footer_by_its_title_alone(file, last):
    assert read_cells(file(f"{FILMS}{last}\n"))["title"][-1] == last.partition(",")[0]


@pytest.mark.parametrize(
    "last",
    [
        "Total,,1935",
        "Total gross,,1935",
        "Grand total:,,2000",
        "Total,,",
        "Average,,64.5",
        "Notes: none,,",
        "All the figures above are still provisional.,,",
    ],
)
def test_a_footer_is_never_trained_on(file, last):
    assert len(read_cells(file(f"{FILMS}{last}\n"))) == 30


@pytest.mark.parametrize(
    "rows",
    [
        f"<2,<0.1\n{PAIRS}",
        f"BDL,ND\n{PAIRS}",
        f"-,-\n{PAIRS}",
        f"(none),(none)\n{PAIRS}",
        f"{PAIRS}15,35\n",
        f"{PAIRS}pending,\n",
        f",\n{PAIRS},\n,\n{PAIRS}",
        f"{PAIRS},\n",
        ",\n,\n",
    ],
)
def test_every_row_of_a_later_file_is_kept(file, rows):
    expected = [tuple(cell or None for cell in row.split(",")) for row in rows.splitlines()]
    schema, _ = Schema.settle({"a": [1, 2], "b": [3, 4]})

    assert later(file(f"a,b\n{rows}")).rows() == expected
    assert len(read_table(file(f"a,b\n{rows}"), like=schema)) == len(expected)


@pytest.mark.parametrize(
    "rows",
    [
        f"kg,mg/dL\n{PAIRS}",
        f"[furlongs],(a day)\n{PAIRS}",
        f"{PAIRS}Total,35\n",
        f"{PAIRS},\nSource: our own survey,\n",
        f"\n{PAIRS}\n",
        f"{PAIRS},\n,\n,\n",
    ],
)
def test_a_later_file_loses_only_what_is_plainly_no_row(file, notices, rows):
    assert later(file(f"a,b\n{rows}"))["a"].to_list() == list("12345")
    assert "Skipped" in notices[0]


def test_empty_rows_keep_their_places_across_batches(file, monkeypatch):
    monkeypatch.setattr(grid, "_CHUNK_CELLS", 30)
    values = [None if n % 7 in (0, 1) else str(n) for n in range(500)]
    table = pl.DataFrame({"a": values, "b": values})

    assert later(file(table.write_csv()), batch_rows=16).equals(table)


def test_an_empty_line_is_a_missing_value_in_a_later_file_of_one_column(file):
    schema, _ = Schema.settle({"a": [1, 2, None]})

    assert schema.conform(file("a\n1\n\n3\n\n"))["a"].to_list() == [1, None, 3]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_carriage_return_ends_a_row_only_if_it_ends_the_header(file, line_end, encoding):
    text = line_end.join(["text,n", "one\rtwo,1", '"three\rfour",2', ""])

    assert read_cells(file(text.encode(encoding))).rows() == [
        ("one\rtwo", "1"),
        ("three\rfour", "2"),
    ]


@pytest.mark.parametrize("start", ["Report\n\nn\n", "# Exported today\nn\n", "n\nkg\n"])
def test_a_table_of_one_column_may_have_a_title_or_a_unit(file, start):
    assert read_table(file(f"{start}4\n7\n")).to_dict(as_series=False) == {"n": [4, 7]}


def test_a_table_of_one_column_may_be_a_markdown_code_block(file):
    assert read_table(file("```csv\nn\n4\n7\n```\n")).to_dict(as_series=False) == {"n": [4, 7]}


def test_a_name_that_looks_like_a_comment_stays_the_only_column(file):
    assert read_table(file("# of rooms\n4\n7\n")).columns == ["# of rooms"]
    assert read_cells(file("# of rooms\nfew\nmany\n")).shape == (2, 1)
