"""Turning fold scores into an order of merit."""

import numpy as np
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.evaluation.metrics import Metric


def fold_means(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average each candidate's row over the folds where the metric is defined."""
    defined = ~np.isnan(scores).any(axis=0)
    if not defined.any():
        raise WoodlotError("No fold defines this metric. Use fewer folds, or another metric.")
    return scores[:, defined].mean(axis=1)


def merits(scores: NDArray[np.float64], metric: Metric) -> NDArray[np.float64]:
    """Flip the sign of a loss, so that greater is always better."""
    return scores if metric.greater_is_better else -scores
