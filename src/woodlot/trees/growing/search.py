"""Drawing columns for a node and finding the best split among them."""

import numpy as np

from woodlot.trees.binning import Binned
from woodlot.trees.growing.categories import rank_levels
from woodlot.trees.growing.exact import TIE, exact_cut
from woodlot.trees.growing.lanes import WIDTH, largest, load, positions, repeat, smallest, where
from woodlot.trees.growing.quick import quantise, quick_cut
from woodlot.trees.growing.state import FIRST_KEY, GAIN_RATIO, NO_SPLIT, Sample, Scratch
from woodlot.trees.jit import Array, Record, subkernel
from woodlot.trees.sampling import random_below, random_fraction

LAST_KEY = 2**31 - 1


@subkernel
def find_split(
    binned: Binned, sample: Sample, scratch: Scratch, rules: Record, node: Record
) -> None:
    """Set the node's `gain` (NO_SPLIT if there is none), `column` and range of keys that go left.

    As in scikit-learn, constant columns count as drawn, but drawing goes on until one splits.
    """
    columns, n_columns = scratch.columns, len(scratch.columns)
    node.gain, node.key_offset = NO_SPLIT, FIRST_KEY
    if not rules.is_exact:
        quantise(sample, scratch, rules, node)
    perfect = np.inf if rules.criterion == GAIN_RATIO else node.impurity * node.weight
    perfect *= 1.0 - (TIE if rules.is_exact else 1e-6)
    # The columns are laid out as: constant, not yet drawn, drawn.
    n_drawn, n_known, stop = 0, node.n_constant, n_columns
    while node.n_constant < stop and (n_drawn < rules.max_features or node.gain < 0.0):
        place, n_drawn = stop - 1, n_drawn + 1
        if rules.shuffles_columns:
            place -= random_below(scratch.stream, stop - node.n_constant + n_known)
            if place < node.n_constant:
                n_known -= 1
                continue
        column = columns[place]
        varies = _try_column(binned, sample, scratch, rules, node, np.int64(column))
        if varies or not rules.shuffles_columns:
            stop -= 1
            columns[place], columns[stop] = columns[stop], column
        else:
            columns[place], columns[node.n_constant] = columns[node.n_constant], column
            node.n_constant += 1
        if node.gain >= perfect:
            break


@subkernel
def _try_column(
    binned: Binned, sample: Sample, scratch: Scratch, rules: Record, node: Record, column: int
) -> bool:
    """Keep the column's best split if it beats the node's. Return False if it is constant."""
    rows = sample.rows[node.start : node.start + node.n_rows]
    # Two levels can be split in one way only, which the search for numbers finds sooner.
    is_category = binned.n_levels[column] > 2
    tries_each_class = is_category and rules.is_exact and node.n_parts > 2
    for trial in range(node.n_parts if tries_each_class else 1):
        offset = 2 * FIRST_KEY + len(scratch.keys) // 2 - node.key_offset
        keys = scratch.keys[offset : offset + len(rows)]
        gather(binned.codes[column], rows, keys)
        low, high, varies = _key_range(scratch.keys, offset, len(rows))
        if not varies:
            return False
        pool_key, trust, threshold, is_settled = 0, 1.0, np.nan, False
        if is_category:
            part = trial if tries_each_class else _random_part(scratch, node)
            high, pool_key, trust = rank_levels(sample, scratch, rules, node, keys, part)
            low, is_settled = 1, high <= 2
            if high == 1 or not trust > 0.0:
                break
        if rules.is_random:
            cut, threshold = _random_cut(binned, column, low, high, is_category, scratch.stream)
            for i in range(len(keys)):
                keys[i] = (keys[i] > 0) + (keys[i] > cut)
            low, high, pool_key = 1, 2, (pool_key > 0) + (pool_key > cut)
        floor = node.gain
        if rules.is_exact:
            floor += TIE * node.impurity * node.weight * (floor >= 0.0)
            gain, cut, missing_left = exact_cut(sample, scratch, rules, node, offset, low, high)
        else:
            least = floor / trust if floor > 0.0 else floor
            gain, cut, missing_left = quick_cut(scratch, rules, node, offset, low, high, least)
            gain = gain if gain > least else NO_SPLIT
        if gain >= 0.0 and gain * trust > floor:
            node.gain, node.column, node.key_offset = gain * trust, column, offset
            node.threshold, node.pool_key = threshold, pool_key
            # "Missing or not" is always asked with the values on the left.
            node.low = 0 if missing_left and cut > 0 else 1
            node.high = cut if cut > 0 else LAST_KEY
        if is_settled:
            break
    return True


@subkernel
def gather(codes: Array, rows: Array, keys: Array) -> None:
    """Set `keys` to the codes of `rows`."""
    for i in range(len(rows)):
        keys[i] = codes[rows[i]]


@subkernel
def _key_range(keys: Array, offset: int, n_rows: int) -> tuple[int, int, bool]:
    """Return the least key above 0, the largest, and whether the keys, 0 included, differ."""
    first = repeat(keys[offset])
    lows, highs, floors = repeat(LAST_KEY), first, first
    for i in range(0, n_rows, WIDTH):
        some = where(n_rows - i > positions(), load(keys, offset + i), first)
        highs = where(some > highs, some, highs)
        floors = where(floors > some, some, floors)
        lows = where((some > 0) & (lows > some), some, lows)
    high = largest(highs)
    return smallest(lows), high, smallest(floors) < high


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
    binned: Binned, column: int, low: int, high: int, is_category: bool, stream: Array
) -> tuple[int, float]:
    """Draw a threshold evenly from the node's range. Return the last key under it as well."""
    if is_category or binned.n_levels[column] > 0 or low == high:
        return low + random_below(stream, high - low), low - 0.5
    edges, fraction = binned.edges[column], random_fraction(stream)
    threshold = edges[low] * (1.0 - fraction) + edges[high] * fraction
    cut, size = low, high - low
    while size > 1:
        half = size >> 1
        cut += half * (edges[np.uint64(cut + half)] <= threshold)
        size -= half
    is_in_gap = binned.is_exact[column] and edges[cut] <= threshold < edges[cut + 1]
    return cut, threshold if is_in_gap else edges[cut]
