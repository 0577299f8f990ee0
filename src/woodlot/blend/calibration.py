"""From blended scores to what users read: probabilities, decisions and prediction intervals."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.problem import MIN_PROBABILITY, apply_link
from woodlot.errors import WoodlotError
from woodlot.evaluation.metrics import Metric, Scored

# As if this many rows had already shown the probabilities to be right as they are.
_DOUBT = 4.0
_MAX_STORED_ERRORS = 4_001


@dataclass
class Calibration:
    """Mixes in a little of the class shares, then sharpens or softens the result."""

    prior: Floats
    smoothing: float = 0.0
    sharpness: float = 1.0

    @classmethod
    def fit(
        cls, proba: Floats, y: NDArray[Any], weights: Floats, prior: Floats, bend: bool
    ) -> Self:
        """Fit on held-out probabilities. Without `bend`, the result is linear in them."""
        from scipy.optimize import minimize, minimize_scalar

        least = 1 / (len(y) + 2)

        def loss(smoothing: float, sharpness: float = 1.0) -> float:
            given = cls(prior, smoothing, sharpness).apply(proba)[np.arange(len(y)), y]
            return float(-weights @ np.log(given + 1e-300) + _DOUBT * (sharpness - 1) ** 2)

        if not bend:
            found = minimize_scalar(loss, bounds=(least, 1.0), options={"xatol": 1e-4})
            return cls(prior, float(found.x))
        bounds = [(least, 0.999), (0.3, 3.0)]
        best = minimize(lambda x: loss(*x) / len(y), [least, 1.0], bounds=bounds).x
        return cls(prior, float(best[0]), float(best[1]))

    def apply(self, proba: Floats) -> Floats:
        """Return calibrated probabilities."""
        if self.sharpness != 1:
            logs = np.log(proba.clip(MIN_PROBABILITY))
            proba = apply_link(self.sharpness * logs, "softmax")
        return (1 - self.smoothing) * proba + self.smoothing * self.prior


def choose_leanings(scored: Scored, prior: Floats, metric: Metric) -> Floats:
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


@dataclass
class Stretch:
    """A line from predicted to actual amounts. Averaging draws the extremes in; this undoes it."""

    slope: float = 1.0
    shift: float = 0.0

    @classmethod
    def fit(cls, predicted: Floats, y: Floats, weights: Floats, to_median: bool) -> Self:
        """Fit on held-out predictions. `to_median` only shifts, for the least absolute error."""
        if to_median:
            shift = np.quantile(y - predicted, 0.5, weights=weights, method="inverted_cdf")
            return cls(1.0, float(shift))
        centre, aim = (np.average(each, weights=weights) for each in (predicted, y))
        spread, errors = predicted - centre, y - aim - (predicted - centre)
        doubt = 10 * _DOUBT * np.average((y - aim) ** 2, weights=weights)
        slope = 1 + (weights * spread) @ errors / (weights @ spread**2 + doubt + 1e-300)
        return cls(float(slope), float(aim - slope * centre))

    def apply(self, amounts: Floats) -> Floats:
        """Return corrected amounts."""
        return self.slope * amounts + self.shift


@dataclass
class ErrorBands:
    """Conformal intervals from held-out errors, wider where predictions like it erred more."""

    levels: Floats
    spreads: Floats
    """The mean absolute error of predictions near each of `levels`."""
    errors: Floats
    """Sorted held-out errors, each divided by its spread."""
    floor: float

    @classmethod
    def fit(cls, predicted: Floats, y: Floats) -> Self:
        """Fit on held-out predictions."""
        sizes = np.abs(y - predicted)
        bins = np.array_split(np.argsort(predicted), min(max(len(y) // 150, 1), 12))
        levels = np.array([predicted[rows].mean() for rows in bins])
        spreads = np.array([sizes[rows].mean() for rows in bins]) + 0.02 * sizes.mean() + 1e-300
        errors = np.sort(sizes / np.interp(predicted, levels, spreads))
        if len(errors) > _MAX_STORED_ERRORS:
            errors = np.quantile(errors, np.linspace(0, 1, _MAX_STORED_ERRORS + 1)[1:])
        return cls(levels, spreads, errors, 0.0 if y.min() >= 0 else -math.inf)

    def around(self, predicted: Floats, coverage: float) -> Floats:
        """Return each prediction's low and high end."""
        if not 0 < coverage < 1:
            raise WoodlotError(f"An interval's coverage lies between 0 and 1, not {coverage:g}.")
        n_errors = len(self.errors)
        rank = math.ceil(coverage * (n_errors + 1))
        if rank > n_errors:
            most = math.floor(1e4 * n_errors / (n_errors + 1)) / 1e4
            raise WoodlotError(
                f"The model's held-out rows support a coverage up to {most:g}, not {coverage:g}."
            )
        reach = self.errors[rank - 1] * np.interp(predicted, self.levels, self.spreads)
        low = np.minimum(np.maximum(predicted - reach, self.floor), predicted)
        return np.column_stack([low, predicted + reach])
