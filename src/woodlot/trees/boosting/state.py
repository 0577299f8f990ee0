"""What the boosting kernel is given, the memory that it works in, and what it writes."""

from typing import NamedTuple

import numpy as np

from woodlot.trees.jit import Array, record_type
from woodlot.trees.routing import N_CODES

SQUARED, QUANTILE, TWEEDIE, LOGISTIC, SOFTMAX = range(5)

# Rows are worked on block by block, so that no sum depends on how threads share the blocks.
BLOCK_ROWS = 16_384
# Neighbouring rows add to different copies of a leaf's sum, so that the additions overlap.
COPIES = 4

RULES = record_type(
    "loss n_outputs max_leaves free_leaves max_depth random_cuts",
    # `shape` is the quantile or the Tweedie power, and `spread` a small absolute residual.
    "shape spread learning_rate l2 min_leaf row_share max_step group_penalty noise_gain",
)
# The current tree. Its gains, `noise` (what a split gains by chance) and `l2` are in its own units.
TREE = record_type("n_bins n_leaves n_moves", "gain_unit noise l2 min_leaf")
# The sums over a block's sampled rows.
BLOCK = record_type("n_sampled", "magnitude hessian squares")
# A leaf of the current tree: its range of the sample, its histogram's slot, and its best split.
LEAF = record_type("start n_rows depth node slot pair place", "gain ratio")
COLUMN = record_type("n_codes is_category", "")
# A number's codes up to `cut` go left. So do a category's codes that have a bit in `left_codes`.
SPLIT = np.dtype(
    [
        *((name, "i4") for name in ("node", "leaf", "column", "cut", "missing_right")),
        ("gain", "f4"),
        ("trust", "f4"),
        ("left_codes", "i8", N_CODES // 64),
    ],
    align=True,
)


class Rows(NamedTuple):
    """The padded rows. Arrays of float32 hold one plane of all rows after another."""

    codes: Array  # (columns, rows)
    targets: Array
    scores: Array  # A plane for each output.
    terms: Array  # The weights; gradients and hessians by output; those that the tree is grown on.
    leaves: Array  # Each row's leaf in the latest tree.
    sums: Array  # (blocks, planes of `terms`, leaves): their sums.
    blocks: Array


class Sample(NamedTuple):
    """The rows that a tree is grown on. Each block's are copied to where that block starts."""

    drawn: Array  # Their numbers in `Rows`.
    codes: Array  # (rows, the tree's columns)
    terms: Array  # Their gradients, then their hessians.
    # A leaf is a range of these two arrays, and its children's range is in the other half.
    places: Array
    pairs: Array  # gradient << 32 | hessian, so that one addition sums both.


class Scratch(NamedTuple):
    """The grower's working arrays."""

    stream: Array
    kinds: Array  # Of the tree's columns.
    starts: Array  # Where each one's bins start.
    histogram: Array  # Pairs, left zero by whoever uses it.
    planes: Array  # For each slot: the bins' gradients, then their hessians.
    ratios: Array
    goes_left: Array  # By code.
    leaves: Array
    moves: Array


class Rounds(NamedTuple):
    """The random draws for some rounds, and the tree that each round grows."""

    columns: Array  # (rounds, columns that a tree may use)
    directions: Array  # (rounds, outputs): how the outputs' gradients are mixed into one.
    seeds: Array
    n_leaves: Array
    splits: Array  # (rounds, leaves): split i makes leaf i + 1, and nodes 2i + 1 and 2i + 2.
    leaf_nodes: Array  # (rounds, leaves)
    values: Array  # (rounds, 1 + outputs, leaves): the leaves' weights, then their steps.
