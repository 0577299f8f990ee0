"""What is being predicted: the task, and the target as numbers."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError, counted, suggestion
from woodlot.tables import nameless
from woodlot.tables.numbering import number_sorted

Task = Literal["binary", "multiclass", "regression"]
TaskChoice = Task | Literal["classification"]

MAX_CLASSES = 1_000
_MAX_CODED_CLASSES = 20
_MIN_ROWS_PER_CODED_CLASS = 5


def infer_task(y: pl.Series) -> Task:
    """Text, two values, and repeated codes 0..k or 1..k are classes; other numbers are amounts."""
    y = nameless(y)
    distinct = y.drop_nulls().unique()
    if len(distinct) <= 2:
        return "binary"
    if not y.dtype.is_numeric():
        return "multiclass"
    if len(distinct) > min(_MAX_CODED_CLASSES, y.count() / _MIN_ROWS_PER_CODED_CLASS):
        return "regression"
    values = distinct.sort().to_numpy()
    is_coded = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return "multiclass" if is_coded else "regression"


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
