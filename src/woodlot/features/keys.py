"""Numbering rows by the values of their key columns."""

import zlib
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.tables import require_column

Codes = NDArray[np.intp]


class KeyIndex:
    """Finds rows among distinct keys in logarithmic time, so that one row is quick to look up.

    A row that lacks its first key column has no key. In the others, missing is a value.
    """

    def __init__(self, keys: pl.DataFrame) -> None:
        hashes = _hashes(keys)
        self._order = np.append(np.argsort(hashes), -1)
        self._hashes = np.append(hashes[self._order[:-1]], np.uint64(0))

    def find(self, keys: pl.DataFrame) -> Codes:
        """Return each row's position among the distinct keys, or -1."""
        hashes = _hashes(keys)
        place = self._search(hashes)
        return np.where(self._hashes[place] == hashes, self._order[place], -1)

    def _search(self, hashes: NDArray[np.uint64]) -> Codes:
        search = self._hashes[:-1].searchsorted
        n_bits = len(self._hashes).bit_length() + 4
        if len(hashes) <= 1 << n_bits:
            return search(hashes)
        # Hashes are spread evenly, so their leading bits lead most rows straight to their key.
        shift = np.uint64(64 - n_bits)
        firsts = search(np.arange(1 << n_bits, dtype=np.uint64) << shift)
        place = firsts[(hashes >> shift).view(np.int64)]
        further = np.flatnonzero(self._hashes[place] < hashes)
        place[further] = search(hashes[further])
        return place


def key_frame(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Return the key columns in types that do not depend on how a file spelled them."""
    return pl.DataFrame(
        {str(place): _comparable(require_column(table, name)) for place, name in enumerate(names)}
    )


def distinct_keys(keys: pl.DataFrame) -> pl.DataFrame:
    """Return each key once, in order of first appearance."""
    distinct = keys.unique(maintain_order=True)
    return distinct.filter(distinct["0"].is_not_null()) if keys["0"].has_nulls() else distinct


def level_codes(column: pl.Series) -> Codes:
    """Number the distinct values from 0, in order, with -1 for missing."""
    return (column.alias("").rank("dense").cast(pl.Int64).fill_null(0) - 1).to_numpy(writable=True)


def row_digests(table: pl.DataFrame) -> NDArray[np.uint64]:
    """Hash each row. Unlike Polars' hashes, these are the same in every release and process."""
    digests = np.zeros(table.height, dtype=np.uint64)
    for column in map(_comparable, table):
        if column.dtype == pl.String:
            distinct = column.drop_nulls().unique()
            sums = [zlib.crc32(raw) << 32 | zlib.adler32(raw) for raw in distinct.cast(pl.Binary)]
            places = KeyIndex(distinct.to_frame()).find(column.to_frame())
            bits = np.array([*sums, 0], dtype=np.uint64)[places]
        else:
            bits = (column.cast(pl.Float64).fill_null(-np.inf).to_numpy() + 0.0).view(np.uint64)
        digests = (digests ^ bits) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        digests ^= digests >> np.uint64(32)
    return digests


def _comparable(column: pl.Series) -> pl.Series:
    column = column.alias("")
    if column.dtype == pl.String:
        return column
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        return column.dt.epoch("us")
    return column.cast(pl.String)


def _hashes(keys: pl.DataFrame) -> NDArray[np.uint64]:
    return keys.hash_rows().to_numpy()
