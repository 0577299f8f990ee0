"""The curves behind a decision: what flagging every row at or above a cut-off would do."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.data.target import Target
from woodlot.display import format_value, percent
from woodlot.errors import WoodlotError
from woodlot.evaluation.confusion import positive_position
from woodlot.evaluation.metrics import checked_cost
from woodlot.results import Result
from woodlot.tables import check_row_order, to_series

TOP_SHARES = (0.01, 0.05, 0.1, 0.2)


@dataclass(frozen=True, eq=False)
class Cutoffs:
    """The true and false positives at each distinct score, from infinity, which flags no row."""

    positive: Any
    cutoffs: Floats
    true_positives: Floats
    false_positives: Floats

    @classmethod
    def of(
        cls,
        positive: Any,
        is_positive: NDArray[np.bool_],
        score: Floats,
        weights: Floats | None = None,
    ) -> Self:
        """Count the rows of both kinds, or their weights, as the cut-off falls."""
        weights = np.ones(len(score)) if weights is None else weights
        order = np.argsort(-score, kind="stable")
        order = order[weights[order] != 0]
        ends = np.flatnonzero(np.diff(score[order], append=-np.inf))
        true, false = (
            np.append(0.0, (weights * side)[order].cumsum()[ends])
            for side in (is_positive, ~is_positive)
        )
        if not (true[-1] and false[-1]):
            raise WoodlotError(f"The curve needs rows of class {positive!r} and of another.")
        return cls(positive, np.append(np.inf, score[order][ends]), true, false)

    @property
    def flagged(self) -> Floats:
        """The rows at or above each cut-off."""
        return self.true_positives + self.false_positives

    @property
    def recall(self) -> Floats:
        """The share of the positive rows that are flagged."""
        return self.true_positives / self.true_positives[-1]

    @property
    def precision(self) -> Floats:
        """The share of the flagged rows that are positive; 1 where none is flagged."""
        return np.append(1.0, self.true_positives[1:] / self.flagged[1:])


@dataclass(frozen=True, repr=False, eq=False)
class PrecisionRecallCurve(Result):
    """Precision against recall. `points` has every cut-off."""

    points: Cutoffs

    @property
    def average_precision(self) -> float:
        """The mean of the precisions at which the positive rows are found."""
        return float(np.diff(self.points.recall) @ self.points.precision[1:])

    @property
    def table(self) -> pl.DataFrame:
        """The highest cut-off that reaches each tenth of recall."""
        points = self.points
        at = np.unique(points.recall.searchsorted(np.arange(1, 11) / 10))
        return pl.DataFrame(
            {
                "cutoff": points.cutoffs[at],
                "recall": points.recall[at],
                "precision": points.precision[at],
                "flagged": points.flagged[at],
            }
        )

    def describe(self) -> list[str]:
        return [
            f"Precision against recall for class {self.points.positive}",
            f"Average precision {self.average_precision:.4f}; "
            f"flagging at random gives {self.points.precision[-1]:.4f}.",
        ]


@dataclass(frozen=True, repr=False, eq=False)
class GainsCurve(Result):
    """Cumulative gains and lift: what acting on the highest-scored rows would catch."""

    points: Cutoffs

    def top(self, shares: Any) -> pl.DataFrame:
        """Return a row for each share of the rows. Tied rows at its edge count pro rata."""
        shares = np.atleast_1d(np.asarray(shares, dtype=np.float64))
        if not ((shares > 0) & (shares <= 1)).all():
            raise WoodlotError("A share of the rows lies above 0 and up to 1, such as 0.05.")
        points = self.points
        rows = shares * points.flagged[-1]
        caught = np.interp(rows, points.flagged, points.true_positives)
        recall = caught / points.true_positives[-1]
        return pl.DataFrame(
            {
                "top": shares,
                "rows": rows,
                "cutoff": points.cutoffs[points.flagged.searchsorted(rows * (1 - 1e-12))],
                "caught": caught,
                "recall": recall,
                "precision": caught / rows,
                "lift": recall / shares,
            }
        )

    @property
    def table(self) -> pl.DataFrame:
        """The top 1%, 5%, 10% and 20% of the rows."""
        return self.top(TOP_SHARES)

    def describe(self) -> list[str]:
        tenth = self.top(0.1).row(0, named=True)
        return [
            f"Gains and lift for class {self.points.positive}",
            f"The top 10% of the rows hold {percent(tenth['recall'])} of the class, "
            f"{tenth['lift']:.1f} times as much as a random tenth.",
        ]


@dataclass(frozen=True, repr=False, eq=False)
class CostCurve(Result):
    """The cost per row of each cut-off, given the `cost` of a false alarm and of a miss."""

    points: Cutoffs
    cost: tuple[float, float]

    def __post_init__(self) -> None:
        checked_cost(self.cost)

    @property
    def costs(self) -> Floats:
        """The cost per row at each of `points.cutoffs`."""
        points = self.points
        misses = points.true_positives[-1] - points.true_positives
        return (self.cost[0] * points.false_positives + self.cost[1] * misses) / points.flagged[-1]

    @property
    def best_cutoff(self) -> float:
        """The cheapest cut-off on these rows, in hindsight; infinity if that is to flag none."""
        return float(self.points.cutoffs[self.costs.argmin()])

    @property
    def break_even(self) -> float:
        """The cut-off that is cheapest on new rows, if the probabilities are calibrated."""
        return self.cost[0] / (self.cost[0] + self.cost[1])

    def at(self, cutoffs: Any) -> pl.DataFrame:
        """Return the errors and the cost per row at each of `cutoffs`."""
        cutoffs, points = np.atleast_1d(np.asarray(cutoffs, dtype=np.float64)), self.points
        at = (-points.cutoffs).searchsorted(-cutoffs, side="right") - 1
        return pl.DataFrame(
            {
                "cutoff": cutoffs,
                "flagged": points.flagged[at],
                "false_alarms": points.false_positives[at],
                "misses": points.true_positives[-1] - points.true_positives[at],
                "cost": self.costs[at],
            }
        )

    @property
    def table(self) -> pl.DataFrame:
        """Each tenth of probability, the break-even cut-off and the best one."""
        return self.at(np.unique([*np.arange(1, 10) / 10, self.break_even, self.best_cutoff]))

    def describe(self) -> list[str]:
        false_alarm, miss = map(format_value, self.cost)
        even, usual, best = map(
            format_value, self.at([self.break_even, 0.5, self.best_cutoff])["cost"]
        )
        hindsight = f"at {self.best_cutoff:.4g}" if self.costs.argmin() else "by flagging no row"
        return [
            f"Cost by cut-off for class {self.points.positive}: "
            f"a false alarm costs {false_alarm} and a miss {miss}",
            f"A row costs {even} at the break-even cut-off of {self.break_even:.4g}, and {usual} "
            f"at 0.5. The least in hindsight is {best}, {hindsight}.",
        ]


def precision_recall_curve(
    actual: Any, probability: Any, positive: Any = None
) -> PrecisionRecallCurve:
    """Trace precision against recall from each row's probability of the positive class."""
    return PrecisionRecallCurve(Cutoffs.of(*read_scores(actual, probability, positive)))


