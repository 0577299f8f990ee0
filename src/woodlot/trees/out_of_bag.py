"""What each tree says about the rows that it did not draw: predictions and importances."""

import numpy as np

from woodlot.parallel import map_threads, thread_count
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.jit import Array, frozen, kernel, subkernel
from woodlot.trees.nodes import COLUMN_SHIFT, Packed, leaf_place
from woodlot.trees.sampling import Bag, drawn_rows, random_below, seed_stream
from woodlot.trees.walking import child_for

# Each tree judges columns on at most this many rows, so that the cost stays under the fit's.
_ROWS_PER_TREE = 4_000


def _is_drawn(bag: Bag, tree: int, n_rows: int) -> Array:
    is_drawn = np.zeros(n_rows, np.bool_)
    is_drawn[drawn_rows(bag, tree)] = True
    return is_drawn


def predict_out_of_bag(
    ensemble: Ensemble, matrix: Array, bag: Bag, n_jobs: int | None, rows: Array | None = None
) -> Array:
    """Return each row's mean over the trees that did not draw it; NaN if all did.

    `rows` says which training row each row of `matrix` stands for; by default, all in order.
    """
    n_rows = len(matrix)
    in_bag = np.empty((ensemble.n_trees, -(-n_rows // 8)), np.uint8)
    n_trees = np.full(n_rows, ensemble.n_trees, np.int32)
    for tree in range(ensemble.n_trees):
        is_drawn = _is_drawn(bag, tree, bag.n_rows)[slice(None) if rows is None else rows]
        in_bag[tree] = np.packbits(is_drawn, bitorder="little")
        n_trees -= is_drawn
    sums = ensemble.sum_values(matrix, n_jobs, in_bag)
    return sums / np.where(n_trees > 0, n_trees, np.nan)[:, None]


def permutation_importances(
    ensemble: Ensemble,
    matrix: Array,
    targets: Array,
    weights: Array | None,
    bag: Bag,
    n_jobs: int | None,
) -> Array:
    """Return (n_trees, n_columns): the rise in a tree's loss when a column is shuffled.

    The loss is the squared error or half the Brier score, which for pure leaves is the error
    rate. Only the part that comes from the predictions' covariance with the target is counted.
    The rest is the change in their mean and spread, which correlated columns of noise cause too,
    since shuffling one makes rows unlike any seen. Trees that drew every row are left out.
    """
    packed, n_rows = ensemble.packed, len(matrix)
    is_usable = np.ones(n_rows, np.bool_) if weights is None else weights > 0

    def judge(tree: int) -> Array | None:
        rows = np.flatnonzero(is_usable & ~_is_drawn(bag, tree, n_rows))
        if len(rows) > _ROWS_PER_TREE:
            chosen = np.random.default_rng([bag.seed, tree]).choice(rows, _ROWS_PER_TREE, False)
            rows = np.sort(chosen)
        if len(rows) == 0:
            return None
        own = np.ones(len(rows)) if weights is None else weights[rows]
        block, truth = frozen(matrix[rows], np.float64), frozen(targets[rows], np.float64)
        rises = np.zeros(matrix.shape[1])
        shares, n_outputs = own / own.sum(), ensemble.n_outputs
        means = (
            np.bincount(targets[rows], shares, n_outputs)
            if n_outputs > 1
            else np.array([truth @ shares])
        )
        _add_rises(packed, tree, bag.seed, block, truth, means, shares, rises)
        return rises

    n_threads = thread_count(n_jobs) if n_rows > 1_000 else 1
    judged = map_threads(judge, range(ensemble.n_trees), n_threads)
    return np.array([rises for rises in judged if rises is not None]).reshape(-1, matrix.shape[1])


@kernel
def _add_rises(
    packed: Packed,
    tree: int,
    seed: int,
    block: Array,
    truth: Array,
    means: Array,
    weights: Array,
    rises: Array,
) -> None:
    """Only columns on a row's path can move it, and only from the node where it turns off."""
    nodes, levels, root = packed.nodes, packed.listed_levels, packed.node_starts[tree]
    stream = np.empty(1, np.uint64)
    seed_stream(stream, seed + 1, tree)
    donated = np.empty(len(rises))
    donated_for, moved_for = np.full(len(rises), -1), np.full(len(rises), -1)
    for row in range(len(block)):
        cells = block[row]
        before = _agreement(packed, tree, _leaf(packed, root, cells, -1, 0.0), truth[row], means)
        at = root
        while nodes[at].link:
            column = nodes[at].link >> COLUMN_SHIFT
            if donated_for[column] != row:
                donated_for[column] = row
                donated[column] = block[random_below(stream, len(block)), column]
            other = child_for(nodes[at], at, donated[column], levels)
            at = child_for(nodes[at], at, cells[column], levels)
            if other != at and moved_for[column] != row:
                moved_for[column] = row
                leaf = _leaf(packed, other, cells, column, donated[column])
                rises[column] += weights[row] * (
                    before - _agreement(packed, tree, leaf, truth[row], means)
                )


@subkernel
def _leaf(packed: Packed, at: int, cells: Array, replaced: int, replacement: float) -> int:
    while packed.nodes[at].link:
        node = packed.nodes[at]
        column = node.link >> COLUMN_SHIFT
        value = replacement if column == replaced else cells[column]
        at = child_for(node, at, value, packed.listed_levels)
    return at


@subkernel
def _agreement(packed: Packed, tree: int, leaf: int, truth: float, means: Array) -> float:
    """Return what the product of a leaf's value and the centred target takes off a row's loss."""
    place = leaf_place(packed, tree, leaf)
    if len(means) == 1:
        return float(2.0 * (packed.values[place, 0] - means[0]) * (truth - means[0]))
    if place < 0:
        return float((~place == truth) - means[~place])
    total = 0.0
    for label in range(len(means)):
        total += packed.values[place, label] * ((label == truth) - means[label])
    return total
