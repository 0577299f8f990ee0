"""A quick cross-validated model, which tells what a set of columns leaves unexplained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from woodlot.arrays import Floats
from woodlot.features.training import Training
from woodlot.parallel import map_threads
from woodlot.tables import nameless
from woodlot.tables.numbering import Codes, level_codes
from woodlot.trees.attribution import attribute
from woodlot.trees.boosting.booster import Booster, Settings
from woodlot.trees.boosting.codes import CodedMatrix
from woodlot.trees.boosting.losses import Loss

N_TREES = 48
N_QUANTILES = 63
MAX_LEVELS = 100
# Splits that gain no more than noise does take no step, so no held-out row has to say when to stop.
SETTINGS = Settings(
    learning_rate=0.25,
    max_leaves=18,
    max_depth=6,
    min_leaf=6,
    l2=2.0,
    row_share=0.6,
    group_penalty=0.6,
    noise_gain=6.0,
)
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

    `residuals` and `hessians` are (rows, outputs), and 0 where no fit could serve the row.
    `contributions` (rows, columns) is how much a row's loss rises without the column's part.
    `residuals_by_fold` (rows, by fold, outputs) are those of the fit that serves each fold.
    """

    losses: Floats
    residuals: Floats
    hessians: Floats
    contributions: Floats
    residuals_by_fold: Floats


class ProxyModel:
    """Fits boosted trees to any set of columns, on the same folds and draws each time."""

    def __init__(self, training: Training) -> None:
        self.training = training
        self.is_logistic = training.required_target().task != "regression"
        fold = training.of_reference(training.fold)
        self.own_block = training.block[fold]
        self.weights = [
            training.visible[:, :-1][:, training.block == block].min(axis=1)[fold]
            * training.reference_weights
            for block in range(training.block.max() + 1)
        ]
        self._is_served = np.array([weights.any() for weights in self.weights])
        scores = training.scores
        self._loss, self._targets = Loss.of_classes(2) if self.is_logistic else Loss(), scores[:, 0]
        if scores.shape[1] > 1:
            # The classes that have no output of their own are learned as one.
            self._targets = np.where(scores.any(axis=1), scores.argmax(axis=1), scores.shape[1])
            self._loss = Loss.of_classes(max(int(self._targets.max()) + 1, scores.shape[1], 3))

    def cross_validate(self, columns: Sequence[BinnedColumn]) -> ProxyResult:
        """Cross-validate `columns`, which hold the reference rows."""
        training, scores = self.training, self.training.scores
        held_out = [np.flatnonzero(self.own_block == block) for block in range(len(self.weights))]
        margins, credits_by_block = self._fit_all(columns, held_out)
        expected = self._expected(margins)
        by_block = self._residuals(expected)

        own = np.arange(len(scores)), self.own_block
        weights = (training.seen[:, -1] * self._is_served[self.own_block])[:, None]
        if self.is_logistic:
            losses = np.logaddexp(0, margins[own]) - scores * margins[own]
            hessians = weights * expected[own] * (1 - expected[own])
        else:
            losses, hessians = by_block[own] ** 2 / 2, weights * np.ones_like(scores)
        residuals = weights * by_block[own]
        contributions = np.zeros((len(scores), credits_by_block[0].shape[1]))
        for rows, credits in zip(held_out, credits_by_block, strict=True):
            rises = credits * (residuals[rows, None] + credits * hessians[rows, None] / 2)
            contributions[rows] = rises.sum(axis=2)
        losses = (weights * losses).sum(axis=1)
        return ProxyResult(losses, residuals, hessians, contributions, self._by_fold(by_block))

    def residuals_by_fold(self, columns: Sequence[BinnedColumn]) -> Floats:
        """Return that part of the result alone, which needs no column to be credited."""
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
    ) -> tuple[Floats, list[Floats]]:
        """Return the margins (rows, blocks, outputs), and each block's credits for its rows."""
        columns = columns or [BinnedColumn(np.zeros(len(self.own_block), dtype=np.uint8))]
        bins = np.stack([column.codes for column in columns])
        matrix = np.where(bins, bins - 1.0, np.nan).T
        n_levels = bins.max(axis=1) * [column.is_category for column in columns]
        codes = CodedMatrix.of(matrix, n_levels, n_jobs=1)
        fits = map_threads(
            lambda block: self._fit(codes, block, matrix, credited[block]),
            range(len(self.weights)),
            self.training.n_jobs,
        )
        return np.stack([fit[0] for fit in fits], axis=1), [fit[1] for fit in fits]

    def _fit(
        self, codes: CodedMatrix, block: int, matrix: Floats, held_out: Codes
    ) -> tuple[Floats, Floats]:
        (n_rows, n_columns), n_outputs = matrix.shape, self.training.scores.shape[1]
        if not self._is_served[block]:
            return np.zeros((n_rows, n_outputs)), np.zeros((len(held_out), n_columns, n_outputs))
        share = min(max(COLUMN_SHARE, 6 / n_columns), _MAX_COLUMNS_PER_TREE / n_columns, 1.0)
        settings, seed = replace(SETTINGS, column_share=share), self.training.seed + block
        booster = Booster(codes, self._targets, self.weights[block], self._loss, settings, seed)
        booster.advance(N_TREES)
        margins = booster.scores(slice(None)).T
        credits = np.zeros((0, n_columns, self._loss.n_outputs))
        if len(held_out):
            credits = attribute(booster.ensemble(N_TREES), matrix[held_out], None, "path", 1).values
        if n_outputs == 1:
            return margins, credits
        # From softmax scores to each class's log odds against the rest.
        proba = softmax(margins, axis=1).clip(1e-9, 1 - 1e-9)
        own = proba[held_out, None]
        credits = (credits - (own * credits).sum(axis=2, keepdims=True)) / (1 - own)
        return logit(proba[:, :n_outputs]), credits[:, :, :n_outputs]
