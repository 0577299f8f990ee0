"""An additive model: a linear spline for each number and an indicator for each common level."""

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
from woodlot.runtime.layers import Clip, LinkName, linked
from woodlot.runtime.piecewise import Curves, Piecewise

_N_SEGMENTS = 4
_MAX_TERMS = 900
_MAX_CELLS = 20_000_000
_BLOCK_ROWS = 1024
# A trend goes on for this many times the training period, and then stays level.
_TREND_SPANS = 2
_PENALTIES = (30.0, 8.0, 2.0, 0.5, 0.1)


def try_linear(problem: Problem, log_link: bool = False, trend: bool = False) -> OutOfFold:
    """Fit a ridge or logistic regression. `log_link` needs a target above zero.

    With `trend`, the column that runs with time gets a straight line that goes on past its end.
    """
    rows = problem.rows
    rng = np.random.default_rng(problem.seed)
    order = rng.permutation(len(rows.y))
    clock = _clock_column(problem) if trend else None
    terms = _choose_terms(rows.matrix[order[:20_000]], problem.n_levels, clock)
    used = np.sort(order[: _MAX_CELLS // len(terms.columns) // max(problem.n_classes // 4, 1)])
    if not problem.n_classes:
        problem.budget.require(Cost.GRAM_PRODUCT * len(used) * len(terms.columns) ** 2)
    design = np.empty((len(used), len(terms.columns)), dtype=np.float32)
    for start in range(0, len(used), _BLOCK_ROWS):
        problem.budget.require()
        block = slice(start, start + _BLOCK_ROWS)
        design[block] = terms.each(rows.matrix[used[block]])[:, :, 0]
    sets = [np.isin(used, train) for train in training_sets(problem)]
    centre = design.mean(axis=0, dtype=np.float64)
    design -= centre.astype(np.float32)
    starts: dict[int, Floats] = {}
    moments: dict[int, tuple[Floats, Floats, Floats]] = {}

    def model(coefficients: Floats, intercept: Floats, limits: Clip, link: LinkName) -> Predictor:
        """The limits keep a wild row near the training targets."""
        return linked(link, Piecewise(terms.combined(coefficients, centre), intercept), limits)

    def logistic(fold: int, penalty: float) -> Predictor:
        train = used[sets[fold]]
        starts[fold] = fit_logistic(
            design[sets[fold]],
            rows.y[train],
            rows.weights[train],
            problem.n_classes,
            penalty,
            starts.get(fold),
            problem.budget.require,
        )
        link = class_link(problem.n_classes)
        return model(starts[fold][:-1], starts[fold][-1], Clip(-30.0, 30.0), link)

    def ridge(fold: int, penalty: float) -> Predictor:
        y, weights = rows.y[used[sets[fold]]], rows.weights[used[sets[fold]]]
        aim = np.log(y) if log_link else y
        intercept = np.average(aim, weights=weights)
        if fold not in moments:
            moments[fold] = _moments(design[sets[fold]], aim - intercept, weights)
        mean, gram, pull = moments[fold]
        coefficients = cho_solve(cho_factor(gram + penalty * np.eye(len(gram))), pull)
        intercept -= mean @ coefficients
        if log_link:
            fitted = design[sets[fold]] @ coefficients.astype(np.float32) + intercept
            intercept += mean_correction(y, fitted, weights)
        room = _TREND_SPANS * np.ptp(aim) * trend
        limits = Clip(float(aim.min() - room), float(aim.max() + room))
        link: LinkName = "log" if log_link else "identity"
        return model(coefficients[:, None], np.array([intercept]), limits, link)

    return try_penalties(problem, logistic if problem.n_classes else ridge, _PENALTIES)


def _moments(design: NDArray[Any], aim: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the terms' weighted means, their Gram matrix and their products with `aim`."""
    mean = weights @ design / weights.sum()
    rooted = (design - mean) * np.sqrt(weights)[:, None]
    return mean, rooted.T @ rooted, rooted.T @ (aim * np.sqrt(weights))


# How many rows need the term, then the arguments of `Curves.of_terms`.
_Term = tuple[float, int, float, float, float, float]


def _clock_column(problem: Problem) -> int:
    """Return the finest column in which every fold tests later values than it trains on."""
    matrix = problem.rows.matrix
    is_later = [
        matrix[train].max(axis=0) < matrix[test].min(axis=0) for train, test in problem.folds
    ]
    clocks = np.flatnonzero(np.all(is_later, axis=0) & (problem.n_levels == 0)).tolist()
    if not clocks:
        raise Declined
    return max(clocks, key=lambda column: len(np.unique(matrix[:, column])))


def _choose_terms(matrix: Floats, n_levels: NDArray[Any], clock: int | None) -> Curves:
    """Keep the terms that the most rows need."""
    candidates: list[_Term] = []
    for column, levels in enumerate(n_levels):
        values = matrix[:, column]
        present = values[~np.isnan(values)]
        if len(present) < len(values):
            candidates.append((len(values) - len(present), column, 0.0, 0.0, 0.0, 1.0))
        if column == clock:
            # Scaled up, so that the penalty leaves the trend to it and not to the year or month.
            width, scale = (1 + _TREND_SPANS) * np.ptp(present), 50.0
            candidates.append(
                (np.inf, column, present.min(), width, scale, scale / (1 + _TREND_SPANS))
            )
        elif levels:
            counts = np.bincount(present.astype(np.int64))
            common = np.flatnonzero(counts > 1).tolist()
            candidates += [(counts[code], column, code, 0.0, 1.0, 0.0) for code in common]
        elif len(present) and np.ptp(present) > 0:
            candidates += _ramps(column, present)
    if not candidates:
        raise Declined
    kept = sorted(candidates, key=lambda term: -term[0])[:_MAX_TERMS]
    _, columns, *fields = np.array(kept, dtype=np.float64).T.copy()
    return Curves.of_terms(columns.astype(np.int64), *fields)


def _ramps(column: int, values: Floats) -> list[_Term]:
    """One straight line over the usual range, and a bend for each segment of it."""
    low, median, high = np.quantile(values, [0.002, 0.5, 0.998])
    if low == high:
        low, high = values.min(), values.max()

    def ramp(need: float, start: float, end: float, scale: float) -> _Term:
        at_median = min(max((median - start) / (end - start), 0), 1) * scale
        return need, column, start, end - start, scale, at_median

    line = ramp(np.inf, low, high, 0.5 * (high - low) / values.clip(low, high).std())
    # Counting each distinct value again keeps knots apart when most rows share one value.
    spread = np.concatenate([values, np.unique(values)])
    knots = np.unique(np.quantile(spread, np.linspace(0, 1, _N_SEGMENTS + 1)).clip(low, high))
    if len(knots) <= 2:
        return [line]
    need = len(values) / _N_SEGMENTS
    return [line, *(ramp(need, knots[i], knots[i + 1], 0.5) for i in range(len(knots) - 1))]
