"""The reasons for predictions, as a result that prints and displays."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.data.target import class_position
from woodlot.display import format_label, format_value, html_summary, printable
from woodlot.errors import WoodlotError, counted
from woodlot.results import Result
from woodlot.runtime.attribution import parts_of
from woodlot.runtime.layers import Method
from woodlot.runtime.operations import lineage
from woodlot.runtime.program import Program
from woodlot.runtime.slots import Columns
from woodlot.runtime.word_effects import driving_words
from woodlot.tables.parse.cells import as_text

_ROWS_SHOWN = 3
_REASONS_SHOWN = 15
_MAX_CHARACTERS = 30
_SHARED = "; a feature made from several columns is shared among them by their association with it"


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
        prediction: A value, or the probability of one class.
        outputs: For each row, what `prediction` is, in words.
        method: How the contributions were found, and whether they are exact or approximate.
        tables: For each column, the table that it is in.
        words: For each text column that has a score, the words that drove it in each row.
    """

    values: pl.DataFrame
    contributions: NDArray[np.float64]
    base: NDArray[np.float64]
    prediction: NDArray[np.float64]
    outputs: list[str]
    is_probability: bool
    method: str
    words: dict[str, list[list[str]]] = field(default_factory=dict)
    tables: tuple[str, ...] = ()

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

    @property
    def by_table(self) -> pl.DataFrame:
        """The contributions of the main table and of each related one."""
        tables = np.array(self.tables)
        sums = {name: self.contributions[:, tables == name].sum(axis=1) for name in self.tables}
        return pl.DataFrame(sums)

    def reasons(self, row: int = 0, top: int | None = None) -> list[Reason]:
        """List a row's contributions, the largest first, with those after `top` summed as one."""
        sizes = self.contributions[row]
        order = np.argsort(-np.abs(sizes), kind="stable")
        top = len(order) if top is None or len(order) <= top + 1 else top
        reasons = [
            Reason(self.columns[at], self._value(row, at), float(sizes[at])) for at in order[:top]
        ]
        if len(rest := order[top:]):
            reasons.append(
                Reason(counted(len(rest), "other column"), None, float(sizes[rest].sum()))
            )
        return reasons

    def format(self, value: float, signed: bool = False) -> str:
        """Write a prediction or a contribution, with as many digits as tell them apart."""
        largest = np.abs(self.contributions).max(initial=0.0)
        if not self.is_probability and largest == 0:
            return format_value(float(value))
        digits = 4 if self.is_probability else max(0, 3 - int(np.floor(np.log10(largest))))
        return f"{value:{'+' if signed else ''}z,.{digits}f}"

    def __repr__(self) -> str:
        return "\n\n".join([*map(repr, self._shown()), *map(printable, self._notes())])

    def _repr_html_(self) -> str:
        notes = html_summary("", self._notes())
        return "".join(row._repr_html_() for row in self._shown()) + notes

    def _value(self, row: int, position: int) -> str:
        column, value = self.columns[position], self.values.row(row)[position]
        if column not in self.words or not (words := self.words[column][row]):
            return _in_full(value)
        text = str(value)
        text = text if len(text) <= _MAX_CHARACTERS else f"{text[: _MAX_CHARACTERS - 1]}…"
        return f"{', '.join(map(repr, words))} in {text}"

    def _shown(self) -> list["_RowExplanation"]:
        return [_RowExplanation(self, row) for row in range(min(len(self), _ROWS_SHOWN))]

    def _notes(self) -> list[str]:
        more = [f"The first {_ROWS_SHOWN} of {len(self):,} rows; .table has all."]
        return [*more * (len(self) > _ROWS_SHOWN), f"Method: {self.method}."]


@dataclass(frozen=True, repr=False)
class _RowExplanation(Result):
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
        width = max(len("contribution"), *(len(size) for _, _, size in lines))
        aligned = [(column, value, size.rjust(width)) for column, value, size in lines]
        return pl.DataFrame(aligned, schema=["column", "value", "contribution"], orient="row")

    def describe(self) -> list[str]:
        whole, row = self.explanation, self.row
        start = f"Row {row + 1}: the" if len(whole) > 1 else "The"
        return [f"{start} {whole.outputs[row]} is {whole.format(whole.prediction[row])}."]


