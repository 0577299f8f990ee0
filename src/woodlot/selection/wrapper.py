"""Estimators that fit an inner model their own way, and then predict with it."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from woodlot.errors import WoodlotError, counted
from woodlot.evaluation.cloning import seeded_clone
from woodlot.runtime.program import Program, program_of
from woodlot.selection.scores import require_target
from woodlot.tables import check_row_order, require_column, to_frame, to_series
from woodlot.tables.subsets import take_rows


class Wrapper(MetaEstimatorMixin, BaseEstimator):
    """A classifier or a regressor, as its `model` is. `fit` sets `model_`."""

    model: Any
    model_: Any

    @property
    def program_(self) -> Program | None:
        """The fitted model as data, if it is one of woodlot's."""
        return program_of(self.model_)

    @property
    def classes_(self) -> NDArray[Any]:
        """The fitted model's classes."""
        return self.model_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the fitted model reads."""
        return self.model_.n_features_in_

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict with the fitted model."""
        check_is_fitted(self)
        return self.model_.predict(X)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the fitted model's class probabilities."""
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def score(self, X: Any, y: Any) -> float:
        """Return the fitted model's own score."""
        check_is_fitted(self)
        return self.model_.score(X, y)

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.model)
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        return tags


class CompleteRows(Wrapper):
    """Train `model` only on the rows that have a value in all of `columns`, by default every one.

    It still predicts every row, so that it can be compared with imputation on the same test
    rows. `model` must therefore accept missing values, as woodlot's trees do.
    """

    n_rows_: int

    def __init__(self, model: Any, columns: list[str] | None = None) -> None:
        self.model = model
        self.columns = columns

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the complete rows, and count them in `n_rows_`."""
        require_target(y)
        check_row_order(X, y)
        table, labels = to_frame(X), y if isinstance(y, np.ndarray) else to_series(y)
        if len(labels) != table.height:
            raise WoodlotError(
                f"The table has {counted(table.height, 'row')} and the target has {len(labels):,}."
            )
        complete = np.ones(table.height, dtype=bool)
        for name in self.columns or table.columns:
            complete &= _has_value(require_column(table, name))
        self.n_rows_ = int(complete.sum())
        if not self.n_rows_:
            raise WoodlotError("No row is complete. Name fewer `columns`, or impute instead.")
        rows = np.flatnonzero(complete)
        self.model_ = seeded_clone(self.model, None).fit(take_rows(X, rows), labels[rows])
        return self


def _has_value(column: pl.Series) -> NDArray[np.bool_]:
    if column.dtype.is_float():
        return ~np.isnan(column.to_numpy())
    return column.is_not_null().to_numpy()
