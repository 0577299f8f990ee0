"""What calamine does not say about a sheet, from the XML of an xlsx or ods file.

It loads a sheet as a full rectangle, so the size has to be known first, and it does not show which
cells are formulas.
"""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from string import ascii_uppercase, digits
from typing import IO
from xml.etree import ElementTree

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.limits import MAX_SHEET_CELLS, check_archive, is_too_sparse

Region = tuple[tuple[int, int], tuple[int, int]]
"""The row and column, from 0, of a region's first cell and of its last."""

_ADDRESS = r"""\br=["']([A-Z]{1,8}[0-9]{1,12})"""
# A cell that has only a style closes itself.
_FILLED_CELL = rf"<(?:\w+:)?c\b[^>]*?{_ADDRESS}[^>/]*>"
_FORMULA = re.compile(
    r"<(?:\w+:)?c\b([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_ROW_END = re.compile(r"(?s).*</(?:\w+:)?row>")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class Survey:
    """One sheet's extent, its formulas without a stored value and, for ods, its merged regions."""

    height: int = 0
    width: int = 0
    n_values: int = 0
    uncomputed: list[tuple[int, int]] = field(default_factory=list)
    merged: list[Region] | None = None

    def check_size(self, name: str) -> None:
        """Refuse a sheet that would exhaust memory."""
        n_cells = self.height * self.width
        if n_cells > MAX_SHEET_CELLS or is_too_sparse(n_cells, self.n_values):
            raise WoodlotError(
                f"The sheet {name!r} spans {self.height:,} rows by {self.width:,} columns, to "
                f"{address(self.height - 1, self.width - 1)}, which is past the limit for "
                f"{self.n_values:,} values. Delete stray cells, or save the table as CSV."
            )


def survey_sheets(path: Path) -> dict[str, Survey]:
    """Survey each sheet by its name; none of an xls file, whose format keeps it small."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        check_archive(archive, path.stat().st_size)
        if "content.xml" not in archive.namelist():
            return dict(_survey_xlsx(archive))
        with archive.open("content.xml") as content:
            return dict(_survey_ods(content))


def address(row: int, column: int) -> str:
    """Return `B3` for row 2 and column 1."""
    before, last = divmod(column, 26)
    return (address(0, before - 1)[:-1] if before else "") + f"{ascii_uppercase[last]}{row + 1}"


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1]))


def _survey_xlsx(archive: zipfile.ZipFile) -> Iterator[tuple[str, Survey]]:
    members = {
        PurePosixPath(name).name.lower(): name
        for name in archive.namelist()
        if re.search(r"(?i)worksheets/[^/]*\.xml$|workbook\.xml(?:\.rels)?$", name)
    }
    if not {"workbook.xml", "workbook.xml.rels"} <= members.keys():
        return
    book = ElementTree.fromstring(archive.read(members["workbook.xml"]))
    links = ElementTree.fromstring(archive.read(members["workbook.xml.rels"]))
    files = {link.get("Id"): PurePosixPath(link.get("Target", "")).name.lower() for link in links}
    is_uncalculated = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if member := members.get(files.get(link, "")):
            with archive.open(member) as xml:
                yield sheet.get("name", ""), _survey_sheet(xml, is_uncalculated)


def _survey_sheet(xml: IO[bytes], is_uncalculated: bool) -> Survey:
    survey, zeros, has_result = Survey(), list[tuple[int, int]](), False
    for block in _whole_rows(xml):
        cells = pl.Series([block]).str.extract_all(_FILLED_CELL)[0].str.extract(_ADDRESS)
        if cells.is_empty():
            continue
        letters = cells.str.strip_chars_end(digits).unique()
        rows = cells.str.strip_chars_start(ascii_uppercase).cast(pl.Int64).to_numpy()
        survey.width = max(survey.width, *map(_column_number, letters))
        survey.height = max(survey.height, int(rows.max()))
        survey.n_values += len(cells)
        for attributes, value in _FORMULA.findall(block) if "f>" in block else ():
            # A formula may well give an empty text.
            if value not in ("", "0") or re.search(r"""\bt=["'](?:str|inlineStr)""", attributes):
                has_result = True
            elif found := re.search(r"""\br=["']([A-Z]+)([0-9]+)""", attributes):
                place = int(found[2]) - 1, _column_number(found[1]) - 1
                (zeros if value else survey.uncomputed).append(place)
    # Some libraries store 0 for every formula, and ask the next program to calculate them.
    if is_uncalculated and not has_result:
        survey.uncomputed = sorted(survey.uncomputed + zeros)
    return survey


def _whole_rows(xml: IO[bytes]) -> Iterator[str]:
    rest = ""
    while block := xml.read(1 << 22).decode("latin-1"):
        rest += block
        end = found.end() if (found := _ROW_END.match(rest)) else 0
        yield rest[:end]
        rest = rest[end:]


def _survey_ods(xml: IO[bytes]) -> Iterator[tuple[str, Survey]]:
    survey, top = Survey(merged=[]), 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag == f"{_TABLE}table-row":
            top += _survey_ods_row(element, top, survey)
            element.clear()
        elif element.tag == f"{_TABLE}table":
            # All sheets are loaded as the file is opened.
            survey.check_size(name := element.get(f"{_TABLE}name", ""))
            yield name, survey
            survey, top = Survey(merged=[]), 0


def _survey_ods_row(row: ElementTree.Element, top: int, survey: Survey) -> int:
    """Add a row that may be repeated to the survey, and return how often it is."""
    n_rows, left = _count(row, "rows-repeated"), 0
    for cell in row:
        n_columns = _count(cell, "columns-repeated")
        if cell.get(_VALUE_TYPE):
            survey.height, survey.width = top + n_rows, max(survey.width, left + n_columns)
            survey.n_values += n_columns
            down, across = _count(cell, "rows-spanned") - 1, _count(cell, "columns-spanned") - 1
            if (down or across) and survey.merged is not None:
                survey.merged.append(((top, left), (top + down, left + across)))
        elif cell.get(f"{_TABLE}formula") and not len(cell):
            survey.uncomputed.append((top, left))
        left += n_columns
    return n_rows


def _count(element: ElementTree.Element, what: str) -> int:
    count = element.get(f"{_TABLE}number-{what}", "")
    return int(count) if count.isdecimal() else 1
