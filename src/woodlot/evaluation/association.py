"""How columns go together: correlations between numbers, chi-square between categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.errors import WoodlotError, counted, suggestion
from woodlot.evaluation.counts import count_table, cross_counts, expected_counts, pearson_test
from woodlot.results import Result
from woodlot.tables import require_column, to_frame, to_series
from woodlot.tables.numbering import number_sorted

MAX_CELLS = 1_000_000
_SMALL_EXPECTED_COUNT = 5


@dataclass(frozen=True, repr=False, eq=False)
class Correlations(Result):
    """A correlation for each pair of `names`, NaN where one is constant. Index it by two names."""

    names: list[str]
    matrix: Floats
    method: str
    n_rows: int

    def __getitem__(self, pair: tuple[str, str]) -> float:
        for name in pair:
            if name not in self.names:
                raise WoodlotError(f"{name!r} was not correlated.{suggestion(name, self.names)}")
        return float(self.matrix[self.names.index(pair[0]), self.names.index(pair[1])])

    @property
    def table(self) -> pl.DataFrame:
        """A row per pair, the strongest first."""
        first, second = np.triu_indices(len(self.names), 1)
        names = pl.Series(self.names)
        values = pl.Series(self.matrix[first, second], nan_to_null=True)
        pairs = pl.DataFrame({"column": names[first], "with": names[second], self.method: values})
        return pairs.sort(values.abs(), descending=True, nulls_last=True, maintain_order=True)

    def describe(self) -> list[str]:
        return [f"{self.method.title()} correlations on {counted(self.n_rows, 'row')}"]


@dataclass(frozen=True, repr=False, eq=False)
class ChiSquare(Result):
    """Pearson's test that two categories are independent, with no continuity correction."""

    row_name: str
    column_name: str
    row_levels: list[Any]
    column_levels: list[Any]
    counts: NDArray[np.int64]
    n_missing: int = 0

    @property
    def expected(self) -> Floats:
        """The counts that independence would give."""
        return expected_counts(self.counts)

    @property
    def statistic(self) -> float:
        """The sum over cells of (count - expected)² / expected."""
        return pearson_test(self.counts)[0]

    @property
    def df(self) -> int:
        """The degrees of freedom."""
        return (len(self.row_levels) - 1) * (len(self.column_levels) - 1)

    @property
    def p_value(self) -> float:
        """The chance of so large a statistic if the two are independent."""
        return pearson_test(self.counts)[1]

    @property
    def cramers_v(self) -> float:
        """The strength of the association, from 0 to 1."""
        return float(np.sqrt(self.statistic / self.counts.sum() / (min(self.counts.shape) - 1)))

    @property
    def table(self) -> pl.DataFrame:
        corner = f"{self.row_name} \\ {self.column_name}"
        return count_table(corner, self.row_levels, self.column_levels, self.counts.tolist())

    def describe(self) -> list[str]:
        lines = [
            f"Chi-square test of {self.row_name} against {self.column_name}",
            f"Statistic {self.statistic:.4f}, df {self.df}, p {self.p_value:.4g}, "
            f"Cramér's V {self.cramers_v:.3f}.",
        ]
        if self.n_missing:
            lines.append(f"Left out for a missing value: {counted(self.n_missing, 'row')}.")
        if n_small := int((self.expected < _SMALL_EXPECTED_COUNT).sum()):
            lines.append(
                f"The expected count is under {_SMALL_EXPECTED_COUNT} in "
                f"{counted(n_small, 'cell')} of {self.counts.size:,}, so p is approximate."
            )
        return lines


def chi_square(table: Any, column: str, against: str) -> ChiSquare:
    """Test whether two columns of a table are independent, on the rows that have both."""
    frame = to_frame(table)
    first, second = (to_series(require_column(frame, name).alias("")) for name in (column, against))
    has_both = first.is_not_null() & second.is_not_null()
    row_levels, down = number_sorted(first.filter(has_both))
    column_levels, across = number_sorted(second.filter(has_both))
    shape = (len(row_levels), len(column_levels))
    if min(shape) < 2 or shape[0] * shape[1] > MAX_CELLS:
        raise WoodlotError(
            f"{column!r} has {counted(shape[0], 'level')} and {against!r} has {shape[1]:,}. The "
            f"test needs two or more of each, and at most {MAX_CELLS:,} pairs: bin a number first."
        )
    counts = cross_counts(down, across, shape)
    n_missing = frame.height - int(counts.sum())
    return ChiSquare(
        column, against, row_levels.to_list(), column_levels.to_list(), counts, n_missing
    )


def correlations(
    table: Any,
    columns: Sequence[str] | None = None,
    *,
    method: str = "pearson",
    complete_rows: bool = False,
) -> Correlations:
    """Correlate `columns`, by default all the numeric ones, by "pearson" or "spearman".

    Each pair uses the rows that have both, or with `complete_rows` the rows that have them all.
    """
    if method not in ("pearson", "spearman"):
        raise WoodlotError(f"method cannot be {method!r}. Choose from: pearson, spearman.")
    frame = to_frame(table)
    chosen = [require_column(frame, name) for name in columns or frame.columns]
    numbers = [one for one in chosen if one.dtype.is_numeric() or one.dtype == pl.Boolean]
    names = [one.name for one in numbers]
    if not numbers or (columns and len(numbers) < len(chosen)):
        others = ", ".join(repr(one.name) for one in chosen if one.name not in names)
        raise WoodlotError(f"These columns do not hold numbers: {others}. See chi_square instead.")
    values = np.array([one.to_numpy() for one in numbers], dtype=np.float64)
    if complete_rows:
        values = values.compress(np.isfinite(values).all(axis=0), axis=1)
    matrix = _pearson(values) if method == "pearson" else _spearman(values)
    return Correlations(names, matrix, method, values.shape[1])


def _pearson(values: Floats) -> Floats:
    """Correlate the rows of `values`, each pair where both are finite."""
    present = np.isfinite(values)
    mask, values = present.astype(np.float64), np.where(present, values, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Centre first: squared sums drown the signal when the values are far from zero.
        values = np.where(present, values - (values.sum(axis=1) / mask.sum(axis=1))[:, None], 0.0)
        counts, sums, squares = mask @ mask.T, values @ mask.T, values**2 @ mask.T
        spread = squares - sums**2 / counts
        scale = np.sqrt(np.where(spread > 1e-12 * squares, spread, np.nan))
        return ((values @ values.T - sums * sums.T / counts) / scale / scale.T).clip(-1, 1)


def _spearman(values: Floats) -> Floats:
    """Rank once for each pair of missing-value patterns, not for each pair of columns."""
    present = np.isfinite(values)
    codes = np.array([np.unique(row, return_inverse=True)[1] for row in values])
    patterns: dict[bytes, list[int]] = {}
    for position, row in enumerate(present):
        patterns.setdefault(row.tobytes(), []).append(position)
    matrix = np.empty((len(values), len(values)))
    for first, second in combinations_with_replacement(patterns.values(), 2):
        members = first if first is second else first + second
        shared = codes[members].compress(present[first[0]] & present[second[0]], axis=1)
        block = _pearson(_midranks(shared))[: len(first), -len(second) :]
        matrix[np.ix_(first, second)], matrix[np.ix_(second, first)] = block, block.T
    return matrix


def _midranks(codes: NDArray[np.intp]) -> Floats:
    """Return each row's ranks, ties averaged, up to a shift that correlation ignores."""
    slots = codes + np.arange(len(codes))[:, None] * (codes.max(initial=0) + 1)
    counts = np.bincount(slots.ravel())
    return (counts.cumsum() - counts / 2)[slots]
