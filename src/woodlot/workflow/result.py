"""What a run produced."""

import math
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from woodlot.audit.checks import Exclusion
from woodlot.auto.estimators import AutoModel
from woodlot.data.dataset import Dataset
from woodlot.display import html_summary, printable
from woodlot.evaluation.confusion import ConfusionMatrix, confusion_of
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.outer_score import OuterScore
from woodlot.report import summary
from woodlot.report.run import Run
from woodlot.workflow.training_file import TrainingFile


@dataclass(repr=False)
class RunResult:
    """The model, its scores, the predictions for the test table, and the report.

    Attributes:
        model: Fitted on all rows.
        train: The training file: its name, cells, schema and dataset.
        mined: The examples that were mined: all but on a very long table.
        features: The model's table for those, with outcome features cross-fitted.
        outer: The score on unseen rows; None with `folds=0`.
        test: The test table's typed columns, or the first rows of a long one.
        predictions: One row for each test row, as predictions.csv has them.
        command: The command line that repeats the run.
        files: What was written.
    """

    model: AutoModel
    train: TrainingFile
    mined: Dataset
    features: pl.DataFrame
    outer: OuterScore | None
    test: pl.DataFrame | None
    predictions: pl.DataFrame | None
    seed: int
    command: str
    notices: list[str]
    files: list[Path] = field(default_factory=list)

    @property
    def scores(self) -> dict[str, Score]:
        """Each metric on unseen rows, by its short name."""
        return self.outer.scores if self.outer else {}

    @property
    def baseline(self) -> dict[str, Score]:
        """The same for a constant prediction."""
        return self.outer.baseline if self.outer else {}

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

    @cached_property
    def run(self) -> Run:
        """All that the summary and the report are made from."""
        train = self.train
        return Run(
            self.model,
            train.name,
            train.cells,
            train.dataset,
            train.n_rows,
            train.n_left_out,
            train.keep,
            self.excluded,
            self.mined,
            self.features,
            self.outer,
            self.confusion,
            self.test,
            self.seed,
            self.command,
            self.notices,
        )

    @cached_property
    def report(self) -> str:
        """The HTML page, made when it is first asked for."""
        from woodlot.report.page import render_page

        return render_page(self.run)

    @property
    def metrics(self) -> dict[str, Any]:
        """What metrics.json holds."""
        model, outer = self.model, self.outer
        extras = ("without_mining", "mining_gain", "without_suspects", "without_twins")
        content = {
            "woodlot": version("woodlot"),
            "target": model.target_.name,
            "task": model.task_,
            "metric": model.metric_,
            "positive": self.run.positive,
            "rows": self.train.n_rows,
            "rows_left_out": self.train.n_left_out,
            "method": outer and outer.method,
            "cv": self.scores,
            "baseline": self.baseline,
            **{name: found for name in extras if (found := getattr(outer, name, None))},
            "leaderboard": model.leaderboard_.to_dicts(),
            "features": model.features_,
            "excluded": [{"column": each.column, "reason": each.reason} for each in self.excluded],
            "suspects": model.audit_.suspects,
            "duplicate_rows": model.audit_.n_duplicates,
            "notices": self.run.shareable_notices,
            "seed": self.seed,
            "command": self.command,
        }
        return {key: _plain(value) for key, value in content.items()}

    def __repr__(self) -> str:
        run = self.run
        scores = ["{} {} ({}); baseline {}".format(*row) for row in summary.score_table(run)]
        lines = [summary.headline(run), *summary.opening(run), *scores, *summary.remarks(run)]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        run = self.run
        lines = [summary.headline(run), *summary.opening(run), *summary.remarks(run)]
        return html_summary("woodlot", lines, summary.SCORE_HEADER, summary.score_table(run))


def _plain(value: Any) -> Any:
    """Turn records into dicts, and NaN and infinity, which JSON lacks, into None."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
