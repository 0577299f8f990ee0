"""`AutoClassifier` and `AutoRegressor`: from a raw table to predictions."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from woodlot.arrays import Floats
from woodlot.auto.base import AutoModel as AutoModel
from woodlot.blend.calibration import (
    calibrate_probabilities,
    choose_decision_weights,
    conformal_intervals,
    recalibrate_linearly,
)
from woodlot.blend.lineup import Effort, ModelChoice
from woodlot.data.dataset import Dataset
from woodlot.errors import WoodlotError
from woodlot.evaluation.confusion import positive_position
from woodlot.evaluation.metrics import Cost, Metric, Scored, checked_cost
from woodlot.export.portable import Portable
from woodlot.models.tree_base import store_parameters
from woodlot.runtime.layers import Clip, Layer, Link, apply_layers
from woodlot.runtime.program import Program
from woodlot.tables import ReadOptions


class AutoClassifier(ClassifierMixin, AutoModel):
    """Predicts a class from a raw table, with calibrated probabilities.

    It takes the arguments of `AutoModel`, and `positive`: the class that F1, precision and recall
    are about, by default the yes of a yes and a no, or else the rarer of two.

    With two classes, `cost` gives the costs of a false alarm and of a miss, such as (1, 5), and the
    cheaper decision is predicted. Or give the `threshold` for the positive class yourself.
    """

    _task = "classification"
    _default_metric = "log_loss"
    positive: Any
    cost: Cost | None
    threshold: float | None

    def __init__(
        self,
        model: ModelChoice = "auto",
        *,
        mine: bool = True,
        recipe: Any = None,
        keep: Sequence[str] = (),
        like_these: bool = False,
        metric: str | None = None,
        positive: Any = None,
        cost: Cost | None = None,
        threshold: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        decimal: str | None = None,
        date_order: str | None = None,
        text_model: str | PathLike[str] | None = None,
        portable: Portable | None = None,
        effort: Effort = "normal",
        extra_members: Mapping[str, Any] | None = None,
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any, related: Any = None) -> NDArray[Any]:
        """Return a class for each row of a path or frame."""
        chosen = self.decide(self.outputs(X, related=related))
        return self.classes_[chosen]

    def predict_proba(self, X: Any, related: Any = None) -> Floats:
        """Return each row's probability of each of `classes_`."""
        return self.outputs(X, related=related)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the probabilities."""
        return cast(NDArray[Any], self.program_.classes)

    @property
    def positive_(self) -> int | None:
        """The position in `classes_` of the positive class, if there is one."""
        return self.program_.positive

    @property
    def threshold_(self) -> float:
        """With two classes, the probability of the positive one above which it is predicted."""
        weights = self.program_.decision_weights
        if weights is None or len(weights) != 2:
            raise AttributeError("Only a model of two classes has a threshold.")
        return float(np.delete(weights, cast(int, self.positive_))[0] / weights.sum())

    def decide(self, proba: Floats) -> NDArray[np.intp]:
        """Return the position in `classes_` that the model predicts at these probabilities."""
        return self.program_.decide(proba)

    def scored(self, outputs: Floats, truth: NDArray[Any], weights: Floats | None) -> Scored:
        cost = None if self.cost is None else checked_cost(self.cost)
        return Scored(truth, self.decide(outputs), outputs, weights, self.positive_, cost)

    def _check_settings(self, dataset: Dataset) -> Metric:
        positive_position(dataset.target.classes, self.positive)
        if self._chosen_threshold() is not None and dataset.target.n_classes != 2:
            raise WoodlotError(
                f"A cost or a threshold needs two classes, not {dataset.target.n_classes}."
            )
        return super()._check_settings(dataset)

    def _chosen_threshold(self) -> float | None:
        if self.cost is not None and self.threshold is not None:
            raise WoodlotError("Give a cost or a threshold, not both: the cost sets the threshold.")
        if self.cost is not None:
            # On calibrated probabilities, both decisions cost the same here.
            false_alarm, miss = checked_cost(self.cost)
            return false_alarm / (false_alarm + miss)
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise WoodlotError(
                f"The threshold is a probability, such as 0.2, not {self.threshold}."
            )
        return self.threshold

    def _calibrated(
        self, program: Program, held_out: Floats, tested: Dataset, metric: Metric
    ) -> Program:
        classes, y, weights = tested.target.classes, tested.target.values, tested.unit_weights
        # The shares of all rows say which class is the rarer, as the tested may be only the latest.
        commonest = np.flatnonzero(self.constant_ == self.constant_.max())
        positive = positive_position(classes, self.positive, commonest)
        # A forest's or tree's calibration is linear, which keeps its explanations exact.
        layers = calibrate_probabilities(held_out, y, weights, self.constant_, self.model == "auto")
        scored = Scored(y, y, apply_layers(layers, held_out), weights, positive)
        if (threshold := self._chosen_threshold()) is None:
            decision_weights = choose_decision_weights(scored, self.constant_, metric)
        else:
            decision_weights = np.where(np.arange(2) == positive, 1 - threshold, threshold)
        return replace(
            program,
            layers=(*program.layers, *layers),
            classes=classes,
            positive=positive,
            decision_weights=decision_weights,
        )


class AutoRegressor(RegressorMixin, AutoModel):
    """Predicts a number from a raw table, with prediction intervals. See `AutoModel`."""

    _task = "regression"
    _default_metric = "rmse"

    def with_history(self, history: Any, options: ReadOptions | None = None) -> Self:
        """Return a forecasting model that knows the newer actuals in a path or frame."""
        check_is_fitted(self)
        model = copy(self)
        model.program_ = self.program_.with_history(history, options)
        return model

    def predict(self, X: Any, related: Any = None, history: Any = None) -> Floats:
        """Return a value for each row of a path or frame. See `with_history`."""
        return self.with_history(history).outputs(X, related=related)[:, 0]

    def predict_interval(
        self, X: Any, coverage: float = 0.9, related: Any = None, history: Any = None
    ) -> Floats:
        """Return each row's low and high end; about `coverage` of new values lie between."""
        program = self._program_for(X)
        return program.predict_interval(X, coverage, None, related, history, self.n_jobs)

    def scored(self, outputs: Floats, truth: NDArray[Any], weights: Floats | None) -> Scored:
        return Scored(truth, outputs[:, 0], weights=weights)

    def _calibrated(
        self, program: Program, held_out: Floats, tested: Dataset, metric: Metric
    ) -> Program:
        y, weights = tested.target.values, tested.unit_weights
        layers: list[Layer] = []
        if metric.name == "rmsle":
            layers.append(Link("log1p"))
        # Forward in time, the folds' bias comes from a drift that the final model has seen.
        elif self.model != "tree" and tested.times is None:
            layers.append(recalibrate_linearly(held_out[:, 0], y, weights, metric.name == "mae"))
        # A count or a price that is never below zero is not predicted to be.
        if y.min() >= 0:
            layers.append(Clip(low=0.0))
        intervals = conformal_intervals(apply_layers(layers, held_out)[:, 0], y)
        return replace(program, layers=(*program.layers, *layers), intervals=intervals)
