"""The predictor: sending rows down packed trees.

Hundreds of walks advance in turn, without branches, so that their cache misses overlap.
"""

import numpy as np

from woodlot.trees.jit import Array, Record, kernel, signed, subkernel, trailing_zeros
from woodlot.trees.nodes import (
    COLUMN_SHIFT,
    LEVEL_LIST,
    LEVEL_MASK,
    LOW_HALF,
    MASK_LEVELS,
    MISSING_RIGHT,
    Packed,
    leaf_place,
    listed_pairs,
)
from woodlot.trees.simd import WIDTH, gather, gather_pairs, load, repeat, store, to_bits, where

_WALKS = 384
_TWO_TO_52, _INFINITY = np.array([2.0**52, np.inf]).view(np.int64).tolist()
_WORDS_PER_CACHE_LINE = 8
_NODES_MET_PER_ROW = 12
_LAST_LEVEL = 2**31 - 1
# One array holds these lists, since fixed offsets show the compiler that they do not overlap:
# each walk's node, first cell and number; what was last fetched for it; and, by number, the leaf
# reached. The odd gap spreads them over cache sets.
_GAP = _WALKS + 24
_PLACE, _ROW, _NUMBER, _TEST, _LINK, _VALUE, _END, _SIZE = range(0, 8 * _GAP, _GAP)
# Another has the searches in lists of levels: the walk, its level, and the run that is left.
_WALK, _LEVEL, _START, _LENGTH, _MIDDLE, _SEARCHES_SIZE = range(0, 6 * _GAP, _GAP)


def walk_uncompiled(packed: Packed, matrix: Array) -> Array:
    """Return (n_trees, n_rows): the nodes where walks end. A small job need not wait to compile."""
    tests, links, roots = packed.nodes["test"], packed.nodes["link"], packed.node_starts[:-1]
    listers, listed = listed_pairs(tests, links, packed.listed_levels)
    ends, rows = roots.repeat(len(matrix)), np.tile(np.arange(len(matrix)), len(roots))
    walks = np.flatnonzero(links[ends])
    while len(walks):
        places = ends[walks]
        test, link = tests[places], links[places]
        value = matrix[rows[walks], link >> COLUMN_SHIFT]
        right = value > test.view(np.float64)
        masked, listing = np.flatnonzero(link & LEVEL_MASK), np.flatnonzero(link & LEVEL_LIST)
        right[masked] = ~test[masked] >> _levels(value[masked], MASK_LEVELS) & 1
        asked = places[listing] << 32 | _levels(value[listing], _LAST_LEVEL)
        right[listing] = ~np.isin(asked, listers << 32 | listed)
        places += (link & LOW_HALF) + np.where(np.isnan(value), link & MISSING_RIGHT != 0, right)
        ends[walks], walks = places, walks[links[places] != 0]
    return ends.reshape(len(roots), len(matrix))


def _levels(values: Array, unknown: int) -> Array:
    return np.where((values >= 0) & (values < unknown), values, unknown).astype(np.int64)


@subkernel
def _level(value: float) -> int:
    """Like `int`, but defined for any value: adding 2**52 leaves a level in the lowest bits."""
    return int(np.float64(value + 2.0**52).view(np.int64) - _TWO_TO_52)


@subkernel
def _advance(test: int, link: int, value: float) -> int:
    """Return how far a row moves from a node, unless it has a list of levels."""
    # Bits, not conditions, so that this compiles to vector instructions.
    right = signed(value > np.int64(test).view(np.float64))
    bit = signed(min(np.uint64(_level(value)), np.uint64(MASK_LEVELS)))
    right = ~test >> bit if link & LEVEL_MASK else right
    right = link >> 32 if value != value else right
    return int((link & LOW_HALF) + (right & 1))


@subkernel
def _as_threshold(matches: int) -> int:
    """Return a threshold that sends a row left only if its level has `matches` in a list."""
    return int(_INFINITY | (matches - 1) >> 63 << 63)


