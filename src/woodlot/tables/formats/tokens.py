"""Cutting delimited text into cells.

Python's `csv` module defines what a file means: it takes `12" bunk` and shows each row's length.
Polars is several times faster but does neither, so it is given only the blocks that are proven to
be so regular that the two cannot differ.
"""

import csv
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import polars as pl

from woodlot.tables.formats.regular import Proof, prove, read_proven
from woodlot.tables.layout.header_footer import Row

BLOCK_BYTES = 2 << 20
# Up to this size the `csv` module has finished before Polars has started.
SMALL_BLOCK_BYTES = 8 << 10


class TextGrid:
    """The rows of an open UTF-8 file. `line` is the last line of the last row that was read.

    `is_streamed` says that the rows are not to be all in memory at once.
    """

    def __init__(self, file: IO[bytes], separator: str, is_streamed: bool) -> None:
        self._file, self._separator, self._is_streamed = file, separator, is_streamed
        self._start = self._position = file.tell()
        self.line = 0

    def rewind(self, line: int) -> None:
        """Go on from the end of this line."""
        self._position, self.line = self._start, line
        for _ in zip(range(line), self._lines(), strict=False):
            pass

    def rows(self, block: bytes = b"") -> Iterator[Row]:
        """Yield the next rows of the file, or just those that begin in its next `block`."""
        lines = block.splitlines(keepends=True)
        self._position += len(block)
        start, last = self.line, self.line + len(lines)
        reader = csv.reader(
            map(bytes.decode, chain(lines, self._lines())),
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
        """Yield the rest of the file block by block, as a frame where the block is regular.

        Blocks shrink around an irregular line, so that few others are read slowly along with it.
        """
        # Polars has a cost per column and block, so a wide table gets longer blocks.
        size = largest = BLOCK_BYTES * min(4, 1 + len(header) // 1_000)
        smallest = SMALL_BLOCK_BYTES * (8 + len(header) // 4)
        if not self._is_streamed and (frame := self._read_in_place(header)) is not None:
            yield frame
        while block := self._peek(size):
            if (frame := self._read_block(block, header)) is not None:
                size = min(2 * size, largest)
                yield frame
            elif min(size, len(block)) > smallest:
                size = min(size, len(block)) // 2
            else:
                yield self.rows(block)

    def _read_block(self, block: bytes, header: Row) -> pl.DataFrame | None:
        is_small = len(block) <= SMALL_BLOCK_BYTES
        if is_small or (proof := prove(block, self._separator, len(header))) is None:
            return None
        return self._read(b"\n" + (proof.unpadded or block[: proof.n_bytes]), [proof], header)

    def _read_in_place(self, header: Row) -> pl.DataFrame | None:
        """Read up to the first irregular block in one go, straight from the file."""
        start, proofs = self._position, []
        self._file.seek(max(start - 1, 0))
        if self._file.read(1) != b"\n" or self._file.seek(0, os.SEEK_END) < BLOCK_BYTES:
            return None
        while block := self._peek(BLOCK_BYTES // 4):
            proof = prove(block, self._separator, len(header))
            if proof is None or proof.unpadded:
                break
            proofs.append(proof)
            self._position += proof.n_bytes
        self._position = start
        self._file.seek(start - 1)
        return self._read(self._file, proofs, header) if proofs else None

    def _read(
        self, text: bytes | IO[bytes], proofs: list[Proof], header: Row
    ) -> pl.DataFrame | None:
        """Return the proven rows and move past them, if all are data."""
        frame = read_proven(text, proofs, self._separator, len(header))
        if frame is None or _has_row_without_data(frame, header):
            return None
        self._position += sum(proof.n_bytes for proof in proofs)
        self.line += sum(proof.n_lines for proof in proofs)
        return frame

    def _lines(self) -> Iterator[bytes]:
        while block := self._peek(SMALL_BLOCK_BYTES):
            for line in block.splitlines(keepends=True):
                self._position += len(line)
                yield line

    def _peek(self, size: int) -> bytes:
        """Return the next whole lines: about `size` bytes of them, and at least one."""
        self._file.seek(self._position)
        block = self._file.read(size)
        if len(block) < size:
            # Empty lines at the end come by themselves, so that the rest may be regular.
            has_gap = block.endswith((b"\n\n", b"\n\r\n")) and (text := block.rstrip(b"\r\n"))
            return block[: block.index(b"\n", len(text)) + 1] if has_gap else block
        # A carriage return at the very end may be half of a line's end.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if not end:
            return self._peek(2 * size)
        return block[:end]


def _has_row_without_data(frame: pl.DataFrame, header: Row) -> bool:
    """Return whether a row is empty or repeats the header."""
    may_repeat = may_be_empty = True
    # One column usually shows that there is neither.
    for column, name in zip(frame.iter_columns(), header, strict=True):
        may_repeat = may_repeat and (column == name if name else column.is_null()).any()
        may_be_empty = may_be_empty and _may_have_empty_cell(column)
        if not (may_repeat or may_be_empty):
            return False
    is_empty = pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == "")
    return may_repeat or frame.select(is_empty.any()).item()


def _may_have_empty_cell(column: pl.Series) -> bool:
    return column.has_nulls() or (column < "!").any() or (column > "~").any()
