"""What the array-level learners share: the rows to learn from, and the shape of their result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.budget import Budget
from woodlot.data.folds import Fold
from woodlot.runtime.layers import Layer, LinkName, apply_layers

Predictor = tuple[Layer, ...]
"""A fitted learner: from the encoded table to class probabilities, or to values in one column."""
PredictAgain = Callable[[Floats, NDArray[np.intp]], Floats]
"""Predicts tested rows out of fold, from a matrix of altered values and the rows' positions."""

# Keeps a log loss finite where a learner gives the true class no chance at all.
MIN_PROBABILITY = 1e-6


class Declined(Exception):
    """A learner cannot help on this table."""


@dataclass(frozen=True)
class Rows:
    """Encoded rows: `y` holds class positions or amounts, and `weights` average 1."""

    matrix: Floats
    y: NDArray[Any]
    weights: Floats

    def take(self, rows: NDArray[np.intp]) -> "Rows":
        """Return a copy of some rows."""
        return Rows(self.matrix[rows], self.y[rows], self.weights[rows])


@dataclass(frozen=True)
class Problem:
    """A table to learn from, and the folds on which every learner is judged."""

    rows: Rows
    n_levels: NDArray[Any]
    n_classes: int
    """0 for regression."""
    folds: list[Fold]
    from_target: tuple[int, ...] = ()
    """The columns that were made from other rows' targets."""
    mined: tuple[int, ...] = ()
    """The columns that the raw table does not have."""
    repeats: Sequence[list[Fold]] = ()
    """Other ways to cut the tested rows into folds."""
    independent: bool = True
    """False with groups or times, where out-of-bag rows are no fair test."""
    forward: bool = False
    """Whether the folds go forward in time, so that none of them trains on the latest rows."""
    absolute_error: bool = False
    more_rows: Sequence[Callable[[], Rows]] = ()
    """The rest of a table too large to encode at once, one shuffled part a call."""
    best_so_far: Floats | None = None
    """The earlier learners' blended held-out predictions, which a further one has to improve."""
    importances: Floats | None = None
    """How much each column matters to the first learner that measured it."""
    max_nodes: int | None = None
    """Of a booster in a portable model."""
    seed: int = 0
    n_jobs: int | None = None
    budget: Budget = field(default_factory=Budget)

    @cached_property
    def tested(self) -> NDArray[np.intp]:
        """The folds' test rows, one fold after another: the order of held-out predictions."""
        return np.concatenate([test for _, test in self.folds])

    @property
    def is_small(self) -> bool:
        """Whether the table is small enough for several folds. A large one has one holdout."""
        return len(self.folds) > 1

    def loss(self, predicted: Floats, rows: NDArray[np.intp] | None = None) -> float:
        """Score predictions for `rows`, by default the tested ones. Lower is better."""
        rows = self.tested if rows is None else rows
        return float((self.losses(predicted, rows) * self.rows.weights[rows]).mean())

    def losses(self, predicted: Floats, rows: NDArray[np.intp]) -> Floats:
        """Return each row's log loss, or its squared or absolute error."""
        y = self.rows.y[rows]
        if self.n_classes:
            return -np.log(predicted[np.arange(len(y)), y].clip(MIN_PROBABILITY))
        return np.abs(predicted[:, 0] - y) ** (1 if self.absolute_error else 2)

    def is_helped_by(self, predicted: Floats, at: NDArray[np.intp], slack: float = 0.0) -> bool:
        """Whether a little of `predicted` improves the blend so far, at positions in `tested`."""
        if self.best_so_far is None:
            return True
        rows, blended = self.tested[at], self.best_so_far[at]
        mixed = 0.9 * blended + 0.1 * predicted
        return self.loss(mixed, rows) <= (1 + slack) * self.loss(blended, rows)

    def important_columns(self, most: int) -> tuple[NDArray[np.intp], Floats]:
        """Return the columns that matter most, and their importances."""
        if self.importances is None or not (self.importances > 0).any():
            raise Declined
        columns = np.argsort(-self.importances, kind="stable")[:most]
        columns = columns[self.importances[columns] > 0]
        return columns, self.importances[columns] / self.importances.sum()

    def numeric_target(self, log_link: bool) -> tuple[Floats, Floats, float]:
        """Return the target or its class indicators as columns, their means and their spread."""
        y = self.rows.y
        if self.n_classes:
            values = np.eye(self.n_classes)[y, int(self.n_classes == 2) :]
        else:
            values = (np.log(y) if log_link else y)[:, None]
        means = np.average(values, axis=0, weights=self.rows.weights)
        if not np.ptp(values, axis=0).any():
            raise Declined
        return values, means, float(np.sqrt(values.var(axis=0).mean()))

    def refolded(self, folds: list[Fold]) -> "Problem":
        """Return the same problem on one or more of `repeats`, which may test a row many times."""
        other = replace(self, folds=folds)
        if self.best_so_far is None:
            return other
        return replace(other, best_so_far=other.reordered(self.best_so_far, self))

    def reordered(self, held_out: Floats, source: "Problem") -> Floats:
        """Average each row's predictions for `source.tested`, in the order of `tested`."""
        totals = np.zeros((len(self.rows.y), held_out.shape[1]))
        np.add.at(totals, source.tested, held_out)
        return totals[self.tested] / np.bincount(source.tested)[self.tested, None]

    def by_fold(self, models: Sequence[Predictor]) -> PredictAgain:
        """Predict each row with the mean of the models whose folds test it."""
        tests = [test for _, test in self.folds]
        return partial(_predict_by_fold, tests, models, max(self.n_classes, 1), self.n_jobs)

    def out_of_fold(self, layers: Predictor, predict: PredictAgain) -> "OutOfFold":
        """Return the result of a learner that has not yet predicted the tested rows."""
        return OutOfFold(predict(self.rows.matrix[self.tested], self.tested), layers, predict)


def _predict_by_fold(
    tests: list[NDArray[np.intp]],
    models: Sequence[Predictor],
    n_outputs: int,
    n_jobs: int | None,
    matrix: Floats,
    rows: NDArray[np.intp],
) -> Floats:
    totals, counts = np.zeros((len(rows), n_outputs)), np.zeros((len(rows), 1))
    for test, layers in zip(tests, models, strict=False):
        if (own := np.isin(rows, test)).any():
            totals[own] += apply_layers(layers, matrix[own], n_jobs)
            counts[own] += 1
    return totals / counts


@dataclass(frozen=True)
class OutOfFold:
    """A learner's predictions for `Problem.tested`, and the layers that join the blend."""

    held_out: Floats
    layers: Predictor
    predict: PredictAgain
    importances: Floats | None = None
    """How much each column matters."""


def class_link(n_classes: int) -> LinkName:
    """Two classes need one raw score; more need one each."""
    return "logit" if n_classes == 2 else "softmax"