@subkernel
def child_for(node: Record, index: int, value: float, listed_levels: Array) -> int:
    """Return where a row with `value` goes from node `index`."""
    test = node.test
    if node.link & LEVEL_LIST:
        start, length, level = test >> 32, test & LOW_HALF, _level(value)
        while length > 1:
            half = length >> 1
            start += half * (listed_levels[np.uint64(start + half)] <= level)
            length -= half
        test = _as_threshold(signed(listed_levels[np.uint64(start)] == level))
    return index + _advance(test, node.link, value)


@subkernel
def _walk(packed: Packed, cells: Array, walks: Array, searches: Array, n_active: int) -> None:
    """Take the first `n_active` walks to their leaves."""
    nodes, levels = packed.nodes, packed.listed_levels
    # The last vector's spare lanes take walks that nobody collects.
    for i in range(n_active, n_active + WIDTH):
        walks[_PLACE + i] = walks[_ROW + i] = 0
    while n_active:
        for i in range(0, n_active, WIDTH):
            tests, links = gather_pairs(nodes, walks, _PLACE + i)
            store(walks, _TEST + i, tests)
            store(walks, _LINK + i, links)
            store(walks, _VALUE + i, load(walks, _ROW + i) + (links >> COLUMN_SHIFT))
        for i in range(0, n_active, WIDTH):
            store(walks, _VALUE + i, gather(cells, walks, _VALUE + i))
        if len(levels):
            _look_up_lists(walks, n_active, levels, searches)
        n_moving = 0
        for i in range(n_active):
            value = np.int64(walks[_VALUE + i]).view(np.float64)
            walks[_PLACE + i] += _advance(walks[_TEST + i], walks[_LINK + i], value)
            n_moving += walks[_LINK + i] != 0
        if 3 * n_moving <= 2 * n_active:
            _retire(walks, n_active)
            n_active = n_moving


@subkernel
def _look_up_lists(walks: Array, n_active: int, levels: Array, searches: Array) -> None:
    """Search the lists of all walks side by side: by halves, until one vector holds the rest."""
    count, longest = _start_searches(walks, n_active, searches)
    store(searches, _START + count, repeat(0))
    store(searches, _LENGTH + count, repeat(0))
    while longest > WIDTH:
        for k in range(0, count, WIDTH):
            starts, lengths = load(searches, _START + k), load(searches, _LENGTH + k)
            middles = starts + (lengths >> 1)
            store(searches, _MIDDLE + k, middles)
            is_past = gather(levels, searches, _MIDDLE + k) <= load(searches, _LEVEL + k)
            store(searches, _START + k, where(is_past, middles, starts))
            store(searches, _LENGTH + k, lengths - (lengths >> 1))
        longest -= longest >> 1
    for k in range(count):
        start, length = signed(searches[_START + k]), signed(searches[_LENGTH + k])
        first = min(start, len(levels) - WIDTH)
        matches = to_bits(load(levels, first) == searches[_LEVEL + k]) >> start - first
        walks[np.uint64(_TEST + searches[_WALK + k])] = _as_threshold(matches & (1 << length) - 1)


@subkernel
def _start_searches(walks: Array, n_active: int, searches: Array) -> tuple[int, int]:
    """Note the walks that stand at a list. Return their number and the longest list's length."""
    count = longest = 0
    for first in range(0, n_active, 64):
        bits = 0
        for i in range(0, 64, WIDTH):
            bits |= to_bits(load(walks, _LINK + first + i) & LEVEL_LIST > 0) << i
        bits &= (2 << min(n_active - first - 1, 63)) - 1
        while bits:
            i, bits = first + trailing_zeros(bits), bits & bits - 1
            test, value = walks[np.uint64(_TEST + i)], np.int64(walks[np.uint64(_VALUE + i)])
            level = min(np.uint64(_level(value.view(np.float64))), np.uint64(_LAST_LEVEL))
            searches[np.uint64(_WALK + count)], searches[np.uint64(_LEVEL + count)] = i, level
            searches[np.uint64(_START + count)] = test >> 32
            searches[np.uint64(_LENGTH + count)] = test & LOW_HALF
            count, longest = count + 1, max(longest, test & LOW_HALF)
    return count, longest


