import bz2
import gzip
import io
import json
import lzma
import sys
from datetime import datetime
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from woodlot import WoodlotError, read_table
from woodlot.tables import read_cells, read_source, write_table

CLEAN = "name,size,town\nZoë,1.5,Köln\nBob,2,Rome\nCy,4,Oslo\n"
ROWS = [("Zoë", 1.5, "Köln"), ("Bob", 2, "Rome"), ("Cy", 4, "Oslo")]
HEADER, BODY = CLEAN.split("\n", 1)


def assert_clean(typed):
    assert typed.columns == ["name", "size", "town"]
    assert typed.rows() == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_unicode_encodings(file, notices, encoding):
    assert_clean(read_table(file(CLEAN.encode(encoding))))
    assert notices == []


def test_windows_1252_is_read_and_told_even_when_it_shows_late(file, notices):
    text = "name,size\n" + f"{'x' * 98},1\n" * 25_000 + "Zoë €,2\n"

    assert read_table(file(text.encode("cp1252")))["name"][-1] == "Zoë €"
    assert "--encoding" in notices[0]


def test_another_code_page_can_be_named(file):
    path = file("город,n\nМосква,1\n".encode("cp1251"))

    assert read_table(path, encoding="cp1251").to_dicts() == [{"город": "Москва", "n": 1}]
    with pytest.raises(WoodlotError, match="--encoding"):
        read_table(path, encoding="utf-8")


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, bz2.compress, partial(bz2.compress, compresslevel=1), lzma.compress, bytes],
)
def test_compressed_files_and_standard_input(file, monkeypatch, pack):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(CLEAN.encode()))))

    assert_clean(read_table(file(pack(CLEAN.encode()), ".csv.gz")))
    assert_clean(read_table("-"))


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", line_end) for line_end in ("\r\n", "\r")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.rstrip(),
        '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    ],
)
def test_dialects_need_no_comment(file, notices, text):
    assert_clean(read_table(file(text)))
    assert notices == []


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("sep=;\n" + CLEAN.replace(",", ";"), "separator"),
        ("Sales report,,\n,,\n" + CLEAN, "--header-row"),
        ("# Exported: today\n# Source: us\n" + CLEAN, "2 rows above"),
        ("Who,Facts,\n" + CLEAN, "1 row above"),
        (f"```csv\n{CLEAN}```\n", "1 row above"),
        (f"{HEADER}\n,kg,\n{BODY}", "units"),
        (f"{HEADER}\n,-,\n{BODY}", "units"),
        (CLEAN.replace("Bob", "\n  \n,,\nBob"), "3 rows without data"),
        (CLEAN.replace("Bob", f"{HEADER}\nBob"), "1 row without data"),
        (CLEAN.replace("\n", ",\n"), "1 empty column"),
        ("," + CLEAN.replace("\n", "\n,")[:-1], "1 empty column"),
        (CLEAN + "Total,7.5,\n", "Total"),
        (CLEAN + "Total,7.5,\n\nSource: our own survey\n", "Total"),
        (CLEAN + "All figures are provisional\n", "provisional"),
    ],
)
def test_what_surrounds_a_table_is_skipped_and_told(file, notices, text, told):
    assert_clean(read_table(file(text)))
    assert any(told in notice for notice in notices)


def test_a_total_without_a_label_is_known_by_its_sums(file):
    rows = "".join(f"{n},{n * n}\n" for n in range(1, 7))

    assert len(read_table(file(f"a,b\n{rows}21,91\n"))) == 6
    assert len(read_table(file(f"a,b\n{rows}21,90\n"))) == 7


@pytest.mark.parametrize(
    "last", ["Total,9,Paris", "Dee,,", "Dee Ann Lee,,", ",3,", "n/a,n/a,n/a", "Dee,about 7,Rome"]
)
def test_an_odd_row_of_data_is_not_taken_for_a_margin(file, last):
    assert len(read_cells(file(f"{CLEAN}{last}\n"))) == 4
    assert len(read_cells(file(f"{HEADER}\n{last}\n{BODY}"))) == 4


def test_short_rows_are_padded_and_told(file, notices):
    assert read_table(file(CLEAN.replace("Bob,2,Rome", "Bob,2"))).row(1) == ("Bob", 2, None)
    assert "line 3" in notices[0]


