"""The reasons for predictions, as a result that prints and displays."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from woodlot.data.target import class_position
from woodlot.display import format_value, html_summary
from woodlot.errors import WoodlotError, counted
from woodlot.evaluation.labels import show
from woodlot.evaluation.result import Result
from woodlot.tables import to_frame
from woodlot.trees.attribution import attribute

_ROWS_SHOWN = 3
_REASONS_SHOWN = 15


class Reason(NamedTuple):
    """One column's part in one prediction. The line that sums up the rest has no value."""

    column: str
    value: str | None
    contribution: float

    @property
    def label(self) -> str:
        """The column with its value."""
        return self.column if self.value is None else f"{self.column} = {self.value}"


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Each column's contribution to each row's prediction.

    `base + contributions.sum(axis=1)` equals `prediction`.

    Attributes:
        values: The rows' values, in the order of the columns of `contributions`.
        contributions: (rows, columns), in the prediction's units.
        base: For each row, the starting point: a forest's or tree's average prediction, or a
            blend's prediction at its members' average scores.
        prediction: An amount, or the probability of one class.
        outputs: For each row, what `prediction` is, in words.
        method: How the contributions were found, and whether they are exact or approximate.
    """

    values: pl.DataFrame
    contributions: NDArray[np.float64]
    base: NDArray[np.float64]
    prediction: NDArray[np.float64]
    outputs: list[str]
    is_probability: bool
    method: str

    def __len__(self) -> int:
        return len(self.prediction)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self.values.columns

    @property
    def table(self) -> pl.DataFrame:
        """The contributions as a table, with a row for each prediction."""
        return pl.DataFrame(dict(zip(self.columns, self.contributions.T, strict=True)))

    def reasons(self, row: int = 0, top: int | None = None) -> list[Reason]:
        """List a row's contributions, the largest first, with those after `top` summed as one."""
        sizes, values = self.contributions[row], self.values.row(row)
        order = np.argsort(-np.abs(sizes), kind="stable")
        top = len(order) if top is None or len(order) <= top + 1 else top
        reasons = [
            Reason(self.columns[at], _in_full(values[at]), float(sizes[at])) for at in order[:top]
        ]
        if len(rest := order[top:]):
            reasons.append(
                Reason(counted(len(rest), "other column"), None, float(sizes[rest].sum()))
            )
        return reasons

    def format(self, amount: float, signed: bool = False) -> str:
        """Write a prediction or a contribution, with as many digits as tell them apart."""
        largest = np.abs(self.contributions).max(initial=0.0)
        if not self.is_probability and largest == 0:
            return format_value(float(amount))
        digits = 4 if self.is_probability else max(0, 3 - int(np.floor(np.log10(largest))))
        return f"{amount:{'+' if signed else ''}z,.{digits}f}"

    def __repr__(self) -> str:
        return "\n\n".join([*map(repr, self._shown()), *self._notes()])

    def _repr_html_(self) -> str:
        notes = html_summary("", self._notes())
        return "".join(account._repr_html_() for account in self._shown()) + notes

    def _shown(self) -> list["_Account"]:
        return [_Account(self, row) for row in range(min(len(self), _ROWS_SHOWN))]

    def _notes(self) -> list[str]:
        more = [f"The first {_ROWS_SHOWN} of {len(self):,} rows; .table has all."]
        return [*more * (len(self) > _ROWS_SHOWN), f"Method: {self.method}."]


@dataclass(frozen=True, repr=False)
class _Account(Result):
    """One row's sum, from the starting point down to its prediction."""

    explanation: Explanation
    row: int

    @property
    def table(self) -> pl.DataFrame:
        whole, row = self.explanation, self.row
        lines = [
            ("(starting point)", "", whole.format(whole.base[row])),
            *(
                (column, value or "", whole.format(contribution, signed=True))
                for column, value, contribution in whole.reasons(row, _REASONS_SHOWN)
            ),
            ("(prediction)", "", whole.format(whole.prediction[row])),
        ]
        width = max(len("contribution"), *(len(amount) for _, _, amount in lines))
        aligned = [(column, value, amount.rjust(width)) for column, value, amount in lines]
        return pl.DataFrame(aligned, schema=["column", "value", "contribution"], orient="row")

    def describe(self) -> list[str]:
        whole, row = self.explanation, self.row
        start = f"Row {row + 1}: the" if len(whole) > 1 else "The"
        return [f"{start} {whole.outputs[row]} is {whole.format(whole.prediction[row])}."]


def _in_full(value: object) -> str:
    """Write a number with all its digits, so that the reader finds it in the file."""
    return str(value).removesuffix(".0") if isinstance(value, int | float) else show(value)


def choose_outputs(
    target: str, classes: NDArray[Any] | None, predicted: NDArray[Any], of: object = None
) -> tuple[NDArray[np.int64], list[str]]:
    """Return the output to explain for each row, and its name.

    That is the class `of`; without it, the class at each row's position in `predicted`.
    """
    if classes is None:
        if of is not None:
            raise WoodlotError(f"The model predicts an amount, so it has no class {of!r}.")
        return np.zeros(len(predicted), np.int64), [f"predicted {target}"] * len(predicted)
    positions = predicted if of is None else np.full(len(predicted), class_position(classes, of))
    names = [f"probability of {target} = {label}" for label in classes.tolist()]
    return positions.astype(np.int64), [names[position] for position in positions]


def explain_trees(model: Any, X: Any, of: object = None) -> Explanation:
    """Explain a fitted forest's or tree's predictions for the rows of `X`.

    A classifier's prediction is the probability of the class `of`: by default the later of two
    classes, and the predicted one of more.
    """
    check_is_fitted(model)
    encoder, n_jobs = model.encoder_, getattr(model, "n_jobs", None)
    matrix = encoder.transform(X)
    outputs, classes = model.ensemble_.predict(matrix, n_jobs), getattr(model, "classes_", None)
    chosen = np.ones(len(matrix), int) if outputs.shape[1] == 2 else outputs.argmax(axis=1)
    positions, names = choose_outputs("target", classes, chosen, of)
    base, values, method = attribute(model.ensemble_, matrix, positions, n_jobs=n_jobs)
    frame = to_frame(X)
    by_name = set(encoder.names_) <= set(frame.columns) and encoder.has_names_
    shown = {
        name: frame[name] if by_name else frame[:, at] for at, name in enumerate(encoder.names_)
    }
    return Explanation(
        pl.DataFrame(shown),
        values[:, :, 0],
        base[positions],
        outputs[np.arange(len(matrix)), positions],
        names,
        classes is not None,
        method,
    )
