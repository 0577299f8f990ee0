"""Plots of what a model uses, and how."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from woodlot.auto.effects import Effect, model_effects
from woodlot.display import format_label, format_value
from woodlot.errors import WoodlotError
from woodlot.report.canvas import FONT_SIZE, Canvas, show_percent
from woodlot.report.column_plots import ROW_HEIGHT, label_dates
from woodlot.report.palette import BLUE, DASHES, FAINT, INK, MARKERS, MUTED, ORANGE, series_color
from woodlot.report.score_plots import metric_label
from woodlot.tables import find_column

if TYPE_CHECKING:
    from woodlot.auto.base import AutoModel
    from woodlot.models.autoencoder import ReconstructionErrors
    from woodlot.runtime.explanation import Explanation
    from woodlot.selection.importance import Importances
    from woodlot.selection.stepwise import StepwisePath


def plot_importances(importances: "Importances", top: int = 25) -> Figure:
    """Draw the `top` importances as sorted bars, relative to the largest, with the threshold."""
    names, relative = importances.names[:top], importances.relative[:top]
    threshold = importances.threshold
    canvas = Canvas(7, 1.1 + ROW_HEIGHT * len(names))
    colors = [BLUE if threshold is None or value > threshold else FAINT for value in relative]
    canvas.axes.barh(range(len(names)), relative, 0.7, color=colors)
    if importances.sd is not None and importances.values[0] > 0:
        reach = 100 * importances.sd[:top] / importances.values[0]
        canvas.axes.hlines(range(len(names)), relative - reach, relative + reach, color=INK, lw=1)
    if threshold is not None:
        line = canvas.axes.axvline(threshold, ls="--", color=ORANGE)
        kept = f"{len(importances.kept):,} of {len(importances.names):,} kept"
        canvas.legend([line], [f"threshold {threshold:g}: {kept}"], room=60)
    canvas.list_rows(names, room=40)
    part = f", top {top} of {len(importances.names):,}" if top < len(importances.names) else ""
    whiskers = "" if importances.sd is None else "; lines: ±1 sd"
    return canvas.finish(f"{importances.kind} importance (largest = 100{whiskers}){part}")


def plot_stepwise(path: "StepwisePath") -> Figure:
    """Draw the score after each step of a stepwise selection, and mark the step that was chosen."""
    sign = "+" if path.direction == "forward" else "−"
    steps = ["all columns" if name is None else f"{sign} {name}" for name in path.columns]
    canvas = Canvas(6.5, 1.3 + ROW_HEIGHT * len(steps))
    canvas.axes.plot(path.scores, range(len(steps)), "o-", color=BLUE, ms=4.5)
    best = float(path.scores[path.best])
    chosen = canvas.axes.plot(best, path.best, "D", color=ORANGE, ms=8)
    canvas.list_rows(steps)
    label = f"chosen: {format_value(best)} with {len(path.selected)} of the columns"
    canvas.legend(chosen, [label], room=60)
    return canvas.finish(f"{metric_label(path.metric)} after each step, from the top down")


def plot_reconstruction(reconstruction: "ReconstructionErrors") -> Figure:
    """Draw each row's reconstruction error from the smallest to the largest, with their mean."""
    errors = np.sort(reconstruction.errors)
    canvas = Canvas(6, 3.6)
    ranks = np.arange(1, len(errors) + 1)
    canvas.axes.plot(ranks, errors, color=BLUE, lw=0.8)
    rows = canvas.dots(ranks, errors, opacity=1)
    mean = canvas.axes.axhline(reconstruction.mean, ls="--", color=ORANGE)
    baseline = format_value(float(reconstruction.baseline))
    labels = ["row", f"mean {format_value(reconstruction.mean)} (column means give {baseline})"]
    canvas.legend([rows, mean], labels, room=60)
    return canvas.finish("rows, by their error", "mean squared reconstruction error")


