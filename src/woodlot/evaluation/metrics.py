"""The metrics, by their usual short names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.data.target import Task
from woodlot.errors import WoodlotError, suggestion

LIFT_SHARE = 0.1

Cost = tuple[float, float]
"""That of a false alarm, and that of a miss."""


@dataclass(frozen=True)
class Scored:
    """Predictions beside the truth. Classes are positions in the columns of `proba`.

    Metrics add rows up through `totals` alone and work along its last axis. So a subclass that
    gives a row of totals for each bootstrap draw gets every metric for every draw.
    """

    truth: NDArray[Any]
    predicted: NDArray[Any]
    proba: Floats | None = None
    weights: Floats | None = None
    positive: int | None = 1
    """The class that F1, precision and recall are about; None averages over the classes."""
    cost: Cost | None = None

    def take(self, rows: NDArray[np.intp]) -> "Scored":
        """Return the predictions at `rows`."""
        return Scored(
            self.truth[rows],
            self.predicted[rows],
            None if self.proba is None else self.proba.take(rows, axis=0),
            None if self.weights is None else self.weights[rows],
            self.positive,
            self.cost,
        )

    def weighted(self, values: NDArray[Any] | None = None) -> Floats:
        """Return each row's weight, times its value if `values` are given."""
        weights = np.ones(len(self.truth)) if self.weights is None else self.weights
        return weights if values is None else weights * values

    def totals(self, cells: NDArray[Any], n_cells: int, values: Any = None) -> Floats:
        """Add up the weighted `values`, or the weights, of the rows in each cell."""
        return np.asarray(np.bincount(cells, self.weighted(values), n_cells), dtype=np.float64)

    def mean(self, values: NDArray[Any]) -> Floats:
        """Return the weighted mean of a value for each row."""
        cells = np.zeros(len(values), dtype=np.intp)
        return (self.totals(cells, 1, values) / self.totals(cells, 1))[..., 0]

    def ranks(self, score: Floats, is_member: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Number the distinct scores from the lowest."""
        return np.unique(score, return_inverse=True)[1]

    def ranking(self, code: int) -> tuple[Floats, Floats]:
        """Return the weights of a class and of the rest at each of its scores, highest first."""
        assert self.proba is not None
        is_member = self.truth == code
        ranks = self.ranks(self.proba[:, code], is_member)
        totals = self.totals(2 * ranks + is_member, 2 * int(ranks.max()) + 2)
        return totals[..., ::-2], totals[..., -2::-2]

    @cached_property
    def positive_ranking(self) -> tuple[Floats, Floats]:
        """The `ranking` of the positive one of two classes."""
        return self.ranking(1 if self.positive is None else self.positive)


def concatenate(parts: Sequence[Scored]) -> Scored:
    """Return the rows of `parts`, one after another."""
    first = parts[0]
    return Scored(
        np.concatenate([part.truth for part in parts]),
        np.concatenate([part.predicted for part in parts]),
        None if first.proba is None else np.concatenate([part.proba for part in parts]),
        None if first.weights is None else np.concatenate([part.weights for part in parts]),
        first.positive,
        first.cost,
    )


def constant_scored(scored: Scored, outputs: Floats) -> Scored:
    """Return `scored` with the baseline's `outputs` in place of the model's."""
    if scored.proba is None:
        return Scored(scored.truth, outputs[:, 0], None, scored.weights)
    costs = 1.0 if scored.cost is None else _error_costs(scored, np.arange(outputs.shape[1]))
    return replace(scored, predicted=(outputs * costs).argmax(axis=1), proba=outputs)


@dataclass(frozen=True)
class Metric:
    """A way to score predictions. It gives NaN where it is not defined."""

    name: str
    label: str
    formula: Callable[[Scored], Any]
    for_classes: bool
    greater_is_better: bool
    needs_proba: bool = False
    bounds: tuple[float, float] = (0.0, np.inf)
    two_classes_only: bool = False
    backtests_only: bool = False

    def score(self, scored: Scored) -> float:
        """Return the metric on these rows."""
        return float(self.measure(scored))

    def measure(self, scored: Scored) -> Floats:
        """Return the metric for each row of totals that `scored` gives."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.formula(scored), dtype=np.float64)


def _top_share(members: Floats, others: Floats, share: float) -> Floats:
    """Return the members' weight in the top `share` of a ranking. Ties count pro rata."""
    sizes = members + others
    room = share * sizes.sum(axis=-1, keepdims=True) - (sizes.cumsum(axis=-1) - sizes)
    return (members * _ratio(room, sizes).clip(0, 1)).sum(axis=-1)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _accuracy(scored: Scored) -> Floats:
    return scored.mean(scored.truth == scored.predicted)


def _error_costs(scored: Scored, classes: NDArray[Any]) -> Floats:
    """Return what it costs to get a row of each of `classes` wrong."""
    false_alarm, miss = scored.cost or (1.0, 1.0)
    return np.where(classes == scored.positive, miss, false_alarm)


def _cost(scored: Scored) -> Floats:
    return scored.mean(_error_costs(scored, scored.truth) * (scored.truth != scored.predicted))


def _log_loss(scored: Scored) -> Floats:
    assert scored.proba is not None
    given = scored.proba[np.arange(len(scored.truth)), scored.truth]
    return scored.mean(-np.log(given.clip(np.finfo(np.float64).eps)))


def _area(members: Floats, others: Floats) -> Floats:
    pairs_won = (others * (members.cumsum(axis=-1) - members / 2)).sum(axis=-1)
    return pairs_won / (members.sum(axis=-1) * others.sum(axis=-1))


def _roc_auc(scored: Scored) -> Floats:
    """Each class against the rest, averaged over the classes that occur."""
    assert scored.proba is not None
    if scored.proba.shape[1] == 2:
        return _area(*scored.positive_ranking)
    present = np.flatnonzero(np.bincount(scored.truth, scored.weights))
    return np.mean([_area(*scored.ranking(code)) for code in present.tolist()], axis=0)


def _average_precision(scored: Scored) -> Floats:
    members, others = scored.positive_ranking
    precision = _ratio(members.cumsum(axis=-1), (members + others).cumsum(axis=-1))
    return (members * precision).sum(axis=-1) / members.sum(axis=-1)


def _lift(scored: Scored) -> Floats:
    members, others = scored.positive_ranking
    return _top_share(members, others, LIFT_SHARE) / members.sum(axis=-1) / LIFT_SHARE


def _class_totals(scored: Scored) -> tuple[Floats, Floats, Floats]:
    """Return each class's hits, true rows and predicted rows."""
    size = int(max(scored.truth.max(), scored.predicted.max(), scored.positive or 0)) + 1
    return (
        scored.totals(scored.truth, size, scored.truth == scored.predicted),
        scored.totals(scored.truth, size),
        scored.totals(scored.predicted, size),
    )


def _hit_rate(scored: Scored, true_share: float) -> Floats:
    """Hits over a mix of true and predicted rows: recall at 1, precision at 0, F1 between."""
    hits, actual, predicted = _class_totals(scored)
    rates = _ratio(hits, true_share * actual + (1 - true_share) * predicted)
    if scored.positive is None:
        return rates.sum(axis=-1) / (actual + predicted > 0).sum(axis=-1)
    return rates[..., scored.positive]


def _precision(scored: Scored) -> Floats:
    return _hit_rate(scored, 0.0)


def _f1(scored: Scored) -> Floats:
    return _hit_rate(scored, 0.5)


def _recall(scored: Scored) -> Floats:
    if scored.positive is not None and not (scored.truth == scored.positive).any():
        return np.array(np.nan)  # A fold without the class says nothing of how much is found.
    return _hit_rate(scored, 1.0)


def _mcc(scored: Scored) -> Floats:
    hits, actual, predicted = _class_totals(scored)

    def unlike_pairs(counts: Floats) -> Floats:
        return (counts.sum(axis=-1) ** 2 - (counts**2).sum(axis=-1)).clip(0)

    covariance = hits.sum(axis=-1) * actual.sum(axis=-1) - (actual * predicted).sum(axis=-1)
    return _ratio(covariance, np.sqrt(unlike_pairs(actual) * unlike_pairs(predicted)))


def _rmse(scored: Scored) -> Floats:
    return np.sqrt(scored.mean((scored.truth - scored.predicted) ** 2))


def _mae(scored: Scored) -> Floats:
    return scored.mean(np.abs(scored.truth - scored.predicted))


def _wape(scored: Scored) -> Floats:
    return _mae(scored) / scored.mean(np.abs(scored.truth))


def _r2(scored: Scored) -> Floats:
    # Centre first: squared sums drown the variance when the target is far from zero.
    centred = scored.truth - np.median(scored.truth)
    variance = scored.mean(centred**2) - scored.mean(centred) ** 2
    return np.where(variance > 0, 1 - _rmse(scored) ** 2 / variance, np.nan)


def _rmsle(scored: Scored) -> Floats:
    if scored.truth.min() < 0:
        return np.array(np.nan)
    return np.sqrt(scored.mean((np.log1p(scored.truth) - np.log1p(scored.predicted.clip(0))) ** 2))


_class_score = partial(Metric, for_classes=True, greater_is_better=True, bounds=(0.0, 1.0))
_ranking_score = partial(_class_score, needs_proba=True, two_classes_only=True)
_class_loss = partial(Metric, for_classes=True, greater_is_better=False)
_regression_loss = partial(Metric, for_classes=False, greater_is_better=False)

METRICS = {
    metric.name: metric
    for metric in (
        _class_score("accuracy", "accuracy", _accuracy),
        _class_loss("log_loss", "log loss", _log_loss, needs_proba=True),
        _class_score("roc_auc", "ROC AUC", _roc_auc, needs_proba=True),
        _ranking_score("average_precision", "average precision", _average_precision),
        _ranking_score("lift", "lift in top 10%", _lift, bounds=(0.0, 1 / LIFT_SHARE)),
        _class_score("f1", "F1", _f1),
        _class_score("mcc", "MCC", _mcc, bounds=(-1.0, 1.0)),
        _class_score("precision", "precision", _precision),
        _class_score("recall", "recall", _recall),
        _class_loss("cost", "cost per row", _cost, two_classes_only=True),
        _regression_loss("rmse", "RMSE", _rmse),
        _regression_loss("mae", "MAE", _mae),
        Metric("r2", "R²", _r2, for_classes=False, greater_is_better=True, bounds=(-np.inf, 1.0)),
        _regression_loss("rmsle", "RMSLE", _rmsle),
        _regression_loss("wape", "WAPE", _wape, backtests_only=True),
        # It takes rows that are in units of their series' naive error.
        _regression_loss("mase", "MASE", _mae, backtests_only=True),
    )
}
_ALIASES = {"auc": "roc_auc", "logloss": "log_loss"}


def metrics_for(task: Task, cost: Cost | None = None) -> list[Metric]:
    """Return the metrics that apply to `task`, the most familiar first."""
    return [
        metric
        for metric in METRICS.values()
        if metric.for_classes == (task != "regression")
        and not metric.backtests_only
        and (task == "binary" or not metric.two_classes_only)
        and (cost is not None or metric.name != "cost")
    ]


def checked_cost(cost: Any) -> Cost:
    """Return the costs of a false alarm and of a miss, or refuse them."""
    given = np.asarray(cost)
    is_pair = given.shape == (2,) and given.dtype.kind in "iuf"
    if not (is_pair and ((given > 0) & (given < np.inf)).all()):
        raise WoodlotError(
            f"The cost cannot be {cost!r}. Give two numbers above 0, for a false alarm and for a "
            "miss, such as 1,5."
        )
    return float(given[0]), float(given[1])


def get_metric(name: str, task: Task) -> Metric:
    """Look up a metric as a user would type it: `log_loss`, `Log loss`, `AUC`."""
    key = "_".join(name.casefold().replace("-", " ").split())
    usable = {metric.name: metric for metric in metrics_for(task)}
    metric = usable.get(_ALIASES.get(key, key))
    if metric is None:
        kinds = {"binary": "classification", "multiclass": "multiclass classification"}
        raise WoodlotError(
            f"There is no metric {name!r} for {kinds.get(task, task)}.{suggestion(name, usable)} "
            f"Choose from {', '.join(usable)}."
        )
    return metric
