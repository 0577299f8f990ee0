"""A tree in words."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.models.matrix import MatrixEncoder
from woodlot.trees.tree import Tree

_MOST_LEVELS_SHOWN = 12


def conditions(tree: Tree, node: int, encoder: MatrixEncoder) -> tuple[str, str]:
    """Return what holds of the rows that go left at `node`, and of those that go right.

    Missing values are mentioned when they do not simply follow the larger side.
    """
    column = int(tree.feature[node])
    name, threshold = encoder.names_[column], float(tree.threshold[node])
    if node in tree.left_levels:
        left, right = _level_conditions(name, tree.left_levels[node], encoder, column)
    elif threshold == np.inf:
        left, right = f"{name} is present", ""
    else:
        limit = _date(threshold) if name in encoder.dates_ else _number(threshold)
        left, right = f"{name} <= {limit}", f"{name} > {limit}"
    sizes = tree.cover if tree.n_rows is None else tree.n_rows
    missing_left = bool(tree.missing_left[node])
    if left and right and missing_left != (sizes[tree.left[node]] > sizes[tree.right[node]]):
        return (f"{left} or missing", right) if missing_left else (left, f"{right} or missing")
    return left or f"{name} is missing", right or f"{name} is missing"


def write_rules(
    tree: Tree, encoder: MatrixEncoder, classes: NDArray[Any] | None, max_depth: int | None
) -> str:
    """Return one indented line for each node; `*` marks a leaf."""
    lines, stack = [], [(0, 0, "all rows")]
    while stack:
        node, depth, condition = stack.pop()
        is_leaf = tree.left[node] < 0
        ending = " *" if is_leaf else " ..." if depth == max_depth else ""
        lines.append(f"{'  ' * depth}{condition}: {_outcome(tree, node, classes)}{ending}")
        if not ending:
            left, right = conditions(tree, node, encoder)
            stack += [(tree.right[node], depth + 1, right), (tree.left[node], depth + 1, left)]
    return "\n".join(lines)


def _outcome(tree: Tree, node: int, classes: NDArray[Any] | None) -> str:
    size = f"n={tree.cover[node]:,.10g}"
    if classes is None:
        return f"{tree.value[node, 0]:.7g} ({size})"
    best = tree.value[node].argmax()
    return f"{classes[best]} ({tree.value[node, best]:.0%}, {size})"


def _level_conditions(
    name: str, codes: NDArray[Any], encoder: MatrixEncoder, column: int
) -> tuple[str, str]:
    count = encoder.n_levels_[column]
    levels = encoder.levels_[column] or []
    sides = [[levels[code] for code in side] for side in (codes, np.delete(range(count), codes))]
    left, right = (_membership(name, side, "=", "in") for side in sides)
    if len(sides[1]) > _MOST_LEVELS_SHOWN and sides[0]:
        right = _membership(name, sides[0], "!=", "not in")
    return left, right


def _membership(name: str, levels: list[str], one: str, several: str) -> str:
    if len(levels) <= 1:
        return f"{name} {one} {levels[0]}" if levels else ""
    shown = levels[:_MOST_LEVELS_SHOWN]
    if len(levels) > len(shown):
        shown.append(f"and {len(levels) - len(shown):,} more")
    return f"{name} {several} {{{', '.join(shown)}}}"


def _number(threshold: float) -> str:
    # Enough digits to keep 20240103.5 whole, and too few to show the midpoint's rounding.
    return f"{threshold:.14g}"


def _date(seconds: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return moment.isoformat(" ").removesuffix(" 00:00:00")
