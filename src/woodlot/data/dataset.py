"""The training rows with their target, weights, groups and times, checked and kept in step."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.data.folds import Fold, make_folds, make_holdout, most_folds
from woodlot.data.target import Target, TaskChoice
from woodlot.errors import WoodlotError, counted, notify
from woodlot.tables import nameless, to_series


@dataclass(frozen=True)
class Examples:
    """Rows that all have a target and, if weighted, a weight above zero."""

    table: pl.DataFrame
    target: Target
    weights: NDArray[np.float64] | None = None
    groups: pl.Series | None = None
    times: pl.Series | None = None

    @classmethod
    def of(
        cls,
        table: pl.DataFrame,
        y: pl.Series,
        task: TaskChoice | None,
        weights: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> tuple[Self, pl.Series]:
        """Leave out the rows that teach nothing; also return which rows were kept."""
        given = {"targets": y, "weights": weights, "groups": groups, "times": times}
        columns = {name: to_series(each) for name, each in given.items() if each is not None}
        for name, column in columns.items():
            if len(column) != table.height:
                raise WoodlotError(
                    f"There are {len(column):,} {name} for {counted(table.height, 'row')}."
                )
        y = nameless(y)
        kept = (y.is_finite() if y.dtype.is_float() else y.is_not_null()).fill_null(False)
        if kept.any() and not kept.all():
            notify(f"Left out {counted(int((~kept).sum()), 'row')} without a target.")
        if weights is not None:
            kept &= _has_weight(columns["weights"], kept)
        if not kept.all():
            table = table.filter(kept)
            columns = {name: column.filter(kept) for name, column in columns.items()}
        target = Target.of(columns["targets"], task)
        scaled = None if weights is None else columns["weights"].cast(pl.Float64).to_numpy()
        return cls(table, target, scaled, columns.get("groups"), columns.get("times")), kept

    def __len__(self) -> int:
        return len(self.target.values)

    @property
    def labels(self) -> pl.Series:
        """The target as the user gave it."""
        values, classes = self.target.values, self.target.classes
        if classes is None:
            return pl.Series(self.target.name, values)
        return pl.Series(classes.tolist())[values].alias(self.target.name)

    @property
    def unit_weights(self) -> NDArray[np.float64]:
        """A weight for every row, averaging 1."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    def take(self, rows: NDArray[np.intp]) -> "Examples":
        """Return some rows. The target keeps all its classes."""
        return Examples(
            self.table[rows],
            self.target.take(rows),
            None if self.weights is None else self.weights[rows],
            None if self.groups is None else self.groups[rows],
            None if self.times is None else self.times[rows],
        )

    def constant(self) -> NDArray[np.float64]:
        """Return the best prediction that ignores the table: class shares, or the mean."""
        if self.target.classes is None:
            return np.array([np.average(self.target.values, weights=self.weights)])
        totals = np.bincount(self.target.values, self.weights, self.target.n_classes).astype(float)
        # A class that these rows lack is unlikely, not impossible.
        totals[totals == 0] = 0.5 * totals.sum() / len(self)
        return totals / totals.sum()

    def most_folds(self) -> int:
        """Return the largest number of folds that the rows can fill."""
        return most_folds(len(self), self.groups, self.times)

    def folds(self, n_folds: int, seed: int, *, only_one: bool = False) -> list[Fold]:
        """Split by class, group and time. `only_one` gives a single holdout of that size."""
        split: Any = make_holdout if only_one else make_folds
        made = split(
            self.target.values,
            n_folds,
            stratify=self.target.classes is not None,
            groups=self.groups,
            times=self.times,
            seed=seed,
        )
        return [made] if only_one else made


def labels_as_given(given: pl.Series, typed: pl.Series) -> pl.Series:
    """Return classes that compare equal to the caller's. Spellings of one class still merge."""
    if given.dtype != pl.String or typed.dtype != pl.String:
        return given.alias(typed.name)
    commonest = pl.col("given").mode().min().over("level")
    pairs = pl.DataFrame({"given": given, "level": typed})
    merged = pairs.select(pl.when(pl.col("level").is_not_null()).then(commonest))
    return merged.to_series().alias(typed.name)


def _has_weight(weights: pl.Series, needed: pl.Series) -> pl.Series:
    numbers = nameless(weights).cast(pl.Float64, strict=False)
    is_bad = needed & ~(numbers.is_finite() & (numbers >= 0)).fill_null(False)
    if is_bad.any():
        row = is_bad.arg_true()[0]
        name = f"The weight {weights.name!r}" if weights.name else "The weight"
        found = "missing" if weights[row] is None else repr(weights[row])
        raise WoodlotError(f"{name} is {found} in row {row + 1}. Weights are numbers from 0 up.")
    positive = (numbers > 0).fill_null(False)
    if needed.any() and not (needed & positive).any():
        raise WoodlotError("Every weight is 0, so there is nothing to learn from.")
    if n_zero := int((needed & ~positive).sum()):
        notify(f"Left out {counted(n_zero, 'row')} with a weight of 0.")
    return positive