def test_quotes_inside_cells(file):
    path = file('a,b\n12" bunk,"x, ""y""\nz"\n\\/back\\,2\n')

    assert read_cells(path).rows() == [('12" bunk', 'x, "y"\nz'), ("\\/back\\", "2")]


def test_the_header_row_can_be_given(file):
    numbers = file("5.1,3.5,a\n4.9,3.0,b\n")

    with pytest.raises(WoodlotError, match="--header-row 0"):
        read_table(numbers)
    assert read_table(numbers, header_row=0).row(0, named=True) == {"x0": 5.1, "x1": 3.5, "x2": "a"}
    assert read_table(numbers, header_row=1).columns == ["5.1", "3.5", "a"]
    assert_clean(read_table(file("a,b,c\n" + CLEAN), header_row=2))


@pytest.mark.parametrize("header", ["country,2019,2020", "0,1,2", ",a,b"])
def test_years_and_positions_are_names(file, header):
    assert read_table(file(f"{header}\n7,8,9\n")).rows() == [(7, 8, 9)]


@pytest.mark.parametrize("n_before", [0, 500])
@pytest.mark.parametrize(
    ("row", "message"), [("a,1,b,c", "has 4 fields"), ('a,"1,b', "has a quote that is not closed")]
)
def test_a_broken_row_is_named_by_its_line(file, n_before, row, message):
    path = file(CLEAN + '"x\ny",1,z\n' * n_before + f"{row}\n{BODY}")

    with pytest.raises(WoodlotError, match=f"table0.csv: Line {5 + 2 * n_before:,} {message}"):
        read_table(path)


@pytest.mark.parametrize(
    ("content", "ending", "message"),
    [
        (b"", ".csv", "empty"),
        (b"\n\n", ".csv", "empty"),
        (b"a,b\n", ".csv", "no rows"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], ".gz", "cut short"),
        (b"PK\x03\x04 and no more", ".xlsx", "workbook"),
        (b"PAR1 and no more", ".parquet", "Parquet"),
        (b'{"a": 1}\n{"a": ', ".jsonl", "JSON"),
        (b'{"a": 1, "b": {"c": 2}}\n', ".jsonl", "'b' holds nested"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), ".png", "not look like a table"),
    ],
)
def test_a_file_that_is_no_table_gets_a_message(file, content, ending, message):
    with pytest.raises(WoodlotError, match=f"table0.*{message}"):
        read_table(file(content, ending))


def test_a_missing_file_suggests_its_neighbour(file):
    with pytest.raises(WoodlotError, match=r"no such file.*'table0.csv'"):
        read_table(file(CLEAN).with_name("tabel0.csv"))


@pytest.mark.parametrize(
    "option", [{"encoding": "hex"}, {"separator": ";;"}, {"decimal": "x"}, {"date_order": "dym"}]
)
def test_a_wrong_option_gets_a_message(file, option):
    with pytest.raises(WoodlotError, match=repr(*option.values())):
        read_table(file(CLEAN), **option)


def test_a_workbook_keeps_its_values_exact(workbook):
    rows = [["n", "at", "flag", "code"]] + [[0.1, datetime(2024, 1, 31, 5), True, 7]] * 1_100
    rows += [[1e-7, datetime(2024, 2, 1), False, "A7"]] * 100

    typed = read_table(workbook(data=[[], *(["", *row] for row in rows)]))

    assert typed.row(0) == (0.1, datetime(2024, 1, 31, 5), "True", "7")
    assert typed.row(-1) == (1e-7, datetime(2024, 2, 1), "False", "A7")


def test_the_one_visible_sheet_with_a_table_is_read(workbook):
    rows = [HEADER.split(","), *ROWS]
    other = [["a", "b"], [1, 2]]

    assert_clean(read_table(workbook(["old"], notes=[["Read me"], ["Hi"]], old=other, data=rows)))
    several = workbook(first=other, second=rows)
    with pytest.raises(WoodlotError, match=r"'first', 'second'.*--sheet"):
        read_table(several)
    assert_clean(read_table(several, sheet="second"))
    assert_clean(read_table(several, sheet=2))
    with pytest.raises(WoodlotError, match="Did you mean 'second'"):
        read_table(several, sheet="secnd")


