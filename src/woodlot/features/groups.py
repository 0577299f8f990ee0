"""Steps that describe a row by the other training rows that share its key."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.data.target import Target
from woodlot.errors import WoodlotError
from woodlot.features.base import (
    Feature,
    Operations,
    as_names,
    enclosed,
    enumerated,
    extended,
    numbers_of,
    require_choice,
)
from woodlot.features.fold_aggregates import FoldAggregates
from woodlot.features.training import Training
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import Lookup, number_frame
from woodlot.runtime.slots import Slot, scratch
from woodlot.tables import check_row_order, to_frame, to_series
from woodlot.tables.keys import KeyIndex, key_frame, number_keys
from woodlot.tables.numbering import Codes

_OF_GROUP = Slot(scratch("of the group"))

Crossed = tuple[Operations, Floats]
"""The operations for new rows, and the training rows' out-of-fold values: (rows, outputs)."""


class CrossFitted(Feature):
    """A step that learns from other rows.

    `fit_transform` gives each training row what it would get as a new row, so that a model meets
    the same feature in training and in use. `transform` treats every row as new.
    """

    uses_target = False

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Crossed:
        """Learn on the folds of `training`. A missing value is NaN."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **rows: Any) -> Self:
        """Learn from the training rows. Takes the arguments of `fit_transform`."""
        self.fit_transform(X, y, **rows)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> pl.DataFrame:
        """Learn, and add features that use no row of the same group or of a later time."""
        check_row_order(X, y, sample_weight, groups, times)
        table = to_frame(X)
        target = Target.of(to_series(y)) if self.uses_target and y is not None else None
        training = Training.of(table.height, target, sample_weight, groups, times)
        return extended(table, self.fit_with(table, training))

    def fit_with(self, table: pl.DataFrame, training: Training) -> list[pl.Series]:
        """Fit on the folds of `training`, and return the training rows' features."""
        if table.is_empty():
            raise WoodlotError(f"{type(self).__name__} has no rows to learn from.")
        self.operations_, values = self.cross_fit(table, training)
        self.columns_in_ = table.columns
        return number_frame(self.outputs(), values).get_columns()


class Keyed(CrossFitted):
    """A step that learns something of each group of rows with the same `keys`."""

    keys: str | Sequence[str]

    def _groups(self, table: pl.DataFrame, training: Training) -> tuple[pl.DataFrame, Codes]:
        """Return the distinct keys of the reference rows, and each row's position among them."""
        if not as_names(self.keys):
            raise WoodlotError("keys is empty. Name the columns that make a group.")
        keys = key_frame(table, as_names(self.keys))
        if not training.is_sampled:
            return number_keys(keys)
        distinct = number_keys(keys[training.reference])[0]
        return distinct, KeyIndex(distinct).find(keys)

    def _lookup(self, keys: pl.DataFrame, names: list[str], values: Floats) -> Lookup:
        by = tuple(Slot(name, "key") for name in as_names(self.keys))
        return Lookup(by, keys, number_frame(names, values))

    def _then(
        self, formula: Formula, keys: pl.DataFrame, values: Floats, table: pl.DataFrame, own: Floats
    ) -> Crossed:
        """Finish with a formula of `_OF_GROUP`: `values` by key, or the training rows' `own`."""
        operations = [
            self._lookup(keys, [_OF_GROUP.name], values[:, None]),
            *self._computed_by(formula),
        ]
        columns = table.to_dict() | {_OF_GROUP.name: pl.Series(own, nan_to_null=True)}
        return operations, formula.column(columns).to_numpy()[:, None]

    def _same(self) -> str:
        names = [enclosed(name) for name in as_names(self.keys)]
        if len(names) > 5:
            return f"the same values in {len(names)} columns"
        return f"same {enumerated(names)}"


class GroupSize(Keyed):
    """The size of a row's group: the row itself, and the other training rows with its `keys`.

    A row that lacks the first key has no group.
    """

    def __init__(self, keys: str | Sequence[str], name: str | None = None) -> None:
        self.keys = keys
        self.name = name

    def default_name(self) -> str:
        return f"rows with {self._same()}"

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Crossed:
        keys, codes = self._groups(table, training)
        counted = training.with_weight(codes)
        if training.is_exchangeable:
            sizes = np.append(np.bincount(counted + 1, minlength=len(keys) + 1)[1:], 0) + 1.0
            own = sizes.take(codes)
            own[training.reference if training.is_sampled else ...] -= counted >= 0
        else:
            by_fold = FoldAggregates(counted, len(keys), training).counts + 1
            sizes, own = by_fold[-1].copy(), training.own(by_fold, codes)
        has_no_group = call("is_missing", Slot(self.inputs()[0], "value"))
        return self._then(call("if", has_no_group, None, _OF_GROUP), keys, sizes, table, own)


STATISTICS = {
    "mean": FoldAggregates.mean,
    "median": FoldAggregates.median,
    "min": FoldAggregates.lowest,
    "max": FoldAggregates.highest,
    "std": FoldAggregates.deviation,
}
COMPARISONS = {"difference": ("minus", "subtract"), "ratio": ("over", "divide")}


class GroupStatistic(Keyed):
    """The "mean", "median", "min", "max" or "std" of `column` in the rest of a row's group.

    With `compare="difference"` or `"ratio"`, the row's own value against that statistic.
    """

    def __init__(
        self,
        keys: str | Sequence[str],
        column: str,
        statistic: str = "mean",
        compare: str | None = None,
        name: str | None = None,
    ) -> None:
        self.keys = keys
        self.column = column
        self.statistic = statistic
        self.compare = compare
        self.name = name

    def default_name(self) -> str:
        column, others = enclosed(self.column), f"among others with {self._same()}"
        if self.compare is None:
            return f"{self.statistic} {column} {others}"
        return f"{column} {COMPARISONS[self.compare][0]} its {self.statistic} {others}"

    def inputs(self) -> list[str]:
        return [*as_names(self.keys), self.column]

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Crossed:
        require_choice("statistic", self.statistic, tuple(STATISTICS))
        if self.compare is not None:
            require_choice("compare", self.compare, tuple(COMPARISONS))
        keys, codes = self._groups(table, training)
        values = training.of_reference(numbers_of(table, self.column))
        usable = np.where(np.isfinite(values), training.with_weight(codes), -1)
        statistics = np.full(len(keys) + 1, np.nan)
        # A row alone in its group has no others, and needs none of the work by fold.
        shared = np.flatnonzero(np.bincount(codes + 1)[1:] > 1)
        if len(shared) < len(keys):
            if self.statistic != "std":
                statistics[usable] = values
            renumbered = np.full(len(statistics), -1)
            renumbered[shared] = np.arange(len(shared))
            codes, usable = renumbered.take(codes), renumbered.take(usable)
        by_fold = STATISTICS[self.statistic](FoldAggregates(usable, len(shared), training), values)
        statistics[np.append(shared, -1)] = by_fold[-1]
        formula: Formula = _OF_GROUP
        if self.compare is not None:
            formula = call(COMPARISONS[self.compare][1], Slot(self.column), _OF_GROUP)
        return self._then(formula, keys, statistics, table, training.own(by_fold, codes))
