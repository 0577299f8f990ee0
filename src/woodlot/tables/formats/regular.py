"""Giving Polars the blocks of delimited text that it is sure to read as the `csv` module would.

The proof looks at every byte, so it works on sets of positions that are kept as bits, 64 to a word.
"""

from codecs import BOM_UTF8
from typing import IO, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.tables.limits import MAX_CELL_CHARACTERS

Bits = NDArray[np.uint64]

_CACHED_BYTES = 1 << 18
_MOST_PADDING = 100


class Proof(NamedTuple):
    """What is known of lines that all have the same number of fields, quoted by the book."""

    n_rows: int
    n_lines: int
    n_bytes: int
    has_quotes: bool
    has_empty_quotes: bool
    unpadded: bytes | None
    """The lines without the spaces that begin their cells, if they have any."""


def prove(block: bytes, separator: str, width: int) -> Proof | None:
    """Return the proof that UTF-8 lines are regular up to their last row's end, or None."""
    if separator not in ",;\t|" or block.lstrip(b" ").startswith(BOM_UTF8):
        return None
    n_bytes, block = len(block), block if block.endswith(b"\n") else block + b"\n"
    marks, unpadded = _Marks(block, separator), None
    row_ends = marks.feeds & marks.cell_ends
    if not (n_rows := _count(row_ends)):
        return None
    if _count(marks.quotes) % 2:
        return prove(block[: _last(row_ends) + 1], separator, width)
    # Polars pads a short row in silence, but refuses the long one that would make up for it.
    if _count(marks.cell_ends) != n_rows * width:
        return None
    if (padding := marks.padding()).any():
        unpadded = _without(block, padding)
        marks = _Marks(unpadded, separator)
    if not marks.are_by_the_book() or marks.may_have_long_cell():
        return None
    n_lines, has_quotes = _count(marks.feeds), b'"' in block
    return Proof(n_rows, n_lines, n_bytes, has_quotes, marks.has_empty_quotes(), unpadded)


def read_proven(
    text: bytes | IO[bytes], proofs: list[Proof], separator: str, width: int
) -> pl.DataFrame | None:
    """Return the cells of the lines that `proofs` cover, or None.

    They follow a line feed in `text`, which keeps Polars from taking it for a compressed file.
    """
    n_rows = sum(proof.n_rows for proof in proofs)
    try:
        frame = pl.read_csv(
            text,
            has_header=False,
            skip_lines=1,
            n_rows=None if isinstance(text, bytes) else n_rows,
            separator=separator,
            quote_char='"' if any(proof.has_quotes for proof in proofs) else None,
            infer_schema=False,
            null_values="" if any(proof.has_empty_quotes for proof in proofs) else None,
        )
    except pl.exceptions.PolarsError:
        return None
    return frame if frame.shape == (n_rows, width) else None


class _Marks:
    """Where the quotes, separators, line ends and spaces of a block are."""

    def __init__(self, block: bytes, separator: str) -> None:
        self.quotes, separators, self.feeds, self.returns, self.spaces = _find(
            block, f'"{separator}\n\r '.encode()
        )
        self.quoted = _from_odd_to_even(self.quotes) if b'"' in block else self.quotes
        outside = ~self.quoted
        self.cell_ends = (separators | self.feeds) & outside
        self.cell_starts = _next(self.cell_ends)
        self.cell_starts[0] |= 1
        self.past_closing = _next(self.quotes & outside)

    def padding(self) -> Bits:
        """Return the spaces that begin a cell, which the `csv` module skips."""
        padding = latest = self.spaces & self.cell_starts
        for _ in range(_MOST_PADDING):
            if not latest.any():
                break
            latest = self.spaces & _next(latest)
            padding = padding | latest
        return padding

    def are_by_the_book(self) -> bool:
        """Return whether quotes enclose whole cells, and carriage returns only end lines."""
        faults = (
            (self.quotes & self.quoted & ~(self.cell_starts | self.past_closing))
            | (self.past_closing & ~(self.cell_ends | self.returns | self.quotes))
            | (_next(self.returns) & ~(self.feeds & self.cell_ends))
            | (self.spaces & self.cell_starts)
        )
        return not faults.any()

    def has_empty_quotes(self) -> bool:
        """Return whether any cell starts with two quotes."""
        return bool((_next(self.quotes & self.cell_starts) & self.quotes).any())

    def may_have_long_cell(self) -> bool:
        """Return whether no cell ends in some stretch of half the length that a cell may have."""
        n_words = MAX_CELL_CHARACTERS // 128
        starts = range(0, len(self.cell_ends) - n_words, n_words)
        return not all(self.cell_ends[start : start + n_words].any() for start in starts)


def _find(block: bytes, signs: bytes) -> Bits:
    """Return the positions of each sign."""
    text = np.frombuffer(block, np.uint8)
    found = np.zeros((len(signs), 8 * (len(text) // 64 + 1)), np.uint8)
    present = [(bits, sign) for bits, sign in zip(found, signs, strict=True) if sign in block]
    for start in range(0, len(text), _CACHED_BYTES):
        piece = text[start : start + _CACHED_BYTES]
        for bits, sign in present:
            packed = np.packbits(piece == sign, bitorder="little")
            bits[start // 8 : start // 8 + len(packed)] = packed
    return found.view("<u8")


def _next(bits: Bits) -> Bits:
    """Return the positions that follow these."""
    moved = bits << np.uint64(1)
    moved[1:] |= bits[:-1] >> 63
    return moved


def _from_odd_to_even(bits: Bits) -> Bits:
    """Return the positions from the first of these to just before the second, and so on."""
    spans = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        spans ^= spans << shift
    spans[1:] ^= -np.bitwise_xor.accumulate(spans[:-1] >> 63)
    return spans


def _count(bits: Bits) -> int:
    return int(np.bitwise_count(bits).sum())


def _last(bits: Bits) -> int:
    word = int(np.flatnonzero(bits)[-1])
    return 64 * word + int(bits[word]).bit_length() - 1


def _without(block: bytes, bits: Bits) -> bytes:
    kept = np.unpackbits((~bits).view(np.uint8), count=len(block), bitorder="little")
    return np.frombuffer(block, np.uint8)[kept.view(bool)].tobytes()
