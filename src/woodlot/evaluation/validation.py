"""Cross-validation of any estimator, fold by fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.data.folds import Rows
from woodlot.display import format_value
from woodlot.errors import WoodlotError
from woodlot.evaluation.confusion import ConfusionMatrix, confusion_matrix, positive_position
from woodlot.evaluation.curves import RocCurve
from woodlot.evaluation.experiment import Experiment, held_out_folds
from woodlot.evaluation.intervals import Replicates, Score, defined_score
from woodlot.evaluation.metrics import METRICS, Scored, concatenate
from woodlot.results import Result
from woodlot.tables.numbering import number_groups


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Result):
    """Each metric's `values` by fold, and the predictions that they were measured on."""

    values: dict[str, NDArray[np.float64]]
    test_share: float
    test_rows: list[Rows]
    held_out: list[Scored]
    classes: NDArray[Any] | None
    replicates: Replicates

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each metric's mean and sd over the folds that define it, and its 95% interval."""
        metrics = [METRICS[name] for name in self.values]
        found = self.replicates.scores(concatenate(self.held_out), metrics)
        return {m.name: found.get(m.name, Score(np.nan, np.nan, *m.bounds)) for m in metrics}

    @property
    def table(self) -> pl.DataFrame:
        """A row per fold, with the first metric's running mean and running sample sd."""
        (first, values), *others = self.values.items()
        so_far = [defined_score(values[:end], 0.0) for end in range(1, len(values) + 1)]
        return pl.DataFrame(
            {
                "fold": range(1, len(values) + 1),
                "rows": [len(rows) for rows in self.test_rows],
                first: values,
                "mean": [score.mean for score in so_far],
                "sd": [None, *(score.sd for score in so_far[1:])],
                **dict(others),
            }
        )

    @property
    def predictions(self) -> pl.DataFrame:
        """The out-of-fold predictions, by `row` (a position, from 0) and `fold`."""
        folds = enumerate(zip(self.test_rows, self.held_out, strict=True), start=1)
        frames = [self._predictions(fold, rows, scored) for fold, (rows, scored) in folds]
        return pl.concat(frames).sort("row", "fold")

    def confusion_matrix(self, positive: Any = None) -> ConfusionMatrix:
        """Count the out-of-fold predictions of all folds together."""
        classes, position = self._classes(positive)
        predictions = self.predictions
        positive = None if position is None else classes[position]
        return confusion_matrix(
            predictions["actual"], predictions["predicted"], positive, classes.tolist()
        )

    def roc_curve(self, positive: Any = None) -> RocCurve:
        """Return a ROC curve per fold, for the positive class against the rest."""
        classes, position = self._classes(positive)
        if position is None:
            raise WoodlotError("With more than two classes, name the `positive` one.")
        splits = [
            (scored.truth == position, scored.proba[:, position], scored.weights)
            for scored in self.held_out
            if scored.proba is not None
        ]
        return RocCurve.of(classes.tolist()[position], splits)

    def describe(self) -> list[str]:
        lines = [f"Cross-validation over {len(self.test_rows)} folds"]
        for name, score in self.scores.items():
            mean, sd, low, high = map(format_value, (score.mean, score.sd, score.low, score.high))
            lines.append(f"{METRICS[name].label} {mean} (sd {sd}, 95% interval {low} to {high})")
        return lines

    def _classes(self, positive: Any) -> tuple[NDArray[Any], int | None]:
        if self.classes is None:
            raise WoodlotError("This is a regression, so it has no classes. See `.predictions`.")
        if positive is None:
            return self.classes, self.held_out[0].positive
        return self.classes, positive_position(self.classes, positive)

    def _predictions(self, fold: int, rows: Rows, scored: Scored) -> pl.DataFrame:
        columns: dict[str, Any] = {"actual": scored.truth, "predicted": scored.predicted}
        if self.classes is not None:
            labels = pl.Series(self.classes.tolist())
            columns = {name: labels.gather(codes) for name, codes in columns.items()}
            if scored.proba is not None:
                columns.update(zip((f"p_{label}" for label in labels), scored.proba.T, strict=True))
        return pl.DataFrame({"row": rows, "fold": np.full(len(rows), fold), **columns})


def cross_validate(
    model: Any,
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
) -> CrossValidation:
    """Fit a copy of `model`, steps and all, on each fold's training rows and score the rest.

    `folds` is a number, a scikit-learn splitter or a list of (train, test) positions. A number
    makes shuffled folds, `repeats` times: stratified for classes, keeping each of `groups` on one
    side, and forward in time if `times` is given. `sample_weight` counts in fitting and scoring.
    `positive` is the class that precision, recall and F1 are about. `fit_params` go to every
    `fit` whole. Parts of the model with no `random_state` are seeded, so the result repeats.
    """
    experiment = Experiment.of(
        [model],
        X,
        y,
        folds=folds,
        repeats=repeats,
        groups=groups,
        times=times,
        sample_weight=sample_weight,
        metrics=metrics,
        positive=positive,
        fit_params=fit_params,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    test_rows = [test for _, test in held_out_folds(experiment)]
    held_out = experiment.run(experiment.hold_out, experiment.trials(model))
    values = {
        metric.name: np.array([metric.score(scored) for scored in held_out])
        for metric in experiment.metrics
    }
    rows = np.concatenate(test_rows)
    # A row that several folds test counts once, as a group does.
    units = rows if groups is None else number_groups(experiment.row_params["groups"])[rows]
    fold_of = np.repeat(np.arange(len(test_rows)), [len(test) for test in test_rows])
    replicates = Replicates(fold_of, units, drifts=times is not None)
    classes = experiment.target.classes
    return CrossValidation(values, experiment.test_share, test_rows, held_out, classes, replicates)