def _in_full(value: object) -> str:
    """Write a number with all its digits, so that the reader finds it in the file."""
    return str(value).removesuffix(".0") if isinstance(value, int | float) else format_label(value)


def explain(
    program: Program,
    table: pl.DataFrame,
    of: object = None,
    n_jobs: int | None = None,
    method: Method = "auto",
    columns: Columns | None = None,
) -> Explanation:
    """Return each source column's contribution to the prediction for each row of a typed table.

    A classifier's prediction is the probability of the class `of`: by default the positive one of
    two classes, and the predicted one of more. A feature that was made from several columns shares
    its contribution among them, by how much each explains of it in the training rows. `columns`
    are `program.columns(table)`, if the caller has them.
    """
    columns = program.columns(table) if columns is None else columns
    matrix = program.matrix(columns, n_jobs)
    plain = program.apply(matrix, n_jobs)
    outputs = program.adjusted(plain, columns)
    positions, names = _choose_outputs(program, outputs, of)
    _, by_feature, used = parts_of(program.layers, matrix, positions, n_jobs, method)
    chosen, features = (np.arange(len(matrix)), positions), list(program.encoding.names)
    if program.adjustment is not None:
        by_feature = np.column_stack([by_feature, (outputs - plain)[chosen]])
        features.append(program.adjustment.shifts[0])
    sources = lineage(program.operations, with_scratch=True)
    shares = [program.shares.get(name) or _evenly(sources.get(name, [name])) for name in features]
    feature_values = [columns[name].alias(name) for name in features]
    values = _source_values(table, feature_values, shares, by_feature)
    to_sources = np.array([[one.get(name, 0.0) for name in values.columns] for one in shares])
    contributions = by_feature @ to_sources
    if any(len(one) > 1 for one in shares):
        used += _SHARED
    moved_by = dict(zip(features, by_feature.T, strict=True))
    return Explanation(
        values,
        contributions,
        # What no column can carry, such as a clipped score where none contributes, is in the base.
        base=outputs[chosen] - contributions.sum(axis=1),
        prediction=outputs[chosen],
        outputs=names,
        is_probability=program.classes is not None,
        method=used,
        words=driving_words(program.operations, columns, moved_by),
        tables=tuple(map(program.table_of, values.columns)),
    )


def _source_values(
    table: pl.DataFrame,
    features: list[pl.Series],
    shares: list[dict[str, float]],
    by_feature: NDArray[np.float64],
) -> pl.DataFrame:
    """Return what is shown for each source column: the table's own first, then related ones."""
    credited = {name for one in shares for name in one}
    values = {name: table[name] for name in table.columns if name in credited}
    for source in sorted(credited.difference(values)):
        own = [at for at, one in enumerate(shares) if source in one]
        values[source] = _leading([features[at] for at in own], by_feature[:, own], source)
    return pl.DataFrame(values)


def _leading(features: list[pl.Series], sizes: NDArray[np.float64], source: str) -> pl.Series:
    """A related column has no value in a row, so show its feature that counts most there."""
    texts = []
    for feature in features:
        values, what = feature.alias(""), feature.name.partition(": ")[2] or feature.name
        values = values.round_sig_figs(6) if values.dtype.is_float() else values
        is_plain = source.endswith(f".{what}")
        texts.append(as_text(values).fill_null("missing") + ("" if is_plain else f" ({what})"))
    return pl.concat(texts)[np.abs(sizes).argmax(axis=1) * len(sizes) + np.arange(len(sizes))]


def _evenly(names: list[str]) -> dict[str, float]:
    return dict.fromkeys(names, 1 / len(names))


def _choose_outputs(
    program: Program, outputs: NDArray[np.float64], of: object
) -> tuple[NDArray[np.int64], list[str]]:
    """Return the output to explain for each row, and its name."""
    target, classes = "target" if program.target is None else program.target.name, program.classes
    if classes is None:
        if of is not None:
            raise WoodlotError(f"This is a regression model, so it has no class {of!r}.")
        return np.zeros(len(outputs), np.int64), [f"predicted {target}"] * len(outputs)
    positions = program.decide(outputs).astype(np.int64)
    if of is not None:
        positions[:] = class_position(classes, of)
    elif len(classes) == 2:
        positions[:] = 1 if program.positive is None else program.positive
    names = [f"probability of {target} = {label}" for label in classes.tolist()]
    return positions, [names[position] for position in positions]
