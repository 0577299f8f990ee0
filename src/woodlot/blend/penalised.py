"""What the linear and kernel learners share: choosing a penalty, and the link's side of a fit."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.design import Design
from woodlot.blend.problem import (
    Declined,
    OutOfFold,
    Predictor,
    Problem,
    class_link,
)
from woodlot.parallel import map_threads
from woodlot.runtime.layers import apply_layers, apply_link

# One fold with this many test rows is enough to choose a penalty and to spot a hopeless learner.
_ROWS_TO_JUDGE = 700

Fit = Callable[[int, float], Predictor]
"""Takes a position in `training_sets` and a penalty."""


def training_sets(problem: Problem) -> list[NDArray[np.intp]]:
    """Return each fold's training rows and, last, all rows."""
    return [*(train for train, _ in problem.folds), np.arange(len(problem.rows.y))]


def try_penalties(problem: Problem, fit: Fit, penalties: Sequence[float]) -> OutOfFold:
    """Walk along `penalties` while the held-out loss falls, and keep the best."""

    fit = cache(fit)

    def predict(folds: range, penalty: float) -> list[Floats]:
        def one(fold: int) -> Floats:
            problem.budget.require()
            matrix = problem.rows.matrix[problem.folds[fold][1]]
            return apply_layers(fit(fold, penalty), matrix)

        return map_threads(one, folds, problem.n_jobs)

    n_folds = len(problem.folds)
    one_is_enough = len(problem.folds[0][1]) >= _ROWS_TO_JUDGE
    n_probed = 1 if one_is_enough else n_folds
    best_loss, best_penalty, best = np.inf, 0.0, np.empty(0)
    for penalty in penalties:
        predicted = np.concatenate(predict(range(n_probed), penalty))
        loss = problem.loss(predicted, problem.tested[: len(predicted)])
        if not loss < best_loss:
            break
        best_loss, best_penalty, best = loss, penalty, predicted
    if not np.isfinite(best_loss):
        raise Declined
    if one_is_enough and not problem.is_helped_by(best, np.arange(len(best)), slack=0.001):
        raise Declined
    held_out = np.concatenate([best, *predict(range(n_probed, n_folds), best_penalty)])
    problem.budget.require()
    models = [fit(fold, best_penalty) for fold in range(n_folds + 1)]
    return OutOfFold(held_out, models[-1], problem.by_fold(models))


def fit_logistic(
    design: Design,
    y: NDArray[Any],
    weights: Floats,
    n_classes: int,
    penalty: float,
    start: Floats | None = None,
    check_time: Callable[[], None] = lambda: None,
) -> Floats:
    """Return ridge-penalised coefficients, one column a raw score, with the intercepts last.

    scikit-learn's version forgets a class that a fold lacks; here it stays, with a small share.
    """
    from scipy.optimize import minimize

    n_scores = 1 if n_classes == 2 else n_classes
    penalties = np.append(np.full(design.n_terms, penalty), 0.01)[:, None]
    truth = np.eye(n_classes)[y]
    link = class_link(n_classes)

    def loss_and_slope(flat: Floats) -> tuple[float, Floats]:
        check_time()
        terms = flat.reshape(-1, n_scores)
        proba = apply_link(design.times(terms[:-1]) + terms[-1], link)
        loss = -weights @ np.log(proba[np.arange(len(y)), y] + 1e-300)
        error = ((proba - truth) * weights[:, None])[:, -n_scores:]
        slope = np.vstack([design.products(error), error.sum(axis=0)])
        loss += (penalties * terms**2).sum() / 2
        return loss / len(y), (slope + penalties * terms).ravel() / len(y)

    start = np.zeros((design.n_terms + 1, n_scores)) if start is None else start
    options = {"maxiter": 80, "gtol": 2e-4}
    found = minimize(loss_and_slope, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(-1, n_scores)


def mean_correction(y: Floats, fitted_logs: Floats, weights: Floats) -> float:
    """Return what to add to a fit of log(y) so that its exponential has the mean of y."""
    return float(np.log(weights @ y) - np.log(weights @ np.exp(fitted_logs)))
