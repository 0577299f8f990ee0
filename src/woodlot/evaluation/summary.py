"""What a table lacks, and how often each level occurs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import counted
from woodlot.evaluation.result import Result
from woodlot.tables import require_column, to_frame, to_series


@dataclass(frozen=True, repr=False, eq=False)
class TableSummary(Result):
    """Counts by column. A blank cell is text of spaces or of nothing; a complete row has neither
    a missing nor a blank cell."""

    n_rows: int
    n_complete: int
    missing: dict[str, int]
    blank: dict[str, int]
    distinct: dict[str, int]

    @property
    def table(self) -> pl.DataFrame:
        counts = {"missing": self.missing, "blank": self.blank, "distinct": self.distinct}
        columns = {name: list(by_column.values()) for name, by_column in counts.items()}
        return pl.DataFrame({"column": list(self.missing), **columns})

    def describe(self) -> list[str]:
        size = f"{counted(self.n_rows, 'row')} and {counted(len(self.missing), 'column')}"
        return [f"A table of {size}", f"Complete: {counted(self.n_complete, 'row')}."]


def summarize(table: Any) -> TableSummary:
    """Count each column's missing, blank and distinct values, and the complete rows."""
    frame = to_frame(table)
    complete = np.ones(frame.height, dtype=bool)
    missing, blank, distinct = {}, {}, {}
    for name in frame.columns:
        column = to_series(frame[name].alias(""))
        is_blank = np.zeros(frame.height, dtype=bool)
        if column.dtype == pl.String:
            is_blank = column.str.strip_chars().eq_missing("").to_numpy()
        complete &= column.is_not_null().to_numpy() & ~is_blank
        missing[name], blank[name] = column.null_count(), int(is_blank.sum())
        distinct[name] = column.n_unique() - column.has_nulls()
    return TableSummary(frame.height, int(complete.sum()), missing, blank, distinct)


def level_counts(table: Any, column: str) -> dict[Any, int]:
    """Count the rows of each level, the commonest first. Missing values count under None."""
    counts = to_series(require_column(to_frame(table), column).alias("level")).value_counts()
    return dict(counts.sort("count", "level", descending=[True, False]).iter_rows())
