"""Drawing columns for a node and finding the best split among them."""

import math

import numpy as np

from woodlot.trees.binning import Binned
from woodlot.trees.growing.categories import rank_levels
from woodlot.trees.growing.exact import TIE, exact_cut
from woodlot.trees.growing.histogram import best_place, key_at, quantise, sum_up_to_cuts
from woodlot.trees.growing.histogram_levels import order_planes_by_mean, rank_in_two
from woodlot.trees.growing.state import (
    FIRST_KEY,
    GAIN_RATIO,
    NO_SPLIT,
    Cut,
    Exact,
    Keys,
    Sample,
    Scratch,
)
from woodlot.trees.jit import Array, Record, signed, subkernel
from woodlot.trees.nodes import MASK_LEVELS
from woodlot.trees.sampling import random_below, random_fraction
from woodlot.trees.simd import (
    ALL_LANES,
    WIDTH,
    gather,
    largest,
    load,
    repeat,
    smallest,
    store,
    to_bits,
    where,
)

LAST_KEY = 2**31 - 1
# In a smaller node, reading each row's edge beats a binary search's chain of cache misses.
_ROWS_WORTH_A_SEARCH = 48


@subkernel
def find_split(
    binned: Binned,
    sample: Sample,
    scratch: Scratch,
    exact: Exact | None,
    by_histogram: bool | None,
    rules: Record,
    node: Record,
) -> None:
    """Set the node's `gain` (NO_SPLIT if there is none), `column` and range of keys that go left.

    As in scikit-learn, constant columns count as drawn, but drawing goes on until one splits.
    """
    columns, n_columns = scratch.columns, len(scratch.columns)
    node.key_offset = FIRST_KEY
    _localise(binned, sample, scratch, rules, node)
    if by_histogram is not None and not _is_free_pair(node):
        quantise(sample, scratch, rules, node)
    # Copies of the node's first row fill up its last vector.
    end = node.start + node.n_rows
    beyond = load(sample.rows, end)
    store(sample.rows, end, repeat(sample.rows[node.start]))
    perfect = _most_gain(rules, node) * (1.0 - (TIE if rules.is_exact else 1e-6))
    # The columns are laid out as: constant, not yet drawn, drawn.
    n_trials, stop = _trial_count(scratch.stream, rules, node.n_constant, n_columns), n_columns
    while node.n_constant < stop and (n_trials > 0 or node.gain < 0.0):
        place, n_trials = stop - 1, n_trials - 1
        if rules.shuffles_columns:
            place -= random_below(scratch.stream, stop - node.n_constant)
        column = columns[place]
        varies = _try_column(
            binned, sample, scratch, exact, by_histogram, rules, node, signed(column)
        )
        if varies or not rules.shuffles_columns:
            stop -= 1
            columns[place], columns[stop] = columns[stop], column
        else:
            columns[place], columns[node.n_constant] = columns[node.n_constant], column
            node.n_constant += 1
        if node.gain >= perfect:
            break
    store(sample.rows, end, beyond)


@subkernel
def _trial_count(stream: Array, rules: Record, n_constant: int, n_columns: int) -> int:
    """Draw `max_features` columns, and count those that are not known to be constant."""
    n_unseen = n_constant
    for drawn in range(rules.max_features if n_constant else 0):
        n_unseen -= random_below(stream, n_columns - drawn) < n_unseen
    return int(rules.max_features - (n_constant - n_unseen))


@subkernel
def _most_gain(rules: Record, node: Record) -> float:
    return float(node.weight * (1.0 if rules.criterion == GAIN_RATIO else node.impurity))


@subkernel
def _localise(
    binned: Binned, sample: Sample, scratch: Scratch, rules: Record, node: Record
) -> None:
    """Copy a subtree's codes together once they fit the cache, if it will read most of them."""
    n_columns, capacity = scratch.local_codes.shape
    if node.is_local or node.n_rows > capacity or rules.max_leaves:
        return
    if math.log2(node.n_rows / rules.min_leaf) * rules.max_features < n_columns:
        return
    rows = sample.rows[node.start : node.start + node.n_rows]
    for column in range(n_columns):
        codes, local = binned.codes[column], scratch.local_codes[column]
        for i in range(len(rows)):
            local[i] = codes[rows[i]]
    for i in range(len(rows)):
        rows[i] = i
    node.is_local = True


@subkernel
def _try_column(
    binned: Binned,
    sample: Sample,
    scratch: Scratch,
    exact: Exact | None,
    by_histogram: bool | None,
    rules: Record,
    node: Record,
    column: int,
) -> bool:
    """Keep the column's best split if it beats the node's. Return False if it is constant."""
    n_levels = binned.n_levels[column]
    codes = (scratch.local_codes if node.is_local else binned.codes)[column]
    # Two levels can be split in one way only, which the search for numbers finds sooner.
    is_category = n_levels > 2
    by_planes = is_category and n_levels <= MASK_LEVELS and not (rules.is_exact or rules.is_random)
    tries_each_class = is_category and rules.is_exact and node.n_parts > 2
    for trial in range(node.n_parts if tries_each_class else 1):
        offset = 2 * FIRST_KEY + len(scratch.keys) // 2 - node.key_offset
        keys = scratch.keys[offset : offset + node.n_rows]
        low, high, varies = _load_keys(codes, sample.rows, node, scratch.keys, offset)
        if not varies:
            return False
        if by_histogram is not None and _is_free_pair(node):
            if n_levels <= MASK_LEVELS:
                _split_pair(binned, scratch, rules, node, column, (offset, low, high))
            break
        low, pool_key, trust, threshold = 1 if is_category else low, 0, 1.0, np.nan
        part = _random_part(scratch, node) if is_category and not tries_each_class else trial
        if is_category and not by_planes:
            ranking = rank_levels(sample, scratch, exact, rules, node, keys, part, n_levels)
            high, pool_key, trust = ranking
            if high == 1 or not trust > 0.0:
                break
        if rules.is_random:
            cut, threshold = _random_cut(binned, column, keys, low, high, scratch.stream)
            for i in range(offset, offset + len(keys), WIDTH):
                some = load(scratch.keys, i)
                store(scratch.keys, i, where(some > cut, repeat(2), where(some > 0, repeat(1), 0)))
            low, high, pool_key = 1, 2, (pool_key > 0) + (pool_key > cut)
        if exact is not None:
            found = exact_cut(sample, scratch, exact, rules, node, (offset, low, high), trust)
        if by_histogram is not None:
            found = _histogram_cut(
                scratch, rules, node, (offset, low, high), trust, by_planes, part
            )
        if found[0] > node.gain:
            _keep(node, found, column, offset, pool_key, threshold)
        if high <= 2:
            break
    return True


