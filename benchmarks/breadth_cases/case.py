"""A row of the table, and what several kinds of rows share."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
from sklearn import ensemble
from sklearn.base import is_classifier

import woodlot as wl

NUMBERS = [f"x{i}" for i in range(8)]
GAPPY = ["price", *NUMBERS[:4]]
LEVELS = ["channel", "colour", "shop"]
MIXED = [*NUMBERS[:4], "price", "shop", "parcel", "shelf"]
EPOCHS = 10


@dataclass
class Case:
    """`prepare` makes what a side needs beforehand, untimed, and is passed in place of a table."""

    name: str
    columns: list[str]
    ours: Callable
    tool: str = ""
    theirs: Callable | None = None
    large: int = 200_000
    target: str = "class"
    prepare: Callable | None = None


def step(made, columns, tool="", theirs=None, **options):
    """A transformer's `fit_transform`, beside another's or a function of the pandas frame."""
    if theirs is not None:
        usual = theirs
        theirs = getattr(usual, "fit_transform", lambda X, y: usual(X))
    return Case(type(made).__name__, columns, made.fit_transform, tool, theirs, **options)


def learner(made, usual, large, columns=NUMBERS):
    """Fit, then predict the same rows."""

    def side(model):
        return None if model is None else lambda X, y: model.fit(X, y).predict(X)

    target = "class" if is_classifier(made) else "amount"
    tool = "" if usual is None else type(usual).__name__
    return Case(type(made).__name__, columns, side(made), tool, side(usual), large, target)


def forest():
    return wl.ForestClassifier(20, random_state=0)


def usual_forest():
    return ensemble.RandomForestClassifier(20, random_state=0, n_jobs=-1)


def first_column(X):
    return X.iloc[:, 0] if isinstance(X, pd.DataFrame) else X[:, 0]
