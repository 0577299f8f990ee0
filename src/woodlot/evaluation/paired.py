"""Two fitted models compared on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from woodlot.display import format_value
from woodlot.evaluation.intervals import Replicates, Score, gain_verdict
from woodlot.evaluation.metrics import METRICS, Metric, Scored
from woodlot.results import Result


@dataclass(frozen=True, repr=False, eq=False)
class PairedComparison(Result):
    """Each metric for a model and for the `other`, and the model's gain: above 0 if it is better.

    `metric` decides the verdict.
    """

    metric: str
    model: dict[str, float]
    other: dict[str, float]
    gains: dict[str, Score]

    @classmethod
    def of(
        cls, scored: Scored, other: Scored, metrics: Sequence[Metric], replicates: Replicates
    ) -> Self:
        """Compare two sets of predictions. The first of `metrics` that the rows define decides."""
        gains = {m.name: gain for m in metrics if (gain := replicates.gain(scored, other, m))}
        ours, theirs = (
            {name: METRICS[name].score(each) for name in gains} for each in (scored, other)
        )
        return cls(next(iter(gains)), ours, theirs, gains)

    @property
    def verdict(self) -> str:
        """The model is "better", "worse", or shows "no clear difference"."""
        return gain_verdict(self.gains[self.metric])

    @property
    def table(self) -> pl.DataFrame:
        rows = [
            (
                name,
                gain_verdict(gain),
                self.model[name],
                self.other[name],
                gain.mean,
                gain.low,
                gain.high,
            )
            for name, gain in self.gains.items()
        ]
        header = ["metric", "verdict", "model", "other", "gain", "low", "high"]
        return pl.DataFrame(rows, header, orient="row")

    def describe(self) -> list[str]:
        gain, label = self.gains[self.metric], METRICS[self.metric].label
        finding = {
            "better": "The model is clearly better than the other",
            "worse": "The model is clearly worse than the other",
        }.get(self.verdict, "There is no clear difference between the models")
        mean, low, high = map(format_value, (gain.mean, gain.low, gain.high))
        return [
            "Against the other model, on the same rows",
            f"{finding} in {label}: its gain is {mean} (95% interval {low} to {high}).",
        ]
