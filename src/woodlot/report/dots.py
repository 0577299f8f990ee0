"""Thousands of translucent dots, drawn as a few dozen paths."""

import numpy as np
from matplotlib.artist import allow_rasterization
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform
from numpy.typing import ArrayLike

from woodlot.report.palette import BLUE

# Dots darken each other only across layers, and this many layers are as good as opaque.
_N_LAYERS = 48
_STROKE_PIXELS = 0.01


def draw_dots(axes: Axes, x: ArrayLike, y: ArrayLike, opacity: float) -> Line2D:
    """Add a dot for each pair, as `plot(x, y, "o")` would."""
    axes.xaxis.update_units(x)
    dots = _Dots(x, y, ls="", marker="o", ms=3, mew=0, color=BLUE, alpha=opacity)
    axes.add_line(dots)
    axes.autoscale_view()
    return dots


class _Dots(Line2D):
    """Each dot is a very short stroke with round ends: in SVG, a marker is a whole element."""

    @allow_rasterization  # type: ignore[untyped-decorator]
    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible():
            return
        centres = self.get_transform().transform(self.get_xydata())
        centres = centres[np.isfinite(centres).all(axis=1)]
        strokes = np.stack([centres, np.add(centres, [_STROKE_PIXELS, 0])], axis=1)
        pen = renderer.new_gc()
        pen.set_clip_rectangle(self.get_clip_box())
        pen.set_foreground(to_rgba(self.get_markerfacecolor(), self.get_alpha()))
        pen.set_linewidth(self.get_markersize())
        pen.set_capstyle("round")
        pen.set_snap(False)
        for layer in range(min(_N_LAYERS, len(strokes))):
            ends = strokes[layer::_N_LAYERS]
            path = Path(ends.reshape(-1, 2), np.tile([Path.MOVETO, Path.LINETO], len(ends)))
            path.should_simplify = False
            renderer.draw_path(pen, path, IdentityTransform())
        pen.restore()
        self.stale = False
