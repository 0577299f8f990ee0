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
    """

    left: NDArray[np.integer[Any]]
    right: NDArray[np.integer[Any]]
    feature: NDArray[np.integer[Any]]
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    value: NDArray[np.float64]
    cover: NDArray[np.float64]
    left_levels: dict[int, NDArray[np.integer[Any]]] = field(default_factory=dict)

    @property
    def n_nodes(self) -> int:
        """The number of nodes, leaves included."""
        return len(self.left)

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        """Which nodes are leaves."""
        return self.left < 0
