"""CSV and its relatives: from bytes to rows of text."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.formats.separators import NO_SEPARATOR, SEPARATORS, detect_separator
from woodlot.tables.layout.grid import HEAD_ROWS, Layout, NumberedRow, Tell
from woodlot.tables.limits import MAX_CELL_CHARACTERS, MAX_LINE_BYTES, long_cell_error
from woodlot.tables.options import ReadOptions

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*[\r\n]')
_LONE_RETURN = re.compile(rb"\r(?!\n|\0\n)")
_INNER_RETURN = re.compile(r"\r(?!\r*+$)")
_MASK = "\udc0d"  # A lone surrogate, which decoded text cannot hold.
_BLOCK_BYTES = 1 << 18


class DelimitedFile:
    """A text file, with its encoding and separator found or given."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        telling_bytes, has_lone_return = _scan(path)
        self._encoding = options.encoding or _detect_encoding(telling_bytes)
        # The limit belongs to the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        with self._open() as text:
            lines = list(islice(text, 2 * HEAD_ROWS + (options.header_row or 0)))
        # Some writers leave a carriage return in a cell unquoted. The header shows how lines end.
        self._has_return_in_cell = has_lone_return and bool(lines) and lines[0].endswith("\n")
        declared = _SEPARATOR_LINE.match(lines[0]) if lines else None
        self._has_separator_line = declared is not None
        self._is_split = any(separator in line for separator in SEPARATORS for line in lines)
        self.separator = options.separator or (
            declared[1] if declared else detect_separator(lines[(options.header_row or 1) - 1 :])
        )
        self._starts_as_prose = _starts_as_prose(lines, self.separator)

    def batches(self, layout: Layout, n_rows: int | None, tell: Tell) -> Iterator[pl.DataFrame]:
        """Yield the table's cells."""
        if self.separator == NO_SEPARATOR and self._is_split:
            tell(
                "It was read as one column, since its header has no separator. "
                "If it has more, give --separator."
            )
        if self._options.encoding is None and self._encoding == "windows-1252":
            tell(
                "It is not UTF-8, and was read as Windows-1252 (cp1252). "
                "If its letters look wrong, give --encoding."
            )
        with self._open("\n" if self._has_return_in_cell else "") as text:
            if n_skipped := int(self._has_separator_line and not self._options.header_row):
                text.readline()
                tell("Skipped line 1, which names the separator.")
            parse = _rows_with_returns if self._has_return_in_cell else _rows
            rows = parse(text, self.separator, n_skipped)
            layout = replace(layout, starts_as_prose=self._starts_as_prose)
            yield from layout.batches(rows, n_rows, tell)

    @contextmanager
    def _open(self, newline: str = "") -> Iterator[IO[str]]:
        try:
            with self._path.open(encoding=self._encoding, newline=newline) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeError as error:
            raise WoodlotError(
                f"It is not text in {self._encoding} throughout. "
                "Name its encoding with --encoding, or save it as UTF-8."
            ) from error


def _starts_as_prose(lines: list[str], separator: str) -> bool:
    first, second, *_ = *islice(filter(str.strip, lines), 2), "", ""
    spaced = f"{separator} "
    return 0 < first.count(spaced) == first.count(separator) and spaced not in second


def _rows(lines: Iterable[str], separator: str, n_skipped: int) -> Iterator[NumberedRow]:
    """Parse with `csv`: unlike Polars, it takes `12" bunk` and shows each row's length."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = n_skipped
    try:
        for row in reader:
            line = n_skipped + reader.line_num
            yield line, row
    except csv.Error as error:
        if "field limit" in str(error):
            raise long_cell_error(f"Line {line + 1:,}") from error
        raise WoodlotError(
            f"Line {line + 1:,} has a quote that is not closed, or text after a closing quote. "
            'Inside a quoted cell, write a quote twice: "".'
        ) from error


def _rows_with_returns(
    lines: Iterable[str], separator: str, n_skipped: int
) -> Iterator[NumberedRow]:
    masked = (_INNER_RETURN.sub(_MASK, line) for line in lines)
    for line, row in _rows(masked, separator, n_skipped):
        yield line, [cell.replace(_MASK, "\r") for cell in row]


def _scan(path: Path) -> tuple[bytes, bool]:
    """Return the first block that is not ASCII and whether a CR has no LF; refuse endless lines."""
    telling, has_lone_return, unbroken = b"", False, 0
    with path.open("rb") as file:
        # Each block runs on to the end of a line, so that no character is cut in two.
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            if not telling and (not block.isascii() or b"\0" in block):
                telling = block
            has_lone_return |= b"\r" in block and bool(_LONE_RETURN.search(block))
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
            if unbroken > MAX_LINE_BYTES:
                raise WoodlotError(
                    f"It has a line of more than {MAX_LINE_BYTES >> 20} MB, which is the limit. "
                    "Check that it is a table."
                )
    return telling, has_lone_return


def _detect_encoding(raw: bytes) -> str:
    if not raw:
        return "utf-8"
    import chardet

    encoding = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise WoodlotError(
            "It does not look like a table. Save it as CSV, xlsx, Parquet or JSON Lines; "
            "if it is text, name its encoding with --encoding."
        )
    return encoding.lower()