def plot_effect(model: "AutoModel", table: Any, feature: str) -> Figure:
    """Draw how an Auto model's mean prediction for the rows of `table` moves with one feature.

    `feature` is one of `model.features_`, raw or mined. It is set to each of its usual values.
    """
    features = model.miner_.transform(table, related=model.program_.tables)
    if features.is_empty():
        raise WoodlotError("The table has no rows, so there is nothing to plot.")
    classes = [str(label) for label in getattr(model, "classes_", [])]
    [effect] = model_effects(model, features, [find_column(features.columns, feature)], classes)
    return draw_effect(effect, titled=True)


def draw_effect(effect: Effect, *, titled: bool) -> Figure:
    """Draw an effect. The page sets the title itself."""
    n_lines = len(effect.outputs)
    canvas = Canvas(6, 3.8) if titled else Canvas(3.7, 2.6 if n_lines == 1 else 3.0)
    draw = _draw_levels if effect.has_levels else _draw_curves
    handles = draw(canvas, effect)
    axis = canvas.axes.xaxis if effect.has_levels else canvas.axes.yaxis
    if effect.is_probability:
        show_percent(axis)
    if n_lines > 1:
        canvas.legend(handles, effect.outputs, room=20)
    if not titled:
        return canvas.finish()
    output = canvas.name(effect.outputs[0], 24) if n_lines == 1 else "class"
    label = f"probability of {output}" if effect.is_probability else f"predicted {output}"
    labels = (label, "") if effect.has_levels else ("", label)
    return canvas.finish(*labels, canvas.name(effect.feature, 48))


def plot_explanation(explanation: "Explanation", row: int = 0, top: int = 12) -> Figure:
    """Draw the steps from the starting point to one row's prediction. `row` counts from 0."""
    steps = explanation.reasons(row, top)
    sizes = np.array([step.contribution for step in steps])
    base, prediction = float(explanation.base[row]), float(explanation.prediction[row])
    canvas = Canvas(7.5, 1.4 + ROW_HEIGHT * len(steps))
    starts = base + sizes.cumsum() - sizes
    bars = canvas.axes.barh(
        range(len(steps)), sizes, 0.7, left=starts, color=np.where(sizes < 0, ORANGE, BLUE)
    )
    for bar in bars:
        bar.sticky_edges.x.clear()
    labels = [explanation.format(size, signed=True) for size in sizes]
    backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
    canvas.axes.bar_label(bars, labels, padding=3, size=FONT_SIZE - 1, color=INK, bbox=backing)
    canvas.axes.margins(x=0.18)
    lines = [
        canvas.axes.axvline(base, ls=":", color=MUTED, lw=1, zorder=0.9),
        canvas.axes.axvline(prediction, ls="--", color=MUTED, lw=1, zorder=0.9),
    ]
    canvas.list_rows([step.label for step in steps], room=44)
    ends = [
        f"starting point {explanation.format(base)}",
        f"this row {explanation.format(prediction)}",
    ]
    canvas.legend(lines, ends, room=40)
    return canvas.finish(canvas.name(explanation.outputs[row], 56))


def _draw_curves(canvas: Canvas, effect: Effect) -> list[Any]:
    lines = []
    for place, means in enumerate(effect.means):
        style: dict[str, Any] = {"color": series_color(place), "ls": DASHES[place % len(DASHES)]}
        lines += canvas.axes.plot(effect.values, means, marker="o", ms=3, lw=1.8, **style)
    if all(isinstance(value, int) for value in effect.values):
        canvas.axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    label_dates(canvas, isinstance(effect.values[0], datetime))
    canvas.axes.set_ylim(*effect.limits)
    return lines


def _draw_levels(canvas: Canvas, effect: Effect) -> list[Any]:
    rows = range(len(effect.values))
    if len(effect.means) == 1:
        canvas.axes.hlines(rows, effect.average, effect.means[0], color=BLUE, lw=1.8)
        canvas.axes.axvline(effect.average, ls=":", color=MUTED, lw=1)
    dots = []
    for place, means in enumerate(effect.means):
        dots += canvas.axes.plot(means, rows, MARKERS[place], color=series_color(place), ms=6)
    canvas.list_rows([format_label(value) for value in effect.values], room=20)
    canvas.axes.set_xlim(*effect.limits)
    canvas.axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))
    return dots
