"""Plots of a table's columns."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from woodlot.data.tabulation import sample_rows
from woodlot.data.target import infer_task
from woodlot.errors import WoodlotError, counted
from woodlot.report.canvas import FONT_SIZE, Canvas, show_percent
from woodlot.report.groups import group_rows, has_levels
from woodlot.report.heatmap import shade_cells, write_cell
from woodlot.report.palette import BLUE, FAINT, INK, MUTED, ORANGE, SERIES, tint
from woodlot.tables import Schema, nameless, require_column, to_frame

if TYPE_CHECKING:
    from woodlot.evaluation.association import Correlations

MAX_POINTS = 2_000
ROW_HEIGHT = 0.28
_DAYS_A_YEAR = 365.2425


def plot_histogram(table: Any, column: str, bins: int = 30) -> Figure:
    """Count the rows by a column's levels, or in `bins` equal ranges of its values."""
    values = _typed_column(table, column)
    if has_levels(values):
        names, groups = group_rows(values)
        canvas = Canvas(6, 1.1 + ROW_HEIGHT * len(names))
        bars = canvas.axes.barh(range(len(names)), np.bincount(groups), 0.7, color=BLUE)
        canvas.axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=FONT_SIZE, color=MUTED)
        canvas.axes.margins(x=0.12)
        canvas.list_rows(names)
        return canvas.finish("rows", title=canvas.name(column, 48))
    canvas = Canvas(6, 3.4)
    known = nameless(values).drop_nulls().to_numpy()
    canvas.axes.hist(known, bins, color=BLUE, ec="white", lw=0.5)
    label_dates(canvas, values.dtype == pl.Datetime)
    missing = f" (missing in {counted(values.null_count(), 'row')})" if values.has_nulls() else ""
    return canvas.finish(canvas.name(column, 48) + missing, "rows")


def plot_against_target(table: Any, column: str, target: str) -> Figure:
    """Show how the target varies with a column.

    Classes are shown as shares within each level or range of the column. A numeric target is
    shown as boxes by level, or as points with a running mean.
    """
    outcome = _typed_column(table, target)
    known = nameless(outcome).is_not_null()
    values, outcome = _typed_column(table, column).filter(known), outcome.filter(known)
    if infer_task(outcome) != "regression":
        return _class_shares(values, outcome)
    return _boxes(values, outcome) if has_levels(values) else _points(values, outcome)


def plot_correlations(correlations: "Correlations") -> Figure:
    """Draw a correlation matrix, with the figures in it where they fit."""
    matrix, size = correlations.matrix, len(correlations.names)
    cell = max(0.15, min(0.55, 7 / size))
    side = max(cell * size, 2.8)
    canvas = Canvas(2.8 + side, 1.8 + side)
    colors = LinearSegmentedColormap.from_list("", ["#b85f00", "white", BLUE])
    cells = shade_cells(canvas, matrix, correlations.names, colors.with_extremes(bad=FAINT), -1)
    scale = canvas.figure.colorbar(cells, shrink=0.6, ticks=[-1, -0.5, 0, 0.5, 1])
    scale.ax.set_frame_on(False)
    scale.ax.tick_params(length=0, labelsize=FONT_SIZE, labelcolor=MUTED)
    if cell >= 0.4:
        for row, place in np.argwhere(np.isfinite(matrix)):
            value = matrix[row, place]
            color = "white" if abs(value) > 0.7 else INK
            write_cell(canvas, row, place, f"{value:z.2f}".replace("-", "−"), color, size=8)
    rows = counted(correlations.n_rows, "row")
    return canvas.finish(title=f"{correlations.method.capitalize()} correlation, {rows}")


