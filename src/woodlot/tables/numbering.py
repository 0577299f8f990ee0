"""Numbering rows by their distinct values, so that work on a value is done once.

Polars hashes a text ten times faster than it finds the distinct ones, so the rows are told apart
by their 64-bit hashes. Missing is a value, and 0 and -0 are the same one.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.tables.names import nameless

Codes = NDArray[np.intp]
Rows = TypeVar("Rows", pl.Series, pl.DataFrame)

# From this many rows on, finding the distinct values costs less than it saves.
MANY_ROWS = 2_000
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def hashes_of(rows: pl.Series | pl.DataFrame) -> NDArray[np.uint64]:
    """Hash each row. The hashes hold for this release of Polars only, so they are never stored."""
    if isinstance(rows, pl.DataFrame):
        if rows.width > 1:
            return rows.hash_rows().to_numpy()
        rows = rows.to_series()  # A series is hashed without waking the thread pool.
    return nameless(rows).hash().to_numpy()


def number_rows(rows: Rows) -> tuple[Rows, Codes]:
    """Return the distinct rows in order of appearance, and each row's position among them."""
    positions = np.arange(len(rows))
    first_alike = _first_alike(hashes_of(rows), positions)
    firsts = np.flatnonzero(first_alike == positions)
    positions[firsts] = np.arange(len(firsts))
    return rows[firsts], positions.take(first_alike, out=first_alike, mode="clip")


def number_sorted(column: pl.Series) -> tuple[pl.Series, Codes]:
    """Return the distinct values in sorted order, and each row's position, or -1 if missing."""
    distinct, codes = number_rows(nameless(column))
    order, n_missing = distinct.arg_sort(), distinct.null_count()
    ranks = np.empty(len(order), dtype=np.intp)
    ranks[order.to_numpy()] = np.arange(len(order)) - n_missing
    return distinct[order].slice(n_missing), ranks.take(codes)


def count_distinct(column: pl.Series) -> int:
    """Count the distinct values that are not missing."""
    hashes = np.sort(hashes_of(column))
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + bool(len(hashes)) - column.has_nulls()


def per_distinct(rows: Rows, work: Callable[[Rows], pl.Series]) -> pl.Series:
    """Return `work(rows)`, where a row's result depends on that row alone."""
    if len(rows) < MANY_ROWS:
        return work(rows)
    distinct, codes = number_rows(rows)
    return work(distinct)[codes]


def per_number(numbers: pl.Series, work: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Like `per_distinct` for whole numbers, which need no hashing if they lie close together."""
    low, high = numbers.min(), numbers.max()
    if isinstance(low, int) and isinstance(high, int) and high - low < len(numbers) // 16:
        offsets = (numbers - low).cast(pl.get_index_type(), wrap_numerical=True)
        return work(pl.Series(np.arange(high - low + 1) + low))[offsets]
    distinct, codes = number_rows(numbers)
    return work(distinct)[codes]


def _first_alike(hashes: NDArray[np.uint64], positions: Codes) -> Codes:
    """For each hash, the position where it first occurs."""
    n_bits = max(len(hashes).bit_length(), 14)
    slots = (hashes >> np.uint64(64 - n_bits)).view(np.int64)
    owners = np.empty(1 << n_bits, dtype=np.intp)
    # Of the rows that claim a slot, the last to write keeps it.
    owners[slots[::-1]] = positions[::-1]
    first = owners.take(slots, out=slots, mode="clip")
    others = np.flatnonzero(hashes.take(first) != hashes)
    if len(others):
        again = _first_alike(hashes[others] * _SCRAMBLE, positions[: len(others)])
        first[others] = others[again]
    return first
