"""A target encoding of the many levels that a row's events have."""

from dataclasses import replace

import numpy as np
import polars as pl

from woodlot.features.base import require_choice, require_positive
from woodlot.features.groups import Crossed
from woodlot.features.related import RelatedFeature, field_of, required
from woodlot.features.ridge import ridge_by_fold
from woodlot.features.target_encoding import TargetEncoding
from woodlot.features.training import Training
from woodlot.related.level_counts import level_counts
from woodlot.runtime.events import Aggregate, Statistic
from woodlot.runtime.lookups import by_level
from woodlot.runtime.slots import Slot, scratch

_ITERATIONS = 15


class RelatedOutcome(RelatedFeature, TargetEncoding):
    """A score for the levels of `of` among a row's events, such as the products that were bought.

    Each level has a weight from a ridge regression, and the score is the "sum" or "mean" of the
    weights of the events before the row's time. `smoothing` is the ridge penalty, in rows.
    """

    def __init__(
        self,
        table: str,
        of: str,
        statistic: str = "mean",
        smoothing: float = 20.0,
        name: str | None = None,
    ) -> None:
        self.table = table
        self.of = of
        self.statistic = statistic
        self.smoothing = smoothing
        self.name = name

    def describe(self) -> str:
        return f"score by {self.of}"

    def name_for(self, target: str) -> str:
        return f"{self.table}: {target} {self.describe()}"

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Crossed:
        require_choice("statistic", self.statistic, ("sum", "mean"))
        require_positive("smoothing", self.smoothing)
        related = required(training.related)
        route = related.route(self.table)
        field = field_of(route, self.of)
        levels, design, sizes = level_counts(related, route, field)
        if self.statistic == "mean":
            design = design.multiply(1 / np.maximum(sizes, 1)[:, None]).tocsr()
        learned = design[training.reference]
        squares = learned.power(2).T @ training.seen
        penalty = self.smoothing * (learned.power(2).sum() / max(learned.nnz, 1) or 1.0)
        stack = training.weighted(training.centred(training.scores)[0])
        weights = ridge_by_fold(learned, stack, penalty, squares + penalty, _ITERATIONS)
        own = np.empty((design.shape[0], weights.shape[2]))
        for fold in np.unique(training.fold):
            own[training.fold == fold] = design[training.fold == fold] @ weights[:, fold]
        if self.statistic == "mean":
            own[sizes == 0] = np.nan

        slots = {name: scratch(f"weight in {name}") for name in self.outputs()}
        of_level = dict(
            zip(slots.values(), np.pad(weights[:, -1], ((0, 1), (0, 0))).T, strict=True)
        )
        statistic: Statistic = "sum" if self.statistic == "sum" else "mean"
        asked = tuple(Aggregate(name, statistic, Slot(slot)) for name, slot in slots.items())
        *before, last = route.asking(asked[0], *field.joins, by_level(field.slot, levels, of_level))
        return [*before, replace(last, aggregates=asked)], own
