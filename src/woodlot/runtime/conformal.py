"""Prediction intervals."""

import math
from dataclasses import dataclass

import numpy as np

from woodlot.arrays import Floats, require_shapes
from woodlot.errors import WoodlotError


@dataclass(frozen=True, eq=False)
class ConformalIntervals:
    """Intervals from held-out errors, wider where predictions of that size erred more."""

    levels: Floats
    spreads: Floats
    """The mean absolute error of predictions near each of `levels`."""
    errors: Floats
    """Sorted held-out errors, each divided by its spread."""
    floor: float

    def around(self, predicted: Floats, coverage: float, scale: Floats | float = 1.0) -> Floats:
        """Return each prediction's low and high end. `scale` multiplies its spread."""
        if not 0 < coverage < 1:
            raise WoodlotError(f"An interval's coverage lies between 0 and 1, not {coverage:g}.")
        n_errors = len(self.errors)
        rank = math.ceil(coverage * (n_errors + 1))
        if rank > n_errors:
            most = math.floor(1e4 * n_errors / (n_errors + 1)) / 1e4
            raise WoodlotError(
                f"The model's held-out rows support a coverage up to {most:g}, not {coverage:g}."
            )
        half_width = scale * self.errors[rank - 1] * np.interp(predicted, self.levels, self.spreads)
        low = np.minimum(np.maximum(predicted - half_width, self.floor), predicted)
        return np.column_stack([low, predicted + half_width])

    def check_loaded(self) -> None:
        """Refuse arrays that do not belong together."""
        require_shapes(spreads=(self.spreads, (len(self.levels),)))
