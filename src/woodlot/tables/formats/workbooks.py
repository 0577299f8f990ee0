"""Excel and OpenDocument workbooks: from the right sheet to rows of text."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import polars as pl

from woodlot.errors import WoodlotError, counted, suggestion
from woodlot.tables.formats.sheet_xml import Region, Survey, address, survey_sheets
from woodlot.tables.layout.grid import HEAD_ROWS, Layout, Tell
from woodlot.tables.layout.header_footer import SUM_WORD, Row, filled, find_header
from woodlot.tables.objects import spell_float

_TOTAL = re.compile(rf"(?i)\b{SUM_WORD}\b")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ParseError)


def sheet_batches(
    path: Path, wanted: str | int | None, layout: Layout, n_rows: int | None, tell: Tell
) -> Iterator[pl.DataFrame]:
    """Yield the cells of the sheet that was asked for, or of the one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

    try:
        surveys = survey_sheets(path)
        # From a file object, the format is told by the content and not by the name.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:

            def load(name: str) -> Any:
                surveys.setdefault(name, Survey()).check_size(name)
                try:
                    return book.get_sheet_by_name(name, load_merged_cells=True)
                except MergedCellsNotSupported:
                    return book.get_sheet_by_name(name, load_merged_cells=False)

            sheet = _choose_sheet(book, load, wanted, tell)
            rows = sheet.to_python(skip_empty_area=False)
    except (CalamineError, *_DAMAGE) as error:
        raise WoodlotError(
            f"It cannot be read as a workbook ({error}). If it is a zip archive, unpack it; "
            "otherwise save it again, without a password."
        ) from error
    for row in rows:
        row[:] = [cell if type(cell) is str else _spell(cell) for cell in row]
    survey = surveys[sheet.name]
    _clear_formulas(rows, survey.uncomputed, tell)
    merged = sheet.merged_cell_ranges if survey.merged is None else survey.merged
    _fill_merged(rows, merged, layout.header_row)
    # A sheet cannot tell a row without values from an empty line.
    lines: Iterator[Row] = (row if any(row) or len(row) == 1 else [] for row in rows)
    yield from layout.batches(enumerate(lines, 1), n_rows, tell)


def table_sheets(path: Path) -> list[str]:
    """Name the visible worksheets that are not empty; none of a file that cannot be read."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        surveys = survey_sheets(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for name in (names := _visible(book)):
                surveys.get(name, Survey()).check_size(name)
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            return [sheet.name for sheet in sheets if sheet.height > 1]
    except (CalamineError, *_DAMAGE):
        return []


def _visible(book: Any) -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]


def _clear_formulas(rows: list[Row], cells: list[tuple[int, int]], tell: Tell) -> None:
    for row, column in cells:
        if row < len(rows) and column < len(rows[row]):
            rows[row][column] = ""
    if cells:
        tell(
            f"Read {counted(len(cells), 'formula')} with no stored value as empty (first in "
            f"{address(*cells[0])}). Open the workbook in a spreadsheet program, and save it."
        )


def _fill_merged(rows: list[Row], regions: list[Region], header_row: int | None) -> None:
    """Give each merged region's value to all its cells, unless it only makes room for a text."""
    were_empty = set()
    for (top, left), (bottom, _) in regions:
        for number, row in enumerate(rows[top + 1 : bottom + 1], top + 1):
            if not any(row):
                were_empty.add(number)
            row[left : left + 1] = rows[top][left : left + 1]
    for number in sorted(were_empty, reverse=True):
        if rows[number] == rows[number - 1]:  # One tall row.
            rows[number] = [""] * len(rows[number])
    wide = [region for region in regions if region[1][1] > region[0][1]]
    if not wide or not any(map(filled, rows[:HEAD_ROWS])):
        return
    first = find_header(rows[:HEAD_ROWS]) + 1 if header_row is None else header_row
    header = rows[first - 1] if 0 < first <= len(rows) else ["x"] * len(rows[0])
    for (top, left), (bottom, right) in wide:
        for row in rows[max(top, first) : bottom + 1]:
            # A note or a total's label that runs across columns is no value of theirs.
            if filled(row) > 1 and left < len(row) and not _TOTAL.search(row[left]):
                for column in range(left + 1, min(right + 1, len(row))):
                    row[column] = row[left] if header[column] else ""


def _choose_sheet(
    book: Any, load: Callable[[str], Any], wanted: str | int | None, tell: Tell
) -> Any:
    names = book.sheet_names
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, 1)}
        name = wanted if wanted in names else by_position.get(str(wanted))
        if name is None:
            advice = suggestion(str(wanted), names) or f" It has {', '.join(map(repr, names))}."
            raise WoodlotError(f"It has no sheet {wanted!r}.{advice}")
        return load(str(name))
    visible = list(map(load, _visible(book)))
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
        return spell_float(value).removesuffix(".0")
    if isinstance(value, timedelta):
        return _spell(value.total_seconds())
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
