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
    Link,
    OutOfFold,
    Problem,
    apply_link,
    class_link,
    require_shapes,
)
from woodlot.budget import Cost
from woodlot.trees.jit import frozen, kernel

MAX_ROWS = 4_000
_MAX_COLUMNS = 100
_N_KNOTS = 33
_BANDWIDTH = 2.0
_BLOCK_ROWS = 256
_PENALTIES = (0.01, 0.1, 0.6, 2.5)


@dataclass
class Space:
    """Places rows so that a column counts in their distance as much as it matters."""

    column: NDArray[np.int64]
    mismatch: Floats
    """The squared distance between two levels of a category; 0 marks a number."""
    knots: Floats
    places: Floats
    """A number's position is interpolated between these, one for each of its `knots`."""

    def locate(self, matrix: Floats) -> Floats:
        """Return (columns, rows). A missing number lies at the median; a missing level is -1."""
        points = np.ascontiguousarray(matrix[:, self.column].T)
        for axis in np.flatnonzero(self.mismatch == 0):
            points[axis] = np.interp(points[axis], self.knots[axis], self.places[axis])
        if_missing = np.where(self.mismatch > 0, -1.0, self.places[:, _N_KNOTS // 2])
        return np.where(np.isnan(points), if_missing[:, None], points)

    def similarity(self, points: Floats, others: Floats) -> Floats:
        """Return the Laplace kernel between two sets of located rows."""
        distances = np.zeros((points.shape[1], others.shape[1]))
        points, others, mismatch = (frozen(x, np.float64) for x in (points, others, self.mismatch))
        _add_squared_distances(points, others, mismatch, distances)
        return _decay(distances)


@dataclass
class SimilarityModel:
    """`raw` is `intercept` plus the similarities to `points` times `coefficients`."""

    space: Space
    points: Floats
    coefficients: Floats
    intercept: Floats
    link: Link

    def raw(self, matrix: Floats, n_jobs: int | None) -> Floats:
        """Return the scores before the link."""
        located = self.space.locate(matrix)
        scores = np.empty((len(matrix), len(self.intercept)))
        for start in range(0, len(matrix), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            near = self.space.similarity(located[:, block], self.points)
            scores[block] = near @ self.coefficients
        return scores + self.intercept

    def contributions(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Return the base scores, and what each column adds to them: (rows, columns, scores).

        A similarity's change from a typical row's is shared among the columns in proportion to
        their change in squared distance. The shares add up, but are not Shapley values.
        """
        mismatch = self.space.mismatch[:, None]

        def gaps(point: Floats) -> Floats:
            gap = self.points - point[:, None]
            return np.where(mismatch > 0, mismatch * (gap != 0), gap**2)

        sample = self.points.T[:: max(self.points.shape[1] // 32, 1)]
        typical = np.asarray(sum(gaps(point) for point in sample)) / len(sample)
        typical_near = _decay(typical.sum(axis=0))
        by_column = np.zeros((*matrix.shape, len(self.intercept)))
        for row, point in enumerate(self.space.locate(matrix).T):
            own = gaps(point)
            moved = (own - typical).sum(axis=0)
            slope = (_decay(own.sum(axis=0)) - typical_near) / np.where(moved == 0, 1.0, moved)
            by_column[row, self.space.column] = ((own - typical) * slope) @ self.coefficients
        return typical_near @ self.coefficients + self.intercept, by_column

    def check_loaded(self) -> None:
        """Refuse arrays that do not belong together."""
        n_axes, n_points = len(self.space.column), len(self.coefficients)
        require_shapes(
            columns=(self.space.column, (n_axes,)),
            mismatch=(self.space.mismatch, (n_axes,)),
            knots=(self.space.knots, (n_axes, _N_KNOTS)),
            places=(self.space.places, (n_axes, _N_KNOTS)),
            points=(self.points, (n_axes, n_points)),
            coefficients=(self.coefficients, (n_points, len(self.intercept))),
        )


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

    def fit(fold: int, penalty: float) -> SimilarityModel:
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
        link: Link = "log" if log_link else "identity"
        return SimilarityModel(space, points[:, train], coefficients, intercept, link)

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
    shares = result.finish()
    assert isinstance(shares, SimilarityModel)
    model = replace(
        shares,
        coefficients=shares.coefficients @ terms[:-1],
        intercept=shares.intercept @ terms[:-1] + terms[-1],
        link=link,
    )
    return OutOfFold(apply_link(result.held_out @ terms[:-1] + terms[-1], link), lambda: model)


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
    return Space(columns, np.where(n_levels[columns] > 0, shares, 0.0), knots, places)


def _decay(squared_distances: Floats) -> Floats:
    """Overwrite squared distances with similarities."""
    distances = np.sqrt(squared_distances, out=squared_distances)
    return np.exp(np.multiply(distances, -1 / _BANDWIDTH, out=distances), out=distances)


@kernel
def _add_squared_distances(points: Floats, others: Floats, mismatch: Floats, out: Floats) -> None:
    for row in range(points.shape[1]):
        for axis in range(len(mismatch)):
            here, cost = points[axis, row], mismatch[axis]
            for other in range(others.shape[1]):
                gap = others[axis, other] - here
                out[row, other] += cost * (gap != 0) if cost > 0 else gap * gap
