"""One tree as plain arrays, for those who read, draw or convert it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Tree:
    """A binary tree, one entry per node. Node 0 is the root; children come after their parent.

    A missing value (NaN) follows `missing_left`. Otherwise a row goes left at a number node when
    `x <= threshold` (which may be infinite), and at a category node when its code is in
    `left_levels[node]`.

    Attributes:
        left, right: The children; -1 at a leaf.
        feature: The column that the node asks about; -1 at a leaf.
        threshold: float64; NaN at leaves and category nodes.
        missing_left: Whether a missing value goes left.
        value: (n_nodes, n_outputs): class shares, or the mean or boosted score in one column.
        cover: The training weight that reached the node.
        left_levels: For each category node, the sorted codes that go left.
        n_rows, impurity: The node's distinct training rows and their impurity, if known.
    """

    left: NDArray[np.integer[Any]]
    right: NDArray[np.integer[Any]]
    feature: NDArray[np.integer[Any]]
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    value: NDArray[np.float64]
    cover: NDArray[np.float64]
    left_levels: dict[int, NDArray[np.integer[Any]]] = field(default_factory=dict)
    n_rows: NDArray[np.integer[Any]] | None = None
    impurity: NDArray[np.float64] | None = None

    @property
    def n_nodes(self) -> int:
        """The number of nodes, leaves included."""
        return len(self.left)

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        """Which nodes are leaves."""
        return self.left < 0

    @property
    def parent(self) -> NDArray[np.intp]:
        """Each node's parent; -1 for the root."""
        inner = np.flatnonzero(~self.is_leaf)
        parent = np.full(self.n_nodes, -1)
        parent[self.left[inner]] = parent[self.right[inner]] = inner
        return parent

    @property
    def depth(self) -> NDArray[np.intp]:
        """Each node's distance from the root."""
        depth = np.zeros(self.n_nodes, np.intp)
        level = np.array([0])
        while len(level := level[self.left[level] >= 0]):
            below = depth[level[0]] + 1
            level = np.concatenate([self.left[level], self.right[level]])
            depth[level] = below
        return depth
