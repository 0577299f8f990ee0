"""The one door through which pandas, Arrow, NumPy and plain Python tables become Polars frames."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.names import MissingColumn


def to_frame(X: Any) -> pl.DataFrame:
    """Return `X` as a Polars frame, without parsing any text.

    `X` is a Polars, pandas or Arrow table, a 2-D array or a list of rows (whose columns are named
    x0, x1, ...), a dict of columns, a dict that is one row, or a list of such dicts.
    """
    if isinstance(X, pl.DataFrame):
        return X
    if isinstance(X, pl.LazyFrame):
        return X.collect()
    if hasattr(X, "__dask_graph__"):
        X = X.compute()
    if _is_pandas(X, "DataFrame"):
        return _from_pandas(X)
    if isinstance(X, Mapping):
        is_row = not any(_is_column(value) for value in X.values())
        return _from_columns(X, ([value] if is_row else value for value in X.values()))
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = dict.fromkeys(name for row in X for name in row)
        return _from_columns(names, ([row.get(name) for row in X] for name in names))
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", (0, 0))) == 2:
        return pl.DataFrame(X)
    if hasattr(X, "toarray"):
        raise WoodlotError("A sparse matrix is not supported. Make it dense with X.toarray().")
    return _from_rows(X)


def to_series(y: Any) -> pl.Series:
    """Return one column, in any of the usual forms, as a Polars series. NaN becomes null.

    A pandas categorical gives its values in their own type, so that labels stay the caller's.
    """
    if isinstance(y, str):
        raise WoodlotError(
            f"Expected a column's values, got the name {y!r}. Pass table[{y!r}], or use "
            "woodlot.run, which takes a table and the names of its columns."
        )
    if _is_pandas(y, "DataFrame") or isinstance(y, pl.DataFrame):
        if y.shape[1] != 1:
            raise WoodlotError(f"Expected one column, got a table of {y.shape[1]}.")
        y = y.to_series() if isinstance(y, pl.DataFrame) else y.iloc[:, 0].rename(_names(y)[0])
    label = getattr(y, "name", None)
    name = "" if label is None else str(label)
    if _is_pandas(y, "Series") and y.dtype.name == "category":
        series = _pandas_levels(name, y).gather(_pandas_codes(y))
    else:
        series = _to_column(name, y)
    return series.to_frame().fill_nan(None).to_series() if series.dtype.is_float() else series


@contextmanager
def index_advice(table: Any) -> Iterator[None]:
    """If the block misses a column that is the index of the pandas frame `table`, say so."""
    try:
        yield
    except MissingColumn as error:
        labels = table.index.names if _is_pandas(table, "DataFrame") else ()
        for name in (str(label) for label in labels if label is not None):
            if name in error.names:
                raise WoodlotError(
                    f"{name!r} is the frame's index. Make it a column with reset_index()."
                ) from None
        raise


def series_from_objects(name: str, values: Iterable[Any]) -> pl.Series:
    """Keep Python values of one type in that type, and spell a mixture of types as text."""
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    types = set(map(type, values)) - {type(None)}
    if types == {float}:
        floats = pl.Series(values, dtype=pl.Float64).fill_nan(None)
        return (floats if floats.count() else floats.cast(pl.String)).alias(name)
    if not types <= {str, int, bool}:
        values = [None if type(v) is not str and _is_absent(v) else v for v in values]
        types = set(map(type, values)) - {type(None)}
    if all(issubclass(kind, str) for kind in types):
        return pl.Series(name, values, pl.String)
    if all(issubclass(kind, bool | np.bool_) for kind in types):
        return pl.Series(name, [v if v is None else bool(v) for v in values], pl.Boolean)
    if bool not in types and all(issubclass(kind, Integral) for kind in types):
        whole = [v if v is None else int(v) for v in values]
        if all(v is None or abs(v) < 2**63 for v in whole):
            return pl.Series(name, whole, pl.Int64)
    elif bool not in types and all(issubclass(kind, Real) for kind in types):
        return pl.Series(name, [v if v is None else float(v) for v in values], pl.Float64)
    if types <= {date, datetime} and not any(getattr(v, "tzinfo", None) for v in values):
        return pl.Series(name, values, pl.Datetime("us"), strict=False)
    if any(issubclass(kind, dict | list | set | tuple | np.ndarray) for kind in types):
        raise NestedValueError(
            f"Column {name!r} holds lists or records, where each argument must be a string, "
            "a number or a date. Flatten the column, or drop it."
        )
    return pl.Series(name, [v if v is None else str(v) for v in values], pl.String)


class NestedValueError(WoodlotError, TypeError):
    """A cell that is not one value. scikit-learn's protocol asks for a `TypeError` here."""


