"""The feature steps."""

import numpy as np
import pandas as pd
from sklearn import (
    compose,
    ensemble,
    impute,
    model_selection,
    preprocessing,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.neighbors import KNeighborsRegressor

import woodlot as wl
from woodlot import features as f

from .case import GAPPY, LEVELS, NUMBERS, Case, step


def row_steps():
    def pandas(made, columns, make):
        return step(made, columns, "pandas", lambda X: X.assign(new=make(X)))

    def minutes(X):
        parts = X.x0.str.extract(r"(\d+):(\d+)").astype(float)
        return 60 * parts[0] + parts[1]

    def shape(X):
        return X.x0.str.replace("[A-Za-z]+", "A", regex=True).str.replace(r"\d+", "9", regex=True)

    def prefix(X):
        return X.x0.str.lstrip().str[:1].replace("", None)

    def decades(X):
        edges = range(X.x0.min() // 10 * 10, X.x0.max() + 11, 10)
        labels = [f"{low}~{low + 10}" for low in edges[:-1]]
        return pd.cut(X.x0, edges, right=False, labels=labels).astype("str")

    def grams(X):
        parts = X.x0.str.extract(r"(\d+) ?(g|kg)\b")
        return parts[0].astype(float) * parts[1].map({"g": 1, "kg": 1000})

    four, warm = NUMBERS[:4], {"red": "warm", "green": "cool", "light blue": "cool"}
    recipe = f.Recipe([f.ExtractNumber("x0", name="n"), f.ExtractPrefix("x0")])
    return [
        pandas(f.Arithmetic(four), four, lambda X: X.sum(axis=1)),
        pandas(f.CountValue(four), GAPPY[:4], lambda X: X.isna().sum(axis=1)),
        pandas(f.Cross(["x0", "x1"]), LEVELS, lambda X: X.x0 + " & " + X.x1),
        pandas(f.Expression("x0 * 2 + abs(x1)"), four, lambda X: X.eval("x0 * 2 + abs(x1)")),
        pandas(f.DatePart("x0", "month"), ["ordered"], lambda X: X.x0.dt.month),
        pandas(f.ClockTime("x0"), ["clock"], minutes),
        pandas(f.Extract("x0", r"(\w+)\."), ["customer"], lambda X: X.x0.str.extract(r"(\w+)\.")),
        pandas(
            f.ExtractNumber("x0"), ["parcel"], lambda X: X.x0.str.extract(r"(\d+)").astype(float)
        ),
        pandas(f.ExtractQuantity("x0", {"g": 1, "kg": 1000}), ["parcel"], grams),
        pandas(f.ExtractPrefix("x0"), ["shelf"], prefix),
        pandas(f.ExtractToken("x0"), ["customer"], lambda X: X.x0.str.split().str[0]),
        pandas(
            f.HasWord("x0", "boxed"),
            ["parcel"],
            lambda X: X.x0.str.contains(r"\bboxed\b", case=False),
        ),
        pandas(f.TextLength("x0"), ["customer"], lambda X: X.x0.str.len()),
        pandas(f.TextShape("x0"), ["shelf"], shape),
        pandas(f.FixedWidthBins("x0", 10), ["age"], decades),
        pandas(f.QuantileBins("x0"), four, lambda X: pd.qcut(X.x0, 4)),
        pandas(
            f.MergeLevels("x0", {"warm": ["red"], "cool": ["green", "light blue"]}),
            ["colour"],
            lambda X: X.x0.replace(warm),
        ),
        pandas(
            f.MergeRareLevels(),
            ["shelf"],
            lambda X: X.x0.where(X.groupby("x0").x0.transform("size") >= 10, "rare"),
        ),
        step(
            recipe,
            ["parcel"],
            "pandas",
            lambda X: X.assign(n=X.x0.str.extract(r"(\d+)").astype(float), first=prefix(X)),
        ),
    ]


def table_steps():
    scaler = preprocessing.StandardScaler()
    one_hot = preprocessing.OneHotEncoder(sparse_output=False)
    by_model = impute.IterativeImputer(
        ensemble.RandomForestRegressor(20, n_jobs=-1), max_iter=1, skip_complete=True
    )

    def chooser(kept, remainder="drop", transformer="passthrough"):
        made = compose.make_column_transformer((transformer, kept), remainder=remainder)
        return "ColumnTransformer", made.set_output(transform="pandas")

    def mean_in_other_folds(X):
        fold = np.random.default_rng(0).permutation(len(X)) % 12
        key = X.x0.factorize()[0]
        whole, own = X.x1.groupby(key), X.x1.groupby(key * 12 + fold)
        total, count = (whole.transform(how) - own.transform(how) for how in ("sum", "count"))
        return X.assign(mean=total / count)

    def nearby(X, y):
        return model_selection.cross_val_predict(KNeighborsRegressor(), X, y)

    return [
        step(f.SelectColumns(["x1"]), NUMBERS, *chooser(["x1"])),
        step(f.DropColumns("x1"), NUMBERS, *chooser(["x1"], "passthrough", "drop")),
        step(f.ApplyToColumns(scaler, "x1"), NUMBERS, *chooser(["x1"], "passthrough", scaler)),
        step(f.OneHot(), LEVELS[:2], "OneHotEncoder", one_hot),
        step(f.OrdinalCodes(), LEVELS, "OrdinalEncoder", preprocessing.OrdinalEncoder()),
        step(f.BinaryCodes(), LEVELS),
        step(f.Impute(), GAPPY, "SimpleImputer", impute.SimpleImputer(strategy="median")),
        step(f.ImputeByNeighbours("x0"), GAPPY, "KNNImputer", impute.KNNImputer(), large=10_000),
        step(
            f.ImputeByModel("x0", wl.ForestRegressor(20)),
            GAPPY,
            "IterativeImputer",
            by_model,
            large=10_000,
        ),
        step(
            f.Pairwise(operations=["*"]),
            NUMBERS,
            "PolynomialFeatures",
            preprocessing.PolynomialFeatures(interaction_only=True, include_bias=False),
        ),
        step(
            f.GroupSize("x0"),
            ["shop"],
            "pandas",
            lambda X: X.assign(n=X.groupby("x0").x0.transform("size")),
        ),
        step(
            f.GroupStatistic("x0", "x1"),
            ["shop", "price"],
            "pandas, cross-fitted too",
            mean_in_other_folds,
        ),
        step(f.GroupOutcome("x0"), ["shop"], "TargetEncoder", preprocessing.TargetEncoder()),
        Case(
            "NearbyOutcome",
            ["x0"],
            f.NearbyOutcome("x0").fit_transform,
            "KNeighborsRegressor",
            nearby,
            50_000,
            "amount",
        ),
        step(f.WordOutcome("x0"), ["parcel"], large=50_000),
    ]
