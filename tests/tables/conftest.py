import csv
import io
from itertools import count

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from woodlot.errors import notices_to


@pytest.fixture
def notices():
    """The notices given during the test."""
    told = []
    with notices_to(told.append):
        yield told


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a new file, and return its path."""
    numbers = count()

    def write(content, ending=".csv"):
        path = tmp_path / f"table{next(numbers)}{ending}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def workbook(file):
    """Write sheets, given as name=rows, to a new xlsx file."""

    def write(hidden=(), **sheets):
        path = file(b"", ".xlsx")
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
                sheet.hide() if name in hidden else sheet.activate()
        return path

    return write


@pytest.fixture(params=["csv", "polars", "pandas"])
def table(request, file):
    """Turn columns of text into a file or a frame, which must all be read alike."""

    def make(**columns):
        n_rows = len(next(iter(columns.values())))
        columns["key"] = [f"k{row}" for row in range(n_rows)]
        if request.param != "csv":
            return (pl if request.param == "polars" else pd).DataFrame(columns)
        text = io.StringIO()
        csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
        return file(text.getvalue())

    return make
