"""Cheap tests of whether a candidate explains some of the proxy model's residuals."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp

from woodlot.arrays import Floats
from woodlot.features.proxy import BinnedColumn

Choice = TypeVar("Choice")

# The best of many cuts scores about this much above one fixed cut.
_BEST_CUT_PENALTY = 0.8
_N_COARSE_BINS = 8
_RIDGE_ROWS = 3


class Screen:
    """Residuals, against which candidates get a z-score: about standard normal on noise."""

    def __init__(self, residuals: Floats, hessians: Floats, units: NDArray[np.intp]) -> None:
        self.residuals = residuals.T.copy()
        self.hessians = hessians.T.copy()
        total = np.maximum(hessians.sum(axis=0), 1e-300)
        self.residuals -= self.hessians * (residuals.sum(axis=0) / total)[:, None]
        squares = self.residuals**2
        expected = self.hessians * (squares.sum(axis=1) / total)[:, None]
        # The model's variance fails on heavy tails, and the observed one on rare classes.
        self.variances = (squares + expected) / 2 + 1e-300
        # Rows of one unit that err together count for less.
        together = (_by_bin(units, self.residuals) ** 2).sum() / (squares.sum() + 1e-300)
        self.variances *= max(together, 1.0)

    def binned_score(self, columns: Sequence[BinnedColumn]) -> float:
        """Score a feature by its best column, with Bonferroni's correction for their number."""
        log_p = log_ndtr(-max(map(self._column_score, columns))) + np.log(len(columns))
        return float(-ndtri_exp(min(log_p, 0.0)))

    def _column_score(self, column: BinnedColumn) -> float:
        """Score the best split of a number, or the spread among levels or coarse bins."""
        codes = column.codes.astype(np.intp)
        totals, variances = _by_bin(codes, self.residuals), _by_bin(codes, self.variances)
        if column.is_category or totals.shape[1] < 3:
            return _chi_square_score(totals, variances)
        left, left_variance = totals.cumsum(axis=1)[:, :-1], variances.cumsum(axis=1)[:, :-1]
        whole = variances.sum(axis=1, keepdims=True)
        floor = _RIDGE_ROWS * whole / len(codes)
        cuts = left**2 / (left_variance * (1 - left_variance / whole) + floor)
        best_cut = _normal_score(cuts.sum(axis=0).max(), len(totals)) - _BEST_CUT_PENALTY
        step = -(-totals.shape[1] // _N_COARSE_BINS)
        starts = np.r_[0, 1 : totals.shape[1] : step]
        coarse = (np.add.reduceat(sums, starts, axis=1) for sums in (totals, variances))
        return max(best_cut, _chi_square_score(*coarse))

    def explain_by_bins(self, columns: Sequence[BinnedColumn]) -> None:
        """Take out of the residuals what the bins of a feature's columns explain."""
        floor = _RIDGE_ROWS * self.hessians.mean(axis=1, keepdims=True) + 1e-300
        for column in columns:
            codes = column.codes.astype(np.intp)
            steps = _by_bin(codes, self.residuals) / (_by_bin(codes, self.hessians) + floor)
            self.residuals -= self.hessians * steps[:, codes]

    def slope_score(self, values: Floats) -> float:
        """Score how well `values` (rows, outputs), as deviations, go with the residuals."""
        agreement = np.einsum("ro,or->", values, self.residuals)
        variance = np.einsum("ro,or->", values**2, self.variances)
        # Each pair of related rows is counted from both ends, which doubles the variance.
        return float(agreement / np.sqrt(2 * variance + 1e-300))

    def explain_by_slope(self, values: Floats) -> None:
        """Take out of the residuals what a multiple of `values` explains."""
        effects = self.hessians * values.T
        slope = np.einsum("ro,or->", values, self.residuals) / np.einsum("ro,or->", values, effects)
        self.residuals -= slope * effects


def pick_in_turn(
    candidates: Sequence[Choice],
    score: Callable[[Choice], float],
    explain: Callable[[Choice], None],
    threshold: float,
    limit: int,
) -> list[Choice]:
    """Pick the best, discount what it explains, and go on. Near-duplicates thus drop out."""
    picked: list[Choice] = []
    remaining = list(candidates)
    while remaining and len(picked) < limit:
        scores = np.array([score(candidate) for candidate in remaining])
        ranked = np.argsort(-scores, kind="stable")[: 4 * limit]
        remaining = [remaining[place] for place in ranked if scores[place] > threshold]
        if remaining:
            picked.append(remaining.pop(0))
            explain(picked[-1])
    return picked


def _by_bin(codes: NDArray[np.intp], values: Floats) -> Floats:
    return np.array([np.bincount(codes, row) for row in values])


def _chi_square_score(totals: Floats, variances: Floats) -> float:
    used = variances[0] > 0
    if used.sum() < 2:
        return 0.0
    chi_square = (totals[:, used] ** 2 / variances[:, used]).sum()
    return _normal_score(chi_square, len(totals) * (used.sum() - 1))


def _normal_score(chi_square: float, df: int) -> float:
    """Wilson and Hilferty's normal score of a chi-square."""
    variance = 2 / (9 * df)
    return float(((chi_square / df) ** (1 / 3) - 1 + variance) / np.sqrt(variance))
