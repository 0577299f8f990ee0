"""Tables that are already numbers and category codes, encoded without spelling each cell.

On such a table, a round trip through text would take longer than boosted trees take to predict.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.runtime.encoding import Encoding

_MAX_CODE = 10_000


class Coded(NamedTuple):
    """A category as positions in `labels`, with -1 for missing."""

    codes: NDArray[Any]
    labels: list[str]

    def levels(self) -> list[str]:
        """Return the sorted labels that occur."""
        counts = np.bincount(self.codes.astype(np.intp) + 1)[1:]
        return sorted(self.labels[code] for code in np.flatnonzero(counts).tolist())


class Columns(dict[str, NDArray[Any] | Coded]):
    """A table, by its columns' names."""


def coded_columns(X: Any) -> Columns | None:
    """Return the columns of a pandas frame that holds only numbers and categories of text."""
    if isinstance(X, Columns):
        return X
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(X, pandas.DataFrame):
        return None
    columns = Columns()
    for name, column in X.items():
        values = column.values
        if type(name) is not str or name in columns:
            return None
        if isinstance(values, pandas.Categorical) and values.categories.inferred_type == "string":
            columns[name] = Coded(values.codes, values.categories.tolist())
        elif isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
            columns[name] = values
        else:
            return None
    return columns or None


def as_coded(column: NDArray[Any] | Coded) -> Coded | None:
    """Return a column as a category, if it is one or its numbers are small and whole."""
    if isinstance(column, Coded):
        return column
    is_missing = np.isnan(column)
    if column.dtype.kind == "b" or not is_missing.size or (np.signbit(column) > is_missing).any():
        return None
    codes = np.where(is_missing, -1.0, column)
    if (top := codes.max()) > _MAX_CODE or (codes != (whole := codes.astype(np.intp))).any():
        return None
    return Coded(whole, list(map(str, range(int(top) + 1))))


def encode(columns: Columns, encoding: Encoding) -> Floats | None:
    """Return what `encoding.on_columns` would, or None if a column is absent or of another kind."""
    if not columns.keys() >= set(encoding.names):
        return None
    chosen = [columns[name] for name in encoding.names]
    n_rows = len(chosen[0].codes if isinstance(chosen[0], Coded) else chosen[0])
    matrix, n_unseen = np.empty((n_rows, len(chosen)), order="F"), [0] * len(chosen)
    for position, (column, codes) in enumerate(zip(chosen, encoding.codes, strict=True)):
        if codes is None and not isinstance(column, Coded):
            matrix[:, position] = column
            continue
        if codes is None or (coded := as_coded(column)) is None:
            return None
        table = np.array([*(codes.get(label, np.nan) for label in coded.labels), np.nan])
        table.take(coded.codes, out=matrix[:, position], mode="wrap")
        if np.isnan(table[:-1]).any():
            n_unseen[position] = int(np.isnan(matrix[:, position]).sum() - (coded.codes < 0).sum())
    encoding.tell_unseen(n_unseen)
    return matrix
