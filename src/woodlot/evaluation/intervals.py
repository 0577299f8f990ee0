"""Scores with 95% intervals: the one method behind `run`, `evaluate` and `cross_validate`.

It is a Bayesian bootstrap of the held-out predictions: each draw gives every row, or whole group,
a random weight. A bootstrap knows only the rows that it has, so it would be sure of 12 hits in 12
and blind to a long tail. Each draw therefore also gets pseudo-rows, which go well in half of the
draws and badly in the others. For a proportion that is close to the mid-p binomial interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from woodlot.arrays import Floats
from woodlot.data.target import Task
from woodlot.evaluation.metrics import Metric, Scored, concatenate, metrics_for
from woodlot.tables.numbering import Codes, number_groups

_N_DRAWS = 1_000
# More units than this share weights, and close scores share a rank, so a draw's cost is bounded.
_MAX_BLOCKS = 500
_N_RANK_QUANTILES = 50
# Folds share training rows, and the returned model is another fit. This and the next two constants
# were set on simulations like those of benchmarks/interval_coverage.py.
_FOLD_VARIANCE = 1.1
# The unseen error lies this many mean steps of the log tail beyond the largest one seen.
_TAIL_STEPS = 1.5
# At full weight, a dozen positives were covered 99% of the time; the cautious end is unchanged.
_LUCKY_WEIGHT = 0.7
_UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Score:
    """The mean and sample standard deviation over folds, and a 95% interval."""

    mean: float
    sd: float
    low: float
    high: float


def gain_verdict(gain: Score) -> str:
    """Say which side of zero a gain's interval lies on."""
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "no clear difference"


