"""A plot of one series: its actuals, its backtests, and its forecast with an interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.report.canvas import Canvas
from woodlot.report.palette import BLUE, MUTED, ORANGE, tint


@dataclass(frozen=True)
class Curve:
    """Values over time, and maybe the ends of their intervals."""

    times: NDArray[Any]
    values: Floats
    ends: tuple[Floats, Floats] | None = None


def plot_series(
    actual: Curve, backtests: Sequence[Curve], forecast: Curve | None, target: str, width: float
) -> Figure:
    """Draw the curves over one axis of time."""
    canvas = Canvas(width, 2.8)
    axes = canvas.axes

    def line(curve: Curve, color: str, lw: float) -> Any:
        marker = "." if len(curve.times) == 1 else ""
        return axes.plot(curve.times, curve.values, color=color, lw=lw, marker=marker)[0]

    handles = {"actual": line(actual, MUTED, 1.0)}
    for curve in backtests:
        handles["backtests"] = line(curve, ORANGE, 1.0)
    if forecast is not None:
        handles["forecast"] = line(forecast, BLUE, 1.4)
        if forecast.ends is not None:
            band = axes.fill_between(forecast.times, *forecast.ends, color=tint(BLUE, 0.2), lw=0)
            handles["90% interval"] = band
    if np.issubdtype(actual.times.dtype, np.datetime64):
        locator = AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    canvas.legend(list(handles.values()), list(handles))
    return canvas.finish(y_label=canvas.name(target))
