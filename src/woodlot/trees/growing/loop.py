"""The loop over trees and nodes. It keeps its state outside, so that it can pause and resume."""

from functools import partial
from typing import NamedTuple

import numpy as np

from woodlot.trees.binning import Binned
from woodlot.trees.growing.exact import split_entropy
from woodlot.trees.growing.search import find_split
from woodlot.trees.growing.splitting import (
    children_start,
    partition,
    place_thresholds,
    write_split,
)
from woodlot.trees.growing.state import GAIN_RATIO, NO_SPLIT, Exact, Grown, Sample, Scratch
from woodlot.trees.growing.summary import summarise
from woodlot.trees.jit import Array, Record, kernel, signed, subkernel, trailing_zeros
from woodlot.trees.nodes import CENTRE, COVER, IMPURITY, LEAF, N_ROWS
from woodlot.trees.sampling import Bag, draw_row, seed_stream

# Cells read before the kernel returns to Python, where Ctrl-C can act: some 50 ms.
_CELLS_PER_CALL = 20_000_000


class Source(NamedTuple):
    """What a tree's sample is drawn from, in the order that nodes keep, and two zeroed tallies."""

    places: Array  # Each row's place in the arrays below.
    rows: Array
    targets: Array
    weights: Array  # Empty if equal, or if they are in the chances of being drawn.
    counts: Array
    marks: Array  # A bit for each count, so that a small sample of a large table is quick to find.


@partial(kernel, allocates=False)
def grow(
    binned: Binned,
    bag: Bag,
    source: Source,
    rules: Record,
    sample: Sample,
    scratch: Scratch,
    exact: Exact | None,
    by_histogram: bool | None,
    queue: Array,
    node: Record,
    grown: Grown,
    first_tree: int,
) -> bool:
    """Grow the batch's trees. Return False to be called again, with more room if it is short.

    `queue` has the stack of pending nodes at its start and, when leaves are limited, the splits
    that wait for their turn at its end. One of `exact` and `by_histogram` is None, which tells
    Numba not to compile that search.
    """
    n_cells = 0
    while n_cells < _CELLS_PER_CALL and _has_room(grown, node, len(scratch.levels)):
        if node.n_pending:
            node.n_pending -= 1
            pending = queue[node.n_pending]
            if _open(sample, scratch, rules, node, grown, pending):
                find_split(binned, sample, scratch, exact, by_histogram, rules, node)
            if not _split(binned, sample, scratch, rules, node, grown, queue, pending):
                _write_leaf(sample, scratch, rules, node, grown, pending.index)
            n_cells += (node.n_rows + 8) * (rules.max_features + 2)
        elif node.n_waiting:
            _take_best_waiting(sample, rules, node, grown, queue)
        else:
            if node.tree and not rules.is_random:
                place_thresholds(
                    binned, grown.nodes[grown.node_starts[node.tree - 1] : node.n_nodes]
                )
            grown.node_starts[node.tree] = node.n_nodes
            grown.value_starts[node.tree] = node.first_value = node.n_values
            if node.tree == len(grown.node_starts) - 1:
                return True
            seed_stream(scratch.stream, bag.seed, first_tree + node.tree)
            _plant(bag, source, rules, sample, scratch, node, queue)
    return False


@subkernel
def _has_room(grown: Grown, node: Record, n_levels: int) -> bool:
    return bool(
        node.n_nodes + 2 <= len(grown.nodes)
        and node.n_values < len(grown.values)
        and node.n_listed + n_levels <= len(grown.listed_levels)
    )


@subkernel
def _plant(
    bag: Bag,
    source: Source,
    rules: Record,
    sample: Sample,
    scratch: Scratch,
    node: Record,
    queue: Array,
) -> None:
    n_rows = _draw_sample(bag, source, sample, scratch.stream)
    if rules.balances_classes:
        _balance_classes(sample.weights[:n_rows], sample.targets, scratch.part_weights)
    n_columns = len(scratch.columns)
    for place in range(n_columns):
        scratch.columns[place] = n_columns - 1 - place
    _push(queue, node, node.n_nodes, 0, n_rows, (0, 0, 0))
    node.tree, node.n_nodes, node.n_leaves = node.tree + 1, node.n_nodes + 1, 1


@subkernel
def _draw_sample(bag: Bag, source: Source, sample: Sample, stream: Array) -> int:
    """Put the tree's distinct rows in `sample`, weighted by their draws, and count them."""
    places, rows, targets, weights, counts, marks = source
    # Where most rows are drawn, reading every count is quicker than keeping the marks.
    is_sparse = 0 < 4 * bag.n_draws < len(counts)
    for draw in range(bag.n_draws or len(counts)):
        place = np.uint64(places[draw_row(bag, stream) if bag.n_draws else np.uint64(draw)])
        counts[place] += 1
        if is_sparse:
            marks[place >> np.uint64(6)] |= 1 << signed(place & np.uint64(63))
    n_rows = np.uint64(0)
    for word in range(len(marks)):
        bits, marks[word] = marks[word], 0
        for bit in range(0 if is_sparse else min(64, len(counts) - 64 * word)):
            bits |= signed(counts[np.uint64(64 * word + bit)] > 0) << bit
        while bits:
            place = np.uint64(64 * word + trailing_zeros(bits))
            sample.rows[n_rows], sample.targets[n_rows] = rows[place], targets[place]
            weight = counts[place] * (weights[place] if len(weights) else 1.0)
            sample.weights[n_rows], counts[place] = weight, 0
            bits &= bits - 1
            n_rows += np.uint64(weight > 0.0)
    return signed(n_rows)