@dataclass(frozen=True)
class Replicates:
    """Each scored row's fold, and its unit: rows of one unit are not independent.

    `drifts` says that the folds are periods of time. More rows do not average drift away, so the
    interval then also spans the periods' own scores.
    """

    fold: Codes
    unit: Codes
    drifts: bool = False

    @classmethod
    def of(cls, sizes: list[int], groups: pl.Series | None = None, drifts: bool = False) -> Self:
        """For rows that come one fold after another."""
        fold = np.repeat(np.arange(len(sizes)), sizes)
        return cls(fold, np.arange(len(fold)) if groups is None else number_groups(groups), drifts)

    def take(self, rows: Codes) -> "Replicates":
        """Return the folds and units of some rows."""
        return Replicates(self.fold[rows], self.unit[rows], self.drifts)

    def score(
        self, scored: Scored, metric: Metric, among: NDArray[np.bool_] | None = None
    ) -> Score | None:
        """Return one metric with its interval, or None where it is not defined."""
        if among is not None:
            rows = np.flatnonzero(among)
            return self.take(rows).score(scored.take(rows), metric)
        return self.scores(scored, [metric]).get(metric.name)

    def scores(self, scored: Scored, metrics: Task | Sequence[Metric]) -> dict[str, Score]:
        """Return those of `metrics`, or of a task's metrics, that are defined."""
        metrics = metrics_for(metrics, scored.cost) if isinstance(metrics, str) else metrics
        return {
            metric.name: score
            for metric, values in zip(metrics, self._measure(scored, metrics), strict=True)
            if (score := self._summarise(values, metric.bounds))
        }

    def gain(self, scored: Scored, other: Scored, metric: Metric) -> Score | None:
        """Return how much better `scored` is than `other` on the same rows."""
        ours = self._measure(scored, [metric])[0]
        theirs = self._measure(other, [metric], is_other=True)[0]
        return self._summarise(ours - theirs if metric.greater_is_better else theirs - ours)

    @cached_property
    def _folds(self) -> list[Codes]:
        return [np.flatnonzero(self.fold == fold) for fold in np.unique(self.fold)]

    @cached_property
    def _blocks(self) -> Codes:
        units, codes = np.unique(self.unit, return_inverse=True)
        return np.random.default_rng(0).permutation(len(units))[codes] % _MAX_BLOCKS

    @cached_property
    def _draws(self) -> Floats:
        """A weight for each block, then for the lucky and the unlucky pseudo-rows, in each draw.

        The first draw is the sample as it is.
        """
        sizes = np.bincount(self._blocks)
        n_blocks = max(sizes.sum() ** 2 / (sizes @ sizes), 2)  # Kish's effective number.
        # Few blocks understate their own spread; this widens it to that of Student's t.
        variance = (stdtrit(n_blocks - 1, 0.975) / ndtri(0.975)) ** 2
        variance *= (n_blocks + 1) / (n_blocks - 1)
        variance = min(variance, n_blocks * 4) * (_FOLD_VARIANCE if len(self._folds) > 1 else 1)
        rng = np.random.default_rng(0)
        draws = rng.gamma(1 / variance, variance, (1 + _N_DRAWS, len(sizes) + 4))
        draws[::2, -4:-2] = draws[1::2, -2:] = 0
        draws[0] = np.arange(len(sizes) + 4) < len(sizes)
        return draws

    def _measure(
        self, scored: Scored, metrics: Sequence[Metric], is_other: bool = False
    ) -> list[Floats]:
        """Return each metric on each fold, on all rows, and in each draw."""
        parts = [scored.take(rows) for rows in self._folds] if len(self._folds) > 1 else [scored]
        resampled = _Resampled.of(scored, self._blocks, self._draws, is_other)
        return [
            np.hstack(
                [
                    [metric.score(part) for part in (*parts, scored)],
                    np.broadcast_to(metric.measure(resampled), len(self._draws)),
                ]
            )
            for metric in metrics
        ]

    def _summarise(self, values: Floats, bounds: tuple[float, float] = _UNBOUNDED) -> Score | None:
        by_fold, (pooled, unweighted), draws = np.split(values, len(self._folds) + np.array([0, 2]))
        by_fold, draws = by_fold[np.isfinite(by_fold)], draws[np.isfinite(draws)]
        if not len(by_fold):
            return None
        mean, sd = float(by_fold.mean()), float(by_fold.std(ddof=len(by_fold) > 1))
        if not self._blocks.any() or not len(draws):
            return Score(mean, sd, *bounds)
        # The shift undoes the shared ranks, and what pooling unlike folds adds to R² or AUC.
        shift = pooled.clip(by_fold.min(), by_fold.max()) - unweighted
        ends = np.quantile(draws, [0.025, 0.975]) + shift
        spanned = np.hstack([ends.clip(*bounds), by_fold if self.drifts else mean])
        return Score(mean, sd, float(spanned.min()), float(spanned.max()))


@dataclass(frozen=True)
class _Resampled(Scored):
    """Scored rows and four pseudo-rows, whose totals have a row for each draw."""

    blocks: Codes = field(kw_only=True)
    draws: Floats = field(kw_only=True)

    @classmethod
    def of(cls, scored: Scored, blocks: Codes, draws: Floats, is_other: bool) -> Self:
        if scored.truth.dtype.kind == "f":
            pseudo = _pseudo_errors(scored, blocks)
        else:
            pseudo = _pseudo_classes(scored, blocks, is_other)
        rows = concatenate([replace(scored, weights=scored.weighted()), pseudo])
        blocks = np.append(blocks, blocks.max() + 1 + np.arange(4))
        return cls(**vars(rows), blocks=blocks, draws=draws)

    def totals(self, cells: NDArray[Any], n_cells: int, values: Any = None) -> Floats:
        by_block = super().totals(
            self.blocks * n_cells + cells, self.draws.shape[1] * n_cells, values
        )
        return self.draws @ by_block.reshape(-1, n_cells)

    def ranks(self, score: Floats, is_member: NDArray[np.bool_]) -> Codes:
        shares = np.linspace(0, 1, _N_RANK_QUANTILES)
        sides = [side for side in (score[is_member], score[~is_member]) if len(side)]
        edges = np.unique([np.quantile(side, shares, method="nearest") for side in sides])
        below = edges.searchsorted(score)
        return 2 * below + (edges[below] == score)