@subkernel
def _retire(walks: Array, n_active: int) -> None:
    kept = 0
    for i in range(n_active):
        place, row, number = walks[_PLACE + i], walks[_ROW + i], walks[_NUMBER + i]
        walks[np.uint64(_END + number)] = walks[np.uint64(_PLACE + kept)] = place
        walks[np.uint64(_ROW + kept)], walks[np.uint64(_NUMBER + kept)] = row, number
        kept += walks[_LINK + i] != 0


@kernel
def walk_block(packed: Packed, block: Array, skipped: Array, sums: Array, leaves: Array) -> None:
    """Add each tree's leaf value to `sums`, in tree order, or else note the leaf in `leaves`.

    Of those two, the unwanted one is empty. So is `skipped`, or it has for each tree a bit for
    each row that the tree must not predict. `block` holds the rows' float64 bits as int64.
    The listed levels are none, or at least a vector's worth.
    """
    (n_rows, n_columns), n_trees = block.shape, len(packed.node_starts) - 1
    cells, walks = block.reshape(block.size), np.empty(_SIZE + _WORDS_PER_CACHE_LINE, np.int64)
    # A vector that straddles two cache lines is slower to move.
    walks = walks[-signed(walks.ctypes.data) % 64 // 8 :]
    searches = np.empty(_SEARCHES_SIZE, np.uint32)
    _preload(cells, walks)
    # Few rows go down several trees at once.
    trees_at_once = max(1, _WALKS // n_rows)
    for first_tree in range(0, n_trees, trees_at_once):
        trees = first_tree, min(first_tree + trees_at_once, n_trees)
        root, stop = packed.node_starts[trees[0]], packed.node_starts[trees[1]]
        if stop - root < _NODES_MET_PER_ROW * n_rows:
            _preload(packed.nodes[root:stop].view(np.int64), walks)
        for first_row in range(0, n_rows, _WALKS):
            rows = first_row, min(first_row + _WALKS, n_rows)
            n_active = _start_walks(packed, trees, rows, n_columns, skipped, walks)
            _walk(packed, cells, walks, searches, n_active)
            _collect(packed, trees, rows, walks[_END:], sums, leaves)


@subkernel
def _preload(words: Array, walks: Array) -> None:
    """Reading memory in order brings it into the cache far sooner than the walks' jumps would."""
    mixed = 0
    for word in range(0, len(words), _WORDS_PER_CACHE_LINE):
        mixed ^= words[word]
    walks[_VALUE] = mixed


@subkernel
def _start_walks(
    packed: Packed,
    trees: tuple[int, int],
    rows: tuple[int, int],
    n_columns: int,
    skipped: Array,
    walks: Array,
) -> int:
    number = n_active = 0
    for tree in range(trees[0], trees[1]):
        root = packed.node_starts[tree]
        for row in range(rows[0], rows[1]):
            walks[np.uint64(_PLACE + n_active)], walks[np.uint64(_END + number)] = root, -1
            walks[np.uint64(_ROW + n_active)] = row * n_columns
            walks[np.uint64(_NUMBER + n_active)] = number
            number += 1
            n_active += ~skipped[tree, np.uint64(row >> 3)] >> (row & 7) & 1 if len(skipped) else 1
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
    values, n_rows, n_outputs = packed.values, rows[1] - rows[0], packed.values.shape[1]
    for tree in range(trees[0], trees[1]):
        first = (tree - trees[0]) * n_rows
        for i in range(n_rows):
            place, row = places[np.uint64(first + i)], np.uint64(rows[0] + i)
            if place < 0:
                continue
            if len(leaves):
                leaves[row, tree] = place - packed.node_starts[tree]
                continue
            own = leaf_place(packed, tree, place)
            if n_outputs == 1:
                sums[row, 0] += values[np.uint64(own), 0]
            elif own < 0:
                sums[row, np.uint64(~own)] += 1.0
            else:
                for output in range(n_outputs):
                    sums[row, output] += values[np.uint64(own), output]
