"""Growing one tree on the sampled rows, best leaf first."""

import numpy as np

from woodlot.trees.boosting.histograms import (
    GROUPS_LEVELS,
    SENDS_MISSING_RIGHT,
    fill_histogram,
    find_split,
    rank_levels,
    store_histogram,
)
from woodlot.trees.boosting.state import BLOCK_ROWS, Sample, Scratch
from woodlot.trees.jit import Array, Record, signed, subkernel
from woodlot.trees.nodes import LOW_HALF
from woodlot.trees.routing import N_CODES
from woodlot.trees.simd import WIDTH

# The sampled gradients' sizes add up to this, and so do the hessians. Rounding fits in the rest.
_TOTAL_UNITS = 2.0**30
# In units of chance gain, a chi-square: about the most that noise gives among a leaf's many cuts.
_CLEAR_GAIN = 14.0


@subkernel
def plant(sample: Sample, blocks: Array, rules: Record, tree: Record, root: Record) -> None:
    """Join the blocks' samples in the root, with their terms as whole numbers."""
    magnitude = hessian = squares = 1e-30
    for index in range(len(blocks)):
        magnitude += blocks[index].magnitude
        hessian += blocks[index].hessian
        squares += blocks[index].squares
    per_gradient, per_hessian = _TOTAL_UNITS / magnitude, _TOTAL_UNITS / hessian
    drawn, _, terms, places, pairs = sample
    count, total, n_rows = np.uint64(0), 0, np.uint64(len(drawn))
    for index in range(len(blocks)):
        start = index * BLOCK_ROWS
        for i in range(np.uint64(start), np.uint64(start + blocks[index].n_sampled)):
            pair = int(terms[i] * per_gradient) << 32 | int(terms[n_rows + i] * per_hessian) + 1
            places[count], pairs[count] = i, pair
            total += pair
            count += np.uint64(1)
    root.start = root.depth = root.node = root.slot = 0
    root.n_rows, root.pair = count, total
    tree.gain_unit = per_hessian / (per_gradient * per_gradient)
    tree.noise = squares / hessian / tree.gain_unit
    tree.l2 = min(rules.l2 * per_hessian, 2.0**50)
    tree.min_leaf = rules.min_leaf * min(rules.row_share, 1.0)
    tree.n_leaves, tree.n_moves = 1, 0


@subkernel
def grow(
    codes: Array,
    rows: Array,
    pairs: Array,
    columns: Array,
    scratch: Scratch,
    rules: Record,
    tree: Record,
    splits: Array,
) -> None:
    """Grow the planted tree. Only the smaller child of a split is summed row by row."""
    stream, kinds, starts, histogram, planes, ratios, goes_left, leaves, moves = scratch
    small = large = 0
    while tree.n_leaves < rules.max_leaves:
        if _may_split(leaves[large], rules, tree):
            start, stop = leaves[small].start, leaves[small].start + leaves[small].n_rows
            fill_histogram(codes, rows[start:stop], pairs[start:stop], starts, histogram)
            slots = leaves[small].slot, leaves[large].slot
            store_histogram(histogram, planes, kinds, starts, slots)
        for turn in range(1 + (small != large)):
            leaf = leaves[large if turn else small]
            leaf.gain = 0.0
            if _may_split(leaf, rules, tree):
                find_split(planes, kinds, starts, ratios, stream, rules, tree, leaf)
        best = 0
        for index in range(1, tree.n_leaves):
            best = index if leaves[index].gain > leaves[best].gain else best
        if leaves[best].gain <= _CLEAR_GAIN * tree.noise * (tree.n_leaves >= rules.free_leaves):
            return
        new, split = tree.n_leaves, splits[tree.n_leaves - 1]
        right, left = leaves[best], leaves[new]
        _describe(planes, kinds, starts, ratios, goes_left, tree, right, split)
        split.leaf, split.trust = best, max(1.0 - rules.noise_gain * tree.noise / right.gain, 0.0)
        _partition(codes[:, split.column], rows, pairs, goes_left, right, left)
        kind, split.column = kinds[split.column], columns[split.column]
        _write_moves(kind, goes_left, moves, tree, split)
        small, large = (new, best) if left.n_rows < right.n_rows else (best, new)
        leaves[large].slot, leaves[small].slot = right.slot, new
        right.depth = left.depth = right.depth + 1
        left.node, right.node = 2 * new - 1, 2 * new
        tree.n_leaves += 1


