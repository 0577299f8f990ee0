"""Taking some of a table's rows or columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.tables.frames import to_frame
from woodlot.tables.names import require_column


def take_rows(X: Any, rows: NDArray[np.intp]) -> Any:
    """Return rows of a table. pandas and NumPy input keeps its type, which a model may rely on."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return (X if isinstance(X, np.ndarray) else to_frame(X))[rows]


def select_columns(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Return the columns of exactly these names, in this order."""
    return pl.DataFrame([require_column(table, name) for name in names])