@subkernel
def _keep(
    node: Record, found: Cut, column: int, offset: int, pool_key: int, threshold: float
) -> None:
    node.gain, last_left, missing_left = found
    node.column, node.key_offset = column, offset
    node.pool_key, node.threshold = pool_key, threshold
    # "Missing or not" is always asked with the values on the left.
    node.low = 0 if missing_left and last_left > 0 else 1
    node.high = last_left if last_left > 0 else LAST_KEY


@subkernel
def _is_free_pair(node: Record) -> bool:
    """Whether the node has two rows, so that any column that parts them splits perfectly."""
    return bool(node.n_rows == 2 and not node.min_weight)


@subkernel
def _split_pair(
    binned: Binned, scratch: Scratch, rules: Record, node: Record, column: int, extent: Keys
) -> None:
    offset, low, high = extent
    keys, threshold = scratch.keys[offset : offset + 2], np.nan
    if rules.is_random:
        threshold = _random_cut(binned, column, keys, low, high, scratch.stream)[1]
    found = _most_gain(rules, node), signed(min(keys[0], keys[1])), True
    _keep(node, found, column, offset, 0, threshold)


@subkernel
def _histogram_cut(
    scratch: Scratch,
    rules: Record,
    node: Record,
    keys: Keys,
    trust: float,
    are_levels: bool,
    part: int,
) -> Cut:
    """Like `exact_cut`. If the keys `are_levels`, they are ranked by their mean for `part`."""
    offset, low, high = keys
    n_cuts, stretch = sum_up_to_cuts(scratch, rules, node, offset, low, high, are_levels)
    if are_levels:
        trust = order_planes_by_mean(scratch, rules, node, n_cuts, part)
        if not trust > 0.0:
            return NO_SPLIT, 0, True
    gain, place, missing_left = best_place(scratch, rules, node, n_cuts, not are_levels, trust)
    if gain <= node.gain:
        return NO_SPLIT, 0, True
    if are_levels:
        rank_in_two(scratch.keys, offset, node.n_rows, scratch.means, place)
        return gain, 1, True
    return gain, key_at(place, scratch.keys, offset, low, stretch), missing_left


@subkernel
def _load_keys(
    codes: Array, rows: Array, node: Record, keys: Array, offset: int
) -> tuple[int, int, bool]:
    """Put the rows' codes at `offset`. Return the least above 0, the largest, and if any differ."""
    start, first = node.start, codes[rows[np.uint64(node.start)]]
    lows, highs, same = repeat(LAST_KEY), repeat(0), repeat(first) == first
    for i in range(0, node.n_rows, WIDTH):
        some = gather(codes, rows, start + i)
        store(keys, offset + i, some)
        highs = where(some > highs, some, highs)
        same &= some == first
        lows = where((some > 0) & (lows > some), some, lows)
    return smallest(lows), largest(highs), to_bits(same) != ALL_LANES


@subkernel
def _random_part(scratch: Scratch, node: Record) -> int:
    """Draw one of the node's classes by its weight; of two, either gives the same ranking."""
    part = 0
    if node.n_parts > 2:
        point = random_fraction(scratch.stream) * node.weight
        while part < node.n_parts - 1 and point >= scratch.part_weights[part]:
            point -= scratch.part_weights[part]
            part += 1
    return part


@subkernel
def _random_cut(
    binned: Binned, column: int, keys: Array, low: int, high: int, stream: Array
) -> tuple[int, float]:
    """Draw a threshold evenly from the node's range. Return the last key under it, and it."""
    if binned.n_levels[column] > 0 or low == high:
        return low + random_below(stream, high - low), low - 0.5
    edges, fraction = binned.edges[column], random_fraction(stream)
    threshold = edges[low] * (1.0 - fraction) + edges[high] * fraction
    below, above = low, high
    if len(keys) < _ROWS_WORTH_A_SEARCH:
        for i in range(len(keys)):
            key, edge = signed(keys[i]), edges[keys[i]]
            below = max(below, key * ((edge <= threshold) & (key < high)))
            above = min(above, key + high * (not edge > threshold))
    else:
        while above - below > 1:
            middle = (below + above) >> 1
            is_left = edges[middle] <= threshold
            below, above = middle if is_left else below, above if is_left else middle
    if not binned.is_exact[column]:
        threshold = min(threshold, edges[above - 1])
    return below, threshold if edges[below] <= threshold < edges[above] else edges[below]
