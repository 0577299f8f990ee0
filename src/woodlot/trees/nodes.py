"""How a node is packed into two 64-bit words.

`link` holds the column, three flags and the jump to the left child, which the right child
follows. `test` is read by the flags:

- a number node: the float64 threshold;
- `LEVEL_MASK`: one bit for each level that goes left;
- `LEVEL_LIST`: the start and length of a sorted run of such levels in a shared array;
- a leaf, whose link is 0: a NaN that carries its slot among the tree's values. No number exceeds
  NaN, so a row that has arrived stays, and the predictor needs no branch.

With several outputs, slot c < n_outputs stands for "all class c" and takes no room.
"""

from typing import NamedTuple

import numpy as np

from woodlot.trees.jit import Array, subkernel

NODE = np.dtype([("test", np.int64), ("link", np.int64)])

LOW_HALF = (1 << 32) - 1
MISSING_RIGHT = 1 << 32
LEVEL_MASK = 1 << 33
LEVEL_LIST = 1 << 34
COLUMN_SHIFT = 35
LEAF = 0x7FF8 << 48
MASK_LEVELS = 63

# The columns of the table of statistics that goes with the nodes.
COVER, N_ROWS, IMPURITY, CENTRE = range(4)


class Packed(NamedTuple):
    """An ensemble's arrays as kernels take them."""

    nodes: Array
    values: Array
    listed_levels: Array
    node_starts: Array
    value_starts: Array


def pure_slots(n_outputs: int) -> int:
    """Return how many of a leaf's slots stand for a single class."""
    return n_outputs if n_outputs > 1 else 0


def leaf_values(packed: Packed, trees: Array | int, leaves: Array) -> Array:
    """Return (n_leaves, n_outputs): the values of these nodes of these trees."""
    n_outputs, slots = packed.values.shape[1], packed.nodes["test"][leaves] & LOW_HALF
    n_pure = pure_slots(n_outputs)
    places = np.where(slots < n_pure, slots, packed.value_starts[trees] + slots)
    return np.concatenate([np.eye(n_pure, n_outputs), packed.values])[places]


def listed_pairs(tests: Array, links: Array, listed_levels: Array) -> tuple[Array, Array]:
    """Return the node and the level of each entry in these nodes' lists."""
    listers = np.flatnonzero(links & LEVEL_LIST)
    sizes = tests[listers] & LOW_HALF
    places = np.repeat((tests[listers] >> 32) - np.cumsum(sizes) + sizes, sizes)
    return np.repeat(listers, sizes), listed_levels[places + np.arange(len(places))]


@subkernel
def leaf_place(packed: Packed, tree: int, leaf: int) -> int:
    """Return the leaf's row of `values` or, if it is all class c, the negative number ~c."""
    slot, n_outputs = packed.nodes[np.uint64(leaf)].test & LOW_HALF, packed.values.shape[1]
    n_pure = n_outputs if n_outputs > 1 else 0
    return int(~slot if slot < n_pure else packed.value_starts[tree] + slot - n_pure)
