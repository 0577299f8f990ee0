"""The losses that boosting can minimise, and the scale that its kernel works on."""

from dataclasses import dataclass

import numpy as np

from woodlot.trees.boosting.state import LOGISTIC, QUANTILE, SOFTMAX, SQUARED, TWEEDIE
from woodlot.trees.jit import Array

_TINY = 1e-12
# Sums of squares of this stay within float32.
_LARGEST = 1e12
_ROWS_FOR_UNIT = 10_000


@dataclass(frozen=True)
class Loss:
    """A loss. `shape` is the quantile, or the Tweedie power from 1 (Poisson) to 2 (gamma)."""

    kind: int = SQUARED
    shape: float = 0.0
    n_outputs: int = 1

    @classmethod
    def of_classes(cls, n_classes: int) -> "Loss":
        """Log loss, for targets that number the classes. Two classes need only one output."""
        return cls(LOGISTIC) if n_classes <= 2 else cls(SOFTMAX, n_outputs=n_classes)

    @classmethod
    def quantile(cls, share: float = 0.5) -> "Loss":
        """Pinball loss, which for the median is half the absolute error."""
        return cls(QUANTILE, share)

    @classmethod
    def tweedie(cls, power: float = 1.5) -> "Loss":
        """Tweedie deviance, for targets from 0 up. Scores are logarithms of the mean."""
        return cls(TWEEDIE, power)

    def best_constant(self, targets: Array, weights: Array) -> Array:
        """Return the scores that suit all rows best."""
        if self.kind == QUANTILE:
            return np.quantile(targets, [self.shape], method="inverted_cdf", weights=weights)
        if self.kind in (SQUARED, TWEEDIE):
            mean = np.array([targets @ (weights / weights.sum())])
            return mean if self.kind == SQUARED else np.log(mean.clip(1e-300))
        totals = np.bincount(targets.astype(np.intp), weights, max(self.n_outputs, 2))
        logs = np.log((totals / totals.sum()).clip(_TINY))
        return logs if self.kind == SOFTMAX else logs[1:] - logs[0]

    def standardise(
        self, targets: Array, weights: Array, start: Array
    ) -> tuple[Array, float, float]:
        """Return targets that suit float32, and the offset and unit of the scores that fit them."""
        if self.kind == TWEEDIE:
            return (targets / np.exp(start[0])).clip(0, _LARGEST), float(start[0]), 1.0
        if self.kind in (LOGISTIC, SOFTMAX):
            return targets, 0.0, 1.0
        residuals = targets - start[0]
        # A median, so that outliers leave the other rows their precision.
        sizes = np.abs(residuals[(weights > 0) & (residuals != 0)])
        unit = float(np.median(sizes[:: len(sizes) // _ROWS_FOR_UNIT + 1])) if len(sizes) else 1.0
        if self.kind == SQUARED:
            unit = max(unit, float(sizes.max(initial=0.0)) / _LARGEST)
        return (residuals / unit).clip(-_LARGEST, _LARGEST), float(start[0]), unit

    def of_rows(self, targets: Array, scores: Array) -> Array:
        """Return each row's loss, which is 0 for a perfect score. `scores` is (outputs, rows)."""
        first = scores[0]
        if self.kind == SQUARED:
            return (targets - first) ** 2 / 2
        if self.kind == QUANTILE:
            return (targets - first) * (self.shape - (targets < first))
        if self.kind == LOGISTIC:
            return np.log1p(np.exp(-np.abs(first))) + first * ((first > 0) - targets)
        if self.kind == TWEEDIE:
            logs = np.log(targets, out=np.full_like(targets, -700.0), where=targets > 0)
            return self._tweedie_terms(targets, first) - self._tweedie_terms(targets, logs)
        scores = scores - scores.max(axis=0)
        own = scores[targets.astype(np.intp), np.arange(len(targets))]
        return np.log(np.exp(scores).sum(axis=0)) - own

    def _tweedie_terms(self, targets: Array, scores: Array) -> Array:
        low, high = (
            np.exp(power * scores) / power if power else scores
            for power in (1 - self.shape, 2 - self.shape)
        )
        return high - targets * low
