"""Carrying out the split that the search chose: writing its node and moving the rows."""

import numpy as np

from woodlot.trees.binning import Binned
from woodlot.trees.growing.exact import sort_pairs
from woodlot.trees.growing.search import LAST_KEY
from woodlot.trees.growing.state import Grown, Sample, Scratch
from woodlot.trees.jit import Array, Record, signed, subkernel
from woodlot.trees.nodes import (
    COLUMN_SHIFT,
    LEVEL_LIST,
    LEVEL_MASK,
    LOW_HALF,
    MASK_LEVELS,
    MISSING_RIGHT,
)
from woodlot.trees.simd import (
    WIDTH,
    Lanes,
    can_compress,
    count_bits,
    largest,
    load,
    positions,
    repeat,
    smallest,
    store_chosen,
    to_bits,
    where,
)

_HALF, _INFINITY = np.array([0.5, np.inf]).view(np.int64).tolist()


@subkernel
def write_split(
    binned: Binned,
    sample: Sample,
    scratch: Scratch,
    rules: Record,
    node: Record,
    grown: Grown,
    index: int,
) -> int:
    """Write all of node `index` but its jump. Return how many rows go left.

    A threshold that is not random is left as the codes on either side, for `place_thresholds`.
    """
    n_left, n_missing, last_left, first_right = _survey(scratch.keys, node)
    column, packed = node.column, grown.nodes[index]
    packed.link = column << COLUMN_SHIFT
    if binned.n_levels[column] > 2:
        # Only the left levels are stored, so the right side must suit rare and unseen ones.
        if node.pool_key <= node.high if node.pool_key else 2 * n_left > node.n_rows:
            node.low, node.high, n_left = node.high + 1, LAST_KEY, node.n_rows - n_left
        missing_left = _write_levels(binned, sample, scratch, node, grown, packed)
    else:
        packed.test = last_left << 32 | first_right
        if rules.is_random:
            threshold = np.inf if first_right == LAST_KEY else node.threshold
            packed.test = np.float64(threshold).view(np.int64)
        missing_left = node.low == 0 if n_missing else 2 * n_left > node.n_rows
    packed.link |= 0 if missing_left else MISSING_RIGHT
    return n_left


@subkernel
def _survey(keys: Array, node: Record) -> tuple[int, int, int, int]:
    """Count the rows that go left and the missing ones, and find the keys around the cut."""
    n_rows, offset, low, high = node.n_rows, node.key_offset, node.low, node.high
    n_left = n_missing = 0
    last_left, first_right = repeat(0), repeat(LAST_KEY)
    for i in range(0, n_rows, WIDTH):
        some = where(n_rows - i > positions(), load(keys, offset + i), -1)
        goes_left = (some >= low) & (some <= high)
        n_left += count_bits(to_bits(goes_left))
        n_missing += count_bits(to_bits(some == 0))
        last_left = where(goes_left & (some > last_left), some, last_left)
        first_right = where((some > high) & (first_right > some), some, first_right)
    return n_left, n_missing, largest(last_left), smallest(first_right)


@subkernel
def place_thresholds(binned: Binned, nodes: Array) -> None:
    """Turn a finished tree's codes into values, in one loop so that the cache misses overlap.

    Branches would undo that, so nodes with no use for edges read the first and ignore it.
    """
    for node in nodes:
        is_number = (node.link != 0) & (node.link & (LEVEL_MASK | LEVEL_LIST) == 0)
        column, first_right = np.uint64(node.link >> COLUMN_SHIFT), node.test & LOW_HALF
        is_last = first_right == LAST_KEY
        has_edges = is_number & (binned.n_levels[column] == 0) & (not is_last)
        upper = first_right - 1 + binned.is_exact[column]
        below = binned.edges[column, np.uint64((node.test >> 32) * has_edges)]
        above = binned.edges[column, np.uint64(upper * has_edges)]
        middle = below / 2.0 + above / 2.0
        # Between neighbouring floats, or up to infinity, the middle rounds to the wrong side.
        middle = middle if (below <= middle) & (middle < above) else below
        bits = np.float64(middle).view(np.int64) * has_edges
        # "Missing or not" has an infinite threshold, and two levels are cut between 0 and 1.
        bits += (_INFINITY if is_last else _HALF) * (not has_edges)
        node.test += (bits - node.test) * is_number


