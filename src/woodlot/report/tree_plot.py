"""A fitted tree, drawn."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from woodlot.display import percent
from woodlot.errors import WoodlotError
from woodlot.report.canvas import Canvas, wrap
from woodlot.report.outline import Node, outline
from woodlot.report.palette import FAINT, INK, MUTED

MAX_LEAVES = 64
DEFAULT_LEAVES = 16

# In inches.
_SLOT_WIDTH = 1.3
_LINE_HEIGHT = 0.15
_BOX_HEIGHT = 0.6
_BRANCH_HEIGHT = 0.4


class _Placed(NamedTuple):
    node: Node
    depth: int
    x: float
    child_xs: list[float]


def plot_tree(model: Any, max_depth: int | None = None) -> Figure:
    """Draw a `TreeClassifier` or `TreeRegressor`; "yes" goes left.

    A node shows its prediction, its class shares or rows, and its share of all rows. Its hue is
    the class, darker when purer. By default the drawing goes as deep as 16 leaves allow; a node
    with more below it ends in dots.
    """
    root = _outline_that_fits(model, max_depth)
    placed = _place(root, 0, count())
    canvas = Canvas(max(root.n_leaves, 3) * _SLOT_WIDTH + 0.3, 1)
    questions = [wrap(canvas.name(each.node.question, 72), 26) for each in placed]
    step = _BOX_HEIGHT + _BRANCH_HEIGHT + _LINE_HEIGHT * max(map(len, questions))
    bottom = step * max(each.depth for each in placed) + _BOX_HEIGHT + 0.25
    axes = canvas.axes
    for (node, depth, x, child_xs), question in zip(placed, questions, strict=True):
        top = step * depth
        lines = [canvas.name(node.prediction, 18), node.detail, f"{percent(node.share)} of rows"]
        box = {"boxstyle": "round,pad=0.4", "facecolor": node.color, "edgecolor": FAINT}
        style: dict[str, Any] = {"ha": "center", "va": "top", "size": 8.5, "color": INK}
        axes.text(x, top, "\n".join(lines), bbox=box, **style)
        if not node.children:
            axes.text(x, top + _BOX_HEIGHT - 0.1, "…" * node.is_cut, **style)
            continue
        axes.text(x, top + _BOX_HEIGHT - 0.05, "\n".join(question), weight="bold", **style)
        fork = top + step - _BRANCH_HEIGHT + 0.08
        axes.vlines(x, top + _BOX_HEIGHT + _LINE_HEIGHT * len(question), fork, color=FAINT, lw=1)
        for child_x, answer in zip(child_xs, ("yes", "no"), strict=True):
            axes.plot([x, child_x, child_x], [fork, fork, top + step], color=FAINT, lw=1)
            axes.text(child_x + 0.04, fork + 0.17, answer, size=7.5, color=MUTED, style="italic")
    margin = max(root.n_leaves, 3) / 2
    middle = (root.n_leaves - 1) / 2
    axes.set(xlim=(middle - margin, middle + margin), ylim=(bottom, -0.12))
    axes.set_axis_off()
    canvas.figure.set_figheight(bottom + 0.3)
    return canvas.finish()


def _outline_that_fits(model: Any, max_depth: int | None) -> Node:
    root = outline(model, 0)
    for depth in range(1, (DEFAULT_LEAVES if max_depth is None else max_depth) + 1):
        deeper = outline(model, depth)
        if deeper.n_leaves == root.n_leaves:
            break
        if max_depth is None and deeper.n_leaves > DEFAULT_LEAVES:
            break
        if deeper.n_leaves > MAX_LEAVES:
            raise WoodlotError(
                f"A drawing holds at most {MAX_LEAVES} leaves. Use max_depth={depth - 1} or less, "
                "or print the tree's rules()."
            )
        root = deeper
    return root


def _place(node: Node, depth: int, slots: Iterator[int]) -> list[_Placed]:
    """Give each leaf the next slot, and centre each parent over its children. It comes first."""
    below = [_place(child, depth + 1, slots) for child in node.children]
    xs = [branch[0].x for branch in below]
    x = sum(xs) / 2 if xs else next(slots)
    return [_Placed(node, depth, x, xs), *(each for branch in below for each in branch)]
