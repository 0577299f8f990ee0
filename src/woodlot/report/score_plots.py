"""Plots of how well a model predicts."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from woodlot.data.tabulation import sample_rows
from woodlot.display import format_value
from woodlot.errors import WoodlotError
from woodlot.evaluation.metrics import METRICS
from woodlot.report.canvas import FONT_SIZE, Canvas, show_percent
from woodlot.report.column_plots import MAX_POINTS
from woodlot.report.heatmap import shade_cells, write_cell
from woodlot.report.palette import BLUE, FAINT, INK, MUTED, ORANGE, tint

if TYPE_CHECKING:
    from woodlot.evaluation.comparison import Comparison
    from woodlot.evaluation.confusion import ConfusionMatrix
    from woodlot.evaluation.curves import LearningCurve, RocCurve

SQUARE = (3.9, 3.6)


def plot_confusion(confusion: "ConfusionMatrix") -> Figure:
    """Draw the counts of actual against predicted classes, shaded by their share of the row."""
    counts, size = np.asarray(confusion.counts), len(confusion.classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    cell = max(0.15, min(0.55, 9 / size))
    canvas = Canvas(2.8 + cell * size, 2.2 + cell * size)
    colors = LinearSegmentedColormap.from_list("", [tint(BLUE, 0.04), BLUE])
    shade_cells(canvas, shares, list(confusion.classes), colors, least=0)
    if cell >= 0.4:
        for (row, place), count in np.ndenumerate(counts):
            color = "white" if shares[row, place] > 0.65 else INK if count else FAINT
            write_cell(canvas, row, place, f"{count:,.0f}", color, FONT_SIZE)
    return canvas.finish("predicted", "actual", f"Accuracy {confusion.accuracy:.3f}")


def plot_roc(roc: "RocCurve") -> Figure:
    """Draw the ROC curve. With several splits, each is a thin line behind their mean."""
    canvas = _unit_square()
    if len(roc.curves) > 1:
        for false_rate, true_rate in roc.curves:
            canvas.axes.plot(false_rate, true_rate, color=tint(BLUE, 0.35), lw=0.8)
    curve = roc.mean_curve if len(roc.curves) > 1 else roc.curves[0]
    canvas.axes.plot(*curve, color=BLUE, lw=2)
    area = f"mean AUC {roc.auc:.3f}" if len(roc.curves) > 1 else f"AUC {roc.auc:.3f}"
    canvas.axes.text(0.98, 0.06, area, ha="right", size=FONT_SIZE + 1, color=INK)
    return canvas.finish("false positive rate", "true positive rate")


def plot_calibration(happened: ArrayLike, probability: ArrayLike, bins: int = 10) -> Figure:
    """Compare stated probabilities with how often the event happened, in bins of equal size.

    The bars are 95% Wilson intervals.
    """
    events, stated = _paired(happened, probability)
    cuts = np.unique(np.quantile(stated, np.linspace(0, 1, bins + 1)[1:-1]))
    groups = np.unique(np.searchsorted(cuts, stated), return_inverse=True)[1]
    sizes = np.bincount(groups)
    expected, observed = (np.bincount(groups, values) / sizes for values in (stated, events))
    pull = 1.96**2 / sizes
    centre = (observed + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4) / (1 + pull)
    canvas = _unit_square()
    canvas.axes.vlines(expected, centre - reach, centre + reach, color=tint(BLUE, 0.45), lw=1.5)
    canvas.axes.plot(expected, observed, "o-", color=BLUE, ms=4.5, lw=1.5)
    return canvas.finish("predicted probability", "observed frequency")


def plot_predicted(actual: ArrayLike, predicted: ArrayLike) -> Figure:
    """Draw predicted against actual values, for a sample of the rows if they are many."""
    truth, guess = _paired(actual, predicted)
    canvas = _scatter(truth, guess)
    ends = [min(truth.min(), guess.min()), max(truth.max(), guess.max())]
    canvas.axes.plot(ends, ends, "--", color=MUTED, lw=1)
    return canvas.finish("actual", "predicted")


def plot_residuals(actual: ArrayLike, predicted: ArrayLike) -> Figure:
    """Draw each error against its prediction, with the mean error of each tenth of the rows."""
    truth, guess = _paired(actual, predicted)
    errors = truth - guess
    canvas = _scatter(guess, errors)
    canvas.axes.axhline(0, ls="--", color=MUTED, lw=1)
    tenths = np.array_split(np.argsort(guess), min(10, len(guess)))
    means = np.array([(guess[rows].mean(), errors[rows].mean()) for rows in tenths])
    canvas.axes.plot(*means.T, "s-", color=ORANGE, ms=3, lw=1.5)
    return canvas.finish("predicted", "actual − predicted")


def plot_learning_curve(curve: "LearningCurve") -> Figure:
    """Draw the score on training and held-out rows by training size, each with a band of 1 sd."""
    canvas = Canvas(6, 3.8)
    lines = []
    for scores, color, style in ((curve.train, ORANGE, "s--"), (curve.test, BLUE, "o-")):
        mean, sd = np.nanmean(scores, axis=1), np.nanstd(scores, axis=1)
        canvas.axes.fill_between(curve.sizes, mean - sd, mean + sd, color=color, alpha=0.15, lw=0)
        lines += canvas.axes.plot(curve.sizes, mean, style, color=color, ms=3.5)
    canvas.legend(lines, ["training rows", "held-out rows"])
    return canvas.finish("rows trained on", metric_label(curve.metric))


def plot_trials(comparison: "Comparison") -> Figure:
    """Draw every trial of a comparison as a dot, with each model's median; a panel per metric."""
    names, metrics = comparison.names, comparison.metrics
    canvas = Canvas(2.4 + 3.2 * len(metrics), 1.0 + 0.62 * len(names), len(metrics))
    jitter = np.random.default_rng(0)
    for axes, metric in zip(canvas.panels, metrics, strict=True):
        for row, scores in enumerate(comparison.values[metric]):
            heights = row + jitter.uniform(-0.16, 0.16, len(scores))
            axes.plot(scores, heights, "o", color=BLUE, ms=3.5, mew=0, alpha=0.45)
            median = float(np.nanmedian(scores))
            axes.vlines(median, row - 0.24, row + 0.24, color=ORANGE, lw=2.5, zorder=3)
            axes.text(median, row - 0.28, format_value(median), ha="center", size=8, color=INK)
        axes.set_xlabel(f"{metric_label(metric)} per trial, and median", size=FONT_SIZE, color=INK)
    canvas.list_rows(names)
    return canvas.finish()


def metric_label(name: str) -> str:
    """Return a metric's name as it is usually printed."""
    return METRICS[name].label if name in METRICS else name


def _paired(first: ArrayLike, second: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    one, other = np.asarray(first, dtype=np.float64), np.asarray(second, dtype=np.float64)
    if one.ndim != 1 or one.shape != other.shape or not len(one):
        raise WoodlotError(
            f"Give one outcome and one prediction per row; got the shapes {one.shape} and "
            f"{other.shape}."
        )
    return one, other


def _unit_square() -> Canvas:
    canvas = Canvas(*SQUARE)
    canvas.axes.plot([0, 1], [0, 1], "--", color=FAINT, lw=1)
    canvas.axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (canvas.axes.xaxis, canvas.axes.yaxis):
        axis.set_ticks([0, 0.25, 0.5, 0.75, 1])
        show_percent(axis)
    return canvas


def _scatter(x: NDArray[np.float64], y: NDArray[np.float64]) -> Canvas:
    canvas = Canvas(*SQUARE)
    rows = sample_rows(len(x), MAX_POINTS)
    canvas.dots(x[rows], y[rows], 0.3 if len(rows) > 300 else 0.7)
    return canvas
