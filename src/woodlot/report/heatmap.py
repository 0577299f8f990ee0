"""A square matrix as shaded cells, for correlations and confusions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import QuadMesh
from matplotlib.colors import Colormap
from numpy.typing import NDArray

from woodlot.report.canvas import Canvas
from woodlot.report.palette import INK

# Beyond this, an image is smaller and quicker than a shape for each cell.
_MAX_SHAPES = 500


def shade_cells(
    canvas: Canvas, matrix: NDArray[Any], names: Sequence[Any], colors: Colormap, least: float
) -> QuadMesh:
    """Shade values from `least` to 1, and name the rows and columns."""
    axes, edges = canvas.axes, np.arange(len(names) + 1) - 0.5
    borders: dict[str, Any] = {"edgecolors": "white", "linewidth": 0.5, "antialiased": True}
    style = borders if matrix.size <= _MAX_SHAPES else {"rasterized": True}
    cells = axes.pcolormesh(edges, edges, matrix, cmap=colors, vmin=least, vmax=1, **style)
    axes.set_ylim(edges[-1], edges[0])
    axes.set_aspect("equal")
    axes.spines["bottom"].set_visible(False)
    # Set before the ticks are made, since each new tick copies the first.
    axes.tick_params(pad=6, labelcolor=INK)
    axes.grid(False)
    labels = [canvas.name(name, 22) for name in names]
    slant: dict[str, Any] = {}
    if max(map(len, labels)) > 6 or len(labels) > 8:
        slant = {"rotation": 45 if len(labels) <= 25 else 90, "ha": "right", "va": "center"}
    axes.set_xticks(range(len(labels)), labels, rotation_mode="anchor", **slant)
    axes.set_yticks(range(len(labels)), labels)
    return cells


def write_cell(canvas: Canvas, row: int, place: int, text: str, color: str, size: float) -> None:
    """Write a figure in the middle of a cell."""
    canvas.axes.text(
        place, row, text, ha="center", va="center", size=size, color=color, in_layout=False
    )
