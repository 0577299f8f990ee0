"""A score's mean over folds, with a 95% interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit


@dataclass(frozen=True)
class Score:
    """The mean and sample standard deviation over folds, and a 95% interval for the mean."""

    mean: float
    sd: float
    low: float
    high: float


def corrected_interval(
    fold_values: Sequence[float] | NDArray[np.float64],
    test_share: float,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> Score:
    """Summarise scores from folds that each test `test_share` of the rows.

    Folds share training rows, so their scores vary less than independent ones would. Nadeau and
    Bengio's correction adds test rows over training rows to the usual 1/k. A `test_share` of 0
    gives the plain t interval, for independent values. One value gives no spread to go by, so its
    interval is `bounds`.
    """
    values = np.asarray(fold_values, dtype=np.float64)
    mean = float(values.mean())
    if len(values) < 2:
        return Score(mean, 0.0, *bounds)
    sd = float(values.std(ddof=1))
    variance_factor = 1 / len(values) + test_share / (1 - test_share)
    reach = float(stdtrit(len(values) - 1, 0.975) * sd * np.sqrt(variance_factor))
    return Score(mean, sd, max(mean - reach, bounds[0]), min(mean + reach, bounds[1]))
