"""What a table lacks, and how often each level occurs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import counted
from woodlot.evaluation.result import Result
from woodlot.tables import nameless, require_column, to_frame, to_series
from woodlot.tables.numbering import count_distinct, number_rows

_BLANK = r"^\s*$"
_NO_ROWS = np.empty(0, dtype=np.intp)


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
    for name, cells in zip(frame.columns, frame.get_columns(), strict=True):
        column = to_series(nameless(cells))
        if column.has_nulls():
            complete &= column.is_not_null().to_numpy()
        blanks = _blank_rows(column) if column.dtype == pl.String else _NO_ROWS
        complete[blanks] = False
        missing[name], blank[name] = column.null_count(), len(blanks)
        distinct[name] = count_distinct(column)
    return TableSummary(frame.height, int(complete.sum()), missing, blank, distinct)


def level_counts(table: Any, column: str) -> dict[Any, int]:
    """Count the rows of each level, the commonest first. Missing values count under None."""
    cells = require_column(to_frame(table, only=[column]), column)
    levels, codes = number_rows(to_series(nameless(cells)))
    counts, order = np.bincount(codes), levels.arg_sort().to_numpy()
    order = order[np.argsort(-counts[order], kind="stable")]
    return dict(zip(levels[order].to_list(), counts[order].tolist(), strict=True))


def _blank_rows(texts: pl.Series) -> NDArray[np.intp]:
    # No space sorts between these two, and comparing is five times quicker than matching.
    if not ((texts < "!") | (texts > "\x7f")).any():
        return _NO_ROWS
    return np.flatnonzero(texts.str.contains(_BLANK).fill_null(False).to_numpy())
