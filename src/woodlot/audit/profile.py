"""A summary of each column, for `woodlot inspect` and the report."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from woodlot.audit.strength import association, is_free_text
from woodlot.data.tabulation import commonest_first, sample_rows
from woodlot.data.target import Target
from woodlot.display import format_label
from woodlot.evaluation.summary import is_blank
from woodlot.tables import nameless
from woodlot.tables.schema.codes import is_category
from woodlot.tables.schema.kinds import MAX_LEVELS as MAX_CATEGORY_LEVELS

QUANTILES = (0.0, 0.25, 0.5, 0.75, 1.0)
MAX_LEVELS = 20
N_BARS = 20
SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class ColumnProfile:
    """One column at a glance.

    `n_blank` counts the cells with nothing in them; `n_missing` also those that say NA or the
    like. `levels` are the commonest values with their counts, for all but many-valued numbers and
    dates. `quantiles` are the minimum, the quartiles and the maximum. `bars` are the relative
    heights of a small histogram. `association` runs from 0 (none) to 1 (the column gives the
    target): the root of the variance explained, corrected for the number of levels. Text
    whose values hardly repeat has none.
    """

    name: str
    kind: str
    n_rows: int
    n_missing: int
    n_blank: int
    n_distinct: int
    levels: list[tuple[Any, int]] = field(default_factory=list)
    quantiles: list[Any] = field(default_factory=list)
    bars: list[float] = field(default_factory=list)
    association: float | None = None

    @property
    def summary(self) -> str:
        """The values in one line: the commonest levels with their counts, or the quantiles."""
        if self.quantiles and self.n_distinct > 4:
            low, first, median, third, high = map(format_label, self.quantiles)
            return f"{low} to {high}, median {median}, quartiles {first} and {third}"
        shown = [f"{format_label(level)} ({count:,})" for level, count in self.levels[:4]]
        if self.n_distinct > len(shown):
            shown.append(f"{self.n_distinct - len(shown):,} more")
        return ", ".join(shown)


def profile(
    cells: pl.DataFrame | None, table: pl.DataFrame, target: Target | None = None
) -> list[ColumnProfile]:
    """Summarise each column of a typed table. `cells` is that table as its file spells it."""
    rows = sample_rows(table.height, SAMPLED_ROWS)
    sample = table[rows]
    target = target and target.take(rows)
    profiles = []
    for column in table:
        name = column.name
        present = nameless(column).drop_nulls()
        n_distinct = present.n_unique()
        is_text = column.dtype == pl.String
        levels = _levels(present) if is_text or n_distinct <= MAX_LEVELS else []
        profiles.append(
            ColumnProfile(
                name=name,
                kind=_kind(present, n_distinct),
                n_rows=table.height,
                n_missing=column.null_count(),
                n_blank=_count_blanks(
                    cells[name] if cells is not None and name in cells else column
                ),
                n_distinct=n_distinct,
                levels=levels,
                quantiles=[] if is_text or n_distinct == 0 else _quantiles(present),
                bars=_bars(nameless(sample[name]).drop_nulls(), levels),
                association=_association(sample[name], target),
            )
        )
    return profiles


def _kind(present: pl.Series, n_distinct: int) -> str:
    if present.dtype.is_numeric() or present.dtype.is_temporal():
        return "number" if present.dtype.is_numeric() else "date"
    repeats = n_distinct <= MAX_CATEGORY_LEVELS and is_category(n_distinct, len(present))
    return "category" if repeats else "text"


def _association(column: pl.Series, target: Target | None) -> float | None:
    if target is None or is_free_text(column):
        return None
    return association(column, target).explained ** 0.5


def _count_blanks(cells: pl.Series) -> int:
    return cells.null_count() + int(is_blank(cells).sum())


def _levels(present: pl.Series) -> list[tuple[Any, int]]:
    return commonest_first(present).head(MAX_LEVELS).rows()


def _quantiles(present: pl.Series) -> list[Any]:
    if present.dtype != pl.Datetime:
        return [present.quantile(share, interpolation="linear") for share in QUANTILES]
    return present.sort()[[round(share * (len(present) - 1)) for share in QUANTILES]].to_list()


def _bars(present: pl.Series, levels: list[tuple[Any, int]]) -> list[float]:
    if present.is_empty():
        return []
    if levels:
        ordered = levels if present.dtype == pl.String else sorted(levels)
        counts = np.array([count for _, count in ordered])
    else:
        numbers = present.to_physical().to_numpy().astype(np.float64)
        # NumPy refuses a range that is tiny beside its offset.
        counts = np.histogram(numbers - numbers.min(), N_BARS)[0]
    return (counts / counts.max()).tolist()
