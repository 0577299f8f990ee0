"""The selectors and searches."""

import numpy as np
from sklearn import (
    feature_selection,
    inspection,
    model_selection,
)

from woodlot import models, selection

from .case import EPOCHS, GAPPY, NUMBERS, Case, forest, step, usual_forest

DEPTHS = {"max_depth": [3, 6, 12]}


def selectors():
    def fitting(ours, theirs, large=5_000):
        return Case(
            type(ours).__name__, NUMBERS, ours.fit, type(theirs).__name__, theirs.fit, large
        )

    def uncorrelated(X):
        return X.loc[:, ~np.triu(X.corr("spearman").abs() > 0.98, 1).any(axis=0)]

    def both_fitted(X, y):
        return forest().fit(X, y), usual_forest().fit(X, y), X

    coder, folds = models.Autoencoder(max_epochs=EPOCHS), {"cv": 3}
    return [
        step(selection.DropCorrelated(), NUMBERS, "pandas", uncorrelated),
        fitting(
            selection.SelectByImportance(forest(), kind="impurity"),
            feature_selection.SelectFromModel(usual_forest()),
            20_000,
        ),
        fitting(
            selection.SelectStepwise(forest(), folds=3, max_steps=1),
            feature_selection.SequentialFeatureSelector(
                usual_forest(), n_features_to_select=1, **folds
            ),
        ),
        fitting(
            selection.GridSearch(forest(), DEPTHS, folds=3),
            model_selection.GridSearchCV(usual_forest(), DEPTHS, **folds),
        ),
        fitting(
            selection.RandomSearch(forest(), DEPTHS, 2, folds=3),
            model_selection.RandomizedSearchCV(usual_forest(), DEPTHS, n_iter=2, **folds),
        ),
        Case("CompleteRows", GAPPY, selection.CompleteRows(forest()).fit, large=20_000),
        Case(
            "importances",
            NUMBERS,
            lambda made, y: selection.importances(made[0], made[2], y),
            "permutation_importance",
            lambda made, y: inspection.permutation_importance(made[1], made[2], y),
            10_000,
            prepare=both_fitted,
        ),
        Case(
            "search_layouts",
            NUMBERS,
            lambda X, y: selection.search_layouts(coder, [(4,), (8, 4, 8)], X),
            large=20_000,
        ),
    ]
