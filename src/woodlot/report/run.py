"""All that the summary and the report know of a run."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.audit.checks import Exclusion
from woodlot.auto.base import AutoModel
from woodlot.data.dataset import Dataset
from woodlot.data.privacy import MIN_ROWS, is_common, masked
from woodlot.data.tabulation import sample_rows
from woodlot.evaluation.backtest import BacktestScore
from woodlot.evaluation.confusion import ConfusionMatrix, confusion_of
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import METRICS, Metric
from woodlot.evaluation.outer_score import OuterScore
from woodlot.features.base import without
from woodlot.report.shifts import Shift, shifted_columns
from woodlot.report.slices import MAX_ROWS, Slices, worst_slices
from woodlot.report.wording import metric_label

_DOMINANT_SHARE = 0.8
# Text as `repr` writes it. An apostrophe follows a letter, and so opens nothing.
_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\])*\1""")


@dataclass(frozen=True, match_args=False)
class TrainingSource(Protocol):
    """What the report needs of a training file. Frozen, so that a frozen class can match it."""

    name: str
    cells: pl.DataFrame
    dataset: Dataset
    n_left_out: int
    keep: list[str]
    set_aside: list[Exclusion]


@dataclass(repr=False)
class Run:
    """A finished fit. What several findings or parts of the page share is worked out here, once.

    Attributes:
        model: Fitted on all rows.
        train: The training file: its name, cells and dataset.
        mined: The rows that were mined: all but on a very long table.
        features: The model's table for those, with target encodings cross-fitted.
        outer: The score on unseen rows; None with `folds=0`.
        test: The test table's typed columns, or the first rows of a long one.
        predictions: One row for each test row, as predictions.csv has them.
        command: The command line that repeats the run.
    """

    model: AutoModel
    train: TrainingSource
    mined: Dataset
    features: pl.DataFrame
    outer: OuterScore | None
    test: pl.DataFrame | None
    predictions: pl.DataFrame | None
    seed: int
    command: str
    notices: list[str]

    @cached_property
    def findings_by_check(self) -> dict[object, list[Any]]:
        """Filled by `findings`, so that the summary and the page run each check once."""
        return {}

    @property
    def dataset(self) -> Dataset:
        """The typed training rows."""
        return self.train.dataset

    @property
    def confusion(self) -> ConfusionMatrix | None:
        """The confusion matrix on unseen rows."""
        if self.outer is None or self.model.task_ == "regression":
            return None
        return confusion_of(self.outer.scored, self.model.classes_.tolist())

    @property
    def excluded(self) -> list[Exclusion]:
        """Every column that is no feature, with the reason."""
        too_varied = (Exclusion(*item) for item in self.model.miner_.set_aside_.items())
        return [*self.train.set_aside, *self.model.audit_.excluded, *too_varied]

    @property
    def metric(self) -> Metric:
        """The metric that the model aims at."""
        return METRICS[self.model.metric_]

    @property
    def scores(self) -> dict[str, Score]:
        """Each metric on held-out rows."""
        return self.outer.scores if self.outer else {}

    @property
    def baseline(self) -> dict[str, Score]:
        """The same for a constant prediction, or the best naive forecast."""
        return self.outer.baseline if self.outer else {}

    @property
    def backtest(self) -> BacktestScore | None:
        """For a forecast: the origins, the best naive forecast, and the error by steps ahead."""
        return self.outer.backtest if self.outer else None

    @property
    def metric_label(self) -> str:
        """That metric's name in a sentence."""
        return metric_label(self.metric, self.positive)

    @cached_property
    def class_sizes(self) -> NDArray[np.int64]:
        """The training rows of each class."""
        target = self.dataset.target
        return np.bincount(target.values if target.n_classes else [], minlength=target.n_classes)

    @cached_property
    def class_names(self) -> list[str]:
        """The classes as they may be shown: one with few rows goes by its position."""
        return [
            str(self.model.classes_[place]) if size >= MIN_ROWS else f"(rare class {place + 1})"
            for place, size in enumerate(self.class_sizes)
        ]

    @property
    def positive(self) -> str | None:
        """The name of the class that F1, precision and recall are about."""
        position = getattr(self.model, "positive_", None)
        return None if position is None else self.class_names[position]

    @property
    def is_imbalanced(self) -> bool:
        """Whether one class is so common that accuracy says little."""
        return bool(self.class_sizes.max(initial=0) >= _DOMINANT_SHARE * len(self.dataset))

    @property
    def has_rare_positive(self) -> bool:
        """Whether the positive class is the small one of two imbalanced classes."""
        is_binary = self.model.task_ == "binary"
        return (
            is_binary and self.is_imbalanced and self.model.positive_ == self.class_sizes.argmin()
        )

    @cached_property
    def headline_metrics(self) -> list[Metric]:
        """Three metrics: the one asked for, or the most familiar that shows what was learned."""
        names = ["accuracy", "roc_auc", "log_loss", "rmse", "wape", "mase", "mae", "r2"]
        if self.is_imbalanced or (self.clears("roc_auc") and not self.clears("accuracy")):
            ranking = ["average_precision", "lift"] if self.has_rare_positive else []
            names = ["roc_auc", *ranking, "log_loss", "mcc"]
        if self.model.metric is not None:
            is_misleading = self.metric.name == "accuracy" and "accuracy" not in names
            names.insert(int(is_misleading), self.metric.name)
        scored = [name for name in dict.fromkeys(["cost", *names]) if name in self.scores]
        return [METRICS[name] for name in scored[:3]]

    def clears(self, name: str) -> bool:
        """Whether a metric's whole interval is on the good side of the baseline."""
        ours, constant = self.scores.get(name), self.baseline.get(name)
        if ours is None or constant is None:
            return False
        if METRICS[name].greater_is_better:
            return ours.low > constant.mean
        return ours.high < constant.mean

    @property
    def beats_baseline(self) -> bool:
        """Whether the first headline metric clears the baseline."""
        if self.backtest is not None:
            # Origins differ in difficulty, so only the gain on the same rows can tell.
            return self.backtest.gain is not None and self.backtest.gain.low > 0
        return any(self.clears(metric.name) for metric in self.headline_metrics[:1])

    @cached_property
    def shareable_notices(self) -> list[str]:
        """The notices, with each quoted value masked unless enough training rows hold it."""
        names = {*self.train.cells.columns, *self.features.columns}

        def masked_notice(notice: str) -> str:
            about = [each.cast(pl.String) for each in self.train.cells if repr(each.name) in notice]

            def mask(quoted: re.Match[str]) -> str:
                text = quoted[0][1:-1]
                is_shown = text in names or any(is_common(text, column) for column in about)
                return quoted[0] if is_shown else f"'{masked(text)}'"

            return _QUOTED.sub(mask, notice)

        return [masked_notice(notice) for notice in self.notices]

    @cached_property
    def importance(self) -> dict[str, float]:
        """The share of all importance of each column that the model uses, the largest first."""
        return dict(sorted(self.model.importance_by_column().items(), key=lambda item: -item[1]))

    @cached_property
    def shifts(self) -> list[Shift]:
        """The columns whose distribution differs in the test table."""
        if self.test is None:
            return []
        shifts, times = shifted_columns(self._usable, self.test), self.dataset.times
        # With a time column, later times are what the model is for.
        past, later = self.model.program_.past, () if times is None else (times.name,)
        return [one for one in shifts if one.column not in (past.clock.columns if past else later)]

    @cached_property
    def slices(self) -> Slices | None:
        """Where the held-out error is highest: the share of wrong classes, or the MAE."""
        if self.outer is None:
            return None
        chosen = sample_rows(len(self.outer.rows), MAX_ROWS)
        scored, rows = self.outer.scored.take(chosen), self.outer.rows[chosen]
        errors = np.abs(scored.truth - scored.predicted).astype(np.float64)
        errors = errors if scored.proba is None else errors.clip(max=1)
        table = self._usable[rows]
        if len(self.mined) == len(self.dataset):
            # A slice by a target encoding is nothing that a reader could act on.
            skipped = [*table.columns, *self.model.recipe_.cross_fitted_]
            table = table.hstack([each[rows] for each in without(self.features, skipped)])
        worst = worst_slices(table, errors, len(self.outer.rows) / len(rows))
        return Slices(worst, float(errors.mean()))

    @property
    def _usable(self) -> pl.DataFrame:
        return without(self.dataset.table, [each.column for each in self.model.audit_.excluded])
