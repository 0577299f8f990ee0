"""How far a column's distribution has moved since training, from counts that a model can keep."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from woodlot.arrays import Floats, require_shapes
from woodlot.data.privacy import MIN_ROWS
from woodlot.data.tabulation import sample_rows
from woodlot.runtime.slots import is_date
from woodlot.tables import nameless
from woodlot.tables.parse.cells import as_levels

_SAMPLED_ROWS = 20_000
_SHARES = np.array([0.005, *np.arange(1, 10) / 10, 0.995])
_MAX_LEVELS = 20

Kind = Literal["number", "level", "length", "presence"]
Relation = Literal["missing", "present", "above", "at most", "level", "other"]


class Drift(NamedTuple):
    """The largest difference between two samples of a column, and the rows that grew most.

    `distance` runs from 0 to 1, and exceeds `noise` only if chance is an unlikely cause. The rows
    are those in `relation` to `value`, and their share went from `before` to `after`.
    """

    distance: float
    noise: float
    relation: Relation
    value: Any
    before: float
    after: float

    @property
    def is_clear(self) -> bool:
        """Whether the distance is more than chance would give."""
        return self.distance > self.noise


@dataclass(frozen=True, eq=False)
class Histogram:
    """A column's counts, of which the last is of missing values.

    Numbers count below, at and between `edges`. Texts count by their common `levels` and then all
    others or, if none is common, by their length. Dates always move on, so they are only present.
    """

    kind: Kind
    counts: Floats
    edges: Floats
    levels: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        """Summarise a column of a typed table."""
        column = nameless(column)[sample_rows(len(column), _SAMPLED_ROWS)]
        kind: Kind = "presence" if is_date(column) else "number"
        levels: tuple[str, ...] = ()
        if column.dtype == pl.String:
            found = column.drop_nulls().alias("level").value_counts(name="n")
            found = found.sort("n", "level", descending=True).head(_MAX_LEVELS)
            common = found.filter(pl.col("n") >= max(MIN_ROWS, len(column) / 100))
            levels = tuple(common["level"])
            kind = "level" if common["n"].sum() > column.count() / 4 else "length"
        values = _numbers(column, kind)
        values = values[np.isfinite(values)]
        # Those of the distinct values too, or a column that is mostly 0 would have no other edge.
        samples = (values, np.unique(values)) if len(values) else ()
        edges = np.unique([np.quantile(one, _SHARES, method="nearest") for one in samples])
        empty = cls(kind, np.empty(0), edges, levels if kind == "level" else ())
        return cls(kind, empty.count(column), edges, empty.levels)

    def count(self, column: pl.Series) -> Floats:
        """Count the values of a later column in the same bins."""
        column = nameless(column)
        if self.kind == "level":
            codes = as_levels(column).cast(pl.Enum(self.levels), strict=False).to_physical()
            bins, n_bins = (
                codes.cast(pl.Int64).fill_null(len(self.levels)).to_numpy(),
                len(self.levels) + 1,
            )
        else:
            values, n_bins = _numbers(column, self.kind), 2 * len(self.edges) + 1
            bins = self.edges.searchsorted(values) + self.edges.searchsorted(values, "right")
        bins = np.where(column.is_null().to_numpy(), n_bins, bins)
        return np.bincount(bins, minlength=n_bins + 1).astype(np.float64)

    def drift(self, later: Floats, false_alarm: float) -> Drift:
        """Compare with `later` counts. `false_alarm` bounds the chance of a clear drift by luck."""
        pair = np.array([self.counts, later])
        present = np.column_stack([pair[:, :-1].sum(axis=1), pair[:, -1]])
        views = [_by_level(present, false_alarm / 3, [("present", None), ("missing", None)])]
        values = pair[:, :-1]
        if self.kind == "level":
            labels: Any = [*(("level", level) for level in self.levels), ("other", None)]
            views.append(_by_level(values, false_alarm / 3, labels))
        elif len(self.edges):
            views.append(self._by_order(values, values, false_alarm / 3))
            # A change of unit leaves zeros where they were, and they may be most of the rows.
            if values[0].max() > values[0].sum() / 2:
                rest = values * (np.arange(values.shape[1]) != values[0].argmax())
                views.append(self._by_order(rest, values, false_alarm / 3))
        return max(
            views,
            key=lambda view: (
                view.is_clear,
                view.distance if view.is_clear else -view.noise,
                view.distance,
            ),
        )

    def check_loaded(self) -> None:
        """Refuse counts that do not fit the bins."""
        n_bins = len(self.levels) + 1 if self.kind == "level" else 2 * len(self.edges) + 1
        require_shapes(counts=(self.counts, (n_bins + 1,)))

    def _by_order(self, counts: Floats, whole: Floats, false_alarm: float) -> Drift:
        """The Kolmogorov-Smirnov distance at the edges, with Smirnov's bound for its noise."""
        before, after = _shares(counts).cumsum(axis=1)[:, :-1]
        at = int(np.abs(after - before).argmax())
        distance = abs(after[at] - before[at]) * counts.any(axis=1).all()
        # The rows are named by an edge, and so split just after it.
        edge = max((at - 1) // 2, 0)
        low = _shares(whole).cumsum(axis=1)[:, 2 * edge + 1]
        relation: Relation = "at most" if after[at] > before[at] else "above"
        shares = low if relation == "at most" else 1 - low
        noise = _noise(counts, math.log(2 / false_alarm))
        return Drift(float(distance), noise, relation, float(self.edges[edge]), *shares.tolist())


def _by_level(counts: Floats, false_alarm: float, labels: list[tuple[Relation, Any]]) -> Drift:
    """The total variation distance, with Hoeffding's bound over all sets of levels as noise."""
    before, after = _shares(counts)
    grown = int((after - before).argmax())
    distance = np.abs(after - before).sum() / 2 * counts.any(axis=1).all()
    noise = _noise(counts, math.log((2 ** len(labels) - 2 or 1) / false_alarm))
    return Drift(float(distance), noise, *labels[grown], float(before[grown]), float(after[grown]))


def _shares(counts: Floats) -> Floats:
    return counts / counts.sum(axis=1, keepdims=True).clip(1)


def _noise(counts: Floats, log_odds: float) -> float:
    return math.sqrt(log_odds / 2 * (1 / counts.sum(axis=1).clip(1e-9)).sum())


def _numbers(column: pl.Series, kind: Kind) -> Floats:
    if kind == "length":
        column = as_levels(column).str.len_chars()
    is_counted = kind in ("number", "length")
    return column.cast(pl.Float64).to_numpy() if is_counted else np.full(len(column), np.nan)
