"""What the array-level learners share: the rows to learn from, and the shape of their result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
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
    """Those of the latest learner that measured any."""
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

    def by_fold(self, model_of: Callable[[int], Predictor]) -> PredictAgain:
        """Predict each row with the model of the fold that tests it."""
        model_of = cache(model_of)

        def predict(matrix: Floats, rows: NDArray[np.intp]) -> Floats:
            predicted = np.empty((len(rows), max(self.n_classes, 1)))
            for fold, (_, test) in enumerate(self.folds):
                own = np.isin(rows, test)
                predicted[own] = apply_layers(model_of(fold), matrix[own], self.n_jobs)
            return predicted

        return predict


@dataclass(frozen=True)
class OutOfFold:
    """A learner's predictions for `Problem.tested`, and how to finish it if it is kept."""

    held_out: Floats
    finish: Callable[[], Predictor]
    predict: PredictAgain
    importances: Floats | None = None
    """How much each column matters: one row for each independent estimate."""
    seconds_to_finish: float = 0.0


def class_link(n_classes: int) -> LinkName:
    """Two classes need one raw score; more need one each."""
    return "logit" if n_classes == 2 else "softmax"
