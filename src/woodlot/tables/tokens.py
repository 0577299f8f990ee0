"""Cutting delimited text into cells.

Python's `csv` module defines what a file means: it takes `12" bunk` and shows each row's length.
Polars is several times faster but does neither, so it is given only the blocks that are proven to
be so regular that the two cannot differ.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TextIO

import polars as pl

from woodlot.tables.limits import MAX_CELL_CHARACTERS
from woodlot.tables.margins import Row

BLOCK_CHARACTERS = 4 << 20


class TextGrid:
    """The rows of open text. `line` is the last line of the last row that was read whole."""

    def __init__(self, text: TextIO, separator: str) -> None:
        self._text, self._separator = text, separator
        self.line = 0

    def rows(self, block: str | None = None) -> Iterator[Row]:
        """Yield the next rows of the file, or just those that begin in `block`."""
        lines = io.StringIO(block, newline="").readlines()
        start, last = self.line, self.line + len(lines)
        reader = csv.reader(
            chain(lines, iter(self._text.readline, "")),
            delimiter=self._separator,
            skipinitialspace=True,
            strict=True,
        )
        for row in reader:
            self.line = start + reader.line_num
            yield row
            if block and self.line >= last:
                return

    def stretches(self, header: Row) -> Iterator[Iterable[Row] | pl.DataFrame]:
        """Yield the rest of the file block by block, as a frame where the block is regular."""
        # Polars has a cost per column and block, so a wide table gets longer blocks.
        size = BLOCK_CHARACTERS * min(8, 1 + len(header) // 1_000)
        while block := self._text.read(size) + self._text.readline():
            frame = _read_regular(block, self._separator, header)
            if frame is None:
                yield self.rows(block)
            else:
                self.line += block.count("\n") if '"' in block else len(frame)
                yield frame


def _read_regular(block: str, separator: str, header: Row) -> pl.DataFrame | None:
    """Return the block's cells if it has only full rows of data, quoted by the book."""
    if separator not in ",;\t|":
        return None
    cell = rf'(?:[^"{separator}\r\n ][^"{separator}\r\n]*|"(?:[^"\r]|"")*")?'
    if not pl.Series([block]).str.contains(rf"^(?:{cell}(?:[{separator}]|\r?\n))*{cell}$").item():
        return None
    # A header of our own fixes the width, and keeps Polars from looking for a compressed file.
    names = separator.join(map(str, range(len(header))))
    try:
        frame = pl.read_csv(
            f"{names}\n{block}".encode(), separator=separator, infer_schema=False, null_values=""
        )
    except pl.exceptions.PolarsError:
        return None
    first = frame.to_series().fill_null("")
    if (first == header[0]).any() or _has_short_row(frame, block, separator):
        return None
    is_blank = pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == "")
    if (first == "").any() and frame.filter(first == "").select(is_blank.any()).item():
        return None
    longest = frame.select(pl.max_horizontal(pl.all().str.len_bytes().max())).item()
    return frame if (longest or 0) <= MAX_CELL_CHARACTERS else None


def _has_short_row(frame: pl.DataFrame, block: str, separator: str) -> bool:
    """Polars pads a short row in silence, so count the separators that were not inside a cell."""
    if not frame.to_series(-1).has_nulls():
        return False
    inside = pl.sum_horizontal(pl.all().str.count_matches(separator, literal=True).sum())
    n_between = block.count(separator) - (frame.select(inside).item() if '"' in block else 0)
    return n_between != len(frame) * (frame.width - 1)
