"""Forward and backward stepwise selection of columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.evaluation.experiment import Experiment
from woodlot.evaluation.metrics import METRICS
from woodlot.features.base import require_choice
from woodlot.results import Result
from woodlot.selection.importance import model_or_forest
from woodlot.selection.scores import as_utility, experiment_for, fold_means
from woodlot.selection.selector import LearningSelector
from woodlot.tables import check_row_order, to_frame

Move = tuple[str | None, list[str], float]
"""The column added or removed, the columns that result, and their score."""


@dataclass(frozen=True, repr=False, eq=False)
class StepwisePath(Result):
    """Each step's column, score and number of columns; `best` is the step that was chosen.

    The best score is the highest of many tries, so it flatters: cross-validate the whole pipeline.
    """

    direction: str
    metric: str
    columns: list[str | None]
    scores: NDArray[np.float64]
    sizes: list[int]
    best: int
    selected: list[str]

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "added" if self.direction == "forward" else "removed": self.columns,
                "columns": self.sizes,
                self.metric: self.scores,
                "chosen": ["*" if step == self.best else "" for step in range(len(self.sizes))],
            }
        )

    def describe(self) -> list[str]:
        return [
            f"{self.direction.title()} selection by {METRICS[self.metric].label}",
            f"Kept: {', '.join(self.selected)}.",
        ]


class SelectStepwise(LearningSelector):
    """Add the most helpful column, or remove the least, one at a time, and keep the best set.

    It goes on through `patience` steps in a row that do not improve on the best (None: through
    all), for at most `max_steps`. Of equal scores, the smaller set wins. `model` is by default a
    forest. `folds` is as in `cross_validate`, or "oob" for a forest's out-of-bag score, which
    takes one fit per candidate. The steps are in `path_`.
    """

    path_: StepwisePath

    def __init__(
        self,
        model: Any = None,
        direction: str = "forward",
        *,
        metric: str | None = None,
        folds: Any = 5,
        patience: int | None = 0,
        max_steps: int | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.model = model
        self.direction = direction
        self.metric = metric
        self.folds = folds
        self.patience = patience
        self.max_steps = max_steps
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> Self:
        """Walk the path on the training rows."""
        require_choice("direction", self.direction, ("forward", "backward"))
        if self.max_steps is not None and self.max_steps < 1:
            raise WoodlotError(f"max_steps is {self.max_steps}. Allow at least one step.")
        check_row_order(X, y, sample_weight, groups, times)
        table, model = to_frame(X), model_or_forest(self.model, y)
        experiment = experiment_for(
            self, [model], table, y, sample_weight=sample_weight, groups=groups, times=times
        )
        self.path_ = self._walk(experiment, model)
        return super().fit(table, y)

    def select(self, table: pl.DataFrame, y: Any) -> list[str]:
        return self.path_.selected

    def _walk(self, experiment: Experiment, model: Any) -> StepwisePath:
        is_forward, metric = self.direction == "forward", experiment.metrics[0]
        n_moves = None if self.max_steps is None else self.max_steps + (not is_forward)
        moves: list[Move] = []
        best = 0
        for move in islice(_moves(experiment, model, is_forward), n_moves):
            moves.append(move)
            new, old = as_utility(np.array([move[2], moves[best][2]]), metric)
            if new > old or (new == old and not is_forward):
                best = len(moves) - 1
            if self.patience is not None and len(moves) - 1 - best > self.patience:
                break
        columns, sets, scores = zip(*moves, strict=True)
        sizes = [len(names) for names in sets]
        return StepwisePath(
            self.direction, metric.name, list(columns), np.array(scores), sizes, best, sets[best]
        )


def _moves(experiment: Experiment, model: Any, is_forward: bool) -> Iterator[Move]:
    """Yield the best move from each set of columns to the next, to the end of the path."""

    def best_of(options: dict[str | None, list[str]]) -> Move:
        trials = [experiment.trials(model, names) for names in options.values()]
        scores = fold_means(experiment.score_each(trials)[0])
        winner = int(as_utility(scores, experiment.metrics[0]).argmax())
        return *list(options.items())[winner], float(scores[winner])

    everything = experiment.X.columns
    current = [] if is_forward else everything
    if not is_forward:
        yield best_of({None: current})
    while len(current) != (len(everything) if is_forward else 1):
        # Adding or removing, a set keeps the table's order, so it scores the same either way.
        movable = [name for name in everything if (name in current) != is_forward]
        move = best_of(
            {
                name: [other for other in everything if (other in current) != (other == name)]
                for name in movable
            }
        )
        current = move[1]
        yield move
