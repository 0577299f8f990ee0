"""The score of a whole pipeline, redone in every fold."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from woodlot.evaluation.backtest import BacktestScore
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import Metric, Scored


@dataclass(frozen=True)
class Figures:
    """The scores under one way of holding rows out, and when that way applies."""

    applies: str
    method: str
    scores: dict[str, Score]


@dataclass(frozen=True)
class BothWays:
    """Where rows depend on one another: the scores on unrelated rows and on rows like these.

    `kind` is "subject", "copies", "time", "category" or "date". The way that is not the headline
    has no scores if the time limit left no room for it.
    """

    kind: str
    columns: list[str]
    headline: Literal["unrelated", "like_these"]
    unrelated: Figures
    like_these: Figures

    def differs_in(self, metric: Metric) -> bool:
        """Whether the score on unrelated rows is worse than the other's whole interval."""
        ours, theirs = (way.scores.get(metric.name) for way in (self.unrelated, self.like_these))
        if ours is None or theirs is None:
            return False
        return ours.mean < theirs.low if metric.greater_is_better else ours.mean > theirs.high


@dataclass(frozen=True)
class OuterScore:
    """How the whole pipeline does on rows that it has not seen.

    The further scores are in the model's own metric, and None where they do not apply.
    """

    method: str
    """Such as "5-fold cross-validation, by group"."""
    n_folds: int
    rows: NDArray[np.intp]
    """The rows that `scored` is about."""
    scored: Scored
    scores: dict[str, Score]
    baseline: dict[str, Score]
    without_mining: Score | None = None
    mining_gain: Score | None = None
    """Paired over the same rows; above zero where mining helps."""
    without_suspects: Score | None = None
    without_twins: Score | None = None
    """On the rows that repeat no training row, where that differs."""
    n_twins: int = 0
    dependence: BothWays | None = None
    backtest: BacktestScore | None = None
