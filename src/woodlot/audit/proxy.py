"""A small forest that stands in for the model, to ask what one way of splitting rows hides."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.data.tabulation import rank_codes
from woodlot.data.target import Target
from woodlot.models.forest import ForestRegressor
from woodlot.tables.numbering import Codes

N_FOLDS = 3
PROXY_ROWS = 6_000
_MAX_COLUMNS = 100
_MAX_CLASSES = 4


def outcomes_of(target: Target) -> Floats:
    """Return (rows, outputs), centred: the commonest classes as 0 and 1, or an amount's ranks.

    Ranks keep a few huge amounts from deciding what is found.
    """
    if target.task == "regression":
        outcomes = pl.Series(target.values).rank().to_numpy()[:, None] / len(target.values)
    else:
        commonest = np.argsort(-np.bincount(target.values), kind="stable")
        outcomes = target.values[:, None] == commonest[: 1 if len(commonest) == 2 else _MAX_CLASSES]
    return outcomes - outcomes.mean(axis=0)


def ordinal_matrix(columns: Iterable[pl.Series], rows: Codes) -> Floats:
    """Return some rows as ordinal codes, after a constant, so that there is always a column."""
    codes = [rank_codes(column[rows]) for column in list(columns)[:_MAX_COLUMNS]]
    return np.column_stack([np.zeros(len(rows)), *codes])


def out_of_fold_residuals(matrix: Floats, outcomes: Floats, fold: Codes) -> Floats:
    """Return each row's outcomes less what a forest that did not see its fold predicts."""
    residuals = outcomes.copy()
    forest = ForestRegressor(20, min_samples_leaf=3, max_features=0.5, n_jobs=1, random_state=0)
    for tested in (fold == each for each in np.unique(fold)):
        for output, values in enumerate(outcomes.T):
            forest.fit(matrix[~tested], values[~tested])
            residuals[tested, output] -= forest.predict(matrix[tested])
    return residuals
