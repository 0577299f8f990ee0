"""What the selectors that learn from the training rows have in common."""

from typing import Any, Self

import polars as pl
from sklearn.utils.validation import check_is_fitted

from woodlot.errors import WoodlotError
from woodlot.features.columns import Selector
from woodlot.models.matrix import has_names, require_width
from woodlot.tables import check_row_order, to_frame


class LearningSelector(Selector):
    """A selector that chooses by the columns' values, and follows scikit-learn's protocol."""

    @property
    def n_features_in_(self) -> int:
        """The number of columns that there were to choose from."""
        return len(self.columns_in_)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose columns on the training rows."""
        check_row_order(X, y)
        table = to_frame(X)
        if not table.height:
            raise WoodlotError("The table has no rows, so there is nothing to choose columns by.")
        return super().fit(table, y)

    def transform(self, X: Any) -> pl.DataFrame:
        """Return the selected columns. An array has only positions, so it needs every column."""
        check_is_fitted(self)
        table = to_frame(X)
        if not has_names(X):
            require_width(table.width, self.n_features_in_, type(self).__name__)
        return super().transform(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = hasattr(self, "model")
        tags.transformer_tags.preserves_dtype = []  # The result is a Polars frame.
        return tags
