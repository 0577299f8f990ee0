"""The one door through which pandas, Arrow, NumPy and plain Python tables become Polars frames."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.parallel import require_polars_threads
from woodlot.tables.names import MissingColumn, distinct_names
from woodlot.tables.objects import series_from_objects, unboxed, without_nan
from woodlot.tables.parse.zones import DATE, find_zone, is_known, with_zone


def to_frame(X: Any) -> pl.DataFrame:
    """Return `X` as a Polars frame, without parsing any text.

    `X` is a Polars, pandas or Arrow table, a 2-D array or a list of rows (whose columns are named
    x0, x1, ...), a dict of columns, a dict that is one row, or a list of such dicts.
    """
    frame = to_cells(X)
    if frame is not X and pl.Object in frame.dtypes:
        return frame_of([unboxed(column) for column in frame])
    return frame


def to_cells(X: Any) -> pl.DataFrame:
    """Like `to_frame`, but keep a column of lists or records, since it may never be used."""
    require_polars_threads()
    if isinstance(X, pl.DataFrame):
        return X
    if isinstance(X, pl.LazyFrame):
        return X.collect()
    if hasattr(type(X), "__dask_graph__"):
        X = X.compute()
    if is_pandas(X, "DataFrame"):
        return _from_columns(_names(X), (column for _, column in X.items()))
    if hasattr(X, "toarray"):
        raise WoodlotError("A sparse matrix is not supported. Make it dense with X.toarray().")
    if isinstance(X, Mapping):
        is_row = not any(_is_column(value) for value in X.values())
        return _from_columns(X, ([value] if is_row else value for value in X.values()))
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = dict.fromkeys(name for row in X for name in row)
        return _from_columns(names, ([row.get(name) for row in X] for name in names))
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", (0, 0))) == 2:
        kinds = getattr(getattr(X, "schema", None), "types", ())
        if any(getattr(kind, "extension_name", "").startswith("pandas.") for kind in kinds):
            return to_cells(X.to_pandas())
        zones = filter(None, (getattr(kind, "tz", None) for kind in kinds))
        return pl.DataFrame(X) if all(map(is_known, zones)) else to_cells(X.to_pydict())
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
    if is_pandas(y, "DataFrame") or isinstance(y, pl.DataFrame):
        if y.shape[1] != 1:
            raise WoodlotError(f"Expected one column, got a table of {y.shape[1]}.")
        y = y.to_series() if isinstance(y, pl.DataFrame) else y.iloc[:, 0].rename(_names(y)[0])
    label = getattr(y, "name", None)
    name = "" if label is None else str(label)
    if is_pandas(y, "Series") and is_pandas(y.dtype, "CategoricalDtype"):
        series = _pandas_levels(name, y).gather(_pandas_codes(y))
    else:
        series = _to_column(name, y)
    return without_nan(unboxed(series))


def check_row_order(*arguments: Any) -> None:
    """Refuse pandas arguments whose indexes hold the same labels in different orders.

    Rows are paired by position, and only the caller knows whether the labels are the true pairing.
    """
    indexes = [a.index for a in arguments if is_pandas(a, "DataFrame") or is_pandas(a, "Series")]
    for first, other in combinations(indexes, 2):
        if not first.equals(other) and Counter(first) == Counter(other):
            raise WoodlotError(
                "The rows and their target, weights or groups have the same pandas index labels in "
                "different orders. To pair them by label, pass y.loc[X.index]; to pair them by "
                "position, pass y.to_numpy()."
            )


@contextmanager
def index_advice(table: Any) -> Iterator[None]:
    """If the block misses a column that is the index of the pandas frame `table`, say so."""
    try:
        yield
    except MissingColumn as error:
        labels = table.index.names if is_pandas(table, "DataFrame") else ()
        for name in (str(label) for label in labels if label is not None):
            if name in error.names:
                raise WoodlotError(
                    f"{name!r} is the frame's index. Make it a column with reset_index()."
                ) from None
        raise


def frame_of(columns: list[pl.Series]) -> pl.DataFrame:
    """Return columns of one length as a frame, under exactly their names."""
    if all(column.name for column in columns):
        return pl.DataFrame(columns)
    # From a list, which is quicker, Polars would make up a name in place of "".
    return pl.DataFrame({column.name: column for column in columns})


def is_pandas(value: object, class_name: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, class_name))


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _names(frame: Any) -> list[str]:
    labels = list(frame.columns)
    prefix = "x" if labels == list(range(len(labels))) else ""
    return [f"{prefix}{label}" for label in labels]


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
    return _from_columns((f"x{position}" for position in range(array.shape[1])), array.T)


def _from_columns(names: Iterable[object], columns: Iterable[Any]) -> pl.DataFrame:
    spelled = distinct_names([str(name) for name in names])
    series = [_to_column(name, column) for name, column in zip(spelled, columns, strict=True)]
    if len(set(map(len, series))) > 1:
        raise WoodlotError("The table's columns differ in length. Give each one value per row.")
    return frame_of(series)


def _to_column(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(values, list | tuple) and not (values and _is_column(values[0])):
        return series_from_objects(name, values)
    if is_pandas(values, "Series"):
        if not isinstance(values.dtype, np.dtype):
            return _from_pandas_extension(name, values)
        values = values.values
    return _from_array(name, np.asarray(values))


def _from_array(name: str, array: np.ndarray) -> pl.Series:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise WoodlotError(f"Expected one column, a 1d array, got the shape {array.shape}.")
    kind = array.dtype.kind
    if kind == "c":
        raise WoodlotError(f"Complex data not supported, and column {name!r} holds some.")
    if kind in "OUST":
        return series_from_objects(name, (array.astype(str) if kind == "S" else array).tolist())
    return pl.Series(name, array.astype(f"{kind}8[us]", copy=False) if kind in "Mm" else array)


def _from_pandas_extension(name: str, column: Any) -> pl.Series:
    dtype = column.dtype
    if dtype.kind == "M" and getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None):
        return _from_pandas_zoned(name, column)
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(name, column.array.__arrow_array__())
    if dtype.name == "category":
        levels = _pandas_levels(name, column)
        if levels.dtype.is_numeric() or levels.dtype == pl.String:
            # Its owner declared it a category, so it must not turn into a number again.
            levels = levels.cast(pl.String).cast(pl.Categorical)
        return levels.gather(_pandas_codes(column))
    if dtype.name == "Float32":
        return without_nan(pl.Series(name, column.to_numpy(np.float32, na_value=np.nan)))
    return series_from_objects(name, column.to_numpy(dtype=object, na_value=None).tolist())


def _from_pandas_zoned(name: str, column: Any) -> pl.Series:
    instants = _to_column(name, column.dt.tz_convert(None)).cast(DATE)
    zone = column.dt.tz
    fixed = zone.utcoffset(None)
    if fixed is not None and not fixed.seconds % 3_600:
        zone = f"Etc/GMT{-fixed // timedelta(hours=1):+}" if fixed else "UTC"
    if is_known(str(zone)):
        return with_zone(instants, str(zone))
    # Polars knows a zone by its name alone, and +05:30 has none.
    local = _to_column(name, column.dt.tz_localize(None)).cast(DATE)
    zone = find_zone(local.alias(""), (local.to_physical() - instants.to_physical()).alias(""))
    return with_zone(instants, zone) if zone else series_from_objects(name, column.tolist())


def _pandas_levels(name: str, column: Any) -> pl.Series:
    return _to_column(name, column.dtype.categories.to_series())


def _pandas_codes(column: Any) -> pl.Series:
    codes = pl.Series(column.array.codes)
    return codes.cast(pl.UInt32, strict=False)  # -1, for a missing value, becomes null.
