"""The score of a whole pipeline, redone in every fold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import Scored


@dataclass(frozen=True)
class OuterScore:
    """How the whole pipeline does on rows that it has not seen.

    The last four fields are in the model's own metric, and None where they do not apply.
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