@subkernel
def _write_levels(
    binned: Binned, sample: Sample, scratch: Scratch, node: Record, grown: Grown, packed: Record
) -> bool:
    """Store the levels that go left. Return whether missing values are among them."""
    codes = (scratch.local_codes if node.is_local else binned.codes)[node.column]
    rows = sample.rows[node.start : node.start + node.n_rows]
    keys, low, high = scratch.keys[node.key_offset :], node.low, node.high
    if binned.n_levels[node.column] <= MASK_LEVELS:
        mask = 0
        for i in range(len(rows)):
            mask |= signed((low <= keys[i]) & (keys[i] <= high)) << signed(codes[rows[i]])
        packed.test = mask >> 1 & (1 << MASK_LEVELS) - 1
        packed.link |= LEVEL_MASK
        return bool(mask & 1)
    levels, count = scratch.levels, 0
    for i in range(len(rows)):
        code = codes[rows[i]]
        if low <= keys[i] <= high and levels[code].rank == 0:
            levels[code].rank, scratch.pairs[count] = 1, signed(code) << 32
            count += 1
    first = sort_pairs(scratch.pairs, count, len(levels), scratch.digits)
    ordered, start = scratch.pairs[first : first + count], node.n_listed
    for pair in ordered:
        levels[pair >> 32].rank = 0
        if pair:
            grown.listed_levels[node.n_listed] = (pair >> 32) - 1
            node.n_listed += 1
    # A list is never empty: when only missing values go left, an empty mask says so.
    packed.test = start << 32 | node.n_listed - start if node.n_listed > start else 0
    packed.link |= LEVEL_LIST if node.n_listed > start else LEVEL_MASK
    return bool(ordered[0] == 0)


@subkernel
def children_start(sample: Sample, start: int) -> int:
    """Return the same place in the sample's other half."""
    half = len(sample.rows) // 2
    return start + half if start < half else start - half


@subkernel
def partition(sample: Sample, keys: Array, node: Record, n_left: int) -> None:
    """Copy the node's rows to the other half, those that go left first, keeping their order."""
    left = children_start(sample, node.start)
    if can_compress():
        _partition_vectors(sample, keys, node, left, left + n_left)
    else:
        _partition_rows(sample, keys, node, np.uint64(left), np.uint64(left + n_left))


@subkernel
def _partition_vectors(sample: Sample, keys: Array, node: Record, left: int, right: int) -> None:
    for i in range(0, node.n_rows, WIDTH):
        some, is_own = load(keys, node.key_offset + i), node.n_rows - i > positions()
        goes_left = is_own & (some >= node.low) & (some <= node.high)
        rows, weights = load(sample.rows, node.start + i), load(sample.weights, node.start + i)
        own = rows, weights, load(sample.targets, node.start + i)
        left = _append(sample, left, own, goes_left)
        right = _append(sample, right, own, is_own ^ goes_left)


@subkernel
def _append(sample: Sample, end: int, own: tuple[Lanes, Lanes, Lanes], chosen: Lanes) -> int:
    store_chosen(sample.rows, end, own[0], chosen)
    store_chosen(sample.weights, end, own[1], chosen)
    store_chosen(sample.targets, end, own[2], chosen)
    return int(end + count_bits(to_bits(chosen)))


@subkernel
def _partition_rows(
    sample: Sample, keys: Array, node: Record, left: np.uint64, right: np.uint64
) -> None:
    rows, weights, targets = sample.rows, sample.weights, sample.targets
    start, offset = np.uint64(node.start), np.uint64(node.key_offset)
    low, span = np.uint64(node.low), np.uint64(node.high - node.low)
    for i in range(np.uint64(node.n_rows)):
        goes_left = np.uint64(keys[offset + i] - low <= span)
        # Arithmetic, since a branch here would be mispredicted half of the time.
        place = right + (left - right) * goes_left
        rows[place] = rows[start + i]
        weights[place] = weights[start + i]
        targets[place] = targets[start + i]
        left += goes_left
        right += np.uint64(1) - goes_left
