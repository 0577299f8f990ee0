"""Writing a tidy sheet, row by row: a frozen header with filters, and columns that fit."""

import math
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.names import nameless

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS, _MAX_DIGITS = 1_048_576, 16_384, 32_767, 15
_MEASURED_ROWS = 200
# In characters. A sheet rounds a fraction to its column's width, and a filter's button takes room.
_FRACTION_WIDTH, _BUTTON_WIDTH, _MAX_WIDTH = 8, 4, 60


def write_workbook(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write frames one below another. No text becomes a formula, a link or a number."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import XlsxFileError

    with TemporaryDirectory(prefix="woodlot-") as scratch:
        try:
            with Workbook(path, {"constant_memory": True, "tmpdir": scratch}) as book:
                _fill_sheet(book, book.add_worksheet(), frames)
        except XlsxFileError as error:
            raise OSError(str(error)) from error


def _fill_sheet(book: Any, sheet: Any, frames: Iterable[pl.DataFrame]) -> None:
    header = book.add_format({"bold": True, "bottom": 1})
    styles = {
        pl.Date: book.add_format({"num_format": "yyyy-mm-dd"}),
        pl.Datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    n_rows = n_columns = 0
    for frame in frames:
        if max(n_rows, 1) + len(frame) > _MAX_ROWS or frame.width > _MAX_COLUMNS:
            raise WoodlotError(
                f"A sheet holds at most {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns. "
                "Write this table as .csv or .parquet."
            )
        if not n_rows:
            for position, column in enumerate(frame):
                sheet.set_column(position, position, _width(column))
                _write_cell(sheet, 0, position, column.name, header)
            n_rows, n_columns = 1, frame.width
        by_column: list[Any] = [styles.get(dtype.base_type()) for dtype in frame.dtypes]
        for row in zip(*map(_values, frame), strict=True):
            for position, value in enumerate(row):
                _write_cell(sheet, n_rows, position, value, by_column[position])
            n_rows += 1
    if n_columns:
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, n_rows - 1, n_columns - 1)


def _width(column: pl.Series) -> int:
    shown = nameless(column).head(_MEASURED_ROWS)
    if shown.dtype.is_float():
        widths = [max(len(f"{value:.2f}"), _FRACTION_WIDTH) for value in shown.drop_nulls()]
    else:
        widths = [len(str(value)) for value in shown.drop_nulls()]
    return min(max([len(column.name) + _BUTTON_WIDTH, *widths]) + 1, _MAX_WIDTH)


def _values(column: pl.Series) -> pl.Series:
    column = nameless(column)
    if column.dtype == pl.Float32:  # By its shortest spelling, so that 0.1 stays 0.1.
        column = column.cast(pl.String).cast(pl.Float64)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _write_cell(sheet: Any, row: int, column: int, value: Any, style: Any) -> None:
    if value is None:
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and _fits_a_sheet(value):
        sheet.write_number(row, column, value)
    elif isinstance(value, date) and value.year > 1900:
        sheet.write_datetime(row, column, value, style)
    elif len(text := str(value)) <= _MAX_CHARACTERS:
        # Also long ids and old dates, which a sheet would round or cannot show.
        sheet.write_string(row, column, text, style)
    else:
        raise WoodlotError(
            f"Row {row:,} has a text of {len(text):,} characters, and a sheet's cell holds "
            f"{_MAX_CHARACTERS:,}. Write this table as .csv or .parquet."
        )


def _fits_a_sheet(number: float) -> bool:
    return abs(number) < 10**_MAX_DIGITS if isinstance(number, int) else math.isfinite(number)
