"""An additive model: a linear spline for each number and an indicator for each common level."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from woodlot.arrays import Floats
from woodlot.blend.design import Design
from woodlot.blend.penalised import fit_logistic, mean_correction, training_sets, try_penalties
from woodlot.blend.problem import (
    Declined,
    OutOfFold,
    Predictor,
    Problem,
    class_link,
)
from woodlot.blend.terms import TREND_SPANS, choose_terms, term_values
from woodlot.budget import Cost
from woodlot.runtime.layers import Clip, LinkName, linked
from woodlot.runtime.piecewise import Piecewise

_N_SEGMENTS = 4
_MAX_TERMS = 900
_MAX_CELLS = 20_000_000
_PENALTIES = (30.0, 8.0, 2.0, 0.5, 0.1)


def try_linear(problem: Problem, log_link: bool = False, trend: bool = False) -> OutOfFold:
    """Fit a ridge or logistic regression. `log_link` needs a target above zero.

    With `trend`, the column that runs with time gets a straight line that goes on past its end.
    """
    rows = problem.rows
    rng = np.random.default_rng(problem.seed)
    order = rng.permutation(len(rows.y))
    clock = _clock_column(problem) if trend else None
    terms = choose_terms(
        rows.matrix[order[:20_000]], problem.n_levels, _N_SEGMENTS, _MAX_TERMS, clock
    )
    used = np.sort(order[: _MAX_CELLS // len(terms.columns) // max(problem.n_classes // 4, 1)])
    if not problem.n_classes:
        problem.budget.require(Cost.GRAM_PRODUCT * len(used) * len(terms.columns) ** 2)
    design, centre = Design.of(term_values(terms, rows.matrix, used, problem.budget))
    means = design.products(np.full((len(used), 1), 1 / len(used)))[:, 0].astype(np.float64)
    sets = [np.isin(used, train) for train in training_sets(problem)]
    starts: dict[int, Floats] = {}
    moments: dict[int, tuple[Floats, Floats, Floats]] = {}

    def model(coefficients: Floats, intercept: Floats, limits: Clip, link: LinkName) -> Predictor:
        """Each curve averages 0, and the limits keep a wild row near the training targets."""
        curves = terms.combined(coefficients, centre + means)
        return linked(link, Piecewise(curves, intercept + means @ coefficients), limits)

    def logistic(fold: int, penalty: float) -> Predictor:
        train = used[sets[fold]]
        starts[fold] = fit_logistic(
            design.take(sets[fold]),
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
            moments[fold] = design.take(sets[fold]).moments(aim - intercept, weights)
        mean, gram, pull = moments[fold]
        coefficients = cho_solve(cho_factor(gram + penalty * np.eye(len(gram))), pull)
        intercept -= mean @ coefficients
        if log_link:
            fitted = design.times(coefficients[:, None])[sets[fold], 0] + intercept
            intercept += mean_correction(y, fitted, weights)
        room = TREND_SPANS * np.ptp(aim) * trend
        limits = Clip(float(aim.min() - room), float(aim.max() + room))
        link: LinkName = "log" if log_link else "identity"
        return model(coefficients[:, None], np.array([intercept]), limits, link)

    return try_penalties(problem, logistic if problem.n_classes else ridge, _PENALTIES)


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
