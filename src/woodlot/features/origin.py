"""A recipe's memory of the data that it was mined on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.tables.keys import row_digests

_N_ROWS = 24
_N_COLUMNS = 6


@dataclass(frozen=True)
class Origin:
    """The size of a table, and digests of a few of its rows over its most varied columns."""

    rows: int
    columns: list[str]
    digests: str

    @classmethod
    def of(cls, table: pl.DataFrame) -> Self:
        """Describe `table`."""
        rng = np.random.default_rng(0)
        sample = table[rng.choice(table.height, min(table.height, 1_000), replace=False)]
        varied = sorted(sample, key=lambda column: -column.n_unique())[:_N_COLUMNS]
        digests = _short_digests(pl.DataFrame(varied).head(_N_ROWS))
        spelled = " ".join(f"{digest:010x}" for digest in digests)
        return cls(table.height, [column.name for column in varied], spelled)

    def may_have_seen_more_of(self, table: pl.DataFrame) -> bool:
        """Tell whether `table` may be a part of the mined data, as a cross-validation fold is.

        Features chosen on the whole would then have seen the rows that are held out.
        """
        if not set(self.columns) <= set(table.columns):
            return True
        present = _short_digests(pl.DataFrame([table[name] for name in self.columns]))
        found = np.isin(np.array(self.numbers(), dtype=np.uint64), present)
        return bool(found.any() and (table.height < self.rows or not found.all()))

    def numbers(self) -> list[int]:
        """Return the digests as numbers."""
        return [int(digest[:10], 16) for digest in self.digests.split()]


def _short_digests(table: pl.DataFrame) -> NDArray[np.uint64]:
    return row_digests(table) >> np.uint64(24)
