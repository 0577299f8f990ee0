"""Giving training rows their cross-fitted values again, when they come back in a file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.tables.keys import row_digests


@dataclass(frozen=True)
class TrainingRows:
    """The digests of the rows that features learned from, in order, and those rows' values."""

    digests: NDArray[np.uint64]
    values: pl.DataFrame

    @classmethod
    def of(cls, raw: pl.DataFrame, values: pl.DataFrame) -> Self:
        """Remember `values` for the rows of `raw`."""
        digests = row_digests(raw)
        order = np.argsort(digests, kind="stable")
        return cls(digests[order], values[order])


class Restorer:
    """Finds training rows in a stream of batches. Equal rows are matched in their order."""

    def __init__(self, rows: TrainingRows) -> None:
        self.rows = rows
        self.n_used = np.zeros(len(rows.digests) + 1, dtype=np.intp)

    def restore(
        self, raw: pl.DataFrame, table: pl.DataFrame, may_be_known: NDArray[np.bool_]
    ) -> pl.DataFrame:
        """Return `table` with the remembered values in the rows that are training rows."""
        digests = row_digests(raw)
        first = self.rows.digests.searchsorted(digests)
        n_equal = self.rows.digests.searchsorted(digests, side="right") - first
        rows = np.flatnonzero((n_equal > 0) & may_be_known)
        first, n_equal = first[rows], n_equal[rows]
        earlier = pl.DataFrame({"first": first}).select(pl.int_range(pl.len()).over("first"))
        turn = self.n_used[first] + earlier.to_series().to_numpy()
        np.add.at(self.n_used, first, 1)
        remembered = self.rows.values[first + turn % n_equal]
        return table.with_columns(
            table[column.name].clone().scatter(rows, column) for column in remembered
        )
