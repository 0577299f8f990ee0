"""Target encoding: steps that describe a row by how similar training rows fared, out of fold."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.features.base import enclosed, read, require_positive
from woodlot.features.groups import Crossed, CrossFitted, Keyed
from woodlot.features.proxy import BinnedColumn, ProxyModel
from woodlot.features.training import N_FOLDS, Training
from woodlot.runtime.windows import GROUP, Line, window_operations
from woodlot.tables.numbering import Codes, stable_order

# How far a row may lie from a training value, in units of the 95th percentile of their spacing.
_REACH = 2


class TargetEncoding(CrossFitted):
    """A feature made of the target. With more than two classes, the largest get a column each."""

    uses_target = True
    target_: str
    labels_: list[str]

    def describe(self) -> str:
        """Say whose outcome the feature holds."""
        raise NotImplementedError

    def fit_with(self, table: pl.DataFrame, training: Training) -> list[pl.Series]:
        self.named_after(training)
        return super().fit_with(table, training)

    def named_after(self, training: Training) -> Self:
        """Take the names of the outputs from the target."""
        target = training.required_target()
        self.target_, self.labels_ = target.name, []
        if target.task == "multiclass" and target.classes is not None:
            self.labels_ = [str(label) for label in target.classes[training.classes]]
        return self

    def default_name(self) -> str:
        return self.name_for(self.target_)

    def name_for(self, target: str) -> str:
        """Describe the feature, given the target's name."""
        return f"{target} {self.describe()}"

    def outputs(self) -> list[str]:
        stem = self.name or self.default_name()
        return [f"{stem}: {label}" for label in self.labels_] or [stem]


class GroupOutcome(TargetEncoding, Keyed):
    """The mean outcome of the other training rows with the same `keys`; missing if there are none.

    `smoothing` adds that many rows of the overall mean to each group, and `fill` gives that mean
    to a row without a group. A second key gives the outcome within a subgroup.
    """

    def __init__(
        self,
        keys: str | Sequence[str],
        smoothing: float = 1.0,
        fill: bool = False,
        name: str | None = None,
    ) -> None:
        self.keys = keys
        self.smoothing = smoothing
        self.fill = fill
        self.name = name

    def describe(self) -> str:
        return f"among others with {self._same()}"

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Crossed:
        if self.smoothing:
            require_positive("smoothing", self.smoothing)
        priors = training.means(training.outcomes)
        keys, codes = self._groups(table, training)
        # Group 0 gathers the rows without a key, and is then emptied.
        groups = codes + 1
        n_groups, known = len(keys) + 1, training.of_reference(groups)
        weights, own_fold = training.reference_weights, training.of_reference(training.fold)
        sums = np.empty((N_FOLDS + 1, n_groups, 1 + priors.shape[1]))
        sums[:, :, 0] = training.seen_sums(weights, known, n_groups).T
        # One fold at a time, so that no array has a cell for each row and fold.
        for fold, sees in enumerate(training.visible.T):
            seen = sees.take(own_fold) * weights
            for output, outcomes in enumerate(training.outcomes.T):
                deviations = seen * (outcomes - priors[fold, output])
                sums[fold, :, 1 + output] = np.bincount(known, deviations, n_groups)
        sums[:, 0] = 0
        values = self._means(np.roll(sums[-1], -1, axis=0)) + priors[-1]
        own = sums.reshape(-1, sums.shape[2]).take(training.fold * n_groups + groups, axis=0)
        lookup = self._lookup(keys, self.outputs(), values)
        return [lookup], self._means(own) + priors.take(training.fold, axis=0)

    def _means(self, sums: Floats) -> Floats:
        """Turn (weight, totals...) into means that lean toward 0."""
        means = sums[:, 1:] / np.where(sums[:, :1] > 1e-9, sums[:, :1] + self.smoothing, np.nan)
        return np.nan_to_num(means) if self.fill else means


class NearbyOutcome(TargetEncoding, Keyed):
    """How far the outcome is above expectation in the training rows closest in a number or date.

    It takes `neighbours` rows on either side, and all that tie; with `keys`, only in the row's
    group. The expectation is a quick model's of the table's other columns. So a row far from all
    training rows, as a future one is, can get 0 and be predicted from those columns alone.
    """

    def __init__(
        self,
        column: str,
        neighbours: int = 5,
        keys: str | Sequence[str] = (),
        name: str | None = None,
    ) -> None:
        self.column = column
        self.neighbours = neighbours
        self.keys = keys
        self.name = name

    def describe(self) -> str:
        within = f" with {self._same()}" if self.keys else ""
        nearest = f"the {2 * self.neighbours} nearest in {enclosed(self.column)}"
        return f"above expected among {nearest}{within}"

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Crossed:
        require_positive("neighbours", self.neighbours)
        return self.encode(table, training, training.weighted(self._residuals(table, training)))

    def encode(self, table: pl.DataFrame, training: Training, stack: Floats) -> Crossed:
        """Cross-fit on any outcomes, given as by `Training.weighted`."""
        by_key, groups = None, np.zeros(table.height, dtype=np.intp)
        if self.keys:
            keys, groups = self._groups(table, training)
            by_key = self._lookup(keys, [GROUP], np.append(np.arange(len(keys)), np.nan)[:, None])
        values = read(table, self.column, "days").to_numpy()
        known = values[training.reference]
        marks, reach = np.unique(known[np.isfinite(known)]), None
        # With times, training rows are as far from what they see as new rows will be.
        if training.times is None and len(marks) > 1:
            reach = _REACH * float(np.quantile(np.diff(marks), 0.95))
        places = _places(values, groups, marks, reach)
        placed = training.of_reference(places)
        order = stable_order(placed)[np.count_nonzero(placed < 0) :]
        placed, n_sums = placed[order], stack.shape[2]
        ordered = stack.take(order, axis=0).reshape(-1, n_sums)
        # Rows are looked up several times faster in the order of their places.
        rows = np.argsort(places)
        folds = training.fold[rows]
        result = np.empty((table.height, n_sums - 1))
        for fold in range(N_FOLDS + 1):
            seen = np.flatnonzero(ordered[fold :: N_FOLDS + 1, 0] > 0)
            totals = np.zeros((len(seen) + 1, n_sums))
            ordered.take(seen * (N_FOLDS + 1) + fold, axis=0).cumsum(axis=0, out=totals[1:])
            line, served = Line(marks, placed[seen], totals, self.neighbours), rows[folds == fold]
            result[served] = line.means_around(places[served])
        return window_operations(line, self.column, reach, by_key, self.outputs()), result

    def _residuals(self, table: pl.DataFrame, training: Training) -> Floats:
        if not training.residuals:
            columns = [BinnedColumn.of(column) for column in table[training.reference]]
            training.residuals.append(ProxyModel(training).residuals_by_fold(columns))
        return training.residuals[0]


def _places(values: Floats, groups: Codes, marks: Floats, reach: float | None) -> Codes:
    """Return each row's place on a `Line`, or -1 if it is near none of `marks`."""
    # Searching for each value once, and in order, more than pays for the sort.
    values, which = np.unique(values, return_inverse=True)
    find, is_near = marks.searchsorted, np.isfinite(values)
    if reach is not None:
        is_near &= find(values - reach) < find(values + reach, side="right")
    within = find(values) + find(values, side="right")
    return np.where(
        is_near[which] & (groups >= 0), groups * (2 * len(marks) + 1) + within[which], -1
    )
