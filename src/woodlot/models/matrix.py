"""Any table as the matrix of numbers that trees work on."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from woodlot.errors import WoodlotError
from woodlot.models.coded import Coded, Columns, as_coded, coded_columns, encode
from woodlot.parallel import share_tasks
from woodlot.runtime.encoding import CELLS_WORTH_THREADS, Encoding, holds_numbers, text_of
from woodlot.runtime.slots import is_date
from woodlot.tables.frames import to_frame
from woodlot.tables.names import require_column


class MatrixEncoder(BaseEstimator):
    """Turn a table into a float64 matrix: NaN for missing, and codes from 0 for text.

    Dates become seconds since 1970. A level that `fit` did not see is missing, with a notice.
    Columns are matched by name when both tables have names, and otherwise by position.

    Attributes:
        names_: The columns' names; x0, x1, ... for an array.
        levels_: For each column, its sorted levels, or None if it is not text.
        dates_: The names of the columns that hold dates.
        has_names_: Whether the table came with names of its own.
    """

    names_: list[str]
    levels_: list[list[str] | None]
    dates_: list[str]
    has_names_: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns and their levels."""
        return self._learn(coded_columns(X) or _as_table(X), has_names(X), n_jobs=1)

    def _learn(
        self, table: Columns | pl.DataFrame | NDArray[Any], named: bool, n_jobs: int | None
    ) -> Self:
        if not isinstance(table, dict) and table.shape[1] == 0:
            raise WoodlotError(
                f"Found 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
            )
        self.__dict__.pop("encoding", None)
        self.has_names_ = named
        if isinstance(table, np.ndarray):
            self.names_ = [f"x{position}" for position in range(table.shape[1])]
            self.levels_, self.dates_ = [None] * table.shape[1], []
        elif isinstance(table, dict):
            self.names_, self.dates_ = list(table), []
            self.levels_ = [
                one.levels() if isinstance(one, Coded) else None for one in table.values()
            ]
        else:
            n_jobs = n_jobs if table.height * table.width > CELLS_WORTH_THREADS else 1
            self.names_, self.levels_ = table.columns, share_tasks(_levels, table, n_jobs)
            self.dates_ = [column.name for column in table if is_date(column)]
        return self

    def with_categories(self, X: Any, positions: list[int]) -> Self:
        """Take these columns of the fitted table as categories, even if they hold numbers."""
        columns = self._coded(X)
        for position in positions:
            coded = columns and as_coded(columns[self.names_[position]])
            self.levels_[position] = (
                coded.levels() if coded else _distinct_text(self.columns(X)[position])
            )
        self.__dict__.pop("encoding", None)
        return self

    @cached_property
    def encoding(self) -> Encoding:
        """What was learned, as a program holds it."""
        levels = tuple(None if one is None else tuple(one) for one in self.levels_)
        return Encoding(tuple(self.names_), levels, tuple(self.dates_), tells=True)

    @property
    def n_levels_(self) -> NDArray[np.int64]:
        """Each column's number of levels; 0 for a number."""
        return self.encoding.n_levels

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the matrix, which may share the table's memory."""
        return np.asarray(self.numbers(X), np.float64)

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.float64]:
        """Fit, then transform the same table."""
        return np.asarray(self.fit_numbers(X), np.float64)

    def fit_numbers(self, X: Any, n_jobs: int | None = 1) -> NDArray[Any]:
        """Like `fit_transform`, but a numeric array keeps its dtype and is not copied."""
        table = coded_columns(X) or _as_table(X)
        return self._learn(table, has_names(X), n_jobs).numbers(table, n_jobs=n_jobs)

    def numbers(self, X: Any, owner: str = "the model", n_jobs: int | None = 1) -> NDArray[Any]:
        """Like `transform`, but a numeric array keeps its dtype and is not copied."""
        if _is_numeric_array(X) and not self.n_levels_.any():
            require_width(X.shape[1], len(self.names_), owner)
            return np.asarray(_as_table(X))
        if (columns := self._coded(X)) and (matrix := encode(columns, self.encoding)) is not None:
            return matrix
        return self.encoding.on_columns(self.columns(X, owner), n_jobs)

    def _coded(self, X: Any) -> Columns | None:
        if type(X) is np.ndarray and _is_numeric_array(X) and X.shape[1] == len(self.names_):
            return Columns(zip(self.names_, X.T, strict=True))
        return coded_columns(X) if self.has_names_ else None

    def columns(self, X: Any, owner: str = "the model") -> list[pl.Series]:
        """Return a column for each of `names_`."""
        table = to_frame(_as_table(X))
        if self.has_names_ and has_names(X):
            return [require_column(table, name) for name in self.names_]
        require_width(table.width, len(self.names_), owner)
        return table.get_columns()

    def check_loaded(self) -> None:
        """Raise ValueError unless the attributes agree with one another."""
        self.encoding.check_loaded()


def _levels(column: pl.Series) -> list[str] | None:
    if holds_numbers(column.dtype) or column.dtype.is_temporal():
        return None
    return _distinct_text(column)


def _distinct_text(column: pl.Series) -> list[str]:
    return sorted(set(text_of(column, column.name).unique().to_list()) - {None})


def _as_table(X: Any) -> pl.DataFrame | NDArray[Any]:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    return np.asarray(X) if _is_numeric_array(X) else to_frame(X)


def _is_numeric_array(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub"


def require_width(width: int, expected: int, owner: str) -> None:
    """Columns without names go by position, so refuse another number, in scikit-learn's words."""
    if width != expected:
        raise WoodlotError(
            f"X has {width} features, but {owner} is expecting {expected} features as input."
        )


def require_positions(X: Any, expected: int, owner: str) -> None:
    """Apply `require_width` to a table without names, before it is converted."""
    if not has_names(X) and len(shape := np.shape(X[:1] if isinstance(X, list) else X)) == 2:
        require_width(shape[1], expected, owner)


def has_names(X: Any) -> bool:
    """Whether a table's columns have names of their own."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and isinstance(X[0], dict)
    if isinstance(X, pl.DataFrame | pl.LazyFrame | dict) or hasattr(X, "column_names"):
        return True
    # pandas numbers the columns of a table that has no names.
    columns = list(getattr(X, "columns", ()))
    return columns != list(range(len(columns)))
