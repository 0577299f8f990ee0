import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from woodlot import TreeClassifier, TreeRegressor, WoodlotError
from woodlot.selection import (
    CompleteRows,
    DropCorrelated,
    GridSearch,
    RandomSearch,
    SelectByImportance,
    SelectStepwise,
)

# The check pins the folds through a parameter named `cv`, and only through that.
RANDOM_FOLDS = {
    "check_sample_weight_equivalence_on_dense_data": "rows are dealt to `folds` at random, so the "
    "copies of a repeated row fall into several"
}
TREE = TreeRegressor(max_depth=3)


@parametrize_with_checks(
    [
        GridSearch(TreeClassifier(), {"max_depth": [4]}, folds=2, n_jobs=1),
        RandomSearch(Ridge(), {"alpha": [0.01, 0.1]}, folds=2, n_jobs=1),
        CompleteRows(TreeClassifier()),
        DropCorrelated(),
        SelectByImportance(TREE, kind="impurity"),
        SelectStepwise(TREE, folds=2, max_steps=1, n_jobs=1),
    ],
    expected_failed_checks=lambda estimator: (
        RANDOM_FOLDS if isinstance(estimator, RandomSearch | SelectStepwise) else {}
    ),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_an_array_that_lost_columns_is_refused_but_a_named_table_is_not():
    rows = np.random.default_rng(0).normal(size=(20, 2))[:, [0, 1, 1]]
    selector = DropCorrelated().fit(rows)

    assert selector.transform({"x1": [1.0], "x0": [2.0]}).rows() == [(2.0, 1.0)]
    with pytest.raises(WoodlotError, match="expecting 3 features"):
        selector.transform(rows[:, 1:])
