import gzip
import zipfile

import polars as pl
import pytest
import xlsxwriter

from woodlot import WoodlotError, read_table
from woodlot.tables import limits, read_cells


@pytest.fixture
def little_is_free(monkeypatch):
    monkeypatch.setattr(limits, "_FREE_UNPACKED_BYTES", 1_000)


def test_too_many_columns(file):
    with pytest.raises(WoodlotError, match="50,001 columns, and the limit is 50,000"):
        read_table(file(",".join(f"c{n}" for n in range(50_001)) + "\n"), separator=",")


@pytest.mark.parametrize("n_before", [1, 500])
def test_a_cell_may_be_as_long_as_the_limit_and_no_longer(file, n_before):
    start = "a,b\n" + "x,1\n" * n_before + "y" * limits.MAX_CELL_CHARACTERS

    assert len(read_cells(file(start + ",2\n"))) == n_before + 1
    with pytest.raises(WoodlotError, match=f"Line {n_before + 2} has a cell of more than"):
        read_cells(file(start + "y,2\n"))


def test_a_long_cell_in_parquet(tmp_path):
    pl.DataFrame({"a": ["y" * 1_000_001]}).write_parquet(tmp_path / "long.parquet")

    with pytest.raises(WoodlotError, match="Column 'a' has a cell of more than"):
        read_table(tmp_path / "long.parquet")


def test_an_endless_line(file):
    with pytest.raises(WoodlotError, match="line of more than 32 MB"):
        read_table(file(b"a," * (18 << 20)))


def test_archives_that_swell(file, little_is_free):
    workbook = file(b"", ".xlsx")
    with zipfile.ZipFile(workbook, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(1 << 20))

    for path in (workbook, file(gzip.compress(b"0\n" * (1 << 20)))):
        with pytest.raises(WoodlotError, match="unpacks to more than 200 times"):
            read_table(path)


def test_a_sheet_with_a_cell_in_its_far_corner(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD100000", "b")

    with pytest.raises(WoodlotError, match="100,000 rows by 16,384 columns"):
        read_table(tmp_path / "far.xlsx")


@pytest.mark.parametrize(("start", "between", "end"), [("", "\n", ""), ("[", ",", "]")])
def test_json_with_a_new_key_in_each_row(file, start, between, end):
    rows = between.join(f'{{"y": 1, "key{n}": 2}}' for n in range(5_000))

    with pytest.raises(WoodlotError, match="5,000 rows have 5,001 different keys"):
        read_table(file(start + rows + end, ".json"))
