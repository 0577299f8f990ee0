"""All that the summary and the report know of a run."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from woodlot.audit.checks import Exclusion
from woodlot.auto.estimators import AutoModel
from woodlot.data.dataset import Dataset
from woodlot.data.tabulation import sample_rows
from woodlot.evaluation.confusion import ConfusionMatrix
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import METRICS, Metric
from woodlot.features.base import without
from woodlot.report.slices import MAX_ROWS, Shift, Slices, shifted_columns, worst_slices

if TYPE_CHECKING:
    from woodlot.evaluation.outer_score import OuterScore


@dataclass(frozen=True)
class Run:
    """A finished fit. What several findings or parts of the page share is worked out here, once.

    `RunResult` describes the fields that it has too.
    """

    model: AutoModel
    source: str
    cells: pl.DataFrame
    """The training rows as their file spells them."""
    dataset: Dataset
    n_rows: int
    n_left_out: int
    keep: list[str]
    excluded: list[Exclusion]
    mined: Dataset
    features: pl.DataFrame
    outer: "OuterScore | None"
    confusion: ConfusionMatrix | None
    test: pl.DataFrame | None
    seed: int
    command: str
    notices: list[str]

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
        """The same for a constant prediction."""
        return self.outer.baseline if self.outer else {}

    @cached_property
    def headline_metrics(self) -> list[Metric]:
        """Three metrics: the one asked for or else the most familiar, then the usual ones."""
        usual = ("accuracy", "roc_auc", "log_loss", "rmse", "mae", "r2")
        names = dict.fromkeys([*[self.metric.name] * (self.model.metric is not None), *usual])
        return [METRICS[name] for name in names if name in self.scores][:3]

    @property
    def beats_baseline(self) -> bool:
        """Whether the whole interval of the model's metric is on the good side of the baseline."""
        ours, constant = self.scores.get(self.metric.name), self.baseline.get(self.metric.name)
        if ours is None or constant is None:
            return False
        if self.metric.greater_is_better:
            return ours.low > constant.mean
        return ours.high < constant.mean

    @cached_property
    def importance(self) -> dict[str, float]:
        """The share of all importance of each column that the model uses, the largest first."""
        return dict(sorted(self.model.importance_by_column().items(), key=lambda item: -item[1]))

    @cached_property
    def shifts(self) -> list[Shift]:
        """The columns whose distribution differs in the test table."""
        return [] if self.test is None else shifted_columns(self._usable, self.test)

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
