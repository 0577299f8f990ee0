"""Fitting models on some rows and scoring them on others: the work behind every comparison."""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from woodlot.data.folds import Fold, Rows, make_folds
from woodlot.data.target import Target, TaskChoice
from woodlot.errors import WoodlotError, counted, no_notices
from woodlot.evaluation.cloning import seeded_clone
from woodlot.evaluation.confusion import positive_position
from woodlot.evaluation.metrics import Metric, Scored, get_metric
from woodlot.parallel import map_jobs, thread_count
from woodlot.tables import check_row_order, to_frame, to_series
from woodlot.tables.subsets import select_columns, take_rows

T = TypeVar("T")

OUT_OF_BAG = "oob"
_CLASS_METRICS = ("accuracy", "log_loss", "roc_auc")
_REGRESSION_METRICS = ("rmse", "mae", "r2")


@dataclass(frozen=True)
class Trial:
    """One fit. Without `test` rows, a forest is scored on its out-of-bag predictions."""

    model: Any
    train: Rows
    test: Rows | None
    seed: int
    columns: Sequence[str] | None = None
    n_threads: int = 1


@dataclass(frozen=True)
class Experiment:
    """The rows, the splits and the metrics that all the models in a comparison share."""

    X: Any
    target: Target
    folds: Sequence[tuple[Rows, Rows | None]]
    metrics: list[Metric]
    positive: int | None
    row_params: dict[str, pl.Series]
    fit_params: Mapping[str, Any]
    seed: int
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        models: Sequence[Any],
        X: Any,
        y: Any,
        *,
        folds: Any = 5,
        repeats: int = 1,
        groups: Any = None,
        times: Any = None,
        sample_weight: Any = None,
        metrics: str | Sequence[str] | None = None,
        positive: Any = None,
        fit_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> Self:
        """Check the arguments that `cross_validate` describes, and split the rows."""
        check_row_order(X, y, groups, times, sample_weight)
        X = X if hasattr(X, "iloc") or isinstance(X, np.ndarray) else to_frame(X)
        target = Target.of(to_series(y), _task(models))
        given = {"groups": groups, "times": times, "sample_weight": sample_weight}
        row_params = {name: to_series(given[name]) for name in given if given[name] is not None}
        by_row: dict[str, Sized] = {"y": target.values, **row_params}
        for name, column in by_row.items():
            if len(column) != len(X):
                raise WoodlotError(
                    f"The table has {counted(len(X), 'row')} and {name} has {len(column):,}. "
                    "Give one value for each row."
                )
        return cls(
            X,
            target,
            _split(folds, target, groups, times, repeats, random_state),
            _choose_metrics(metrics, models, target),
            positive_position(target.classes, positive, target.values),
            row_params,
            fit_params or {},
            random_state,
            n_jobs,
        )

    @property
    def test_share(self) -> float:
        """The mean share of a split's rows that are held out."""
        sizes = [(len(train), 0 if test is None else len(test)) for train, test in self.folds]
        return float(np.mean([n_test / (n_train + n_test) for n_train, n_test in sizes]))

    def trials(self, model: Any, columns: Sequence[str] | None = None) -> list[Trial]:
        """Return one trial per fold. A fold gives each model the same seed, so results pair up."""
        return [
            Trial(model, train, test, self.seed + position, columns)
            for position, (train, test) in enumerate(self.folds)
        ]

    def run(self, work: Callable[[Trial], T], trials: Sequence[Trial]) -> list[T]:
        """Do `work` on each trial, sharing the threads out among them."""
        n_threads = -(-thread_count(self.n_jobs) // len(trials))
        shared = [replace(trial, n_threads=n_threads) for trial in trials]
        return map_jobs(work, shared, self.n_jobs)

    def score_each(self, candidates: Sequence[Sequence[Trial]]) -> NDArray[np.float64]:
        """Return scores of the shape (metrics, candidates, folds)."""
        scores = self.run(self.score, [trial for trials in candidates for trial in trials])
        return np.array(scores).T.reshape(len(self.metrics), len(candidates), len(self.folds))

    def score(self, trial: Trial) -> list[float]:
        """Fit, and return each metric on the held-out rows."""
        scored = self.hold_out(trial, any(metric.needs_proba for metric in self.metrics))
        return [metric.score(scored) for metric in self.metrics]

    def hold_out(self, trial: Trial, with_proba: bool = True) -> Scored:
        """Fit, and predict the held-out rows."""
        model = self.fit(trial)
        if trial.test is None:
            return self._out_of_bag(last_step(model))
        return self.predict(model, trial.test, trial.columns, with_proba)

    def fit(self, trial: Trial) -> Any:
        """Return a new model, fitted on the trial's training rows."""
        model = seeded_clone(trial.model, trial.seed, trial.n_threads)
        if trial.test is None:
            if not hasattr(last_step(model), "oob_score"):
                raise WoodlotError(
                    f"{type(last_step(model)).__name__} has no out-of-bag score. Use a forest, "
                    "or give a number of folds."
                )
            last_step(model).oob_score = True
        y = self.target.values[trial.train]
        by_row = {name: column[trial.train] for name, column in self.row_params.items()}
        return model.fit(
            self._subset(trial.train, trial.columns),
            y if self.target.classes is None else self.target.classes[y],
            **routed(model, by_row),
            **self.fit_params,
        )

    def predict(
        self, model: Any, rows: Rows, columns: Sequence[str] | None, with_proba: bool
    ) -> Scored:
        """Return a fitted model's predictions at `rows`, beside the truth."""
        X = self._subset(rows, columns)
        with no_notices():
            predicted = np.asarray(model.predict(X)).ravel()
            has_proba = with_proba and hasattr(model, "predict_proba")
            proba = model.predict_proba(X) if has_proba else None
        return self._scored(model, rows, predicted, proba)

    def _out_of_bag(self, forest: Any) -> Scored:
        is_regression = self.target.classes is None
        values = forest.oob_prediction_ if is_regression else forest.oob_decision_function_
        if len(values) != len(self.X):
            raise WoodlotError("The forest did not get every row, so give a number of folds.")
        # A row that every tree drew has no out-of-bag prediction.
        rows = np.flatnonzero(np.isfinite(values) if is_regression else values.sum(axis=1) > 0)
        values = values[rows]
        if is_regression:
            return self._scored(forest, rows, values, None)
        return self._scored(forest, rows, forest.classes_[values.argmax(axis=1)], values)

    def _scored(self, model: Any, rows: Rows, predicted: NDArray[Any], proba: Any) -> Scored:
        classes = self.target.classes
        if classes is not None:
            predicted = np.searchsorted(classes, predicted)
        if classes is not None and proba is not None:
            # A rare class may be absent from the training rows, and so from the model's columns.
            known, proba = proba, np.zeros((len(rows), len(classes)))
            proba[:, np.searchsorted(classes, model.classes_)] = known
        weights = self.row_params.get("sample_weight")
        at_rows = None if weights is None else weights[rows].cast(pl.Float64).to_numpy()
        return Scored(self.target.values[rows], predicted, proba, at_rows, self.positive)

    def _subset(self, rows: Rows, columns: Sequence[str] | None) -> Any:
        return take_rows(self.X if columns is None else select_columns(self.X, columns), rows)


def last_step(model: Any) -> Any:
    """Return the estimator at the end of a pipeline, or the model itself."""
    return last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def routed(model: Any, row_params: Mapping[str, pl.Series]) -> dict[str, Any]:
    """Address weights to the model or its last step, and groups and times too if it takes them."""
    prefix = ""
    while hasattr(model, "steps"):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    if "sample_weight" in row_params and not has_fit_parameter(model, "sample_weight"):
        raise WoodlotError(f"{type(model).__name__} takes no sample_weight. Leave the weights out.")
    return {
        prefix + name: column.to_numpy() if name == "sample_weight" else column
        for name, column in row_params.items()
        if has_fit_parameter(model, name)
    }


def _task(models: Sequence[Any]) -> TaskChoice:
    if all(map(is_classifier, models)):
        return "classification"
    if all(map(is_regressor, models)):
        return "regression"
    raise WoodlotError("Give classifiers or regressors, all of one kind.")


def _choose_metrics(
    names: str | Sequence[str] | None, models: Sequence[Any], target: Target
) -> list[Metric]:
    has_proba = all(hasattr(model, "predict_proba") for model in models)
    if not names:
        class_metrics = _CLASS_METRICS if has_proba else _CLASS_METRICS[:1]
        names = _REGRESSION_METRICS if target.classes is None else class_metrics
    typed = [names] if isinstance(names, str) else names
    metrics = list(dict.fromkeys(get_metric(name, target.task) for name in typed))
    for metric in metrics:
        if metric.needs_proba and not has_proba:
            raise WoodlotError(
                f"The metric {metric.name!r} needs a model with predict_proba. Choose another."
            )
    return metrics


def _split(
    folds: Any, target: Target, groups: Any, times: Any, repeats: int, seed: int
) -> Sequence[tuple[Rows, Rows | None]]:
    values = target.values
    if isinstance(folds, str):
        if folds != OUT_OF_BAG:
            raise WoodlotError(f"folds cannot be {folds!r}. Give a number, a splitter or 'oob'.")
        if groups is not None or times is not None:
            raise WoodlotError("Out-of-bag rows ignore groups and time. Give a number of folds.")
        return [(np.arange(len(values)), None)]
    if isinstance(folds, int | np.integer):
        return make_folds(
            values,
            int(folds),
            stratify=target.classes is not None,
            groups=groups,
            times=times,
            # Time cuts the same folds again, and copies would make the interval too narrow.
            repeats=1 if times is not None and groups is None else repeats,
            seed=seed,
        )
    pairs = folds.split(values, values, groups) if hasattr(folds, "split") else folds
    every_row = np.arange(len(values))
    given: list[Fold] = [(every_row[train], every_row[test]) for train, test in pairs]
    if not given or not all(len(train) and len(test) for train, test in given):
        raise WoodlotError("Each fold needs training rows and test rows. Check `folds`.")
    return given


def held_out_folds(experiment: Experiment) -> list[Fold]:
    """Return the folds, or refuse "oob" where a result needs the spread over real splits."""
    folds = [(train, test) for train, test in experiment.folds if test is not None]
    if not folds:
        raise WoodlotError("Only searches and selectors take folds='oob'. Give a number of folds.")
    return folds
