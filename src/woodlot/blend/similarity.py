"""Kernel ridge regression, which predicts from a row's similarity to each training row.

It is smooth where trees are steps, which pays on small tables; its cost is cubic in the rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from woodlot.arrays import Floats
from woodlot.blend.penalised import fit_logistic, mean_correction, training_sets, try_penalties
from woodlot.blend.problem import (
    Declined,
    OutOfFold,
    Predictor,
    Problem,
    class_link,
)
from woodlot.budget import Cost
from woodlot.runtime.layers import apply_link, linked
from woodlot.runtime.neighbours import Kernel, Space

MAX_ROWS = 4_000
_MAX_COLUMNS = 100
_N_KNOTS = 33
_BANDWIDTH = 2.0
_PENALTIES = (0.01, 0.1, 0.6, 2.5)


def try_similarity(problem: Problem, log_link: bool = False) -> OutOfFold:
    """Fit on at most `MAX_ROWS` rows. `log_link` needs a target above zero."""
    rows = problem.rows
    problem.budget.require(Cost.CHOLESKY_CUBED_ROW * len(rows.y) ** 3)
    if problem.importances is None or not len(problem.importances):
        raise Declined
    space = _choose_space(rows.matrix, problem.n_levels, problem.importances.mean(axis=0))
    points = space.locate(rows.matrix)
    similarities = space.similarity(points, points)
    sets = training_sets(problem)
    if problem.n_classes:
        aim = np.eye(problem.n_classes)[rows.y]
    else:
        aim = (np.log(rows.y) if log_link else rows.y)[:, None]

    def fit(fold: int, penalty: float) -> Predictor:
        train = sets[fold]
        weights = rows.weights[train]
        intercept = np.average(aim[train], axis=0, weights=weights)
        system = similarities[train][:, train]
        system[np.diag_indices(len(train))] += penalty / weights
        factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
        coefficients = cho_solve(factor, aim[train] - intercept, check_finite=False)
        if log_link:
            fitted = aim[train, 0] - coefficients[:, 0] * penalty / weights
            intercept += mean_correction(rows.y[train], fitted, weights)
        layer = Kernel(space, points[:, train], coefficients, intercept)
        return linked("log" if log_link else "identity", layer)

    if not problem.n_classes:
        return try_penalties(problem, fit, _PENALTIES)
    return _as_probabilities(problem, try_penalties(_ByShares.of(problem), fit, _PENALTIES))


@dataclass(frozen=True)
class _ByShares(Problem):
    """Judges fitted class indicators, which are not yet probabilities, by squared error."""

    @classmethod
    def of(cls, problem: Problem) -> "_ByShares":
        fields = {name: getattr(problem, name) for name in problem.__dataclass_fields__}
        return cls(**fields)

    def loss(self, predicted: Floats, rows: NDArray[np.intp] | None = None) -> float:
        rows = self.tested if rows is None else rows
        errors = predicted - np.eye(self.n_classes)[self.rows.y[rows]]
        return float((errors**2).sum(axis=1) @ self.rows.weights[rows])


def _as_probabilities(problem: Problem, result: OutOfFold) -> OutOfFold:
    """Learn a logistic map from held-out class indicators, and fold it into the coefficients."""
    y, weights = problem.rows.y[problem.tested], problem.rows.weights[problem.tested]
    terms = fit_logistic(result.held_out, y, weights, problem.n_classes, penalty=0.1)
    link = class_link(problem.n_classes)
    [shares] = result.finish()
    assert isinstance(shares, Kernel)
    model = replace(
        shares,
        coefficients=shares.coefficients @ terms[:-1],
        intercept=shares.intercept @ terms[:-1] + terms[-1],
    )

    def mapped(indicators: Floats) -> Floats:
        return apply_link(indicators @ terms[:-1] + terms[-1], link)

    return OutOfFold(
        mapped(result.held_out),
        lambda: linked(link, model),
        lambda matrix, rows: mapped(result.predict(matrix, rows)),
    )


def _choose_space(matrix: Floats, n_levels: NDArray[Any], importances: Floats) -> Space:
    """A number is placed halfway between its value and its rank; a typical distance is 1."""
    columns = np.argsort(-importances, kind="stable")[:_MAX_COLUMNS]
    columns = columns[importances[columns] > 0]
    if not len(columns):
        raise Declined
    shares = np.sqrt(importances[columns]) / np.sqrt(importances[columns]).sum()
    knots, places = np.zeros((2, len(columns), _N_KNOTS))
    for axis in np.flatnonzero(n_levels[columns] == 0):
        values = matrix[:, columns[axis]]
        values = np.sort(values[~np.isnan(values)])
        if not len(values) or values[0] == values[-1]:
            continue
        at = knots[axis] = np.quantile(values, np.linspace(0, 1, _N_KNOTS))
        ranks = (np.searchsorted(values, at) + np.searchsorted(values, at, "right")) / len(values)
        place = (at - values.mean()) / values.std() + ranks / np.interp(values, at, ranks).std()
        places[axis] = place * np.sqrt(shares[axis] / 2) / np.interp(values, at, place).std()
    mismatch = np.where(n_levels[columns] > 0, shares, 0.0)
    return Space.of(columns, mismatch, knots, places, _BANDWIDTH)
