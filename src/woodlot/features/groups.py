"""Steps that describe a row by the other training rows that share its key."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.data.target import Target
from woodlot.errors import WoodlotError
from woodlot.features.base import (
    Step,
    as_names,
    enclosed,
    extended,
    numbers_of,
    require_choice,
    unnamed,
)
from woodlot.features.cells import Cells
from woodlot.features.training import Training
from woodlot.tables import to_frame, to_series
from woodlot.tables.keys import Codes, KeyIndex, key_frame, number_keys
from woodlot.tables.objects import without_nan


class CrossFitted(Step):
    """A step that learns from other rows.

    `fit_transform` gives each training row what it would get as a new row, so that a model meets
    the same feature in training and in use. `transform` treats every row as new.
    """

    name: str | None
    uses_target = False

    def default_name(self) -> str:
        """Describe the feature in a few words."""
        raise NotImplementedError

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Floats:
        """Learn what `look_up` needs, and return the training rows' values (rows, outputs)."""
        raise NotImplementedError

    def look_up(self, table: pl.DataFrame) -> Floats:
        """Return the values of new rows (rows, outputs), with NaN for missing."""
        raise NotImplementedError

    def outputs(self) -> list[str]:
        return [self.name or self.default_name()]

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        return self._named(self.look_up(table))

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
        table = to_frame(X)
        target = Target.of(to_series(y)) if self.uses_target and y is not None else None
        training = Training.of(table.height, target, sample_weight, groups, times)
        return extended(table, self.fit_with(table, training))

    def fit_with(self, table: pl.DataFrame, training: Training) -> list[pl.Series]:
        """Fit on the folds of `training`, and return the training rows' features."""
        if table.is_empty():
            raise WoodlotError(f"{type(self).__name__} has no rows to learn from.")
        self._forget()
        values = self.cross_fit(table, training)
        self.columns_in_ = table.columns
        return self._named(values)

    def _named(self, values: Floats) -> list[pl.Series]:
        return [
            pl.Series(name, column, nan_to_null=True)
            for name, column in zip(self.outputs(), values.T, strict=True)
        ]


class Keyed(CrossFitted):
    """A step that keeps a row of `values_` for each of `keys_`, and a last one for other keys."""

    keys: str | Sequence[str]
    keys_: pl.DataFrame
    values_: Floats

    def inputs(self) -> list[str]:
        return as_names(self.keys)

    def look_up(self, table: pl.DataFrame) -> Floats:
        return self.values_.take(self._find(table), axis=0)

    def _learn_keys(self, table: pl.DataFrame, training: Training) -> Codes:
        """Keep the distinct keys of the reference rows, and return each row's code."""
        if not as_names(self.keys):
            raise WoodlotError("keys is empty. Name the columns that make a group.")
        keys = key_frame(table, as_names(self.keys))
        if not training.is_sampled:
            self.keys_, codes = number_keys(keys)
            return codes
        self.keys_ = number_keys(keys[training.reference])[0]
        return self._index.find(keys)

    def _find(self, table: pl.DataFrame) -> Codes:
        return self._index.find(key_frame(table, as_names(self.keys)))

    def _same(self) -> str:
        names = [enclosed(name) for name in as_names(self.keys)]
        if len(names) > 5:
            return f"the same values in {len(names)} columns"
        return "same " + " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys_)


class GroupSize(Keyed):
    """The size of a row's group: the row itself, and the other training rows with its `keys`.

    A row that lacks the first key has no group.
    """

    def __init__(self, keys: str | Sequence[str], name: str | None = None) -> None:
        self.keys = keys
        self.name = name

    def default_name(self) -> str:
        return f"rows with {self._same()}"

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Floats:
        codes = self._learn_keys(table, training)
        counted, n_keys = training.weighty(codes), len(self.keys_)
        if training.is_exchangeable:
            sizes = np.append(np.bincount(counted + 1, minlength=n_keys + 1)[1:], 0) + 1.0
            self.values_ = sizes[:, None]
            own = sizes.take(codes)
            own[training.reference if training.is_sampled else ...] -= counted >= 0
            return self._where_keyed(table, own)
        sizes = Cells(counted, n_keys, training).counts + 1
        self.values_ = sizes[-1, :, None].copy()
        return self._where_keyed(table, training.own(sizes, codes))

    def look_up(self, table: pl.DataFrame) -> Floats:
        return self._where_keyed(table, super().look_up(table)[:, 0])

    def _where_keyed(self, table: pl.DataFrame, sizes: Floats) -> Floats:
        first = without_nan(unnamed(table, self.inputs()[0]))
        if first.has_nulls():
            sizes[first.is_null().to_numpy()] = np.nan
        return sizes[:, None]


STATISTICS = {
    "mean": Cells.mean,
    "median": Cells.median,
    "min": Cells.lowest,
    "max": Cells.highest,
    "std": Cells.deviation,
}
COMPARISONS = {"difference": "minus", "ratio": "over"}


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
        return f"{column} {COMPARISONS[self.compare]} its {self.statistic} {others}"

    def inputs(self) -> list[str]:
        return [*as_names(self.keys), self.column]

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Floats:
        require_choice("statistic", self.statistic, tuple(STATISTICS))
        if self.compare is not None:
            require_choice("compare", self.compare, tuple(COMPARISONS))
        codes = self._learn_keys(table, training)
        values = training.of_reference(numbers_of(table, self.column))
        usable = np.where(np.isfinite(values), training.weighty(codes), -1)
        self.values_ = np.full((len(self.keys_) + 1, 1), np.nan)
        # A row alone in its group has no others, and needs none of the work by fold.
        shared = np.flatnonzero(np.bincount(codes + 1)[1:] > 1)
        if len(shared) < len(self.keys_):
            if self.statistic != "std":
                self.values_[usable, 0] = values
            renumbered = np.full(len(self.values_), -1)
            renumbered[shared] = np.arange(len(shared))
            codes, usable = renumbered.take(codes), renumbered.take(usable)
        by_fold = STATISTICS[self.statistic](Cells(usable, len(shared), training), values)
        self.values_[np.append(shared, -1), 0] = by_fold[-1]
        return self._compared(table, training.own(by_fold, codes)[:, None])

    def look_up(self, table: pl.DataFrame) -> Floats:
        return self._compared(table, super().look_up(table))

    def _compared(self, table: pl.DataFrame, statistics: Floats) -> Floats:
        if self.compare is None:
            return statistics
        own = numbers_of(table, self.column)[:, None]
        with np.errstate(all="ignore"):
            values = own - statistics if self.compare == "difference" else own / statistics
        return np.where(np.isfinite(values), values, np.nan)
