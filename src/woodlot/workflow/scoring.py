"""Scores with intervals, from several folds or from one set of held-out rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.data.target import Task
from woodlot.evaluation.confusion import confusion_of as confusion_of
from woodlot.evaluation.intervals import Score, corrected_interval
from woodlot.evaluation.metrics import Metric, Scored, metrics_for
from woodlot.tables.numbering import number_groups

_N_BLOCKS = 20
# The model that is returned is another fit, on more rows, than any fold's. Without this allowance
# the intervals proved too narrow on new rows; see benchmarks/honesty.py.
_REFIT_WIDENING = 4 / 3

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Replicates:
    """Divides scored rows into folds, for a score's mean and sd, and into blocks, for its interval.

    Five fold scores say little about their own spread, so the standard error comes from a
    jackknife over twenty blocks of rows, or of whole groups. Nadeau and Bengio's factor then widens
    it for the training rows that folds share. Without blocks, the folds' own spread is used.
    """

    fold: NDArray[np.intp]
    block: NDArray[np.intp] | None

    @classmethod
    def of(cls, sizes: list[int], groups: pl.Series | None = None, drifts: bool = False) -> Self:
        """For rows that come one fold after another. `drifts`: the folds are periods of time."""
        fold = np.repeat(np.arange(len(sizes)), sizes)
        if drifts and len(sizes) > 1:
            return cls(fold, None)
        unit = np.arange(len(fold)) if groups is None else number_groups(groups)
        return cls(fold, np.random.default_rng(0).permutation(unit.max() + 1)[unit] % _N_BLOCKS)

    def score(self, scored: Scored, metric: Metric, among: Mask | None = None) -> Score | None:
        """Return one metric with its interval, or None where it is not defined."""
        return self._scores(scored, [metric], among).get(metric.name)

    def scores(self, scored: Scored, task: Task) -> dict[str, Score]:
        """Return every metric that is defined."""
        return self._scores(scored, metrics_for(task), None)

    def gain(self, scored: Scored, other: Scored, metric: Metric) -> Score | None:
        """Return how much better `scored` is than `other` on the same rows."""
        sign = 1 if metric.greater_is_better else -1
        ours, theirs = (self._measure(each, [metric], None)[0] for each in (scored, other))
        return self._summarise(sign * (ours - theirs), (-np.inf, np.inf), 1.0)

    @cached_property
    def _n_folds(self) -> int:
        return int(self.fold.max()) + 1

    def _scores(
        self, scored: Scored, metrics: list[Metric], among: Mask | None
    ) -> dict[str, Score]:
        n_rows = len(self.fold) if among is None else int(among.sum())
        scores = {}
        for metric, values in zip(metrics, self._measure(scored, metrics, among), strict=True):
            score = self._summarise(values, metric.bounds, _REFIT_WIDENING)
            if score and metric.for_classes and metric.greater_is_better:
                # Rows without an error show no spread, yet only bound the error rate, as
                # Clopper-Pearson's interval does.
                score = replace(score, low=min(score.low, 0.025 ** (1 / n_rows)))
            if score:
                scores[metric.name] = score
        return scores

    def _measure(self, scored: Scored, metrics: list[Metric], among: Mask | None) -> Floats:
        """Return a row for each metric: its value on each fold, and then without each block."""
        masks: Iterable[Mask] = (self.fold == fold for fold in range(self._n_folds))
        if self.block is not None:
            blocks = np.flatnonzero(np.bincount(self.block))
            masks = chain(masks, (self.block != block for block in blocks))
        values = []
        for mask in masks:
            rows = np.flatnonzero(mask if among is None else mask & among)
            part = scored.take(rows)
            values.append([metric.score(part) if len(rows) else np.nan for metric in metrics])
        return np.transpose(values)

    def _summarise(self, values: Floats, bounds: tuple[float, float], extra: float) -> Score | None:
        n_folds = self._n_folds
        by_fold, left_out = (each[np.isfinite(each)] for each in np.split(values, [n_folds]))
        if not len(by_fold):
            return None
        test_share = 1 / n_folds if n_folds > 1 else 0.0
        plain = corrected_interval(by_fold, test_share, bounds)
        if len(left_out) < 2:
            return plain
        widening = np.sqrt(1 + n_folds * test_share / (1 - test_share))
        widening *= extra if n_folds > 1 else 1.0
        pseudo_values = plain.mean + widening * (len(left_out) - 1) * (left_out.mean() - left_out)
        jackknife = corrected_interval(pseudo_values, 0.0, bounds)
        return replace(plain, low=jackknife.low, high=jackknife.high)


def constant_scored(scored: Scored, outputs: Floats) -> Scored:
    """Return `scored` with the baseline's `outputs` in place of the model's."""
    if scored.proba is None:
        return Scored(scored.truth, outputs[:, 0], None, scored.weights)
    return Scored(scored.truth, outputs.argmax(axis=1), outputs, scored.weights, scored.positive)
