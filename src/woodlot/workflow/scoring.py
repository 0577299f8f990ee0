"""How a run is scored: by refits in folds, on a spared holdout, by backtests, or not at all."""

from collections.abc import Callable
from dataclasses import dataclass

from woodlot.audit.checks import Audit
from woodlot.auto.base import AutoModel
from woodlot.auto.learning import Learned
from woodlot.budget import Budget
from woodlot.data.dataset import Dataset
from woodlot.data.folds import Rows
from woodlot.evaluation.outer_score import OuterScore
from woodlot.forecast.panel import Panel
from woodlot.workflow.backtest import plan_backtests, score_backtests
from woodlot.workflow.outer import Progress, score_holdout, score_in_folds
from woodlot.workflow.splits import plan_score
from woodlot.workflow.training_file import TrainingFile


@dataclass(frozen=True)
class Scoring:
    """What scores the fitted model, and how many further fits that takes."""

    score: Callable[[AutoModel, Budget, Progress], OuterScore | None] = lambda *_: None
    n_refits: int = 0
    training_rows: Rows | None = None
    """The rows that the model may learn from, if not all."""
    audit: Audit | None = None
    """Of those rows, if planning has made it."""

    def fit(self, model: AutoModel, dataset: Dataset) -> Learned:
        """Fit the model that is to be scored."""
        rows = dataset if self.training_rows is None else dataset.take(self.training_rows)
        return model.fit_dataset(rows, audited=self.audit)


def plan_scoring(file: TrainingFile, n_folds: int | None, seed: int, like_these: bool) -> Scoring:
    """Choose the way to score, before anything is fitted."""
    dataset = file.dataset
    if dataset.forecast is not None:
        return _by_backtests(Panel.of(dataset), n_folds)
    if (plan := plan_score(dataset, n_folds, seed, file.keep, like_these)) is None:
        return Scoring()
    # A long table's model can spare a holdout, unless that is its latest rows or one of two.
    if file.is_long and plan.n_fits == 1 and dataset.times is None:
        [(train, _)] = plan.headline.folds
        return Scoring(lambda model, *_: score_holdout(model, plan.headline), training_rows=train)
    return Scoring(
        lambda model, budget, progress: score_in_folds(model, dataset, plan, budget, progress),
        plan.n_fits,
        audit=plan.audit,
    )


def _by_backtests(panel: Panel, n_origins: int | None) -> Scoring:
    if not (tests := plan_backtests(panel, n_origins)):
        return Scoring()
    return Scoring(
        lambda model, _, progress: score_backtests(model, panel, tests, progress), len(tests)
    )
