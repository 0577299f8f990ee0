"""ROC curves and learning curves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.data.folds import Rows
from woodlot.data.target import Target
from woodlot.errors import WoodlotError
from woodlot.evaluation.cutoffs import Cutoffs, read_scores
from woodlot.evaluation.experiment import Experiment, Trial, held_out_folds
from woodlot.evaluation.metrics import METRICS
from woodlot.results import Result


@dataclass(frozen=True, repr=False, eq=False)
class RocCurve(Result):
    """For each split, the false and true positive rates as the threshold falls, and the area."""

    positive: Any
    curves: list[tuple[Floats, Floats]]
    aucs: Floats

    @classmethod
    def of(cls, positive: Any, splits: Iterable[tuple[NDArray[np.bool_], Floats, Any]]) -> Self:
        """Trace each (is positive, score, weights) split that holds rows of both kinds."""
        curves = [
            _rates(Cutoffs.of(positive, is_positive, score, weights))
            for is_positive, score, weights in splits
            if is_positive.any() and not is_positive.all()
        ]
        if not curves:
            raise WoodlotError(
                f"A ROC curve needs probabilities for rows of class {positive!r} and of another."
            )
        return cls(positive, curves, np.array([np.trapezoid(tpr, fpr) for fpr, tpr in curves]))

    @property
    def auc(self) -> float:
        """The mean area under the curves."""
        return float(self.aucs.mean())

    @property
    def mean_curve(self) -> tuple[Floats, Floats]:
        """The mean true positive rate along a grid of false positive rates, from the origin."""
        grid = np.linspace(0, 1, 201)
        mean = np.mean([np.interp(grid, fpr, tpr) for fpr, tpr in self.curves], axis=0)
        return np.append(0.0, grid), np.append(0.0, mean)

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"split": range(1, len(self.aucs) + 1), "roc_auc": self.aucs})

    def describe(self) -> list[str]:
        return [f"ROC curve for class {self.positive}", f"Mean area {self.auc:.4f}."]


@dataclass(frozen=True, repr=False, eq=False)
class LearningCurve(Result):
    """Scores on the `train` and `test` rows, with a row per training size and a column per fold."""

    metric: str
    sizes: NDArray[np.int64]
    train: Floats
    test: Floats

    @property
    def table(self) -> pl.DataFrame:
        columns: dict[str, Any] = {"rows": self.sizes}
        for side, scores in (("train", self.train), ("test", self.test)):
            by_size = [pl.Series(row).fill_nan(None) for row in scores]
            columns[side] = [row.mean() for row in by_size]
            columns[f"{side} sd"] = [row.std() for row in by_size]
        return pl.DataFrame(columns)

    def describe(self) -> list[str]:
        return [f"Learning curve: {METRICS[self.metric].label} over {self.test.shape[1]} folds"]


def roc_curve(actual: Any, probability: Any, positive: Any = None) -> RocCurve:
    """Trace one ROC curve from each row's probability, or any score, of the positive class.

    For a curve per fold, use `cross_validate(...).roc_curve()`.
    """
    label, is_positive, score = read_scores(actual, probability, positive)
    return RocCurve.of(label, [(is_positive, score, None)])


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    sizes: int | Sequence[int] = 10,
    metric: str | None = None,
    **options: Any,
) -> LearningCurve:
    """Score a model as its training set grows, on those rows and on each fold's test rows.

    `sizes` is a list of row counts, or how many to space evenly from a tenth of a fold's training
    rows to all of them. `options` are those of `cross_validate`.
    """
    experiment = Experiment.of([model], X, y, metrics=metric, **options)
    most = min(len(train) for train, _ in held_out_folds(experiment))
    spaced = np.linspace(most, most / 10, sizes).clip(2) if isinstance(sizes, int) else sizes
    counts = np.unique(np.asarray(spaced, dtype=np.int64))
    if not len(counts) or counts[0] < 2 or counts[-1] > most:
        raise WoodlotError(f"Give sizes from 2 to {most:,}, the training rows of a fold.")
    rng = np.random.default_rng(experiment.seed)
    folds = [
        replace(trial, train=_growing_order(trial.train, experiment.target, rng))
        for trial in experiment.trials(model)
    ]
    trials = [replace(fold, train=fold.train[:count]) for count in counts for fold in folds]
    scores = np.array(experiment.run(partial(_score_both_sides, experiment), trials))
    train, test = scores.T.reshape(2, len(counts), len(folds))
    return LearningCurve(experiment.metrics[0].name, counts, train, test)


def _rates(points: Cutoffs) -> tuple[Floats, Floats]:
    """Return the false and true positive rates at the origin and wherever the curve bends."""
    false, true = points.false_positives, points.true_positives
    is_kept = np.ones(len(true), dtype=bool)
    is_kept[2:-1] = (np.diff(false[1:], 2) != 0) | (np.diff(true[1:], 2) != 0)
    return false[is_kept] / false[-1], true[is_kept] / true[-1]


def _growing_order(rows: Rows, target: Target, rng: np.random.Generator) -> Rows:
    """Shuffle rows so that the first few of them, however few, hold the classes in proportion."""
    rows = rng.permutation(rows)
    if target.classes is None:
        return rows
    classes = target.values[rows]
    place = np.empty(len(rows))
    for code in np.unique(classes):
        members = np.flatnonzero(classes == code)
        place[members] = np.arange(len(members)) / len(members)
    return rows[np.argsort(place, kind="stable")]


def _score_both_sides(experiment: Experiment, trial: Trial) -> list[float]:
    model, metric = experiment.fit(trial), experiment.metrics[0]
    return [
        metric.score(experiment.predict(model, rows, None, metric.needs_proba))
        for rows in (trial.train, trial.test)
        if rows is not None
    ]
