"""Scores, error rates and calibration for each subgroup of the scored rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.errors import WoodlotError, counted, suggestion
from woodlot.evaluation.intervals import Replicates, Score
from woodlot.evaluation.metrics import METRICS, Metric, Scored
from woodlot.results import Result

MAX_CLASSES_WITH_RATES = 12
_CLASS_METRICS = ("accuracy", "log_loss", "roc_auc", "precision")
_REGRESSION_METRICS = ("rmse", "mae")


def _calibration_gap(scored: Scored) -> Floats:
    """Predicted less actual: of the target, the positive class, or each row's likeliest class."""
    if scored.proba is None:
        return scored.mean(scored.predicted - scored.truth)
    if scored.positive is None:
        return scored.mean(scored.proba.max(axis=1) - (scored.proba.argmax(axis=1) == scored.truth))
    return scored.mean(scored.proba[:, scored.positive] - (scored.truth == scored.positive))


_CALIBRATION_GAP = Metric(
    "calibration_gap", "calibration gap", _calibration_gap, True, False, bounds=(-np.inf, np.inf)
)


class Subgroup(NamedTuple):
    """One level or range of a column, with each measure that its rows define."""

    name: str
    n_rows: int
    scores: dict[str, Score]


@dataclass(frozen=True, repr=False, eq=False)
class Subgroups(Result):
    """Each subgroup's measures with 95% intervals. Index it by a subgroup's name."""

    column: str
    groups: list[Subgroup]
    positive: Any = None

    @classmethod
    def of(
        cls,
        column: str,
        names: Sequence[str],
        codes: NDArray[np.int64],
        scored: Scored,
        classes: Sequence[Any] | None,
        metric: Metric,
        replicates: Replicates,
    ) -> Self:
        """Measure the rows whose `codes` point at each of `names`, with `metric` first."""
        usual = _REGRESSION_METRICS if classes is None else _CLASS_METRICS
        metrics = list(dict.fromkeys([metric, *(METRICS[name] for name in usual)]))
        groups = []
        for code in np.unique(codes):
            rows = np.flatnonzero(codes == code)
            part, own = scored.take(rows), replicates.take(rows)
            scores = own.scores(part, [*metrics, _CALIBRATION_GAP])
            scores |= _error_rates(part, own, classes or ())
            groups.append(Subgroup(names[code], len(rows), scores))
        positive = None if classes is None or scored.positive is None else classes[scored.positive]
        return cls(column, groups, positive)

    def __getitem__(self, name: object) -> Subgroup:
        by_name = {group.name: group for group in self.groups}
        if str(name) not in by_name:
            advice = suggestion(str(name), by_name) or f" It has {', '.join(by_name)}."
            raise WoodlotError(f"{self.column!r} has no subgroup {name!r}.{advice}")
        return by_name[str(name)]

    @property
    def table(self) -> pl.DataFrame:
        """A row for each measure and subgroup, so that the subgroups stand side by side."""
        fullest_first = sorted(self.groups, key=lambda group: -len(group.scores))
        rows = [
            (measure, group.name, group.n_rows, score.mean, score.low, score.high)
            for measure in dict.fromkeys(name for group in fullest_first for name in group.scores)
            for group in self.groups
            if (score := group.scores.get(measure))
        ]
        header = ["measure", "subgroup", "rows", "value", "low", "high"]
        return pl.DataFrame(rows, header, orient="row")

    def describe(self) -> list[str]:
        about = "" if self.positive is None else f" The positive class is {self.positive}."
        return [
            f"By {self.column}: {counted(len(self.groups), 'subgroup')}, with 95% intervals",
            f"The calibration gap is predicted less actual.{about}",
        ]


def _error_rates(
    scored: Scored, replicates: Replicates, classes: Sequence[Any]
) -> dict[str, Score]:
    """Return the share of each class's rows that are given another class."""
    rates = {}
    for code, label in enumerate(classes if len(classes) <= MAX_CLASSES_WITH_RATES else ()):
        name = f"missed_{label}"
        if len(classes) == 2:
            name = "false_negative_rate" if code == scored.positive else "false_positive_rate"
        if found := replicates.score(replace(scored, positive=code), METRICS["recall"]):
            rates[name] = Score(1 - found.mean, found.sd, 1 - found.high, 1 - found.low)
    return rates
