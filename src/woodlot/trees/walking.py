"""The predictor: sending rows down packed trees.

Hundreds of walks advance in turn, without branches, so that their cache misses overlap.
"""

from typing import NamedTuple

import numpy as np

from woodlot.trees.jit import Array, Record, kernel, subkernel
from woodlot.trees.nodes import COLUMN_SHIFT, LEVEL_LIST, LEVEL_MASK, LOW_HALF, MASK_LEVELS

_WALKS = 256
_NUMBERS, _WITH_MISSING, _WITH_LEVELS = range(3)


class Packed(NamedTuple):
    """An ensemble's arrays as kernels take them."""

    nodes: Array
    values: Array
    listed_levels: Array
    node_starts: Array
    value_starts: Array


@subkernel
def goes_right(node: Record, value: float, listed_levels: Array, kind: int) -> bool:
    """Answer a node's question. `kind` is a constant that leaves out what cannot occur."""
    test, link = node.test, node.link
    right = value > np.int64(test).view(np.float64)
    if kind == _WITH_LEVELS:
        if link & LEVEL_LIST:
            right = not _is_listed(value, listed_levels, test >> 32, test & LOW_HALF)
        level = int(value if (value >= 0.0) & (value < MASK_LEVELS) else MASK_LEVELS)
        is_masked = link & LEVEL_MASK != 0
        right = (is_masked & (test >> level & 1 == 0)) | (right & (not is_masked))
        right &= value == value
    if kind != _NUMBERS:
        right |= (value != value) & (link >> 32 & 1 != 0)
    return bool(right)


@subkernel
def _is_listed(value: float, levels: Array, first: int, size: int) -> bool:
    while size > 1:
        half = size >> 1
        first += half * (levels[np.uint64(first + half)] <= value)
        size -= half
    return size > 0 and levels[first] == value


@subkernel
def child_for(node: Record, index: int, value: float, listed_levels: Array) -> int:
    """Return where a row with `value` goes from node `index`."""
    jump = node.link & LOW_HALF
    return int(index + jump + goes_right(node, value, listed_levels, _WITH_LEVELS))


@subkernel
def _step(nodes: Array, levels: Array, cells: Array, row: int, at: int, kind: int) -> int:
    node = nodes[np.uint64(at)]
    value = cells[np.uint64(row + (node.link >> COLUMN_SHIFT))]
    return int(at + (node.link & LOW_HALF) + goes_right(node, value, levels, kind))


@subkernel
def _walk(packed: Packed, cells: Array, walks: Array, n_active: int, kind: int) -> None:
    """Take the first `n_active` walks to their leaves."""
    nodes, levels = packed.nodes, packed.listed_levels
    places, rows, active = walks[0], walks[1], walks[2]
    while n_active:
        for _ in range(2):
            for i in range(n_active):
                walk = np.uint64(active[i])
                at = _step(nodes, levels, cells, rows[walk], places[walk], kind)
                places[walk] = _step(nodes, levels, cells, rows[walk], at, kind)
        n_left = 0
        for i in range(n_active):
            walk = np.uint64(active[i])
            active[np.uint64(n_left)] = walk
            n_left += nodes[np.uint64(places[walk])].link != 0
        n_active = n_left


@subkernel
def _kind_of_walk(cells: Array, n_columns: int, n_trees: int, has_levels: bool) -> int:
    if has_levels:
        return _WITH_LEVELS
    # Looking for missing values pays only if the trees will read much of each row.
    if n_columns > 2 * n_trees:
        return _WITH_MISSING
    n_missing = 0
    for i in range(len(cells)):
        n_missing += cells[i] != cells[i]
    return _WITH_MISSING if n_missing else _NUMBERS


@kernel
def walk_block(
    packed: Packed, has_levels: bool, block: Array, skipped: Array, sums: Array, leaves: Array
) -> None:
    """Add each tree's leaf value to `sums`, in tree order, or else note the leaf in `leaves`.

    Of those two, the unwanted one is empty. So is `skipped`, or it has for each tree a bit for
    each row that the tree must not predict.
    """
    (n_rows, n_columns), n_trees = block.shape, len(packed.node_starts) - 1
    cells = block.reshape(block.size)
    kind = _kind_of_walk(cells, n_columns, n_trees, has_levels)
    walks = np.empty((3, _WALKS), np.int64)
    # Few rows go down several trees at once.
    trees_at_once = max(1, _WALKS // n_rows)
    for first_tree in range(0, n_trees, trees_at_once):
        trees = first_tree, min(first_tree + trees_at_once, n_trees)
        for first_row in range(0, n_rows, _WALKS):
            rows = first_row, min(first_row + _WALKS, n_rows)
            n_active = _start_walks(packed, trees, rows, n_columns, skipped, walks)
            if kind == _NUMBERS:
                _walk(packed, cells, walks, n_active, _NUMBERS)
            elif kind == _WITH_MISSING:
                _walk(packed, cells, walks, n_active, _WITH_MISSING)
            else:
                _walk(packed, cells, walks, n_active, _WITH_LEVELS)
            _collect(packed, trees, rows, walks[0], sums, leaves)


@subkernel
def _start_walks(
    packed: Packed,
    trees: tuple[int, int],
    rows: tuple[int, int],
    n_columns: int,
    skipped: Array,
    walks: Array,
) -> int:
    places, starts, active = walks[0], walks[1], walks[2]
    n_rows, n_active = rows[1] - rows[0], 0
    for tree in range(trees[0], trees[1]):
        root, first = packed.node_starts[tree], (tree - trees[0]) * n_rows
        for i in range(n_rows):
            walk = np.uint64(first + i)
            places[walk], starts[walk], active[walk] = root, (rows[0] + i) * n_columns, walk
        if len(skipped) == 0:
            n_active += n_rows
            continue
        for i in range(n_rows):
            is_skipped = skipped[tree, (rows[0] + i) >> 3] >> ((rows[0] + i) & 7) & 1
            places[first + i] = -1 if is_skipped else root
            active[n_active] = first + i
            n_active += 1 - is_skipped
    return n_active


@subkernel
def _collect(
    packed: Packed,
    trees: tuple[int, int],
    rows: tuple[int, int],
    places: Array,
    sums: Array,
    leaves: Array,
) -> None:
    nodes, values = packed.nodes, packed.values
    n_rows, n_outputs = rows[1] - rows[0], values.shape[1]
    n_pure = n_outputs if n_outputs > 1 else 0
    for tree in range(trees[0], trees[1]):
        first, first_value = (tree - trees[0]) * n_rows, packed.value_starts[tree] - n_pure
        for i in range(n_rows):
            place, row = places[np.uint64(first + i)], np.uint64(rows[0] + i)
            if place < 0:
                continue
            if len(leaves):
                leaves[row, tree] = place - packed.node_starts[tree]
                continue
            slot = nodes[np.uint64(place)].test & LOW_HALF
            if n_outputs == 1:
                sums[row, 0] += values[np.uint64(first_value + slot), 0]
            elif slot < n_pure:
                sums[row, np.uint64(slot)] += 1.0
            else:
                for output in range(n_outputs):
                    sums[row, output] += values[np.uint64(first_value + slot), output]
