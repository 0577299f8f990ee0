"""What is being predicted: the task, and the target as numbers."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError, counted, notify, suggestion
from woodlot.tables import nameless
from woodlot.tables.numbering import number_sorted
from woodlot.tables.parse.numbers import largest_size

Task = Literal["binary", "multiclass", "regression"]
TaskChoice = Task | Literal["classification"]

MAX_CLASSES = 1_000
_MAX_CODED_CLASSES = 20
_MIN_ROWS_PER_CODED_CLASS = 5
# The largest value of a count is seldom in more than this share of the rows, or a handful.
_TAIL_SHARE = 0.04
_TOP_RATING = 5
_FEW_CLASSES = 10


class TaskGuess(NamedTuple):
    """The task that a target suggests. `reason` follows the word "since"."""

    task: Task
    reason: str

    def sentence(self) -> str:
        """Tell the user of the guess, and how to override it."""
        is_regression = self.task == "regression"
        name = self.task if is_regression else f"{self.task} classification"
        other = "classification" if is_regression else "regression"
        return (
            f"The task is {name}, since {self.reason}. "
            f"To change it, use --task {other} (in Python, task={other!r})."
        )


def guess_task(y: pl.Series) -> TaskGuess:
    """Text, two values, and repeated codes from 0 or 1 up are classes; other numbers are not."""
    y = nameless(y).drop_nulls()
    n_distinct = y.n_unique()
    if n_distinct <= 2:
        return TaskGuess("binary", "the target has two values")
    if not y.dtype.is_numeric():
        return TaskGuess("multiclass", f"the target has {n_distinct:,} labels")
    if n_distinct <= min(_MAX_CODED_CLASSES, len(y) / _MIN_ROWS_PER_CODED_CLASS):
        values, counts = np.unique(y.cast(pl.Float64).to_numpy(), return_counts=True)
        # A sample may lack a rare class.
        has_few_gaps = values[-1] - values[0] + 1 <= n_distinct + n_distinct // 5
        if values[0] in (0, 1) and has_few_gaps and (values % 1 == 0).all():
            is_rating = values[0] == 1 and values[-1] <= _TOP_RATING
            if is_rating or not _thin_out(counts):
                span = f"{values[0]:.0f} to {values[-1]:.0f}"
                return TaskGuess(
                    "multiclass", f"the target's values, {span}, look like class codes"
                )
            return TaskGuess("regression", "the target's whole numbers thin out as counts do")
    return TaskGuess("regression", f"the target has {n_distinct:,} different numbers")


def infer_task(y: pl.Series) -> Task:
    """Return the task of `guess_task`."""
    return guess_task(y).task


def _thin_out(counts: NDArray[np.intp]) -> bool:
    """Return whether the upper values grow ever rarer, but for noise, until hardly any is left.

    Every sample of a count does so, whereas gaps in its tail come and go.
    """
    upper = counts[(len(counts) - 1) // 2 :]
    rises = np.diff(upper) > 3 * np.sqrt(upper[1:] + upper[:-1])
    is_thin = counts[-(len(counts) // 3) :].mean() < 0.6 * counts.mean()
    ends_rare = counts[-1] <= max(_TAIL_SHARE * counts.sum(), len(counts) + 2)
    return bool(is_thin and ends_rare and not rises.any())


@dataclass(frozen=True)
class Target:
    """A target with no missing value: `values` holds positions in `classes`, or amounts."""

    name: str
    task: Task
    values: NDArray[Any]
    classes: NDArray[Any] | None = None

    @classmethod
    def of(cls, y: pl.Series, task: TaskChoice | None = None) -> Self:
        """Encode `y`, inferring the task unless it is given."""
        name, y = y.name or "target", nameless(y)
        if task not in (None, "classification", *get_args(Task)):
            raise WoodlotError(
                f"There is no task {task!r}. Choose classification, binary, multiclass or "
                "regression."
            )
        if y.dtype.is_float():
            y = y.replace([np.nan, np.inf, -np.inf], None)
        if y.null_count():
            raise WoodlotError(
                f"The target {name!r} is missing in {counted(y.null_count(), 'row')}, first in "
                f"row {y.is_null().arg_true()[0] + 1}. Leave those rows out."
            )
        if y.is_empty():
            raise WoodlotError(f"The target {name!r} has no values, so there is nothing to learn.")
        if y.dtype.is_temporal():
            raise WoodlotError(
                f"The target {name!r} holds dates. Predict a number of days, or a class, instead."
            )
        if (task or infer_task(y)) == "regression":
            return cls(name, "regression", _amounts(y, name))
        classes, codes = _class_codes(y, name)
        if task == "binary" and len(classes) > 2:
            raise WoodlotError(
                f"The target {name!r} has {len(classes):,} classes, so the task is not binary."
            )
        if len(classes) > max(_FEW_CLASSES, len(y) / 2):
            problem = (
                f"The target {name!r} has {len(classes):,} classes in {len(y):,} rows, such as "
                f"{classes[:1].tolist()[0]!r}: too few rows of each to learn from. If it holds "
                "amounts, write them as plain numbers in one unit."
            )
            if task is None:
                raise WoodlotError(f"{problem} If they are classes, use --task classification.")
            notify(problem)
        return cls(name, "binary" if len(classes) == 2 else "multiclass", codes, classes)

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    def take(self, rows: NDArray[Any]) -> Self:
        """Return the target at `rows`, with the same classes."""
        return replace(self, values=self.values[rows])


def class_position(classes: NDArray[Any], wanted: object) -> int:
    """Find a class as a user would type it: `1`, `"1.0"` or `"yes"` for `"Yes"`."""
    labels = [str(label) for label in classes.tolist()]
    typed = str(wanted)
    if typed in labels:
        return labels.index(typed)
    for position, label in enumerate(labels):
        if _comparable(label) == _comparable(typed):
            return position
    advice = suggestion(typed, labels) or f" Its classes include {', '.join(labels[:10])}."
    raise WoodlotError(f"The target has no class {typed!r}.{advice}")


def _comparable(label: str) -> float | str:
    try:
        return float(label)
    except ValueError:
        return label.strip().casefold()


def _amounts(y: pl.Series, name: str) -> NDArray[np.float64]:
    amounts = y.cast(pl.Float64, strict=False)
    if amounts.null_count():
        row = amounts.is_null().arg_true()[0]
        raise WoodlotError(
            f"Regression needs numbers, but the target {name!r} holds {y[row]!r} in row {row + 1}."
        )
    if amounts.min() == amounts.max():
        raise WoodlotError(f"The target {name!r} is always {y[0]!r}, so there is nothing to learn.")
    # Beyond these, the fourth powers in a score's interval leave float64.
    if not 1e-75 <= (largest := largest_size(amounts)) <= 1e75:
        raise WoodlotError(
            f"The target {name!r} reaches {largest:.3g} in size, and woodlot works with targets "
            "from 1e-75 to 1e75. Change its unit, or predict its logarithm."
        )
    return amounts.to_numpy(writable=True)


def _class_codes(y: pl.Series, name: str) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if y.dtype in (pl.Categorical, pl.Enum):
        y = y.cast(pl.String)
    classes, codes = number_sorted(y)
    if len(classes) == 1:
        raise WoodlotError(
            f"The target {name!r} has one class, {classes[0]!r}. A model needs rows of two or more."
        )
    if len(classes) > MAX_CLASSES:
        raise WoodlotError(
            f"The target {name!r} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "If it holds amounts, write them as plain numbers and choose regression."
        )
    return classes.to_numpy(writable=True), codes