@subkernel
def _balance_classes(weights: Array, targets: Array, class_weights: Array) -> None:
    for label in range(len(class_weights)):
        class_weights[label] = 0.0
    weight, n_present = 0.0, 0
    for i in range(len(weights)):
        n_present += class_weights[int(targets[i])] == 0.0
        class_weights[int(targets[i])] += weights[i]
        weight += weights[i]
    for i in range(len(weights)):
        weights[i] *= weight / (n_present * class_weights[int(targets[i])])


@subkernel
def _push(
    queue: Array, node: Record, index: int, start: int, n_rows: int, inherited: tuple[int, int, int]
) -> None:
    pending = queue[node.n_pending]
    pending.index, pending.start, pending.n_rows = index, start, n_rows
    pending.depth, pending.n_constant, pending.is_local = inherited
    node.n_pending += 1


@subkernel
def _open(
    sample: Sample, scratch: Scratch, rules: Record, node: Record, grown: Grown, pending: Record
) -> bool:
    """Make a node current and record its statistics. Return whether it may be split."""
    node.start, node.n_rows, node.gain = pending.start, pending.n_rows, NO_SPLIT
    node.n_constant, node.is_local = pending.n_constant, pending.is_local
    summarise(sample, scratch, rules, node)
    stats = grown.stats[pending.index]
    stats[COVER], stats[N_ROWS], stats[IMPURITY] = node.weight, node.n_rows, node.impurity
    if len(stats) > CENTRE:
        stats[CENTRE] = node.centre
    if pending.depth == 0:
        node.root_weight, node.min_risk = node.weight, rules.min_risk_fraction * node.risk
        node.min_weight = rules.min_weight_fraction * node.weight
    return bool(
        node.impurity > 0.0
        and node.n_rows >= rules.min_split
        and pending.depth < rules.max_depth
        and node.weight >= 2.0 * node.min_weight
        and node.risk >= node.min_risk
        and node.n_leaves != rules.max_leaves
    )


@subkernel
def _split(
    binned: Binned,
    sample: Sample,
    scratch: Scratch,
    rules: Record,
    node: Record,
    grown: Grown,
    queue: Array,
    pending: Record,
) -> bool:
    """Carry out the node's best split, or let it wait. Return False if it gains too little."""
    if node.gain < rules.min_gain * node.weight:
        return False
    pending.n_left = write_split(binned, sample, scratch, rules, node, grown, pending.index)
    partition(sample, scratch.keys, node, pending.n_left)
    pending.n_constant, pending.is_local = node.n_constant, node.is_local
    pending.decrease = _decrease(sample, rules, node, pending.n_left)
    if pending.decrease < rules.min_decrease * (1.0 - 1e-12):
        return False
    if rules.max_leaves:
        node.n_waiting += 1
        queue[len(queue) - node.n_waiting] = pending
    else:
        _branch(sample, node, grown, queue, pending)
    return True


@subkernel
def _decrease(sample: Sample, rules: Record, node: Record, n_left: int) -> float:
    """Return the drop in impurity, weighted by the node's share of the tree."""
    decrease = node.gain / node.root_weight
    if rules.criterion == GAIN_RATIO:
        start, left = children_start(sample, node.start), 0.0
        for i in range(start, start + n_left):
            left += sample.weights[i]
        decrease *= split_entropy(left / node.weight)
    return float(decrease)


@subkernel
def _branch(sample: Sample, node: Record, grown: Grown, queue: Array, parent: Record) -> None:
    left, start = node.n_nodes, children_start(sample, parent.start)
    n_left, n_right = parent.n_left, parent.n_rows - parent.n_left
    inherited = parent.depth + 1, parent.n_constant, parent.is_local
    grown.nodes[parent.index].link |= left - parent.index
    node.n_nodes, node.n_leaves = left + 2, node.n_leaves + 1
    _push(queue, node, left + 1, start + n_left, n_right, inherited)
    _push(queue, node, left, start, n_left, inherited)


@subkernel
def _take_best_waiting(
    sample: Sample, rules: Record, node: Record, grown: Grown, queue: Array
) -> None:
    """Carry out the best waiting split or, once leaves have run out, send one back to be a leaf."""
    last = best = len(queue) - node.n_waiting
    if node.n_leaves == rules.max_leaves:
        waiting = queue[last]
        _push(queue, node, waiting.index, waiting.start, waiting.n_rows, (waiting.depth, 0, 0))
    else:
        for place in range(last + 1, len(queue)):
            if queue[place].decrease >= queue[best].decrease:
                best = place
        # The list of constant columns is only good while growth is depth first.
        queue[best].n_constant = 0
        _branch(sample, node, grown, queue, queue[best])
        queue[best] = queue[last]
    node.n_waiting -= 1


@subkernel
def _write_leaf(
    sample: Sample, scratch: Scratch, rules: Record, node: Record, grown: Grown, index: int
) -> None:
    leaf, n_classes = grown.nodes[index], rules.n_classes
    leaf.link = 0
    if n_classes > 1 and node.n_parts == 1:
        leaf.test = LEAF | int(sample.targets[node.start])
        return
    leaf.test = LEAF | node.n_values - node.first_value + (n_classes if n_classes > 1 else 0)
    value = grown.values[node.n_values]
    node.n_values += 1
    if not n_classes:
        value[0] = node.centre
        return
    for label in range(n_classes):
        value[label] = 0.0
    for part in range(node.n_parts):
        label = int(sample.targets[node.start + signed(scratch.part_starts[part])])
        value[label] = scratch.part_weights[part] / node.weight
