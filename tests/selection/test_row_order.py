"""A pandas target in another order than its rows is refused, wherever the two come in."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import TargetEncoder

import woodlot as wl
from woodlot import features, selection

TREE = wl.TreeRegressor(max_depth=2)
CALLS = {
    "stepwise": selection.SelectStepwise(TREE, folds=2).fit,
    "by importance": selection.SelectByImportance(TREE, kind="impurity").fit,
    "grid": selection.GridSearch(TREE, {"max_depth": [1]}, folds=2).fit,
    "complete rows": selection.CompleteRows(TREE).fit,
    "shuffling": lambda X, y: selection.importances(TREE.fit(X, y.loc[X.index]), X, y),
    "transformer": features.ApplyToColumns(TargetEncoder(), "a").fit,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_target_in_another_order_is_refused(call):
    X = pd.DataFrame({"a": np.arange(40) % 4, "b": np.arange(40) % 7})
    y = X["a"] + 0.5

    with pytest.raises(wl.WoodlotError, match="different orders"):
        call(X, y.sort_values())
