"""Scores with intervals, from several folds or from one set of held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.evaluation.confusion import ConfusionMatrix
from woodlot.evaluation.intervals import Score, corrected_interval
from woodlot.evaluation.metrics import Metric, Scored, metrics_for
from woodlot.evaluation.task import Task

_N_BLOCKS = 20


@dataclass(frozen=True)
class Replicates:
    """Divides scored rows into parts, whose scores' spread gives the interval.

    With folds, a part is a fold. With one set of rows, the parts are random blocks, and each
    gives a jackknife value: unlike a block's own RMSE or AUC, these centre on the whole set's.
    """

    part: NDArray[np.intp]
    test_share: float

    @classmethod
    def of_folds(cls, sizes: list[int]) -> Self:
        """For rows that come one fold after another."""
        return cls(np.repeat(np.arange(len(sizes)), sizes), 1 / len(sizes))

    @classmethod
    def of_one_set(cls, n_rows: int, groups: pl.Series | None = None) -> Self:
        """For independent rows, or rows in independent groups."""
        unit = np.arange(n_rows)
        if groups is not None:
            unit = groups.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        return cls(np.random.default_rng(0).permutation(unit.max() + 1)[unit] % _N_BLOCKS, 0.0)

    def take(self, rows: NDArray[np.bool_]) -> "Replicates":
        """Return the parts of some rows."""
        return Replicates(self.part[rows], self.test_share)

    def values(self, scored: Scored, metric: Metric) -> NDArray[np.float64]:
        """Return one value a part; NaN where the metric is not defined."""
        parts = np.unique(self.part)
        if self.test_share:
            return np.array([metric.score(scored.take(self.part == part)) for part in parts])
        whole = metric.score(scored)
        if len(parts) == 1 or np.isnan(whole):
            return np.array([whole])
        rest = np.array([metric.score(scored.take(self.part != part)) for part in parts])
        rest = np.where(np.isnan(rest), whole, rest)
        return whole + (len(parts) - 1) * (rest.mean() - rest)

    def summarise(
        self, values: NDArray[np.float64], bounds: tuple[float, float] = (-np.inf, np.inf)
    ) -> Score | None:
        """Return the mean and interval, or None if no value is defined."""
        values = values[np.isfinite(values)]
        return corrected_interval(values, self.test_share, bounds) if len(values) else None

    def score(self, scored: Scored, metric: Metric) -> Score | None:
        """Return one metric with its interval."""
        return self.summarise(self.values(scored, metric), metric.bounds)

    def scores(self, scored: Scored, task: Task) -> dict[str, Score]:
        """Return every metric that is defined."""
        found = {metric.name: self.score(scored, metric) for metric in metrics_for(task)}
        return {name: score for name, score in found.items() if score is not None}


def confusion_of(scored: Scored, classes: list[object]) -> ConfusionMatrix:
    """Count the rows of each actual and predicted class."""
    size = len(classes)
    counts = np.bincount(scored.truth * size + scored.predicted, minlength=size**2)
    positive = None if scored.positive is None else classes[scored.positive]
    return ConfusionMatrix(classes, counts.reshape(size, size), positive)


def constant_scored(scored: Scored, outputs: NDArray[np.float64]) -> Scored:
    """Return `scored` with the baseline's `outputs` in place of the model's."""
    if scored.proba is None:
        return Scored(scored.truth, outputs[:, 0], None, scored.weights)
    return Scored(scored.truth, outputs.argmax(axis=1), outputs, scored.weights, scored.positive)
