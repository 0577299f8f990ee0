"""Excel and OpenDocument workbooks: from the right sheet to rows of text."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from string import ascii_uppercase, digits
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError, suggestion
from woodlot.tables.layout.grid import Tell, table_batches
from woodlot.tables.limits import MAX_SHEET_CELLS, check_archive
from woodlot.tables.options import ReadOptions

_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_CELL_ADDRESS = r"""r=["'][A-Z]+[0-9]+"""


def sheet_batches(
    path: Path, options: ReadOptions, n_rows: int | None, tell: Tell
) -> Iterator[pl.DataFrame]:
    """Yield the cells of the sheet that was asked for, or of the one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(path)
        # From a file object, the format is told by the content and not by the name.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(book, options.sheet, tell)
            values = sheet.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise WoodlotError(
            f"It cannot be read as a workbook ({error}). If it is a zip archive, unpack it; "
            "otherwise save it again, without a password."
        ) from error
    rows = ([cell if type(cell) is str else _spell(cell) for cell in row] for row in values)
    yield from table_batches(enumerate(rows, 1), options.header_row, n_rows, tell)


def _check_size(path: Path) -> None:
    """Refuse a workbook that would exhaust memory: a sheet is loaded as a full rectangle."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_archive(archive, path.stat().st_size)
        for name in archive.namelist():
            if "worksheets/" not in name or not name.endswith(".xml"):
                continue
            width = height = 0
            with archive.open(name) as sheet:
                while block := sheet.read(1 << 22):
                    n_columns, n_rows = _span(block)
                    width, height = max(width, n_columns), max(height, n_rows)
            if width * height > MAX_SHEET_CELLS:
                raise WoodlotError(
                    f"A sheet spans {height:,} rows by {width:,} columns, and the limit is "
                    f"{MAX_SHEET_CELLS:,} cells. Delete stray cells, or save the table as CSV."
                )


def _span(xml: bytes) -> tuple[int, int]:
    """Return the last column and the last row that a stretch of a sheet names."""
    found = pl.Series([xml.decode("latin-1")]).str.extract_all(_CELL_ADDRESS)[0].str.slice(3)
    if found.is_empty():
        return 0, 0
    letters = found.str.strip_chars_end(digits).unique()
    rows = found.str.strip_chars_start(ascii_uppercase).str.head(12).cast(pl.Int64)
    return max(map(_column_number, letters)), rows.to_numpy().max()


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[:8][::-1]))


def _choose_sheet(book: Any, wanted: str | int | None, tell: Tell) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, 1)}
        name = wanted if wanted in names else by_position.get(str(wanted))
        if name is None:
            advice = suggestion(str(wanted), names) or f" It has {', '.join(map(repr, names))}."
            raise WoodlotError(f"It has no sheet {wanted!r}.{advice}")
        return book.get_sheet_by_name(name, load_merged_cells=False)
    visible = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    tables = list(filter(_holds_table, visible)) or [sheet for sheet in visible if sheet.height]
    if not tables:
        raise WoodlotError("Its visible sheets are empty. Name a hidden one with --sheet.")
    if len(tables) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in tables)
        raise WoodlotError(f"Several sheets hold a table: {listed}. Choose one with --sheet.")
    if len(names) > 1:
        tell(f"Read the sheet {tables[0].name!r}; --sheet chooses another.")
    return tables[0]


def _holds_table(sheet: Any) -> bool:
    rows = sheet.to_python(nrows=100)
    return sum(sum(cell != "" for cell in row) >= 2 for row in rows) >= 2


def _spell(value: object) -> str:
    """Write a cell's value as text that can be read back in only one way."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # Beside text with decimal commas, 1.234 could be taken for a thousand.
        return f"{text}0" if text[-4:-3] == "." and _THREE_DECIMALS.fullmatch(text) else text
    if isinstance(value, timedelta):
        return _spell(value.total_seconds())
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
