"""Validation, scores and statistics."""

import pandas as pd
from scipy.stats import chi2_contingency
from sklearn import (
    metrics,
    model_selection,
)

from woodlot import evaluation as ev
from woodlot.data.folds import make_folds

from .case import GAPPY, LEVELS, MIXED, NUMBERS, Case, first_column, forest, usual_forest


def evaluations():
    scoring = {"scoring": ["accuracy", "neg_log_loss", "roc_auc"], "cv": 3}

    def validate(X, y):
        return model_selection.cross_validate(usual_forest(), X, y, **scoring)

    return [
        Case(
            "cross_validate",
            NUMBERS,
            lambda X, y: ev.cross_validate(forest(), X, y, folds=3),
            "cross_validate",
            validate,
            10_000,
        ),
        Case(
            "compare",
            NUMBERS,
            lambda X, y: ev.compare({"a": forest(), "b": forest()}, X, y, folds=3),
            "cross_validate",
            lambda X, y: [validate(X, y) for _ in "ab"],
            5_000,
        ),
        Case("ablate", NUMBERS[:3], lambda X, y: ev.ablate(forest(), X, y, folds=3), large=5_000),
        Case(
            "learning_curve",
            NUMBERS,
            lambda X, y: ev.learning_curve(forest(), X, y, sizes=3, folds=3),
            "learning_curve",
            lambda X, y: model_selection.learning_curve(
                usual_forest(), X, y, train_sizes=[0.1, 0.55, 1.0], cv=3
            ),
            5_000,
        ),
        Case(
            "make_folds",
            ["x0"],
            lambda X, y: make_folds(y, stratify=True),
            "StratifiedKFold",
            lambda X, y: list(model_selection.StratifiedKFold(shuffle=True).split(X, y)),
        ),
        Case(
            "confusion_matrix", ["guess"], *on_column(ev.confusion_matrix, metrics.confusion_matrix)
        ),
        Case("roc_curve", ["chance"], *on_column(ev.roc_curve, metrics.roc_curve)),
        Case(
            "chi_square",
            LEVELS,
            lambda X, y: ev.chi_square(X, "x0", "x1"),
            "SciPy",
            lambda X, y: chi2_contingency(pd.crosstab(X.x0, X.x1)),
        ),
        Case(
            "correlations", GAPPY, lambda X, y: ev.correlations(X), "pandas", lambda X, y: X.corr()
        ),
        Case(
            "level_counts",
            ["shop"],
            lambda X, y: ev.level_counts(X, "x0"),
            "pandas",
            lambda X, y: X.x0.value_counts(dropna=False).to_dict(),
        ),
        Case(
            "summarize",
            MIXED,
            lambda X, y: ev.summarize(X),
            "pandas",
            lambda X, y: (X.isna().sum(), X.eq("").sum(), X.nunique(), len(X.dropna())),
        ),
    ]


def on_column(ours, theirs):
    """Sides for a function of the target and one column."""
    return (
        lambda X, y: ours(y, first_column(X)),
        "scikit-learn",
        lambda X, y: theirs(y, first_column(X)),
    )
