"""Scoring the candidates of a search or a selector, and putting them in order."""

from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.evaluation.experiment import Experiment
from woodlot.evaluation.metrics import Metric


def require_target(y: Any) -> None:
    """Refuse to go on without a target, in the words that scikit-learn's protocol asks for."""
    if y is None:
        raise WoodlotError("Fitting requires y to be passed, but the target y is None.")


def experiment_for(owner: Any, models: Sequence[Any], X: Any, y: Any, **by_row: Any) -> Experiment:
    """Set up the folds that a search or selector asks for, with only the metric that decides."""
    require_target(y)
    if isinstance(y, Sized) and len(y) == 1:
        raise WoodlotError("The target has one sample, and scoring needs rows to hold out.")
    options = {name: getattr(owner, name) for name in ("folds", "n_jobs", "random_state")}
    experiment = Experiment.of(models, X, y, metrics=owner.metric, **options, **by_row)
    return replace(experiment, metrics=experiment.metrics[:1])


def fold_means(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average each candidate's row over the folds where the metric is defined."""
    defined = ~np.isnan(scores).any(axis=0)
    if not defined.any():
        raise WoodlotError("No fold defines this metric. Use fewer folds, or another metric.")
    return scores[:, defined].mean(axis=1)


def as_utility(scores: NDArray[np.float64], metric: Metric) -> NDArray[np.float64]:
    """Flip the sign of a loss, so that greater is always better."""
    return scores if metric.greater_is_better else -scores
