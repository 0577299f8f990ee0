"""A matrix as the byte codes that boosting reads."""

from dataclasses import dataclass

import numpy as np

from woodlot.trees.binning import Binned, bin_matrix
from woodlot.trees.boosting.state import COLUMN
from woodlot.trees.jit import Array
from woodlot.trees.routing import N_CODES, ROUTED_ROWS
from woodlot.trees.simd import aligned_zeros

# One code is for missing values, and one for values above the last edge or for rare levels.
MAX_BINS = N_CODES - 2


@dataclass(frozen=True)
class CodedMatrix:
    """Code 0 is missing. A category's last code stands for all levels that have none of their own.

    Attributes:
        by_column: (n_columns, n_rows), with the rows padded to whole vectors.
        kinds: Each column's number of codes, and whether it is a category.
        meanings: (n_columns, N_CODES): the threshold above a number's code, or a code's level.
    """

    n_rows: int
    by_column: Array
    kinds: Array
    meanings: Array
    n_levels: Array

    @classmethod
    def of(
        cls, matrix: Array, n_levels: Array, n_jobs: int | None, max_bins: int = MAX_BINS
    ) -> "CodedMatrix":
        """Cut numbers into at most `max_bins` bins, and keep a category's most frequent levels."""
        n_rows, n_columns = matrix.shape
        max_bins = min(max_bins, MAX_BINS, n_rows)
        binned = bin_matrix(matrix, n_levels, exact=False, n_jobs=n_jobs, max_bins=max_bins)
        n_padded = n_rows + -n_rows % ROUTED_ROWS
        by_column = aligned_zeros(n_columns * n_padded, np.uint8).reshape(n_columns, n_padded)
        by_column[:, :n_rows] = binned.codes
        meanings = _thresholds(binned, max_bins)
        kinds = np.empty(n_columns, COLUMN)
        kinds["is_category"] = is_category = binned.n_levels > 0
        n_bins = np.where(is_category, np.minimum(binned.n_levels, MAX_BINS), binned.n_bins)
        kinds["n_codes"] = n_bins + 2
        meanings[is_category] = np.arange(-1, N_CODES - 1)
        for column in np.flatnonzero(binned.n_levels > MAX_BINS):
            counts = np.bincount(binned.codes[column], minlength=binned.n_levels[column] + 1)
            kept = np.sort(np.argsort(-counts[1:], kind="stable")[:MAX_BINS])
            renumbered = np.full(len(counts), N_CODES - 1, np.uint8)
            renumbered[0], renumbered[kept + 1] = 0, np.arange(1, MAX_BINS + 1)
            by_column[column, :n_rows] = renumbered[binned.codes[column]]
            meanings[column, 1:-1] = kept
        return cls(n_rows, by_column, kinds, meanings, binned.n_levels)


def _thresholds(binned: Binned, max_bins: int) -> Array:
    """Return the threshold above each code: midway to the next value, if no value was merged."""
    below, above = binned.edges[:, : max_bins + 1], binned.edges[:, 1 : max_bins + 2]
    with np.errstate(all="ignore"):
        middle = below / 2 + above / 2
        # Between neighbouring floats, or up to infinity, the middle rounds to the wrong side.
        is_between = binned.is_exact[:, None] & (below <= middle) & (middle < above)
    thresholds = np.empty((len(below), N_CODES))
    thresholds[:, : max_bins + 1] = np.where(is_between, middle, below)
    thresholds[np.arange(N_CODES) > binned.n_bins[:, None]] = np.inf
    return thresholds
