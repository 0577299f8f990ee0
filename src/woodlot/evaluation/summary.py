"""What a table lacks, and how often each level occurs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import counted
from woodlot.results import Result
from woodlot.tables import nameless, require_column, to_frame, to_series
from woodlot.tables.numbering import number_rows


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
    is_complete = np.ones(frame.height, dtype=bool)
    missing, blank, distinct = {}, {}, {}
    for name, cells in zip(frame.columns, frame.get_columns(), strict=True):
        column = to_series(nameless(cells))
        blanks = is_blank(column)
        is_complete &= column.is_not_null().to_numpy() & ~blanks
        missing[name], blank[name] = column.null_count(), int(blanks.sum())
        distinct[name] = column.drop_nulls().n_unique()
    return TableSummary(frame.height, int(is_complete.sum()), missing, blank, distinct)


def level_counts(table: Any, column: str) -> dict[Any, int]:
    """Count the rows of each level, the commonest first. Missing values count under None."""
    cells = require_column(to_frame(table), column)
    levels, codes = number_rows(to_series(nameless(cells)))
    counts, order = np.bincount(codes), levels.arg_sort().to_numpy()
    order = order[np.argsort(-counts[order], kind="stable")]
    return dict(zip(levels[order].to_list(), counts[order].tolist(), strict=True))


def is_blank(column: pl.Series) -> NDArray[np.bool_]:
    """Mark the cells that hold text of spaces or of nothing. A missing cell is not blank."""
    if column.dtype != pl.String:
        return np.zeros(len(column), dtype=bool)
    return (nameless(column).str.strip_chars() == "").fill_null(False).to_numpy()
