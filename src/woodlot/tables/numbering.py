"""Factorizing: numbering rows by their distinct values, so that work on a value is done once.

Rows are told apart by their 64-bit hashes. Missing is a value, and 0 and -0 are the same one.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.tables.names import nameless

Codes = NDArray[np.intp]
Rows = TypeVar("Rows", pl.Series, pl.DataFrame)

_SAMPLED = 32
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def hashes_of(rows: pl.Series | pl.DataFrame) -> NDArray[np.uint64]:
    """Hash each row. The hashes hold for this release of Polars only, so they are never stored."""
    if isinstance(rows, pl.DataFrame):
        if rows.width > 1:
            return rows.hash_rows().to_numpy()
        rows = rows.to_series()  # A series is hashed without waking the thread pool.
    if isinstance(rows.dtype, pl.Object):
        raise WoodlotError("A column holds Python objects. Turn them into text or numbers.")
    return nameless(rows).hash().to_numpy()


def number_rows(rows: Rows) -> tuple[Rows, Codes]:
    """Return the distinct rows in order of appearance, and each row's position among them."""
    return _numbered(rows, hashes_of(rows))


def number_sorted(column: pl.Series) -> tuple[pl.Series, Codes]:
    """Return the distinct values in sorted order, and each row's position, or -1 if missing."""
    distinct, codes = number_rows(nameless(column))
    order, n_missing = distinct.arg_sort(), distinct.null_count()
    ranks = np.empty(len(order), dtype=np.intp)
    ranks[order.to_numpy()] = np.arange(len(order)) - n_missing
    return distinct[order].slice(n_missing), ranks.take(codes)


def level_codes(column: pl.Series) -> Codes:
    """Number the distinct values from 0, in order, with -1 for missing."""
    return number_sorted(column)[1]


def stable_order(codes: Codes) -> Codes:
    """Order codes of -1 or more. NumPy uses a radix sort for narrow integers."""
    narrow = np.min_scalar_type(codes.max(initial=0) + 1)
    return np.argsort((codes + 1).astype(narrow), kind="stable")


def number_groups(column: pl.Series) -> Codes:
    """Number the distinct values from 0, in order; each missing value gets a number of its own."""
    distinct, codes = number_sorted(column)
    is_missing = codes < 0
    codes[is_missing] = len(distinct) + np.arange(np.count_nonzero(is_missing))
    return codes


def count_distinct(column: pl.Series) -> int:
    """Count the distinct values that are not missing."""
    return _n_distinct(hashes_of(column)) - column.has_nulls()


def per_distinct(rows: Rows, work: Callable[[Rows], pl.Series]) -> pl.Series:
    """Return `work(rows)`, where a row's result depends on that row alone."""
    hashes = hashes_of(rows)
    # The lowest hashes are a fair sample of the distinct values, in whatever order the rows are.
    if _n_distinct(hashes[hashes < 2**64 // _SAMPLED]) * _SAMPLED > len(rows) / 2:
        return work(rows)
    distinct, codes = _numbered(rows, hashes)
    return work(distinct)[codes]


def _n_distinct(hashes: NDArray[np.uint64]) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(hashes))


def _numbered(rows: Rows, hashes: NDArray[np.uint64]) -> tuple[Rows, Codes]:
    positions = np.arange(len(rows))
    first_alike = _first_alike(hashes, positions)
    firsts = np.flatnonzero(first_alike == positions)
    positions[firsts] = np.arange(len(firsts))
    return rows[firsts], positions.take(first_alike, out=first_alike, mode="clip")


def _first_alike(hashes: NDArray[np.uint64], positions: Codes) -> Codes:
    """For each hash, the position where it first occurs."""
    n_bits = max(len(hashes).bit_length() + 1, 14)
    slots = (hashes >> np.uint64(64 - n_bits)).view(np.int64)
    owners = np.empty(1 << n_bits, dtype=np.intp)
    # Of the rows that claim a slot, the last to write keeps it.
    owners[slots[::-1]] = positions[::-1]
    # Memory is reused, as touching a fresh page costs more than the work. "clip" spares a buffer.
    first = owners.take(slots, out=slots, mode="clip")
    found = hashes.take(first, out=owners[: len(first)].view(np.uint64), mode="clip")
    others = np.flatnonzero(found != hashes)
    if len(others):
        again = _first_alike(hashes[others] * _SCRAMBLE, positions[: len(others)])
        first[others] = others[again]
    return first