def test_json_keeps_a_key_that_is_first_seen_late(file):
    lines = '{"a": 1}\n' * 500 + '{"a": "2,5", "late": "x"}\n'

    assert read_table(file("\ufeff" + lines, ".jsonl")).row(-1) == (2.5, "x")
    assert read_table(file('[{"a": 1}, {"a": 2}]', ".json"))["a"].to_list() == [1, 2]


def test_a_parquet_name_is_not_a_pattern(tmp_path):
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "d1.parquet")
    pl.DataFrame({"a": [2]}).write_parquet(tmp_path / "d[1].parquet")

    assert read_table(tmp_path / "d[1].parquet").item() == 2
    assert sorted(read_table(tmp_path)["a"]) == [1, 2]


def test_public_tables_agree_with_pandas(data_dir):
    for entry in pd.read_csv(data_dir / "suite" / "suite.csv").itertuples():
        path = data_dir / "suite" / entry.file
        theirs = pd.read_csv(path, sep=";" if ";" in path.read_text("utf-8")[:10] else ",")
        ours = read_table(path)

        assert ours.shape == theirs.shape == (entry.rows, theirs.shape[1])
        for name, column in theirs.select_dtypes("number").items():
            np.testing.assert_allclose(ours[name].to_numpy(), column, err_msg=name)
        assert read_table(ours).equals(ours)


def test_a_row_of_white_space_is_skipped_late_in_a_file_too(file):
    assert len(read_cells(file(CLEAN + BODY * 99 + ",\t,\n" + BODY))) == 303


def test_an_empty_cell_is_null_quoted_or_not(file):
    cells = read_cells(file("a,b,c\n" + 'x,"",\n' * 300))

    assert cells.null_count().row(0) == (0, 300, 300)


def test_an_excel_97_workbook(file, notices):
    content = Path(__file__).with_name("sales.xls").read_bytes()

    assert read_table(file(content, ".xls")).to_dict(as_series=False) == {
        "name": ["Zoë", "李", "Cy"],
        "zip": ["02134", "90210", "00501"],
        "size": [1.234, 2, None],
        "share": [0.15, 0.011, 1],
        "day": [datetime(2024, 1, 31), datetime(1999, 2, 1), datetime(2024, 12, 1)],
        "moment": [datetime(2024, 1, 31, 17, 30, 15), datetime(2024, 2, 1), None],
        "paid": ["True", "False", "True"],
    }
    assert all(any(word in notice for notice in notices) for word in ("Sales", "header", "Total"))
    for length in (8, 600, len(content) // 2, len(content) - 600):
        with pytest.raises(WoodlotError, match="workbook"):
            read_table(file(content[:length], ".xls"))


def test_json_lines_as_python_writes_them(file, notices):
    sizes = [1.5, np.nan, -np.inf, *range(8)]
    text = "".join(json.dumps({"size": size, "note": 'a "NaN" \\'}) + "\n" for size in sizes)

    typed = read_table(file(text, ".jsonl"))

    assert typed.rows() == [(size, 'a "NaN" \\') for size in [1.5, None, None, *range(8)]]
    assert "row 3, '-inf'" in notices[0]
    with pytest.raises(WoodlotError, match=r"Line 13 .*'// end'"):
        read_table(file(f"{text}\n// end\n", ".jsonl"))


@pytest.mark.parametrize("other", ["0.5", "-1", "1e3", "18446744073709551617"])
def test_json_keeps_every_digit_of_a_long_integer(file, other):
    text = f'{{"k": {2**53 + 1}, "x": 0.12345678901234567}}\n{{"k": {other}, "x": 1}}'

    for path in (file(text, ".jsonl"), file(f"[{text.replace(chr(10), ',')}]", ".json")):
        cells = read_cells(path)
        assert str(cells["k"][0]) == str(2**53 + 1)
        assert Decimal(cells["k"][1]) == Decimal(other)
        assert cells["x"][0] == 0.12345678901234567


@pytest.mark.parametrize("ending", [".jsonl", ".parquet", None])
def test_a_column_of_lists_matters_only_if_it_is_used(tmp_path, ending):
    source = pd.DataFrame({"n": [1, 2], "tags": [["a"], ["b", "c"]]})
    if ending:
        write_table(pl.from_pandas(source), source := tmp_path / f"table{ending}")

    _, schema, typed = read_source(source, skip=["tags"])

    assert typed.rows() == schema.conform(source).rows() == [(1,), (2,)]
    with pytest.raises(WoodlotError, match="'tags' holds"):
        read_table(source)
