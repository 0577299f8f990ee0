"""Cost-complexity pruning, on impurity as in scikit-learn or on errors as in rpart."""

from heapq import heappop, heappush

import numpy as np

from woodlot.trees.jit import Array, kernel
from woodlot.trees.tree import Tree

# Prices that differ by less than this share are equal but for rounding.
_TIE = 1e-10


def impurity_risks(tree: Tree) -> Array:
    """Return each node's impurity times its share of the weight."""
    assert tree.impurity is not None
    return tree.impurity * tree.cover / tree.cover[0]


def complexity_risks(tree: Tree) -> Array:
    """Return rpart's risks: the share of the weight misclassified or, for numbers, the loss."""
    if tree.value.shape[1] == 1:
        return impurity_risks(tree)
    return (1.0 - tree.value.max(axis=1)) * tree.cover / tree.cover[0]


def prune(tree: Tree, risks: Array, alpha: float) -> Tree:
    """Keep a subtree only if it lowers the risk by strictly more than `alpha` for each split."""
    left, right = tree.left.astype(np.int64), tree.right.astype(np.int64)
    splits, kept = ~tree.is_leaf, np.zeros(tree.n_nodes, np.bool_)
    price = alpha * (1.0 + _TIE) + 1e-15 * risks[0]
    _mark_survivors(left, right, risks.astype(np.float64), price, splits, kept)
    number, splits = np.cumsum(kept) - 1, splits & kept
    return Tree(
        left=np.where(splits, number[left], -1)[kept],
        right=np.where(splits, number[right], -1)[kept],
        feature=np.where(splits, tree.feature, -1)[kept],
        threshold=np.where(splits, tree.threshold, np.nan)[kept],
        missing_left=(splits & tree.missing_left)[kept],
        value=tree.value[kept],
        cover=tree.cover[kept],
        left_levels={int(number[n]): codes for n, codes in tree.left_levels.items() if splits[n]},
        n_rows=None if tree.n_rows is None else tree.n_rows[kept],
        impurity=None if tree.impurity is None else tree.impurity[kept],
    )


@kernel
def _mark_survivors(
    left: Array, right: Array, costs: Array, price: float, splits: Array, kept: Array
) -> None:
    for node in range(len(left) - 1, -1, -1):
        if splits[node]:
            cost_if_split = costs[left[node]] + costs[right[node]] + price
            splits[node] = cost_if_split < costs[node]
            costs[node] = min(costs[node], cost_if_split)
    kept[0] = True
    for node in range(len(left)):
        if kept[node] and splits[node]:
            kept[left[node]] = kept[right[node]] = True


def pruning_path(tree: Tree, risks: Array) -> tuple[Array, Array, Array]:
    """Return the nested best subtrees, largest first: their least alpha, splits and risk."""
    # Each subtree has a heap of its collapses, dearest first, as (-price, splits, risk saved).
    heaps: dict[int, list[tuple[float, int, float]]] = {}
    for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
        left, right = int(tree.left[node]), int(tree.right[node])
        smaller, heap = sorted([heaps.pop(left, []), heaps.pop(right, [])], key=len)
        for collapse in smaller:
            heappush(heap, collapse)
        n_splits, saved = 1, max(float(risks[node] - risks[left] - risks[right]), 0.0)
        # Splits that are worth more than this one's average go only when it goes.
        while heap and -heap[0][0] >= saved / n_splits:
            _, more_splits, more_saved = heappop(heap)
            n_splits, saved = n_splits + more_splits, saved + more_saved
        heappush(heap, (-saved / n_splits, n_splits, saved))
        heaps[node] = heap
    steps = np.array([(0.0, 0, 0.0), *sorted(heaps.get(0, []), reverse=True)])
    splits = np.count_nonzero(~tree.is_leaf) - np.cumsum(steps[:, 1]).astype(np.int64)
    return np.abs(steps[:, 0]), splits, risks[tree.is_leaf].sum() + np.cumsum(steps[:, 2])


def cp_table(tree: Tree, risks: Array, cp: float) -> tuple[Array, Array, Array]:
    """Return rpart's table for a tree pruned at `cp`: CP, splits and relative error, root first."""
    alphas, n_splits, errors = pruning_path(tree, risks)
    root_risk = risks[0] or 1.0
    cps = np.maximum(alphas / root_risk, cp)
    is_last_at_its_price = np.append(cps[1:] > cps[:-1] * (1.0 + _TIE) + 1e-15, True)
    rows = np.flatnonzero(is_last_at_its_price)[::-1]
    return cps[rows], n_splits[rows], errors[rows] / root_risk
