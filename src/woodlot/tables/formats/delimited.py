"""CSV and its relatives: their encoding and their separator."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.formats.tokens import TextGrid
from woodlot.tables.layout.grid import Tell, table_batches
from woodlot.tables.limits import MAX_CELL_CHARACTERS, MAX_LINE_BYTES, long_cell_error
from woodlot.tables.options import ReadOptions

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|"]
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*[\r\n]')
_LONG_RUN = re.compile(r'[^,;\t|"\r\n]{200,}')
_BLOCK_BYTES = 1 << 18
_BYTES_IN_MEMORY = 16 << 20
_SAMPLE_CHARACTERS = 20_000
_EXCERPT_CHARACTERS, _EXCERPT_LINES = 1_500, 10


class DelimitedFile:
    """A text file, with its encoding and separator found or given."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        telling_bytes = _scan(path)
        self._encoding = options.encoding or _detect_encoding(telling_bytes)
        with self._decoding(), path.open(encoding=self._encoding, newline="") as text:
            sample = text.read(_SAMPLE_CHARACTERS).removeprefix("\ufeff")
        declared = _SEPARATOR_LINE.match(sample)
        self._has_separator_line = declared is not None
        self.separator = options.separator or (
            declared[1] if declared else _detect_separator(sample)
        )

    def batches(self, n_rows: int | None, tell: Tell) -> Iterator[pl.DataFrame]:
        """Yield the table's cells."""
        if self._options.encoding is None and self._encoding == "windows-1252":
            tell(
                "It is not UTF-8, and was read as Windows-1252 (cp1252). "
                "If its letters look wrong, give --encoding."
            )
        # The limit belongs to the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        with self._decoding(), self._as_utf8() as file:
            file.seek(len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
            grid = TextGrid(file, self.separator, is_streamed=n_rows is not None)
            header_row = self._options.header_row
            try:
                if self._has_separator_line and not header_row:
                    grid.rewind(1)
                    tell("Skipped line 1, which names the separator.")
                yield from table_batches(grid, header_row, n_rows, tell)
            except csv.Error as error:
                raise _explain(error, grid.line + 1) from error

    @contextmanager
    def _as_utf8(self) -> Iterator[IO[bytes]]:
        if codecs.lookup(self._encoding).name in ("utf-8", "utf-8-sig"):
            with self._path.open("rb") as file:
                yield file
            return
        with SpooledTemporaryFile(_BYTES_IN_MEMORY, prefix="woodlot-") as copy:
            with self._path.open(encoding=self._encoding, newline="") as text:
                while block := text.read(_BLOCK_BYTES):
                    copy.write(block.encode())
            copy.seek(0)
            yield copy

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise WoodlotError(
                f"It is not text in {self._encoding} throughout. "
                "Name its encoding with --encoding, or save it as UTF-8."
            ) from error


def _explain(error: csv.Error, line: int) -> WoodlotError:
    if "field limit" in str(error):
        return long_cell_error(f"Line {line:,}")
    return WoodlotError(
        f"Line {line:,} has a quote that is not closed, or text after a closing quote. "
        'Inside a quoted cell, write a quote twice: "".'
    )


def _scan(path: Path) -> bytes:
    """Return the first stretch of the file that is not plain ASCII, and refuse endless lines."""
    telling, unbroken = b"", 0
    with path.open("rb") as file:
        # Each block runs on to the end of a line, so that no character is cut in two.
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            if not telling and (not block.isascii() or b"\0" in block):
                telling = block
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
            if unbroken > MAX_LINE_BYTES:
                raise WoodlotError(
                    f"It has a line of more than {MAX_LINE_BYTES >> 20} MB, which is the limit. "
                    "Check that it is a table."
                )
    return telling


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


def _detect_separator(sample: str) -> str:
    if not any(other in sample for other in _SEPARATORS[1:]):
        return ","
    import clevercsv

    # The detector's time grows with the square of a cell's length.
    shortened = _LONG_RUN.sub("x", _both_ends(sample).replace("\0", ""))
    dialect = clevercsv.Detector().detect(shortened, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _both_ends(sample: str) -> str:
    """Leave out the middle lines: the first have the header, and the last are past any preamble."""
    lines = sample.split("\n")
    n_kept = max(_EXCERPT_LINES, len(lines) * _EXCERPT_CHARACTERS // len(sample))
    head, middle, tail = lines[:n_kept], lines[n_kept:-n_kept], lines[-n_kept:]
    has_whole_cells = not any("".join(part).count('"') % 2 for part in (head, middle))
    return "\n".join(head + tail) if middle and has_whole_cells else sample
