"""What a table lacks, and how often each level occurs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import counted
from woodlot.evaluation.result import Result
from woodlot.tables import nameless, require_column, to_frame, to_series

_BLANK = r"^\s*$"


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
        column = nameless(frame[name])
        if column.dtype.is_float() and column.is_nan().any():
            column = column.fill_nan(None)
        values, n_blank = column.unique().drop_nulls(), 0
        if column.has_nulls():
            complete &= column.is_not_null().to_numpy()
        if column.dtype == pl.String and len(blanks := values.filter(values.str.contains(_BLANK))):
            is_blank = column.is_in(blanks.implode()).fill_null(False).to_numpy()
            complete &= ~is_blank
            n_blank = int(is_blank.sum())
        missing[name], blank[name], distinct[name] = column.null_count(), n_blank, len(values)
    return TableSummary(frame.height, int(complete.sum()), missing, blank, distinct)


def level_counts(table: Any, column: str) -> dict[Any, int]:
    """Count the rows of each level, the commonest first. Missing values count under None."""
    counts = to_series(require_column(to_frame(table), column).alias("level")).value_counts()
    return dict(counts.sort("count", "level", descending=[True, False]).iter_rows())
