"""Steps that describe a row by the other training rows that share its key."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.evaluation.task import Target
from woodlot.features.base import Step, as_names, enclosed, numbers_of, require_choice, unnamed
from woodlot.features.keys import Codes, KeyIndex, distinct_keys, key_frame
from woodlot.features.training import N_FOLDS, Floats, Training
from woodlot.tables import to_frame, to_series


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
        return table.with_columns(self.fit_with(table, training))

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
        return self.values_[self._find(table)]

    def _learn_keys(self, table: pl.DataFrame, training: Training) -> Codes:
        """Keep the distinct keys of the reference rows, and return each row's code."""
        if not as_names(self.keys):
            raise WoodlotError("keys is empty. Name the columns that make a group.")
        keys = key_frame(table, as_names(self.keys))
        is_sampled = len(training.reference) < keys.height
        self.keys_ = distinct_keys(keys[training.reference] if is_sampled else keys)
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
        is_counted = training.reference_weights > 0
        if training.is_exchangeable:
            counts = training.sums_by_key(codes, len(self.keys_), is_counted[:, None].astype(float))
            others = counts[:, 0][codes]
            others[training.reference] -= is_counted
        else:
            counts = training.sums_by_key(codes, len(self.keys_), (training.seen > 0).astype(float))
            others = counts[codes, training.fold]
        self.values_ = counts[:, -1:] + 1
        return self._where_keyed(table, others[:, None] + 1)

    def look_up(self, table: pl.DataFrame) -> Floats:
        return self._where_keyed(table, super().look_up(table))

    def _where_keyed(self, table: pl.DataFrame, sizes: Floats) -> Floats:
        sizes[unnamed(table, self.inputs()[0]).is_null().to_numpy()] = np.nan
        return sizes


STATISTICS = ("mean", "median", "min", "max", "std")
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
        require_choice("statistic", self.statistic, STATISTICS)
        if self.compare is not None:
            require_choice("compare", self.compare, tuple(COMPARISONS))
        codes = self._learn_keys(table, training)
        values = numbers_of(table, self.column)[training.reference]
        own_codes = codes[training.reference]
        # Sorted by group and value, every statistic is a matter of positions or running sums.
        is_usable = np.isfinite(values) & (own_codes >= 0) & (training.reference_weights > 0)
        rows = np.flatnonzero(is_usable)
        rows = rows[_by_group_and_value(own_codes[rows], values[rows])]
        values, own_codes = values[rows], own_codes[rows]
        home = training.fold[training.reference[rows]]
        n_keys = len(self.keys_)
        by_home = np.bincount(own_codes * N_FOLDS + home, minlength=n_keys * N_FOLDS)
        sizes = by_home.reshape(n_keys, N_FOLDS) @ training.visible
        by_fold = np.full((n_keys + 1, N_FOLDS + 1), np.nan)
        for fold, sees in enumerate(training.visible.T):
            groups = np.flatnonzero(sizes[:, fold])
            by_fold[groups, fold] = self._of_runs(values[sees.take(home)], sizes[groups, fold])
        self.values_ = by_fold[:, -1:].copy()
        return self._compared(table, by_fold[codes, training.fold, None])

    def look_up(self, table: pl.DataFrame) -> Floats:
        return self._compared(table, super().look_up(table))

    def _of_runs(self, values: Floats, sizes: Codes) -> Floats:
        """Return the statistic of each sorted run of `values`, given the runs' sizes."""
        starts = sizes.cumsum() - sizes
        if self.statistic in ("min", "max"):
            return values[starts if self.statistic == "min" else starts + sizes - 1]
        if self.statistic == "median":
            return (values[starts + (sizes - 1) // 2] + values[starts + sizes // 2]) / 2
        # Taken from the smallest value, the mean of equal values is exactly that value.
        gaps = values - np.repeat(values[starts], sizes)
        means = values[starts] + np.add.reduceat(gaps, starts) / sizes
        if self.statistic == "mean":
            return means
        squares = np.add.reduceat((values - np.repeat(means, sizes)) ** 2, starts)
        return np.sqrt(squares / np.where(sizes > 1, sizes - 1, np.nan))

    def _compared(self, table: pl.DataFrame, statistics: Floats) -> Floats:
        if self.compare is None:
            return statistics
        own = numbers_of(table, self.column)[:, None]
        with np.errstate(all="ignore"):
            values = own - statistics if self.compare == "difference" else own / statistics
        return np.where(np.isfinite(values), values, np.nan)


def _by_group_and_value(codes: Codes, values: Floats) -> Codes:
    """Order finite values within their groups, several times faster than `np.lexsort`."""
    order = np.argsort(values)
    # 0 and -0 tie, and the order in which this sort leaves ties depends on the processor.
    order[values[order] == 0] = np.flatnonzero(values == 0)
    narrow = codes.astype(np.min_scalar_type(codes.max(initial=0)))
    return order[np.argsort(narrow[order], kind="stable")]
