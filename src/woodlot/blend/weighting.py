"""Weighting the members of a blend by their out-of-fold predictions."""

from collections.abc import Callable

import numpy as np

from woodlot.arrays import Floats
from woodlot.blend.problem import MIN_PROBABILITY, Problem
from woodlot.evaluation.metrics import Metric, Scored

_MIN_WEIGHT = 0.05
# Among many members, small weights add up.
_MIN_SHARE_OF_EQUAL = 0.4
_MIN_FINE_WEIGHT = 0.02
# A little of one member, taken away, cancels an error that the others share with it.
_MOST_NEGATIVE = -0.05
# Weights fitted on few rows are noisy, so they are drawn toward equal as if by this many rows.
_PULL_TO_EQUAL = 40.0
# Errors of amounts have long tails, unless a drift in time sets the members clearly apart.
_PULL_FOR_AMOUNTS = 150.0

_Loss = Callable[[Floats], tuple[float, Floats]]
"""Takes the members' weights, and returns the loss and its slope."""


def choose_weights(problem: Problem, stacked: Floats, is_fine: bool = False) -> Floats:
    """Return the convex weights of least loss, without the members that add next to nothing.

    `is_fine` keeps smaller weights, and lets those of amounts fall a little below 0.
    """
    kept, least = np.arange(len(stacked)), min(_MIN_WEIGHT, _MIN_SHARE_OF_EQUAL / len(stacked))
    least = min(least, _MIN_FINE_WEIGHT) if is_fine else least
    # A probability must stay positive, and errors that cancel now may not after a drift in time.
    is_signed = is_fine and not (problem.n_classes or problem.forward)
    while True:
        found = _minimise(problem, stacked[kept], _MOST_NEGATIVE if is_signed else 1e-9)
        if np.abs(found).min() >= least:
            break
        kept = np.delete(kept, np.abs(found).argmin())
    weights = np.zeros(len(stacked))
    weights[kept] = found / found.sum()
    return weights


def _minimise(problem: Problem, stacked: Floats, lowest: float) -> Floats:
    n_members = len(stacked)
    equal = np.full(n_members, 1 / n_members)
    if n_members == 1:
        return equal
    from scipy.optimize import minimize

    loss_and_slope = (_class_loss if problem.n_classes else _amount_loss)(problem, stacked)
    least = min(loss_and_slope(alone)[0] for alone in np.eye(n_members))
    unit = max(least, 0.1) if problem.n_classes else least or 1.0
    pull = _PULL_TO_EQUAL if problem.n_classes or problem.forward else _PULL_FOR_AMOUNTS
    pull /= len(problem.tested)

    def objective(weights: Floats) -> tuple[float, Floats]:
        loss, slope = loss_and_slope(weights)
        return float(loss / unit + pull * weights @ weights), slope / unit + 2 * pull * weights

    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    bounds = [(lowest, 1.0)] * n_members
    return minimize(objective, equal, jac=True, bounds=bounds, constraints=total, tol=1e-8).x


def _class_loss(problem: Problem, stacked: Floats) -> _Loss:
    y, shares = problem.rows.y[problem.tested], problem.rows.weights[problem.tested]
    given = stacked[:, np.arange(len(y)), y].clip(MIN_PROBABILITY)

    def loss_and_slope(weights: Floats) -> tuple[float, Floats]:
        mixed = weights @ given
        return float(-shares @ np.log(mixed)) / len(y), -given @ (shares / mixed) / len(y)

    return loss_and_slope


def _amount_loss(problem: Problem, stacked: Floats) -> _Loss:
    """Pseudo-Huber loss: under squared error, a handful of rows would choose the weights."""
    y, shares = problem.rows.y[problem.tested], problem.rows.weights[problem.tested]
    errors = stacked[:, :, 0] - y
    knee = (0.01 if problem.absolute_error else 0.5) * np.sqrt((errors**2).mean(axis=1).min())
    errors /= knee or 1.0
    # Squaring an absolute error puts its changes on the scale of a squared error's.
    power = 2 if problem.absolute_error else 1

    def loss_and_slope(weights: Floats) -> tuple[float, Floats]:
        mixed = weights @ errors
        softened = np.sqrt(1 + mixed**2)
        loss = float(shares @ (softened - 1)) / len(y)
        slope = errors @ (shares * mixed / softened) / len(y)
        return loss**power, power * loss ** (power - 1) * slope

    return loss_and_slope


def climb(problem: Problem, stacked: Floats, weights: Floats, metric: Metric) -> Floats:
    """Shift weight to one member at a time while a metric that has no slope improves."""
    y, row_weights = problem.rows.y[problem.tested], problem.rows.weights[problem.tested]

    def score(weights: Floats) -> float:
        return metric.score(Scored(y, y, np.tensordot(weights, stacked, 1), row_weights))

    for _ in range(3):
        options = [weights, *(0.75 * weights + 0.25 * alone for alone in np.eye(len(weights)))]
        best = int(np.argmax([score(option) for option in options]))
        if best == 0:
            break
        weights = options[best]
    return weights
