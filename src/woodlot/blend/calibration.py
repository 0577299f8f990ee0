"""Fitting what comes after the blend: calibration, decision weights and conformal intervals."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.problem import MIN_PROBABILITY
from woodlot.evaluation.metrics import Metric, Scored
from woodlot.runtime.conformal import ConformalIntervals
from woodlot.runtime.layers import Layer, Scale, Temperature, apply_layers

# As if this many rows had already shown the predictions to be right as they are.
_PRIOR_STRENGTH = 4.0
_MAX_STORED_ERRORS = 4_001


def calibrate_probabilities(
    proba: Floats, y: NDArray[Any], weights: Floats, prior: Floats, with_temperature: bool
) -> list[Layer]:
    """Fit a temperature, and how much of the class shares `prior` to mix in, on held-out rows."""
    from scipy.optimize import minimize, minimize_scalar

    least = 1 / (len(y) + 2)

    def layers(smoothing: float, power: float = 1.0) -> list[Layer]:
        mixing = Scale(1 - smoothing, smoothing * prior)
        return [mixing] if power == 1 else [Temperature(power, MIN_PROBABILITY), mixing]

    def loss(smoothing: float, power: float = 1.0) -> float:
        given = apply_layers(layers(smoothing, power), proba)[np.arange(len(y)), y]
        return float(-weights @ np.log(given + 1e-300) + _PRIOR_STRENGTH * (power - 1) ** 2)

    if not with_temperature:
        return layers(float(minimize_scalar(loss, bounds=(least, 1.0), options={"xatol": 1e-4}).x))
    bounds = [(least, 0.999), (0.3, 3.0)]
    return layers(*minimize(lambda x: loss(*x) / len(y), [least, 1.0], bounds=bounds).x.tolist())


def choose_decision_weights(scored: Scored, prior: Floats, metric: Metric) -> Floats:
    """Return a factor for each class's probability; the largest product is the prediction.

    With two classes this is a threshold. With more, the factors favour rare classes by degrees.
    """
    assert scored.proba is not None
    even = np.ones(len(prior))
    # On calibrated probabilities the likeliest class is already the most accurate choice.
    if metric.needs_proba or metric.name == "accuracy":
        return even
    if len(prior) == 2:
        cuts = np.quantile(scored.proba[:, 1], np.linspace(0, 1, 201) ** 0.5)
        cuts = np.unique(
            np.concatenate([cuts, np.quantile(scored.proba[:, 1], np.arange(30) / 100)])
        )
        options = np.column_stack([cuts, 1 - cuts])
    else:
        options = prior.clip(MIN_PROBABILITY) ** -np.linspace(0, 1, 21)[:, None]
    scores = [
        metric.score(replace(scored, predicted=(scored.proba * option).argmax(axis=1)))
        for option in options
    ]
    # A broad peak holds on new rows where a spike does not.
    reach = len(options) // 30
    smooth = np.convolve(np.pad(scores, reach, "edge"), np.ones(2 * reach + 1), "valid")
    return options[smooth.argmax()]


def recalibrate_linearly(predicted: Floats, y: Floats, weights: Floats, to_median: bool) -> Scale:
    """Fit a line from held-out predictions to the truth, since averaging draws the extremes in.

    `to_median` only shifts, for the least absolute error.
    """
    if to_median:
        shift = np.quantile(y - predicted, 0.5, weights=weights, method="inverted_cdf")
        return Scale(1.0, np.array([shift]))
    centre, aim = (np.average(each, weights=weights) for each in (predicted, y))
    spread, errors = predicted - centre, y - aim - (predicted - centre)
    ridge = 10 * _PRIOR_STRENGTH * np.average((y - aim) ** 2, weights=weights)
    slope = 1 + (weights * spread) @ errors / (weights @ spread**2 + ridge + 1e-300)
    return Scale(float(slope), np.array([aim - slope * centre]))


def conformal_intervals(predicted: Floats, y: Floats) -> ConformalIntervals:
    """Fit intervals on held-out predictions."""
    sizes = np.abs(y - predicted)
    bins = np.array_split(np.argsort(predicted), min(max(len(y) // 150, 1), 12))
    levels = np.array([predicted[rows].mean() for rows in bins])
    spreads = np.array([sizes[rows].mean() for rows in bins]) + 0.02 * sizes.mean() + 1e-300
    errors = np.sort(sizes / np.interp(predicted, levels, spreads))
    if len(errors) > _MAX_STORED_ERRORS:
        errors = np.quantile(errors, np.linspace(0, 1, _MAX_STORED_ERRORS + 1)[1:])
    return ConformalIntervals(levels, spreads, errors, 0.0 if y.min() >= 0 else -math.inf)
