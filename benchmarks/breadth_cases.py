"""The rows of breadth.py: each public name at work, beside the usual tool where there is one.

A case gets the columns that it asks for, renamed x0, x1, ..., so that an array can stand in for
a frame. Each side is a function of that table and a target.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.stats import chi2_contingency
from sklearn import (
    calibration,
    compose,
    ensemble,
    feature_selection,
    impute,
    inspection,
    metrics,
    model_selection,
    neural_network,
    preprocessing,
    tree,
)
from sklearn.base import is_classifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.neighbors import KNeighborsRegressor

import woodlot as wl
from woodlot import evaluation as ev
from woodlot import features as f
from woodlot import models, report, selection

NUMBERS = [f"x{i}" for i in range(8)]
GAPPY = ["price", *NUMBERS[:4]]
LEVELS = ["channel", "colour", "shop"]
MIXED = [*NUMBERS[:4], "price", "shop", "parcel", "shelf"]
DEPTHS = {"max_depth": [3, 6, 12]}
EPOCHS = 10
FOLDER = TemporaryDirectory()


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
    """A transformer's `fit_transform`, beside another's or a pandas function as a step."""
    if theirs is not None:
        usual = theirs
        theirs = getattr(
            usual, "fit_transform", preprocessing.FunctionTransformer(usual).fit_transform
        )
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


def reading():
    def written(X, y):
        path = Path(FOLDER.name, "rows.csv")
        wl.tables.to_frame(X).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
        return path

    return Case(
        "read_table",
        [*MIXED, "ordered"],
        lambda path, y: wl.read_table(path),
        "pandas.read_csv",
        lambda path, y: pd.read_csv(path),
        prepare=written,
    )


def estimators():
    layers = {"hidden_layer_sizes": (64, 16, 64), "activation": "tanh", "max_iter": EPOCHS}
    coder = models.Autoencoder(max_epochs=EPOCHS, random_state=0)
    plain = {"autoencoder": coder, "pretrain": False, "max_epochs": EPOCHS, "random_state": 0}

    def batched(kind, X):
        """The MLP with our layers and batch size, so that both take as many steps."""
        return kind(**layers, early_stopping=True, batch_size=min(int(0.9 * len(X)) // 8 + 1, 256))

    def network(made, kind):
        return replace(
            learner(made, None, 20_000),
            tool=f"{kind.__name__}, same layers and batches",
            theirs=lambda X, y: batched(kind, X).fit(X, y).predict(X),
        )

    return [
        learner(forest(), usual_forest(), 20_000),
        learner(wl.ForestRegressor(20), ensemble.RandomForestRegressor(20, n_jobs=-1), 10_000),
        learner(wl.TreeClassifier(), tree.DecisionTreeClassifier(), 50_000),
        learner(wl.TreeRegressor(), tree.DecisionTreeRegressor(), 50_000),
        learner(wl.AutoClassifier(), None, 10_000, MIXED),
        learner(wl.AutoRegressor(), None, 10_000, MIXED),
        network(models.PretrainedClassifier(**plain), neural_network.MLPClassifier),
        network(models.PretrainedRegressor(**plain), neural_network.MLPRegressor),
        Case(
            "Autoencoder",
            NUMBERS,
            lambda X, y: coder.fit(X),
            "MLPRegressor, same layers and batches",
            lambda X, y: batched(neural_network.MLPRegressor, X).fit(X, X),
            20_000,
        ),
        step(wl.FeatureMiner(), MIXED, large=20_000),
        step(models.MatrixEncoder(), LEVELS, "OrdinalEncoder", preprocessing.OrdinalEncoder()),
    ]


def row_steps():
    def pandas(made, columns, make):
        return step(made, columns, "pandas", lambda X: X.assign(new=make(X)))

    def minutes(X):
        parts = X.x0.str.extract(r"(\d+):(\d+)").astype(float)
        return 60 * parts[0] + parts[1]

    def shape(X):
        return X.x0.str.replace("[A-Za-z]+", "A", regex=True).str.replace(r"\d+", "9", regex=True)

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
        pandas(f.ExtractPrefix("x0"), ["shelf"], lambda X: X.x0.str[:1]),
        pandas(f.ExtractToken("x0"), ["customer"], lambda X: X.x0.str.split().str[0]),
        pandas(
            f.HasWord("x0", "boxed"),
            ["parcel"],
            lambda X: X.x0.str.contains(r"\bboxed\b", case=False),
        ),
        pandas(f.TextLength("x0"), ["customer"], lambda X: X.x0.str.len()),
        pandas(f.TextShape("x0"), ["shelf"], shape),
        pandas(f.FixedWidthBins("x0", 10), ["age"], lambda X: pd.cut(X.x0, range(10, 100, 10))),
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
            lambda X: X.assign(n=X.x0.str.extract(r"(\d+)").astype(float), first=X.x0.str[:1]),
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
            lambda X, y: ev.make_folds(y, stratify=True),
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
            lambda X, y: (
                X.x0.value_counts(dropna=False).to_frame("n").assign(share=lambda t: t.n / len(X))
            ),
        ),
        Case(
            "summarize",
            MIXED,
            lambda X, y: ev.summarize(X),
            "pandas",
            lambda X, y: (X.isna().sum(), X.eq("").sum(), X.nunique(), len(X.dropna())),
        ),
    ]


def first_column(X):
    return X.iloc[:, 0] if isinstance(X, pd.DataFrame) else X[:, 0]


def on_column(ours, theirs):
    """Sides for a function of the target and one column."""
    return (
        lambda X, y: ours(y, first_column(X)),
        "scikit-learn",
        lambda X, y: theirs(y, first_column(X)),
    )


def plot(ours, columns, tool="", theirs=None, **options):
    """Draw, and save as SVG. The usual tool draws on a figure with the same automatic layout."""

    def saved(figure):
        figure.savefig(io.BytesIO(), format="svg")

    def on_axes(X, y):
        figure = Figure(layout="constrained")
        FigureCanvasAgg(figure)
        theirs(X, y, figure.subplots())
        saved(figure)

    function, arguments = ours
    return Case(
        function.__name__,
        columns,
        lambda X, y: saved(function(*arguments(X, y))),
        tool,
        theirs and on_axes,
        **{"large": 20_000} | options,
    )


def result_plot(function, make, columns=NUMBERS[:3]):
    """A plot of a result, whose size does not depend on the rows."""
    return plot((function, lambda made, y: [made]), columns, large=0, prepare=make)


def plots():
    def column(X, y):
        return y, first_column(X)

    def errors(kind):
        return lambda X, y, ax: metrics.PredictionErrorDisplay.from_predictions(
            y, X.x0, kind=kind, ax=ax
        )

    def display(kind, **options):
        return "scikit-learn", lambda X, y, ax: kind.from_predictions(y, X.x0, ax=ax, **options)

    def trees(X, y):
        return [
            made(max_depth=3).fit(X, y) for made in (wl.TreeClassifier, tree.DecisionTreeClassifier)
        ]

    def auto(X, y):
        return wl.AutoClassifier("forest", mine=False).fit(X, y), usual_forest().fit(X, y), X

    small = wl.TreeClassifier(max_depth=2)
    return [
        plot(
            (report.plot_histogram, lambda X, y: (X, "x0")),
            ["x0"],
            "seaborn",
            lambda X, y, ax: sns.histplot(X, x="x0", bins=30, ax=ax),
        ),
        plot(
            (report.plot_against_target, lambda X, y: (X, "x0", "x1")),
            ["colour", "price"],
            "seaborn",
            lambda X, y, ax: sns.boxplot(X, y="x0", x="x1", ax=ax),
        ),
        plot(
            (report.plot_correlations, lambda X, y: [ev.correlations(X)]),
            NUMBERS,
            "seaborn",
            lambda X, y, ax: sns.heatmap(X.corr(), annot=True, ax=ax),
        ),
        plot(
            (report.plot_calibration, lambda X, y: (np.asarray(y) == 1, first_column(X))),
            ["chance"],
            *display(calibration.CalibrationDisplay, n_bins=10),
        ),
        plot(
            (report.plot_confusion, lambda X, y: [ev.confusion_matrix(*column(X, y))]),
            ["guess"],
            *display(metrics.ConfusionMatrixDisplay),
        ),
        plot(
            (report.plot_roc, lambda X, y: [ev.roc_curve(*column(X, y))]),
            ["chance"],
            *display(metrics.RocCurveDisplay),
        ),
        plot(
            (report.plot_predicted, column),
            ["x0"],
            "scikit-learn",
            errors("actual_vs_predicted"),
            target="amount",
        ),
        plot(
            (report.plot_residuals, column),
            ["x0"],
            "scikit-learn",
            errors("residual_vs_predicted"),
            target="amount",
        ),
        plot(
            (report.plot_tree, lambda made, y: made[:1]),
            NUMBERS,
            "scikit-learn",
            lambda made, y, ax: tree.plot_tree(made[1], filled=True, ax=ax),
            large=0,
            prepare=trees,
        ),
        plot(
            (report.plot_effect, lambda made, y: (made[0], made[2], "x0")),
            NUMBERS[:3],
            "scikit-learn",
            lambda made, y, ax: inspection.PartialDependenceDisplay.from_estimator(
                made[1], made[2], [0], grid_resolution=20, ax=ax
            ),
            large=5_000,
            prepare=auto,
        ),
        result_plot(report.plot_explanation, lambda X, y: auto(X, y)[0].explain(X[:1])),
        result_plot(
            report.plot_importances, lambda X, y: selection.importances(small.fit(X, y), X, y)
        ),
        result_plot(report.plot_learning_curve, lambda X, y: ev.learning_curve(small, X, y)),
        result_plot(
            report.plot_stepwise, lambda X, y: selection.SelectStepwise(small).fit(X, y).path_
        ),
        result_plot(report.plot_trials, lambda X, y: ev.compare({"a": small, "b": forest()}, X, y)),
        result_plot(
            report.plot_reconstruction,
            lambda X, y: models.Autoencoder(max_epochs=EPOCHS).fit(X).errors(X),
        ),
    ]


def all_cases():
    steps = [*row_steps(), *table_steps(), *selectors()]
    return [reading(), *estimators(), *steps, *evaluations(), *plots()]