def _is_pandas(value: object, class_name: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, class_name))


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _is_absent(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _names(frame: Any) -> list[str]:
    labels = list(frame.columns)
    prefix = "x" if labels == list(range(len(labels))) else ""
    return [f"{prefix}{label}" for label in labels]


def _from_pandas(frame: Any) -> pl.DataFrame:
    names, dtypes = _names(frame), set(frame.dtypes)
    if dtypes == {np.dtype(np.float64)}:
        return _from_columns(names, frame.to_numpy().T)
    return _from_columns(names, (column for _, column in frame.items()))


def _from_rows(rows: Any) -> pl.DataFrame:
    # As objects, since NumPy would spell the numbers of a mixed row as text.
    array = np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None)
    if array.dtype.names:
        return _from_columns(array.dtype.names, (array[name] for name in array.dtype.names))
    if array.ndim != 2:
        raise WoodlotError(
            f"Expected a table of rows and columns, got a {array.ndim}-D {type(rows).__name__}. "
            "Reshape your data: one row per case, all of one length."
        )
    if array.shape[1] == 0:
        raise WoodlotError(
            f"The table has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    # One pass that makes every column contiguous is quicker than a strided pass for each.
    columns = array.T if array.dtype == object else np.ascontiguousarray(array.T)
    return _from_columns((f"x{position}" for position in range(array.shape[1])), columns)


def _from_columns(names: Iterable[object], columns: Iterable[Any]) -> pl.DataFrame:
    spelled = [str(name) for name in names]
    if len(set(spelled)) < len(spelled):
        repeated = Counter(spelled).most_common(1)[0][0]
        raise WoodlotError(f"Two columns are named {repeated!r}. Rename one of them.")
    series = [_to_column(name, column) for name, column in zip(spelled, columns, strict=True)]
    if len({len(column) for column in series}) > 1:
        raise WoodlotError("The table's columns differ in length. Give each one value per row.")
    return pl.DataFrame(dict(zip(spelled, series, strict=True)))


def _to_column(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(values, list | tuple) and not (values and _is_column(values[0])):
        return series_from_objects(name, values)
    if _is_pandas(values, "Series") and not isinstance(values.dtype, np.dtype):
        return _from_pandas_extension(name, values)
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise WoodlotError(f"Expected one column, a 1d array, got the shape {array.shape}.")
    if array.dtype.kind == "c":
        raise WoodlotError(f"Complex data not supported, and column {name!r} holds some.")
    if array.dtype.kind in "OUST":
        return series_from_objects(name, array.astype(str) if array.dtype.kind == "S" else array)
    if array.dtype.kind in "Mm":
        return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]"))
    return pl.Series(name, array if array.dtype.isnative else array.astype(array.dtype.type))


def _from_pandas_extension(name: str, column: Any) -> pl.Series:
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return pl.Series(name, column.array.__arrow_array__())
    if column.dtype.name == "category":
        levels = _pandas_levels(name, column)
        if levels.dtype.is_numeric():
            # Its owner declared it a category, so it must not turn into a number again.
            levels = levels.cast(pl.String).cast(pl.Categorical)
        return levels.gather(_pandas_codes(column))
    if getattr(column.dtype, "tz", None) is not None:
        return _to_column(name, column.dt.tz_convert(None))
    return series_from_objects(name, column.to_numpy(dtype=object))


def _pandas_levels(name: str, column: Any) -> pl.Series:
    return _to_column(name, column.cat.categories.to_series())


def _pandas_codes(column: Any) -> pl.Series:
    return pl.Series(column.cat.codes.to_numpy()).cast(pl.Int64).replace(-1, None)
