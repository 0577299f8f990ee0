"""The plots."""

import io

import numpy as np
import seaborn as sns
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn import (
    calibration,
    inspection,
    metrics,
    tree,
)

import woodlot as wl
from woodlot import evaluation as ev
from woodlot import models, report, selection

from .case import (
    EPOCHS,
    NUMBERS,
    Case,
    first_column,
    forest,
    usual_forest,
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

    def errors(function, kind):
        def theirs(X, y, ax):
            metrics.PredictionErrorDisplay.from_predictions(y, X.x0, kind=kind, ax=ax)

        return plot((function, column), ["x0"], "scikit-learn", theirs, target="amount")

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
        errors(report.plot_predicted, "actual_vs_predicted"),
        errors(report.plot_residuals, "residual_vs_predicted"),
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
