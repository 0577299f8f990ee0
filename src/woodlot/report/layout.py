"""A figure that fits its margins to its labels while it is drawn.

Matplotlib's constrained layout measures everything twice, and has `savefig` draw everything twice.
One row of panels needs neither.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

# In inches.
_EDGE = 0.05
_GAP = 0.35

# Left, bottom, right and top, in pixels.
Margins = NDArray[np.float64]


class FittedFigure(Figure):
    """A row of panels that fills the room left by its labels, legend and notes.

    It gives way to any layout engine that its user sets.
    """

    def draw(self, renderer: RendererBase) -> None:
        # To crop a figure, `savefig` pins the panels with locators and draws it again.
        panels = [axes for axes in self.axes if axes.get_axes_locator() is None]
        if panels and self.get_layout_engine() is None:
            self._fit(panels, renderer)
        super().draw(renderer)

    def _fit(self, panels: Sequence[Axes], renderer: RendererBase) -> None:
        # A tick's label sticks out the most from a small panel, so this errs on the safe side.
        self.subplots_adjust(0.3, 0.3, 0.7, 0.7)
        labels = np.array([_overhang(axes, _frame(axes, renderer)) for axes in panels])
        bands = self._bands(renderer)
        self._place(labels, bands)
        # Text among the data moves with it, so it is measured at about its final place.
        texts = np.array([_overhang(axes, _texts(axes, renderer)) for axes in panels])
        if (texts > labels).any():
            self._place(np.maximum(labels, texts), bands)

    def _bands(self, renderer: RendererBase) -> Margins:
        """Return the room that the figure's own legends and texts take, above and below."""
        boxes = [each.get_window_extent(renderer) for each in (*self.legends, *self.texts)]
        height = self.bbox.height
        below = max((box.y1 for box in boxes if box.y0 < height - box.y1), default=0)
        above = max((height - box.y0 for box in boxes if box.y0 >= height - box.y1), default=0)
        return np.array([0, below, 0, above])

    def _place(self, overhangs: NDArray[np.float64], bands: Margins) -> None:
        """Leave room for `overhangs`, which has each panel's margins."""
        margins = overhangs.max(axis=0) + bands + _EDGE * self.dpi * (1 + (bands > 0))
        left, bottom, right, top = margins / np.tile(self.bbox.size, 2)
        between = max(overhangs[:-1, 2] + overhangs[1:, 0], default=0) + _GAP * self.dpi
        gap = between / self.bbox.width
        width = (1 - left - right + gap) / len(overhangs) - gap
        if width > 0 and bottom + top < 1:
            self.subplots_adjust(left, bottom, 1 - right, 1 - top, wspace=gap / width)


def _frame(axes: Axes, renderer: RendererBase) -> list[Bbox | None]:
    return [axes.get_tightbbox(renderer, bbox_extra_artists=[], for_layout_only=True)]


def _texts(axes: Axes, renderer: RendererBase) -> list[Bbox | None]:
    axes.apply_aspect()
    return [text.get_tightbbox(renderer) for text in axes.texts if text.get_in_layout()]


def _overhang(axes: Axes, boxes: Sequence[Bbox | None]) -> Margins:
    whole = Bbox.union([axes.bbox, *filter(None, boxes)])
    return np.abs(np.subtract(whole.extents, axes.bbox.extents))
