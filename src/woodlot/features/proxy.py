"""A quick cross-validated model, which tells what a set of columns leaves unexplained."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, logit

from woodlot.arrays import Floats
from woodlot.features.training import Training
from woodlot.parallel import map_threads
from woodlot.tables import nameless
from woodlot.tables.numbering import Codes, level_codes
from woodlot.trees.proxy_kernel import N_BINS, boost

N_TREES = 48
N_QUANTILES = 63
MAX_LEVELS = 100
ROW_SHARE = 0.6
COLUMN_SHARE = 0.5
_MAX_COLUMNS_PER_TREE = 32


@dataclass(frozen=True)
class BinnedColumn:
    """A column as small codes, with 0 for missing and for a category's rarest levels."""

    codes: NDArray[np.uint8]
    is_category: bool = False

    @classmethod
    def of(cls, column: pl.Series) -> "BinnedColumn":
        """Cut numbers and dates at quantiles, and number a category's most frequent levels."""
        column = nameless(column)
        if column.dtype.is_numeric() or column.dtype.is_temporal():
            return cls.of_numbers(column.to_physical().cast(pl.Float64).to_numpy())
        codes = level_codes(column.cast(pl.String))
        counts = np.bincount(codes + 1)[1:]
        frequent = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
        frequent = frequent[counts[frequent] > 2]
        renumbered = np.zeros(len(counts) + 1, dtype=np.uint8)
        renumbered[frequent] = np.arange(1, len(frequent) + 1)
        return cls(renumbered[codes], is_category=True)

    @classmethod
    def of_numbers(cls, values: Floats, n_quantiles: int = N_QUANTILES) -> "BinnedColumn":
        """Give each value its own bin if they are few, and else cut at quantiles."""
        known = np.isfinite(values)
        ordered = np.sort(values[known])
        cuts = ordered[1:][ordered[1:] > ordered[:-1]]
        if len(cuts) >= n_quantiles:
            quantiles = np.arange(1, n_quantiles) / n_quantiles
            by_rows = ordered[(quantiles * len(ordered)).astype(np.intp)]
            # Where one value holds most rows, the bins that it leaves go to the other values.
            spare = n_quantiles - len(np.unique(by_rows))
            cuts = np.union1d(by_rows, cuts[np.arange(spare) * len(cuts) // spare])
        codes = (cuts.searchsorted(values, side="right") + 1) * known
        return cls(codes.astype(np.uint8))


@dataclass(frozen=True)
class ProxyResult:
    """How the proxy model did on the reference rows, each predicted by a fit that never saw it.

    `residuals` and `curvatures` are (rows, outputs), and 0 where no fit could serve the row.
    `contributions` (rows, columns) is how much a row's loss rises without the column's part.
    `residuals_by_fold` (rows, by fold, outputs) are those of the fit that serves each fold.
    """

    losses: Floats
    residuals: Floats
    curvatures: Floats
    contributions: Floats
    residuals_by_fold: Floats


class ProxyModel:
    """Fits boosted trees to any set of columns, on the same folds and draws each time."""

    def __init__(self, training: Training) -> None:
        self.training = training
        self.is_logistic = training.required_target().task != "regression"
        fold = training.of_reference(training.fold)
        self.home = training.block[fold]
        self.weights = [
            training.visible[:, :-1][:, training.block == block].min(axis=1)[fold]
            * training.reference_weights
            for block in range(training.block.max() + 1)
        ]
        self._is_served = np.array([weights.any() for weights in self.weights])
        # The generator's raw bits give two draws a call, and need no conversion to floats.
        bits = np.random.default_rng(training.seed).bit_generator.random_raw
        draws = bits(N_TREES // 2 * len(fold)).view(np.uint32).reshape(N_TREES, -1)
        self._drawn_rows = draws < int(np.float32(ROW_SHARE) * 2**32)

    def judge(self, columns: Sequence[BinnedColumn]) -> ProxyResult:
        """Cross-validate `columns`, which hold the reference rows."""
        training, scores = self.training, self.training.scores
        held_out = [np.flatnonzero(self.home == block) for block in range(len(self.weights))]
        margins, credits_by_block = self._fit_all(columns, held_out)
        expected = self._expected(margins)
        by_block = self._residuals(expected)

        own = np.arange(len(scores)), self.home
        weights = (training.seen[:, -1] * self._is_served[self.home])[:, None]
        if self.is_logistic:
            losses = np.logaddexp(0, margins[own]) - scores * margins[own]
            curvatures = weights * expected[own] * (1 - expected[own])
        else:
            losses, curvatures = by_block[own] ** 2 / 2, weights * np.ones_like(scores)
        residuals = weights * by_block[own]
        contributions = np.zeros((len(scores), credits_by_block[0].shape[1]))
        for rows, credits in zip(held_out, credits_by_block, strict=True):
            rises = credits * (residuals[rows, None] + credits * curvatures[rows, None] / 2)
            contributions[rows] = rises.sum(axis=2)
        losses = (weights * losses).sum(axis=1)
        return ProxyResult(losses, residuals, curvatures, contributions, self._by_fold(by_block))

    def residuals_by_fold(self, columns: Sequence[BinnedColumn]) -> Floats:
        """Return that part of the verdict alone, which needs no column to be credited."""
        margins, _ = self._fit_all(columns, [np.arange(0)] * len(self.weights))
        return self._by_fold(self._residuals(self._expected(margins)))

    def _expected(self, margins: Floats) -> Floats:
        return expit(margins) if self.is_logistic else margins

    def _residuals(self, expected: Floats) -> Floats:
        return (self.training.scores[:, None] - expected) * self._is_served[:, None]

    def _by_fold(self, by_block: Floats) -> Floats:
        for_new_rows = by_block.sum(axis=1, keepdims=True) / max(self._is_served.sum(), 1)
        with_new = np.concatenate([by_block, for_new_rows], axis=1)
        return with_new.take(np.append(self.training.block, -1), axis=1)

    def _fit_all(
        self, columns: Sequence[BinnedColumn], credited: list[Codes]
    ) -> tuple[Floats, list[NDArray[np.float32]]]:
        """Return the margins (rows, blocks, outputs), and each block's credits for its rows."""
        columns = columns or [BinnedColumn(np.zeros(len(self.home), dtype=np.uint8))]
        bins = np.stack([column.codes for column in columns])
        is_category = np.array([column.is_category for column in columns])
        fits = map_threads(
            lambda block: self._fit(bins, is_category, block, credited[block]),
            range(len(self.weights)),
            self.training.n_jobs,
        )
        return np.stack([fit[0] for fit in fits], axis=1), [fit[1] for fit in fits]

    def _fit(
        self, bins: NDArray[np.uint8], is_category: NDArray[np.bool_], block: int, held_out: Codes
    ) -> tuple[Floats, NDArray[np.float32]]:
        scores, weights = self.training.scores, self.weights[block]
        start = (weights[:, None] * scores).sum(axis=0) / max(weights.sum(), 1e-300)
        if self.is_logistic:
            start = logit(start.clip(1e-4, 1 - 1e-4))
        margins = np.tile(start, (len(scores), 1))
        credits = np.zeros((len(held_out), len(bins), len(start)), dtype=np.float32)
        # A column's draws depend on its position alone, so adding columns changes no other's.
        chances = np.random.default_rng([self.training.seed, block]).random((len(bins), N_TREES))
        share = min(max(COLUMN_SHARE, 6 / len(bins)), _MAX_COLUMNS_PER_TREE / len(bins))
        n_bins = np.minimum(bins.max(axis=1).astype(np.int64) + 1, N_BINS)
        boost(
            bins, n_bins, is_category, scores, weights, self.is_logistic,
            self._drawn_rows, chances < share, held_out, margins, credits,
        )  # fmt: skip
        return margins, credits
