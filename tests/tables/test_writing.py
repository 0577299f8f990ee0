import os
import stat
import subprocess
import sys
from datetime import date, datetime, timedelta
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from woodlot import WoodlotError, read_table, write_table
from woodlot.tables import Schema, atomic_path, read_cells, refuse_overwrite

FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "{=A1}", "\t=1"]
HARMLESS = ["-5", "+1.5e3", "-", "+", "<=50K", "a=b"]


def test_csv_guards_formulas_and_says_so(tmp_path, notices):
    write_table({"=name": FORMULAS + HARMLESS}, tmp_path / "out.csv")

    guarded = [text if text.startswith("{") else f"'{text}" for text in FORMULAS]
    assert (tmp_path / "out.csv").read_text().splitlines() == ["'=name", *guarded, *HARMLESS]
    assert "6 values" in notices[0]


def test_verbatim_and_standard_output(capsys, notices):
    write_table({"a,b": ["=é", None], "n": [-1, 2]}, verbatim=True)

    assert capsys.readouterr().out == '"a,b",n\n=é,-1\n,2\n'
    assert notices == []


def test_a_guarded_level_reads_back(tmp_path):
    schema, typed = Schema.settle({"x": ["@home", "work"] * 2})
    write_table(typed, tmp_path / "out.csv")

    assert schema.conform(tmp_path / "out.csv").equals(typed)


def test_a_workbook_keeps_text_as_text(tmp_path):
    texts = [*FORMULAS, "02134", "http://example.com"]
    write_table({"=x": texts, "id": [2**60 + 1] * 8}, tmp_path / "out.XLSX")

    book = CalamineWorkbook.from_path(tmp_path / "out.XLSX")
    rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows == [["=x", "id"], *([text, str(2**60 + 1)] for text in texts)]


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".csv.gz", ".parquet", ".jsonl", ".xlsx"])
def test_batches_are_written_as_one_table(tmp_path, ending):
    first = pl.DataFrame({"n": [1], "t": ['a,"b"\nc'], "at": [datetime(1850, 1, 31, 5)]})
    second = pl.DataFrame({"n": [2.5], "t": ["é"], "at": [datetime(2024, 1, 31)]})

    write_table(iter([first, second]), tmp_path / "new" / f"out{ending}")

    [path] = (tmp_path / "new").iterdir()
    assert Schema.settle(path)[1].rows() == first.rows() + second.rows()


def test_a_missing_value_alone_in_its_row_is_still_a_row(tmp_path):
    write_table({"x": ["a", None, "b"]}, tmp_path / "out.csv")

    assert read_cells(tmp_path / "out.csv")["x"].to_list() == ["a", None, "b"]


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(WoodlotError, match="32,767"):
        write_table({"x": ["a" * 40_000]}, tmp_path / "out.xlsx")
    with pytest.raises(WoodlotError, match="1,048,576"):
        write_table(pl.select(x=pl.int_range(1_048_576)), tmp_path / "out.xlsx")
    with pytest.raises(WoodlotError, match=r"\.parquet"):
        write_table({"x": [1]}, tmp_path / "out.pdf")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".xlsx"])
def test_an_interrupted_write_leaves_the_earlier_file(file, tmp_path, ending):
    path = file("earlier", ending)

    def batches():
        yield from [pl.DataFrame({"x": [1]})] * 3
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(batches(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_earlier_file(file, tmp_path):
    paths = [file("earlier", ending) for ending in (".csv", ".parquet", ".jsonl", ".xlsx")]
    script = """
import resource, sys, numpy as np, woodlot as wl
wl.write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (9_000, 9_000))
for path in sys.argv[1:]:
    try:
        wl.write_table(np.random.default_rng(0).random((2_000, 2)), path)
    except wl.WoodlotError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-B", "-c", script, *paths], capture_output=True)

    assert run.stdout.count(b"Cannot write") == len(paths)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * len(paths)


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_replacing_keeps_a_link_and_a_private_mode(file, tmp_path):
    target, link = file("earlier"), tmp_path / "link.csv"
    target.chmod(0o600)
    link.symlink_to(target)

    with atomic_path(link) as temporary:
        temporary.write_text("later")

    assert link.is_symlink()
    assert target.read_text() == "later"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_an_input_is_known_by_any_name(file, tmp_path):
    data = file("a\n1\n")
    os.link(data, tmp_path / "same.csv")

    refuse_overwrite(tmp_path / "other.csv", [data, None, "-", pl.DataFrame()])
    with pytest.raises(WoodlotError, match="an input"):
        refuse_overwrite(tmp_path / "same.csv", [data])


def test_a_zoned_time_is_written_on_its_own_clock_with_its_offset(capsys):
    noon = pl.Series("at", [datetime(2024, 1, 31, 12)]).dt.replace_time_zone("Asia/Kolkata")

    write_table(noon.to_frame())

    assert capsys.readouterr().out == "at\n2024-01-31 12:00:00+05:30\n"


@pytest.mark.parametrize(("is_terminal", "shown"), [(True, "\\x1b[2J"), (False, "\x1b[2J")])
def test_a_terminal_gets_no_escape_codes(capsys, monkeypatch, is_terminal, shown):
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)

    write_table({"label": ["\x1b[2J"]})

    assert capsys.readouterr().out == f"label\n{shown}\n"


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_durations_and_float32_read_back_the_same(tmp_path, ending):
    waits = [timedelta(minutes=90), timedelta(days=-2)]
    table = pl.DataFrame({"wait": waits, "x": pl.Series([0.1, 2.7], dtype=pl.Float32)})

    write_table(table, tmp_path / f"t{ending}")

    assert read_table(tmp_path / f"t{ending}").rows() == [(5_400, 0.1), (-172_800, 2.7)]


def test_a_workbook_has_a_frozen_header_with_filters_and_columns_that_fit(tmp_path):
    reason = "a reason that is rather longer than its heading"
    table = pl.DataFrame({"rank": [1, 2], "reason": [reason, None], "day": [date(2024, 5, 1)] * 2})
    write_table([table, table], tmp_path / "list.xlsx")
    with ZipFile(tmp_path / "list.xlsx") as parts:
        sheet = ElementTree.fromstring(parts.read("xl/worksheets/sheet1.xml"))
        assert b'formatCode="yyyy-mm-dd"' in parts.read("xl/styles.xml")
    assert sheet.find(".//{*}pane").get("topLeftCell") == "A2"
    assert sheet.find("{*}autoFilter").get("ref") == "A1:C5"
    widths = [float(column.get("width")) for column in sheet.iterfind(".//{*}col")]
    assert widths[0] < len(reason) < widths[1]