@subkernel
def _may_split(leaf: Record, rules: Record, tree: Record) -> bool:
    return bool(leaf.depth < rules.max_depth and leaf.n_rows >= max(2.0 * tree.min_leaf, 2.0))


@subkernel
def _describe(
    planes: Array,
    kinds: Array,
    starts: Array,
    ratios: Array,
    goes_left: Array,
    tree: Record,
    leaf: Record,
    split: Record,
) -> None:
    """Turn the leaf's best place into `split`, and mark the codes that go left."""
    place, j = leaf.place & SENDS_MISSING_RIGHT - 1, 0
    while signed(starts[j + 1]) <= place:
        j += 1
    start, kind = signed(starts[j]), kinds[j]
    gradients, hessians = (
        planes[2 * tree.n_bins * leaf.slot :],
        planes[tree.n_bins * (2 * leaf.slot + 1) :],
    )
    split.node, split.column, split.gain = leaf.node, j, leaf.gain * tree.gain_unit
    cut = place - start
    low = cut
    if not kind.is_category:
        # Missing values that the leaf has not seen go with most of its rows.
        is_lighter = hessians[start] == 0 and 2 * hessians[place] < leaf.pair & LOW_HALF
        low = signed(leaf.place >= SENDS_MISSING_RIGHT or cut == 0 or is_lighter)
        # Cut midway through the empty bins that follow. "Missing or not" has all values left.
        last, stop = place, signed(starts[j + 1])
        while last + 1 < stop and hessians[np.uint64(last + 1)] == hessians[place]:
            last += 1
        cut = (place + last) // 2 - start if cut and last + 1 < stop else N_CODES - 1
    split.cut = cut
    for code in range(N_CODES):
        goes_left[code] = (low <= code) & (code <= cut)
    if leaf.place >= GROUPS_LEVELS:
        rank_levels(gradients, hessians, start, signed(starts[j + 1]), ratios, leaf)
        for code in range(kind.n_codes):
            goes_left[code] = ratios[code] <= leaf.ratio
    # Only left levels are stored, so the last code, for all rare and unseen ones, must go right.
    if kind.is_category and goes_left[kind.n_codes - 1]:
        for code in range(kind.n_codes):
            goes_left[code] ^= 1
    split.missing_right = 1 - goes_left[0]


@subkernel
def _partition(
    codes: Array, rows: Array, pairs: Array, goes_left: Array, leaf: Record, new: Record
) -> None:
    """Copy the leaf's rows to the other half from both ends, and give the left ones to `new`."""
    half = len(rows) // 2
    start = leaf.start + half if leaf.start < half else leaf.start - half
    left, right, total = start, start + leaf.n_rows - 1, 0
    for i in range(np.uint64(leaf.start), np.uint64(leaf.start + leaf.n_rows)):
        row, pair = rows[i], pairs[i]
        # Arithmetic, since a branch here would be mispredicted half of the time.
        is_left = signed(goes_left[codes[row]])
        place = np.uint64(right + ((left - right) & -is_left))
        rows[place], pairs[place] = row, pair
        left, right, total = left + is_left, right + is_left - 1, total + (pair & -is_left)
    new.start, new.n_rows, new.pair = start, left - start, total
    leaf.start, leaf.n_rows, leaf.pair = left, leaf.n_rows - new.n_rows, leaf.pair - total


@subkernel
def _write_moves(kind: Record, goes_left: Array, moves: Array, tree: Record, split: Record) -> None:
    """Add a move for each run of codes that go left, and note a category's in `split`."""
    code = 0
    while code < kind.n_codes:
        low = code
        if not kind.is_category:
            low, code = split.missing_right, split.cut + 1
        while kind.is_category and code < kind.n_codes and goes_left[code]:
            split.left_codes[code >> 6] |= 1 << (code & 63)
            code += 1
        if code > low:
            move = moves[tree.n_moves]
            move.column, move.source, move.target = split.column, split.leaf, tree.n_leaves
            move.low, move.span = low, code - 1 - low
            tree.n_moves += 1
        code = code + 1 if kind.is_category else N_CODES


@subkernel
def lay_out_bins(all_kinds: Array, columns: Array, kinds: Array, starts: Array) -> int:
    """Give each of the tree's columns whole vectors of bins, and count them."""
    n_bins = 0
    for j in range(len(columns)):
        kinds[j], starts[j] = all_kinds[columns[j]], n_bins
        n_bins += kinds[j].n_codes + WIDTH - 1 & -WIDTH
    starts[len(columns)] = n_bins
    return n_bins
