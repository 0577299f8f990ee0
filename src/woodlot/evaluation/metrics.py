"""The metrics, by their usual short names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.data.target import Task
from woodlot.errors import WoodlotError, suggestion


@dataclass(frozen=True)
class Scored:
    """Predictions beside the truth. Classes are positions in the columns of `proba`."""

    truth: NDArray[Any]
    predicted: NDArray[Any]
    proba: NDArray[np.float64] | None = None
    weights: NDArray[np.float64] | None = None
    positive: int | None = 1
    """The class that F1, precision and recall are about; None averages over the classes."""

    def take(self, rows: NDArray[np.intp]) -> "Scored":
        """Return the predictions at `rows`."""
        return Scored(
            self.truth[rows],
            self.predicted[rows],
            None if self.proba is None else self.proba.take(rows, axis=0),
            None if self.weights is None else self.weights[rows],
            self.positive,
        )


@dataclass(frozen=True)
class Metric:
    """A way to score predictions. `score` gives NaN where the metric is not defined."""

    name: str
    label: str
    score: Callable[[Scored], float]
    for_classes: bool
    greater_is_better: bool
    needs_proba: bool = False
    bounds: tuple[float, float] = (0.0, np.inf)


def _mean(values: NDArray[Any], scored: Scored) -> float:
    return float(np.average(values, weights=scored.weights))


def _accuracy(scored: Scored) -> float:
    return _mean(scored.truth == scored.predicted, scored)


def _log_loss(scored: Scored) -> float:
    assert scored.proba is not None
    given = scored.proba[np.arange(len(scored.truth)), scored.truth]
    return _mean(-np.log(given.clip(np.finfo(np.float64).eps)), scored)


def _roc_auc(scored: Scored) -> float:
    """Each class against the rest, averaged over the classes that occur."""
    assert scored.proba is not None
    present = np.flatnonzero(np.bincount(scored.truth, scored.weights))
    if len(present) < 2:
        return np.nan
    weights = np.ones(len(scored.truth)) if scored.weights is None else scored.weights
    areas = []
    for code in present[1:] if scored.proba.shape[1] == 2 else present:
        rank = np.unique(scored.proba[:, code], return_inverse=True)[1]
        inside = np.bincount(rank, weights * (scored.truth == code))
        outside = np.bincount(rank, weights * (scored.truth != code))
        areas.append(inside @ (outside.cumsum() - outside / 2) / (inside.sum() * outside.sum()))
    return float(np.mean(areas))


def _class_totals(scored: Scored) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return each class's hits, true rows and predicted rows."""
    size = max(scored.truth.max(), scored.predicted.max(), scored.positive or 0) + 1
    weights = np.ones(len(scored.truth)) if scored.weights is None else scored.weights
    return (
        np.bincount(scored.truth, weights * (scored.truth == scored.predicted), size),
        np.bincount(scored.truth, weights, size),
        np.bincount(scored.predicted, weights, size),
    )


def _hit_rate(scored: Scored, true_share: float) -> float:
    """Hits over a mix of true and predicted rows: recall at 1, precision at 0, F1 between."""
    hits, actual, called = _class_totals(scored)
    base = true_share * actual + (1 - true_share) * called
    rates = np.divide(hits, base, out=np.zeros(len(hits)), where=base > 0)
    if scored.positive is None:
        return float(rates[actual + called > 0].mean())
    return float(rates[scored.positive])


def _precision(scored: Scored) -> float:
    return _hit_rate(scored, 0.0)


def _f1(scored: Scored) -> float:
    return _hit_rate(scored, 0.5)


def _recall(scored: Scored) -> float:
    return _hit_rate(scored, 1.0)


def _mcc(scored: Scored) -> float:
    hits, actual, called = _class_totals(scored)
    total = actual.sum()
    spread = (total**2 - actual @ actual) * (called.sum() ** 2 - called @ called)
    return float((hits.sum() * total - actual @ called) / np.sqrt(spread)) if spread > 0 else 0.0


def _rmse(scored: Scored) -> float:
    return _mean((scored.truth - scored.predicted) ** 2, scored) ** 0.5


def _mae(scored: Scored) -> float:
    return _mean(np.abs(scored.truth - scored.predicted), scored)


def _r2(scored: Scored) -> float:
    variance = _mean((scored.truth - _mean(scored.truth, scored)) ** 2, scored)
    return 1 - _rmse(scored) ** 2 / variance if variance > 0 else np.nan


def _rmsle(scored: Scored) -> float:
    if scored.truth.min() < 0:
        return np.nan
    return _mean((np.log1p(scored.truth) - np.log1p(scored.predicted.clip(0))) ** 2, scored) ** 0.5


_SHARE = (0.0, 1.0)

# Sums rather than scikit-learn's functions, which spend longer checking input than a small
# forest takes to fit; searches and threshold sweeps call these thousands of times.
METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy", _accuracy, True, True, bounds=_SHARE),
        Metric("log_loss", "log loss", _log_loss, True, False, needs_proba=True),
        Metric("roc_auc", "ROC AUC", _roc_auc, True, True, needs_proba=True, bounds=_SHARE),
        Metric("f1", "F1", _f1, True, True, bounds=_SHARE),
        Metric("mcc", "MCC", _mcc, True, True, bounds=(-1.0, 1.0)),
        Metric("precision", "precision", _precision, True, True, bounds=_SHARE),
        Metric("recall", "recall", _recall, True, True, bounds=_SHARE),
        Metric("rmse", "RMSE", _rmse, False, False),
        Metric("mae", "MAE", _mae, False, False),
        Metric("r2", "R²", _r2, False, True, bounds=(-np.inf, 1.0)),
        Metric("rmsle", "RMSLE", _rmsle, False, False),
    )
}
_ALIASES = {"auc": "roc_auc", "logloss": "log_loss"}


def metrics_for(task: Task) -> list[Metric]:
    """Return the metrics that apply to `task`, the most familiar first."""
    return [metric for metric in METRICS.values() if metric.for_classes == (task != "regression")]


def get_metric(name: str, task: Task) -> Metric:
    """Look up a metric as a user would type it: `log_loss`, `Log loss`, `AUC`."""
    key = "_".join(name.casefold().replace("-", " ").split())
    usable = {metric.name: metric for metric in metrics_for(task)}
    metric = usable.get(_ALIASES.get(key, key))
    if metric is None:
        kind = "regression" if task == "regression" else "classification"
        raise WoodlotError(
            f"There is no metric {name!r} for {kind}.{suggestion(name, usable)} "
            f"Choose from {', '.join(usable)}."
        )
    return metric
