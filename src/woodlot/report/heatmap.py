"""A square matrix as shaded cells, for correlations and confusions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import Colormap
from matplotlib.image import BboxImage
from matplotlib.transforms import (
    Bbox,
    ScaledTranslation,
    TransformedBbox,
    blended_transform_factory,
)
from numpy.typing import NDArray

from woodlot.report.canvas import FONT_SIZE, Canvas
from woodlot.report.palette import INK, MUTED

# Beyond this, an image is smaller and quicker than a shape for each cell.
_MAX_SHAPES = 500


def shade_cells(
    canvas: Canvas, matrix: NDArray[Any], names: Sequence[Any], colors: Colormap, least: float
) -> None:
    """Shade values from `least` to 1, and name the rows and columns."""
    axes, edges = canvas.axes, np.arange(len(names) + 1) - 0.5
    borders: dict[str, Any] = {"edgecolors": "white", "linewidth": 0.5, "antialiased": True}
    style = borders if matrix.size <= _MAX_SHAPES else {"rasterized": True}
    axes.pcolormesh(edges, edges, matrix, cmap=colors, vmin=least, vmax=1, **style)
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


def write_cell(canvas: Canvas, row: int, place: int, text: str, color: str, size: float) -> None:
    """Write a figure in the middle of a cell."""
    canvas.axes.text(
        place, row, text, ha="center", va="center", size=size, color=color, in_layout=False
    )


def add_scale(canvas: Canvas, colors: Colormap) -> None:
    """Show the colours from −1 to 1 beside the cells. `colorbar` would build a second panel."""
    axes = canvas.axes
    right_edge = ScaledTranslation(1, 0, axes.transAxes)  # type: ignore[arg-type]
    inches_beside = canvas.figure.dpi_scale_trans + right_edge
    beside = blended_transform_factory(inches_beside, axes.transAxes)
    strip = BboxImage(
        TransformedBbox(Bbox.from_extents(0.25, 0.2, 0.4, 0.8), beside),
        cmap=colors,
        origin="lower",
        clip_on=False,
    )
    strip.set_data(np.linspace(0, 1, colors.N)[:, None])
    axes.add_artist(strip)
    for height, label in zip(
        np.linspace(0.2, 0.8, 5), ("−1", "−0.5", "0", "0.5", "1"), strict=True
    ):
        axes.text(0.46, height, label, transform=beside, va="center", size=FONT_SIZE, color=MUTED)
