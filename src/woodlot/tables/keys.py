"""Matching the rows of one table to those of another by their key columns."""

import zlib
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.tables import frame_of, require_column
from woodlot.tables.numbering import Codes, hashes_of, number_rows
from woodlot.tables.objects import without_nan


class KeyIndex:
    """A hash table from distinct keys to their positions."""

    def __init__(self, keys: pl.Series | pl.DataFrame) -> None:
        self._keys, hashes = keys, hashes_of(keys)
        self._order = np.append(np.argsort(hashes), -1)
        self._hashes = np.append(hashes[self._order[:-1]], ~np.uint64(0))
        # Hashes are spread evenly, so their leading bits lead a row to its key or just before it.
        self._shift = np.uint64(63 - len(self._hashes).bit_length())
        sizes = np.bincount((self._hashes >> self._shift).view(np.int64))
        self._bucket_starts = sizes.cumsum() - sizes

    def __reduce__(self) -> tuple[type, tuple[pl.Series | pl.DataFrame]]:
        # Whoever unpickles it may have another Polars, with other hashes.
        return KeyIndex, (self._keys,)

    def find(self, keys: pl.Series | pl.DataFrame) -> Codes:
        """Return each row's position among the distinct keys, or -1."""
        hashes = hashes_of(keys)
        place = self._search(hashes)
        found = self._order.take(place)
        found[self._hashes.take(place) != hashes] = -1
        return found

    def _search(self, hashes: NDArray[np.uint64]) -> Codes:
        place = self._bucket_starts.take((hashes >> self._shift).view(np.int64))
        further = np.flatnonzero(self._hashes.take(place) < hashes)
        while len(further):
            place[further] += 1
            further = further[self._hashes[place[further]] < hashes[further]]
        return place


def key_frame(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Return the key columns in types that do not depend on how a file spelled them."""
    columns = (_comparable(require_column(table, name)) for name in names)
    return frame_of([column.alias(str(place)) for place, column in enumerate(columns)])


def number_keys(keys: pl.DataFrame) -> tuple[pl.DataFrame, Codes]:
    """Return each key once, in order of first appearance, and each row's position among them.

    A row that lacks its first key column gets -1. In the others, missing is a value.
    """
    distinct, codes = number_rows(keys)
    if not distinct["0"].has_nulls():
        return distinct, codes
    is_key = distinct["0"].is_not_null().to_numpy()
    return distinct[np.flatnonzero(is_key)], np.where(is_key, is_key.cumsum() - 1, -1).take(codes)


def row_digests(table: pl.DataFrame) -> NDArray[np.uint64]:
    """Hash each row. Unlike Polars' hashes, these are the same in every release and process."""
    digests = np.zeros(table.height, dtype=np.uint64)
    for column in map(_comparable, table):
        if column.dtype == pl.String:
            distinct, codes = number_rows(column.cast(pl.Binary))
            sums = [
                0 if raw is None else zlib.crc32(raw) << 32 | zlib.adler32(raw) for raw in distinct
            ]
            bits = np.array(sums, dtype=np.uint64)[codes]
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
        return without_nan(column.cast(pl.Float64))
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        return column.dt.epoch("us")
    return column.cast(pl.String)
