"""Plots of what each cut-off would do."""

import numpy as np
from matplotlib.figure import Figure

from woodlot.evaluation.cutoffs import CostCurve, GainsCurve, PrecisionRecallCurve
from woodlot.report.canvas import Canvas, show_percent
from woodlot.report.palette import BLUE, FAINT, ORANGE
from woodlot.report.score_plots import SQUARE

_GRID = np.linspace(0, 1, 201)


def plot_precision_recall(curve: PrecisionRecallCurve) -> Figure:
    """Draw precision against recall, above the precision of flagging rows at random."""
    points, canvas = curve.points, Canvas(*SQUARE)
    at = np.unique(points.recall.searchsorted(_GRID[1:]))
    canvas.axes.plot(points.recall[at], points.precision[at], color=BLUE, lw=2)
    canvas.axes.axhline(points.precision[-1], ls="--", color=FAINT, lw=1)
    canvas.axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    show_percent(canvas.axes.xaxis)
    show_percent(canvas.axes.yaxis)
    return canvas.finish("recall", "precision")


def plot_lift(curve: GainsCurve) -> Figure:
    """Draw the lift against the share of the rows that are taken from the top."""
    top, canvas = curve.top(_GRID[2:]), Canvas(*SQUARE)
    canvas.axes.plot(top["top"], top["lift"], color=BLUE, lw=2)
    canvas.axes.axhline(1, ls="--", color=FAINT, lw=1)
    canvas.axes.set_ylim(bottom=0)
    show_percent(canvas.axes.xaxis)
    return canvas.finish("top rows", "lift")


def plot_cost(curve: CostCurve, threshold: float | None = None) -> Figure:
    """Draw the cost per row against the cut-off, with a line at `threshold` or at break-even."""
    canvas = Canvas(*SQUARE)
    canvas.axes.plot(_GRID, curve.at(_GRID)["cost"], color=BLUE, lw=2)
    canvas.axes.axvline(
        curve.break_even if threshold is None else threshold, ls="--", color=ORANGE, lw=1
    )
    canvas.axes.set_ylim(bottom=0)
    return canvas.finish("cut-off", "cost per row")