def gains_curve(actual: Any, probability: Any, positive: Any = None) -> GainsCurve:
    """Show what acting on the rows with the highest probability would catch."""
    return GainsCurve(Cutoffs.of(*read_scores(actual, probability, positive)))


def cost_curve(
    actual: Any, probability: Any, positive: Any = None, *, cost: tuple[float, float]
) -> CostCurve:
    """Price each cut-off. `cost` is that of a false alarm and that of a miss."""
    return CostCurve(Cutoffs.of(*read_scores(actual, probability, positive)), cost)


def read_scores(
    actual: Any, probability: Any, positive: Any
) -> tuple[Any, NDArray[np.bool_], Floats]:
    """Return the positive class, which rows are of it, and their scores.

    The default is never the rarer class, since a caller passes `predict_proba(X)[:, 1]`.
    """
    check_row_order(actual, probability)
    target = Target.of(to_series(actual), "classification")
    position = positive_position(target.classes, positive)
    if target.classes is None or position is None:
        raise WoodlotError("With more than two classes, name the `positive` one.")
    score = np.asarray(probability, dtype=np.float64)
    if score.shape != target.values.shape or not np.isfinite(score).all():
        raise WoodlotError(
            "Give one finite probability for each row: the positive class's column of "
            "predict_proba."
        )
    return target.classes.tolist()[position], target.values == position, score