def label_dates(canvas: Canvas, has_dates: bool) -> None:
    """Give the horizontal axis short date labels if it holds dates."""
    if not has_dates:
        return
    axis = canvas.axes.xaxis
    first, last = 1970 + np.array(canvas.axes.get_xlim()) / _DAYS_A_YEAR
    if first > 1000 and last < 3000:
        locator = AutoDateLocator(minticks=2, maxticks=int(canvas.figure.get_figwidth() * 1.5))
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))
        axis.get_offset_text().set(fontsize=FONT_SIZE, color=MUTED)
    else:
        # Around 9999-12-31 or 0001-01-01, the axis runs past the years that a datetime can hold.
        ticks = MaxNLocator(5, integer=True).tick_values(first, last)
        years = [year for year in ticks if first <= year <= last]
        axis.set_ticks(
            [(year - 1970) * _DAYS_A_YEAR for year in years], map("{:.0f}".format, years)
        )


def _class_shares(values: pl.Series, outcome: pl.Series) -> Figure:
    names, groups = group_rows(values)
    classes, codes = group_rows(outcome.cast(pl.String), limit=len(SERIES), by_count=False)
    counts = np.zeros((len(names), len(classes)))
    np.add.at(counts, (groups, codes), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    canvas = Canvas(6.5, 1.5 + ROW_HEIGHT * len(names))
    layers = [
        canvas.axes.barh(range(len(names)), share, 0.78, left=end - share, color=color, ec="white")
        for share, end, color in zip(shares.T, shares.cumsum(axis=1).T, SERIES, strict=False)
    ]
    for row, total in enumerate(counts.sum(axis=1)):
        canvas.axes.text(1.01, row, counted(int(total), "row"), va="center", size=8, color=MUTED)
    canvas.list_rows(names)
    canvas.axes.set_xlim(0, 1)
    show_percent(canvas.axes.xaxis)
    canvas.legend([layer[0] for layer in layers], classes)
    x_label = f"share of rows, by {canvas.name(outcome.name)}"
    return canvas.finish(x_label, title=canvas.name(values.name, 48))


def _boxes(values: pl.Series, outcome: pl.Series) -> Figure:
    names, groups = group_rows(values)
    numbers = outcome.to_numpy()
    canvas = Canvas(6.5, 1.35 + ROW_HEIGHT * len(names))
    rows = np.arange(len(names))
    low, first, median, third, high = np.transpose(
        [np.percentile(numbers[groups == row], [5, 25, 50, 75, 95]) for row in rows]
    )
    canvas.axes.hlines(rows, low, high, color=BLUE, lw=1)
    corners = np.transpose([[first, third, third, first], rows + 0.3 * np.c_[[-1, -1, 1, 1]]])
    canvas.axes.add_collection(PolyCollection([*corners], fc=tint(BLUE, 0.3), ec=BLUE, zorder=2))
    canvas.axes.vlines(median, rows - 0.3, rows + 0.3, color=INK, lw=1.6)
    canvas.list_rows(names)
    x_label = f"{canvas.name(outcome.name)}\n(median, quartiles, 5% to 95%)"
    return canvas.finish(x_label, title=canvas.name(values.name, 48))


def _points(values: pl.Series, outcome: pl.Series) -> Figure:
    pairs = pl.DataFrame({"x": values, "y": outcome}).drop_nulls().sort("x")
    shown = pairs[sample_rows(pairs.height, MAX_POINTS)]
    tenth = pl.col("x").rank("min").cast(pl.Int64).sub(1) * 10 // pl.len()
    means = pairs.group_by(tenth.alias("tenth"), maintain_order=True).mean()
    canvas = Canvas(6, 3.8)
    points = canvas.dots(shown["x"].to_numpy(), shown["y"].to_numpy(), 0.35)
    [line] = canvas.axes.plot(
        means["x"].to_numpy(), means["y"].to_numpy(), "s-", ms=4, color=ORANGE
    )
    label_dates(canvas, values.dtype == pl.Datetime)
    canvas.legend([points, line], ["rows", "mean of each tenth"])
    return canvas.finish(canvas.name(values.name, 48), canvas.name(outcome.name))


def _typed_column(table: Any, name: str) -> pl.Series:
    column = Schema.settle(require_column(to_frame(table), name).to_frame())[1].to_series()
    if column.null_count() == len(column):
        raise WoodlotError(f"Column {name!r} is empty, so there is nothing to plot.")
    return column
