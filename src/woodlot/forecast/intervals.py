"""Fitting a forecast's intervals to its backtest errors."""

import numpy as np
from scipy.optimize import minimize

from woodlot.arrays import Floats
from woodlot.runtime.conformal import ConformalIntervals
from woodlot.runtime.forecasts import ForecastIntervals, spread_terms
from woodlot.runtime.past import STEPS_AHEAD

# A random walk's error grows as the root of the steps ahead, and one with a drifting trend faster.
_GROWTH = (0.03, 1.0)
_MAX_ERRORS = 5_000


def fit_intervals(
    predicted: Floats, truth: Floats, ahead: Floats, scales: dict[str, Floats], floor: float
) -> ForecastIntervals:
    """Find each row's spread by the likelihood of Laplace errors, and rank the errors over it."""
    errors, terms = np.abs(truth - predicted), spread_terms(predicted, list(scales.values()))
    unit, sizes = errors.mean() or 1e-300, terms.mean(axis=0)
    sizes[sizes == 0] = 1.0
    terms, logs = terms / sizes, np.log(ahead)
    logs, middle = logs - logs.mean(), logs.mean()

    def loss_and_slope(given: Floats) -> tuple[float, Floats]:
        sums = terms @ given[1:]
        spreads = sums * np.exp(given[0] * logs)
        ratios = errors / unit / spreads
        slope = np.append((1 - ratios) @ logs, (1 - ratios) / sums @ terms) / len(errors)
        return float(np.mean(ratios + np.log(spreads))), slope

    start = np.append(0.2, np.full(len(sizes), 1 / len(sizes)))
    bounds = [_GROWTH, (1e-4, None), *[(0.0, None)] * (len(sizes) - 1)]
    growth, *found = minimize(loss_and_slope, start, jac=True, bounds=bounds).x
    ranked = np.sort(errors / unit / (terms @ found * np.exp(growth * logs)))
    ranked = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _MAX_ERRORS)).astype(int)]
    weights = unit * np.exp(-growth * middle) * np.array(found) / sizes
    conformal = ConformalIntervals(np.zeros(1), np.ones(1), ranked, floor)
    return ForecastIntervals(tuple(scales), weights, STEPS_AHEAD, float(growth), conformal)
