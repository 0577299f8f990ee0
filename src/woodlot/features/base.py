"""The base of all feature steps."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from woodlot import tables
from woodlot.errors import WoodlotError

_ROWS_WORTH_A_QUERY = 20_000


class Step(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer that returns its input table with columns added, replaced or dropped.

    Steps chain in a scikit-learn `Pipeline` or in a `Recipe`. To write one, store the
    constructor's arguments unchanged and define `inputs`, `outputs` and `derive`; define `learn`
    too if the step takes anything from the training rows.
    """

    def inputs(self) -> list[str]:
        """Name the columns that the fitted step reads."""
        raise NotImplementedError

    def outputs(self) -> list[str]:
        """Name the columns that the fitted step adds or replaces."""
        raise NotImplementedError

    def dropped(self) -> list[str]:
        """Name the columns that the fitted step removes from the table."""
        return []

    def sources(self) -> dict[str, list[str]]:
        """Map each output to the inputs that it depends on."""
        return {name: self.inputs() for name in self.outputs()}

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        """Check the arguments, and keep what `derive` needs in attributes that end in `_`."""

    def derive(self, table: pl.DataFrame) -> Sequence[pl.Series | pl.Expr]:
        """Return the outputs, each under its name. A row's values depend on that row alone."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the training rows."""
        table = tables.to_frame(X)
        self._forget()
        self.learn(table, y)
        self._require_inputs(table)
        self.columns_in_ = table.columns
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pl.DataFrame:
        """Learn from the training rows, and return them with the step applied."""
        table = tables.to_frame(X)
        return self.fit(table, y).transform(table)

    def transform(self, X: Any) -> pl.DataFrame:
        """Return the table with the step applied."""
        check_is_fitted(self)
        table = tables.to_frame(X)
        self._require_inputs(table)
        return without(extended(table, self.derive(table)), self.dropped())

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns of the transformed table."""
        check_is_fitted(self)
        before = self.columns_in_ if input_features is None else input_features
        names = dict.fromkeys([*before, *self.outputs()])
        dropped = set(self.dropped())
        return np.array([name for name in names if name not in dropped], dtype=object)

    def _forget(self) -> None:
        """Drop what cached properties derived from an earlier fit."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def _require_inputs(self, table: pl.DataFrame) -> None:
        for name in self.inputs():
            tables.require_column(table, name)


class Feature(Step):
    """A step that makes one column, called `name` or, by default, after what it holds."""

    name: str | None

    def default_name(self) -> str:
        """Describe the feature in a few words."""
        raise NotImplementedError

    def compute(self, table: pl.DataFrame) -> pl.Series | pl.Expr:
        """Return the feature's values, under any name."""
        raise NotImplementedError

    def output(self) -> str:
        """Name the column that the step makes."""
        return self.name or self.default_name()

    def outputs(self) -> list[str]:
        return [self.output()]

    def derive(self, table: pl.DataFrame) -> Sequence[pl.Series | pl.Expr]:
        return [self.compute(table).alias(self.output())]


def extended(table: pl.DataFrame, columns: Sequence[pl.Series | pl.Expr]) -> pl.DataFrame:
    """Like `with_columns`, but with no query to plan for columns that are already computed."""
    height = table.height
    computed = [one for one in columns if isinstance(one, pl.Series) and len(one) == height]
    if len(computed) < len(columns):
        return table.with_columns(columns)
    names = set(table.columns)
    table = table.hstack([column for column in computed if column.name not in names])
    for column in computed:
        if column.name in names:
            table.replace_column(table.get_column_index(column.name), column)
    return table


def without(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Drop columns by their exact names; `DataFrame.drop` reads some names as patterns."""
    if not names:
        return table
    return tables.frame_of([column for column in table.get_columns() if column.name not in names])


def as_names(columns: str | Sequence[str]) -> list[str]:
    """Accept one column name or several."""
    return [columns] if isinstance(columns, str) else list(columns)


def unnamed(table: pl.DataFrame, name: str) -> pl.Series:
    """Return a column without its name, which many Series methods could read as a pattern."""
    return tables.nameless(tables.require_column(table, name))


def numeric_column(table: pl.DataFrame, name: str) -> pl.Series:
    """Return a column as it is, or refuse one that holds no numbers."""
    column = tables.require_column(table, name)
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean or not column.count()):
        raise WoodlotError(
            f"Column {name!r} does not hold numbers. Read the table with woodlot.read_table, "
            "or take the numbers out of it first with ExtractNumber."
        )
    return column


def numbers_of(table: pl.DataFrame, name: str) -> NDArray[np.float64]:
    """Return a numeric column as floats, with NaN for missing."""
    column = numeric_column(table, name).cast(pl.Float64)
    # A query takes longer to start than `to_numpy`, but then fills gaps six times faster.
    if len(column) > _ROWS_WORTH_A_QUERY and column.has_nulls():
        column = tables.nameless(column).fill_null(np.nan)
    return column.to_numpy()


def require_numbers(table: pl.DataFrame, name: str) -> pl.Series:
    """Like `numbers_of`, as a series with null for missing."""
    return pl.Series("", numbers_of(table, name), nan_to_null=True)


def require_choice(argument: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value that is not one of `choices`."""
    if value not in choices:
        raise WoodlotError(f"{argument} cannot be {value!r}. Choose from: {', '.join(choices)}.")


def require_positive(argument: str, value: float) -> None:
    """Refuse a count or an amount that is not above zero."""
    if not 0 < value < 2**31:
        raise WoodlotError(f"{argument} must be a positive number under 2 billion, not {value!r}.")


def finite(values: pl.Expr) -> pl.Expr:
    """Turn NaN and infinity into missing values."""
    return pl.when(values.is_finite()).then(values)


def finite_series(values: NDArray[np.float64], name: str = "") -> pl.Series:
    """Like `finite`, for an array."""
    series = pl.Series(name, values)
    if math.isfinite(series.sum()):
        return series
    return pl.Series(name, np.where(np.isinf(values), np.nan, values), nan_to_null=True)


def divided(values: pl.Expr, divisor: float) -> pl.Expr:
    """Divide exactly. In a batch, Polars would multiply by a constant's rounded reciprocal."""
    return values / (values * 0.0 + divisor)


def enclosed(name: str) -> str:
    """Spell a column's name for use inside another feature's name."""
    name = name.replace(": ", " ")
    return f"({name})" if any(f" {sign} " in name for sign in "+-/×&") else name


def typed(column: pl.Series) -> pl.Series:
    """Give a derived column one of the four types of a typed frame, with null for not a number."""
    kind = column.dtype
    if kind in (pl.String, pl.Int64) or (kind == pl.Float64 and math.isfinite(column.sum())):
        return column
    if kind == pl.Boolean or kind.is_integer():
        return column.cast(pl.Int64)
    if kind.is_numeric() or kind in (pl.Duration, pl.Null):
        numbers = column.alias("").dt.total_days(fractional=True) if kind == pl.Duration else column
        return finite_series(numbers.cast(pl.Float64).to_numpy(), column.name)
    return column.cast(pl.Datetime("us") if kind in (pl.Date, pl.Datetime) else pl.String)