def _pseudo_classes(scored: Scored, blocks: Codes, is_other: bool) -> Scored:
    """Two hits and two errors, between the positive or rarest class and the commonest other.

    In a comparison, the other model's hits come in the draws of the first's errors, as in
    McNemar's test.
    """
    n_classes = 2 if scored.proba is None else scored.proba.shape[1]
    counts = np.bincount(scored.truth, minlength=max(n_classes, (scored.positive or 0) + 1))
    rare = scored.positive
    if rare is None:
        rare = int(np.where(counts, counts, np.inf).argmin())
    common = np.where(np.arange(len(counts)) == rare, -1, counts).argmax()
    truth, predicted = np.array([[rare, common, rare, common], [rare, common, common, rare]])
    proba = None
    if scored.proba is not None:
        score = scored.proba[:, rare]
        proba = scored.proba[[score.argmax(), score.argmin(), score.argmin(), score.argmax()]]
    class_weights = np.bincount(scored.truth, scored.weighted(), len(counts))
    typical = np.where(counts, class_weights / counts.clip(1), scored.weighted().mean())
    weights = typical[truth] * _design_effect(scored.truth == rare, blocks)
    weights[:2] *= _LUCKY_WEIGHT
    return Scored(truth, np.roll(predicted, 2 * is_other), proba, weights)


def _pseudo_errors(scored: Scored, blocks: Codes) -> Scored:
    """The smallest error, and one beyond the largest by as much as the tail is heavy."""
    errors = np.abs(scored.truth - scored.predicted)
    tail = np.log(np.sort(errors)[-1 - int(len(errors) ** 0.5) :].clip(np.finfo(np.float64).tiny))
    tail_index = min((tail - tail[0]).sum() / max(len(tail) - 1, 1), 1)  # Hill's estimator.
    pseudo = scored.take(np.repeat([errors.argmin(), errors.argmax()], 2))
    extra = np.array([0, 0, 1, 1]) * errors.max() * np.expm1(_TAIL_STEPS * tail_index)
    is_under = pseudo.truth > pseudo.predicted
    # The large error comes on as many rows as share the largest one, which may stand alone.
    n_alike = _design_effect(errors, blocks)
    n_sharing = errors[blocks == blocks[errors.argmax()]].sum() / (errors.max() or 1.0)
    weights = np.array([n_alike, 0, np.clip(n_sharing, 1, n_alike), 0]) * scored.weighted().mean()
    return Scored(
        pseudo.truth + extra * is_under, pseudo.predicted + extra * ~is_under, None, weights
    )


def _design_effect(values: NDArray[Any], blocks: Codes) -> float:
    """Return how many rows tell as much about `values` as one independent row."""
    centred = values - values.mean()
    spread = centred @ centred
    return max(float((np.bincount(blocks, centred) ** 2).sum() / spread), 1.0) if spread else 1.0


def corrected_interval(
    fold_values: Sequence[float] | NDArray[np.float64],
    test_share: float,
    bounds: tuple[float, float] = _UNBOUNDED,
) -> Score:
    """Summarise scores from folds that each test `test_share` of the rows.

    Folds share training rows, so their scores vary less than independent ones would. Nadeau and
    Bengio's correction adds test rows over training rows to the usual 1/k. A `test_share` of 0
    gives the plain t interval, for independent values. One value gives no spread to go by, so its
    interval is `bounds`.
    """
    values = np.asarray(fold_values, dtype=np.float64)
    mean = float(values.mean())
    if len(values) < 2:
        return Score(mean, 0.0, *bounds)
    sd = float(values.std(ddof=1))
    variance_factor = 1 / len(values) + test_share / (1 - test_share)
    half_width = float(stdtrit(len(values) - 1, 0.975) * sd * np.sqrt(variance_factor))
    return Score(mean, sd, max(mean - half_width, bounds[0]), min(mean + half_width, bounds[1]))


def defined_score(values: Floats, test_share: float) -> Score:
    """Summarise the folds where a metric is defined: a fold of one class has no ROC AUC."""
    defined = values[~np.isnan(values)]
    if not len(defined):
        return Score(np.nan, np.nan, *_UNBOUNDED)
    return corrected_interval(defined, test_share)
