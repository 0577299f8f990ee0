"""Any table as the matrix of numbers that trees work on."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from woodlot.errors import WoodlotError, counted, notify
from woodlot.parallel import map_threads
from woodlot.tables.frames import to_frame
from woodlot.tables.names import nameless, require_column
from woodlot.tables.parse.cells import as_levels

# Under this many rows, Python's own lookups beat the fixed cost of a Polars cast.
_FEW_ROWS = 1_000
_HANDFUL_OF_ROWS = 16
_ROWS_WORTH_THREADS = 10_000


class MatrixEncoder(BaseEstimator):
    """Turn a table into a float64 matrix: NaN for missing, and codes from 0 for text.

    Dates become seconds since 1970. A level that `fit` did not see is missing, with a notice.
    Columns are matched by name when both tables have names, and otherwise by position.

    Attributes:
        names_: The columns' names; x0, x1, ... for an array.
        levels_: For each column, its sorted levels, or None if it is not text.
        n_levels_: Each column's number of levels; 0 for a number.
        dates_: The names of the columns that hold dates.
        has_names_: Whether the table came with names of its own.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns and their levels."""
        table = _as_table(X)
        self.has_names_ = has_names(X)
        self.levels_: list[list[str] | None] = [None] * table.shape[1]
        self.dates_: list[str] = []
        if table.shape[1] == 0:
            raise WoodlotError(
                f"Found 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
            )
        if isinstance(table, np.ndarray):
            self.names_ = [f"x{position}" for position in range(table.shape[1])]
        else:
            self.names_ = table.columns
            for position, dtype in enumerate(table.dtypes):
                if isinstance(dtype, pl.Date | pl.Datetime):
                    self.dates_.append(self.names_[position])
                elif not (_is_plain(dtype) or dtype.is_temporal()):
                    self.levels_[position] = _levels(_as_text(table.to_series(position)))
        self.n_levels_ = np.array([len(levels or ()) for levels in self.levels_], np.int64)
        for cache in ("_codes", "_enums", "_is_all_numbers"):
            self.__dict__.pop(cache, None)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the matrix, which may share the table's memory."""
        return np.asarray(self.numbers(X), np.float64)

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.float64]:
        """Fit, then transform the same table."""
        return np.asarray(self.fit_numbers(X), np.float64)

    def fit_numbers(self, X: Any) -> NDArray[Any]:
        """Like `fit_transform`, but a numeric array keeps its dtype and is not copied."""
        table = _as_table(X)
        self.fit(table).has_names_ = has_names(X)
        return self.numbers(table)

    def numbers(self, X: Any, owner: str = "the model", n_jobs: int | None = 1) -> NDArray[Any]:
        """Like `transform`, but a numeric array keeps its dtype and is not copied."""
        table = _as_table(X)
        if isinstance(table, pl.DataFrame) and self.has_names_ and has_names(X):
            if table.columns != self.names_:
                table = pl.DataFrame([require_column(table, name) for name in self.names_])
        else:
            require_width(table.shape[1], len(self.names_), owner)
        if isinstance(table, np.ndarray):
            if self._is_all_numbers:
                return table
            table = to_frame(table)
        unseen: dict[str, int] = {}
        matrix = self._encode(table, unseen, n_jobs)
        for name, count in sorted(unseen.items()):
            notify(
                f"Column {name!r} has {counted(count, 'value')} not seen in training, "
                "treated as missing."
            )
        return matrix

    def check_loaded(self) -> None:
        """Raise ValueError unless the attributes agree with one another."""
        if not len(self.names_) == len(self.levels_) == len(self.n_levels_):
            raise ValueError("the encoder's columns are damaged")
        for levels, count in zip(self.levels_, self.n_levels_, strict=True):
            if len(levels or ()) != count:
                raise ValueError("the encoder's levels are damaged")

    @cached_property
    def _is_all_numbers(self) -> bool:
        return all(levels is None for levels in self.levels_)

    @cached_property
    def _codes(self) -> list[dict[str | None, float] | None]:
        return [
            None if levels is None else {None: np.nan} | {x: i for i, x in enumerate(levels)}
            for levels in self.levels_
        ]

    @cached_property
    def _enums(self) -> list[pl.Enum]:
        return [pl.Enum(levels or []) for levels in self.levels_]

    def _encode(
        self, table: pl.DataFrame, unseen: dict[str, int], n_jobs: int | None
    ) -> NDArray[np.float64]:
        matrix = np.empty(table.shape, order="F")
        is_tiny = 0 < len(table) <= _HANDFUL_OF_ROWS
        cells = list(zip(*table.rows(), strict=True)) if is_tiny else None
        dtypes = table.dtypes

        def fill(position: int) -> None:
            dtype, levels = dtypes[position], self.levels_[position]
            if levels is None and cells and _is_plain(dtype):
                matrix[:, position] = cells[position]
            elif levels is None:
                matrix[:, position] = self._to_numbers(table.to_series(position), position)
            elif cells and isinstance(dtype, pl.String):
                matrix[:, position] = self._look_up(cells[position], position, unseen)
            else:
                matrix[:, position] = self._to_codes(table.to_series(position), position, unseen)

        is_worth_threads = len(table) > _ROWS_WORTH_THREADS and not self._is_all_numbers
        map_threads(fill, range(table.width), n_jobs if is_worth_threads else 1)
        return matrix

    def _to_numbers(self, column: pl.Series, position: int) -> NDArray[Any]:
        if isinstance(column.dtype, pl.Int64 | pl.Float64):
            return column.to_numpy()
        name, column = self.names_[position], nameless(column)
        if column.dtype.is_temporal():
            if isinstance(column.dtype, pl.Date | pl.Datetime):
                return column.dt.epoch("us").cast(float).to_numpy() / 1e6
            return column.cast(pl.Duration("us")).to_physical().cast(float).to_numpy() / 1e6
        source = column if _is_plain(column.dtype) else _as_text(column)
        numbers = source.cast(float, strict=False)
        if numbers.null_count() > source.null_count():
            row = (numbers.is_null() & source.is_not_null()).arg_true()[0]
            raise WoodlotError(
                f"Column {name!r} held {'dates' if name in self.dates_ else 'numbers'} in "
                f"training, but row {row + 1} has the text {source[row]!r}. Convert it first, "
                "for example with woodlot.read_table."
            )
        return numbers.to_numpy()

    def _to_codes(self, column: pl.Series, position: int, unseen: dict[str, int]) -> Any:
        text = _as_text(column)
        if len(text) <= _FEW_ROWS:
            return self._look_up(text.to_list(), position, unseen)
        codes = text.cast(self._enums[position], strict=False).to_physical()
        if count := codes.null_count() - text.null_count():
            unseen[self.names_[position]] = count
        # NumPy widens the codes as it fills the matrix, which saves a copy.
        return (codes.cast(float) if codes.has_nulls() else codes).to_numpy()

    def _look_up(self, cells: Any, position: int, unseen: dict[str, int]) -> list[Any]:
        codes = list(map((self._codes[position] or {}).get, cells))
        if count := codes.count(None):
            unseen[self.names_[position]] = count
        return codes


def _levels(text: pl.Series) -> list[str]:
    if len(text) <= _FEW_ROWS:
        return sorted(set(text.to_list()) - {None})
    return text.unique().drop_nulls().sort().to_list()


def _as_table(X: Any) -> pl.DataFrame | NDArray[Any]:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub":
        return np.asarray(X)
    return to_frame(X)


def require_width(width: int, expected: int, owner: str) -> None:
    """Columns without names go by position, so refuse another number, in scikit-learn's words."""
    if width != expected:
        raise WoodlotError(
            f"X has {width} features, but {owner} is expecting {expected} features as input."
        )


def has_names(X: Any) -> bool:
    """Whether a table's columns have names of their own."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and isinstance(X[0], dict)
    if isinstance(X, pl.DataFrame | pl.LazyFrame | dict) or hasattr(X, "column_names"):
        return True
    # pandas numbers the columns of a table that has no names.
    columns = list(getattr(X, "columns", ()))
    return columns != list(range(len(columns)))


def _is_plain(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Null)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or isinstance(column.dtype, pl.Object):
        raise WoodlotError(
            f"Column {column.name!r} holds lists or records. Flatten the column, or drop it."
        )
    return as_levels(nameless(column))
