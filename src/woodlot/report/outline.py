"""The top of a fitted tree, in the words and colours that both of its drawings use."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from woodlot.display import format_value, percent
from woodlot.errors import WoodlotError
from woodlot.models.matrix import MatrixEncoder
from woodlot.models.rules import conditions
from woodlot.report.palette import BLUE, series_color, tint
from woodlot.trees import Tree

# Any darker, and the text on a node would lose its contrast.
_DARKEST = 0.55


@dataclass(frozen=True)
class Node:
    """A node with its share of all rows. The first child answers `question` with yes."""

    prediction: str
    detail: str
    share: float
    color: str
    question: str = ""
    children: tuple["Node", ...] = ()
    is_cut: bool = False

    @property
    def n_leaves(self) -> int:
        """The number of nodes at the ends of this branch."""
        return sum(child.n_leaves for child in self.children) or 1


def outline(model: Any, max_depth: int, *, in_percent: bool = False) -> Node:
    """Describe a single-tree model down to `max_depth`. `in_percent` suits probabilities."""
    check_is_fitted(model)
    if not hasattr(model, "rules"):
        raise WoodlotError("Only a woodlot TreeClassifier or TreeRegressor can be drawn.")
    tree = _rounded(model.ensemble_.tree(0))
    classes = getattr(model, "classes_", None)
    shown = tree.value[tree.depth <= max_depth, 0]

    def describe(node: int, depth: int) -> Node:
        values, share = tree.value[node], float(tree.cover[node] / tree.cover[0])
        if classes is None:
            strength = (values[0] - shown.min()) / (np.ptp(shown) or 1.0)
            prediction = (percent if in_percent else format_value)(float(values[0]))
            detail, hue = f"n = {tree.cover[node]:,.0f}", BLUE
        else:
            best = int(values.argmax())
            strength = (values[best] * len(values) - 1) / max(len(values) - 1, 1)
            prediction, hue = str(classes[best]), series_color(best)
            shares = "  ".join(f"{value:.2f}".removeprefix("0") for value in values)
            detail = shares if len(values) <= 4 else f"{percent(values[best])} pure"
        made = Node(prediction, detail, share, tint(hue, 0.05 + (_DARKEST - 0.05) * strength))
        if tree.left[node] < 0 or depth == max_depth:
            return replace(made, is_cut=bool(tree.left[node] >= 0))
        sides = [tree.left[node], tree.right[node]]
        questions = _questions(tree, node, model.encoder_)
        # A set of levels reads best from its shorter side.
        if node in tree.left_levels and len(questions[1]) < len(questions[0]):
            sides, questions = sides[::-1], questions[::-1]
        children = tuple(describe(int(side), depth + 1) for side in sides)
        return replace(made, question=f"{questions[0]}?", children=children)

    return describe(0, 0)


def _rounded(tree: Tree) -> Tree:
    """Keep four digits of each threshold, and at least one decimal."""
    limits = [round(cut, 1) if abs(cut) >= 100 else float(f"{cut:.4g}") for cut in tree.threshold]
    return replace(tree, threshold=np.array(limits))


def _questions(tree: Tree, node: int, encoder: MatrixEncoder) -> list[str]:
    left, right = conditions(tree, node, encoder)
    name = encoder.names_[tree.feature[node]]
    return [left.replace(f"{name} <= ", f"{name} ≤\N{NO-BREAK SPACE}", 1), right]
