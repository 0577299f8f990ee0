"""The proxy model's kernel: shallow boosted trees on bins, of which only the predictions are kept.

It differs from the tree engine where judging features calls for it. Held-out rows ride along, and
each split credits its column with how far it moved them. A split's step shrinks to nothing as
its gain nears that of noise, so no held-out row has to say when to stop.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.trees.jit import intrinsic, kernel, subkernel

DEPTH = 5
N_NODES = 2 << DEPTH
N_BINS = 256
LEARNING_RATE = 0.25
# A split's gain, as a chi-square, up to which it is taken for noise.
NOISE_GAIN = 5.0
# In rows of average curvature.
MIN_LEAF = 4.0
RIDGE = 4.0
# No power of two, so that the nodes' histograms do not compete for the same lines of the cache.
_STRIDE = N_BINS + 69
# Columns whose histograms fill in one pass: while an addition to one is under way, so are others.
_AT_ONCE = 4

# A residual and a curvature, or their sums, as the real and the imaginary part.
Pairs = NDArray[np.complex128]


@kernel
def boost(
    bins: NDArray[np.uint8],
    n_bins: NDArray[np.int64],
    is_category: NDArray[np.bool_],
    outcomes: Floats,
    weights: Floats,
    is_logistic: bool,
    drawn_rows: NDArray[np.bool_],
    drawn_columns: NDArray[np.bool_],
    held_out: NDArray[np.int64],
    margins: Floats,
    credits: NDArray[np.float32],
) -> None:
    """Add one tree per row of `drawn_rows` (trees, rows) to `margins` (rows, outputs).

    `bins` is (columns, rows), with 0 for missing. Rows of weight 0 are predicted but never learned
    from. `credits` (held-out rows, columns, outputs) gains each column's part of the margins.
    A tree is grown on one output, in turn, and its leaves then step all of them.
    """
    n_rows, n_outputs = outcomes.shape
    rows = np.empty(n_rows, np.uint32)
    slopes = np.empty((n_outputs, n_rows), np.complex128)
    node, starts = np.empty(n_rows, np.uint8), np.empty(n_rows, np.uint16)
    histograms = np.zeros((_AT_ONCE, N_NODES // 4 * _STRIDE), np.complex128)
    candidates = np.empty(len(bins), np.uint32)
    order, ratios = np.empty(N_BINS, np.uint8), np.empty(N_BINS)
    column, gain = np.zeros(N_NODES, np.uint32), np.zeros(N_NODES)
    goes_right = np.zeros((N_NODES, N_BINS), np.uint8)
    sums, steps = np.zeros(N_NODES, np.complex128), np.zeros((n_outputs, N_NODES))
    for tree in range(len(drawn_rows)):
        n_drawn = _draw(drawn_rows[tree], weights, rows, node)
        n_candidates = 0
        for candidate in range(len(bins)):
            candidates[n_candidates] = candidate
            n_candidates += drawn_columns[candidate, tree]
        lead = tree % n_outputs
        curvature, spread = _slopes(
            rows[:n_drawn], outcomes, weights, margins, is_logistic, lead, slopes
        )
        for depth in range(DEPTH):
            first = 1 << depth
            for parent in range(first, 2 * first):
                gain[parent] = 0.0
                for level in range(N_BINS):
                    goes_right[parent, level] = 0
            for place in range(n_drawn):
                starts[place] = (node[rows[place]] - first) * _STRIDE
            for turn, candidate in enumerate(candidates[:n_candidates]):
                if turn % _AT_ONCE == 0:
                    batch = candidates[turn : min(turn + _AT_ONCE, n_candidates)]
                    _fill(histograms, starts, bins, batch, rows[:n_drawn], slopes[lead])
                for parent in range(first, 2 * first):
                    better = _split(
                        histograms[turn % _AT_ONCE, (parent - first) * _STRIDE :],
                        n_bins[candidate], is_category[candidate], curvature, spread,
                        gain[parent], order, ratios, goes_right[parent],
                    )  # fmt: skip
                    if better > gain[parent]:
                        gain[parent], column[parent] = better, candidate
            _descend(node, bins, column, goes_right)
        _steps(rows[:n_drawn], node, slopes, gain, curvature, sums, steps)
        _apply(node, column, steps, held_out, margins, credits)


@subkernel
def _draw(
    is_drawn: NDArray[np.bool_], weights: Floats, rows: NDArray[np.uint32], node: NDArray[np.uint8]
) -> int:
    """Put all rows at the root, list in `rows` those that the tree learns from, and count them."""
    n_drawn = 0
    for row in range(len(node)):
        node[row] = 1
        rows[np.uint64(n_drawn)] = row
        n_drawn += is_drawn[row] & (weights[row] > 0)
    return n_drawn


@subkernel
def _fill(
    histograms: Pairs,
    starts: NDArray[np.uint16],
    bins: NDArray[np.uint8],
    columns: NDArray[np.uint32],
    rows: NDArray[np.uint32],
    slopes: Pairs,
) -> None:
    """Add each row's slopes to its node's histogram of each column, which begins at its start."""
    for place in range(len(rows)):
        row, start, pair = rows[place], starts[place], slopes[place]
        for turn in range(_AT_ONCE):
            if turn < len(columns):
                _add(histograms[turn], start + bins[columns[turn], row], pair)


@intrinsic
def _add(typing: Any, pairs: Any, index: Any, pair: Any) -> Any:
    """Do `pairs[index] += pair` with one load and one store, where Numba would use two of each."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        both = ir.VectorType(ir.DoubleType(), 2)
        first = context.make_array(pairs)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(first, [args[1]]), both.as_pointer())
        addend = both(None)
        for part in range(2):
            value = builder.extract_value(args[2], part)
            addend = builder.insert_element(addend, value, ir.IntType(32)(part))
        builder.store(builder.fadd(builder.load(address, align=8), addend), address, align=8)

    return types.void(pairs, types.intp, pair), emit


@subkernel
def _descend(
    node: NDArray[np.uint8],
    bins: NDArray[np.uint8],
    column: NDArray[np.uint32],
    goes_right: NDArray[np.uint8],
) -> None:
    for row in range(len(node)):
        at = node[row]
        node[row] = 2 * at + goes_right[at, bins[column[at], row]]


@subkernel
def _slopes(
    rows: NDArray[np.uint32],
    outcomes: Floats,
    weights: Floats,
    margins: Floats,
    is_logistic: bool,
    lead: int,
    slopes: Pairs,
) -> tuple[float, float]:
    """Fill in residuals and curvatures. Return the lead output's mean curvature and noise."""
    curvature, squares = 1e-12, 1e-12
    for output in range(outcomes.shape[1]):
        for place in range(len(rows)):
            row = rows[place]
            expected, bend = margins[row, output], 1.0
            if is_logistic:
                expected = 1.0 / (1.0 + np.exp(-expected))
                bend = expected * (1.0 - expected)
            residual = outcomes[row, output] - expected
            slopes[output, place] = complex(weights[row] * residual, weights[row] * bend)
    for pair in slopes[lead, : len(rows)]:
        squares += pair.real**2
        curvature += pair.imag
    return curvature / max(len(rows), 1), squares / curvature


@subkernel
def _split(
    histogram: Pairs,
    n_bins: int,
    is_category: bool,
    curvature: float,
    spread: float,
    to_beat: float,
    order: NDArray[np.uint8],
    ratios: Floats,
    goes_right: NDArray[np.uint8],
) -> float:
    """Return the best gain and clear the histogram. If it beats `to_beat`, fill `goes_right`."""
    total, bend, n_used = 0.0, 0.0, 0
    for level in range(n_bins):
        total += histogram[level].real
        bend += histogram[level].imag
        order[np.uint64(n_used)] = level
        n_used += histogram[level].imag > 0
    if n_used == 0:
        return 0.0
    mean, least = total / bend, MIN_LEAF * curvature
    if is_category:
        _sort_levels(histogram, mean, 2 * RIDGE * curvature, n_used, order, ratios)
    # Choosing a subset of many levels finds this much gain in pure noise.
    handicap = 0.6 * (n_used - 2) if is_category else 0.0
    best, best_cut, best_skip = 0.0, 0, 0
    # A second pass, with the missing bin skipped, sends missing numbers right.
    for skip in range(1 + (order[0] == 0 and not is_category)):
        left, left_bend = 0.0, 0.0
        for cut in range(skip, n_used - 1):
            pair = histogram[order[np.uint64(cut)]]
            left, left_bend = left + pair.real, left_bend + pair.imag
            if min(left_bend, bend - left_bend) >= least:
                score = (left - mean * left_bend) ** 2 / (left_bend * (bend - left_bend))
                if score > best:
                    best, best_cut, best_skip = score, cut, skip
    best = best * bend / spread - handicap
    if best > to_beat:
        middle = (int(order[best_cut]) + int(order[best_cut + 1])) // 2
        for level in range(n_bins):
            goes_right[level] = ratios[best_cut] < 0 if is_category else level > middle
        for place in range(n_used):
            goes_right[order[place]] = place > best_cut or place < best_skip
    for level in range(n_bins):
        histogram[level] = 0
    return best


@subkernel
def _sort_levels(
    histogram: Pairs,
    mean: float,
    ridge: float,
    n_used: int,
    order: NDArray[np.uint8],
    ratios: Floats,
) -> None:
    for end in range(n_used):
        level, place = order[end], end
        pair = histogram[level]
        ratio = (pair.real - mean * pair.imag) / (pair.imag + ridge)
        while place > 0 and ratios[place - 1] > ratio:
            order[place], ratios[place] = order[place - 1], ratios[place - 1]
            place -= 1
        order[place], ratios[place] = level, ratio


@subkernel
def _steps(
    rows: NDArray[np.uint32],
    node: NDArray[np.uint8],
    slopes: Pairs,
    gain: Floats,
    curvature: float,
    sums: Pairs,
    steps: Floats,
) -> None:
    """Set each node's step, which is its parent's plus the trusted share of their difference."""
    ridge = RIDGE * curvature
    for output in range(len(steps)):
        for at in range(N_NODES):
            sums[at] = 0
        for place in range(len(rows)):
            sums[node[rows[place]]] += slopes[output, place]
        for at in range(N_NODES - 1, 1, -1):
            sums[at >> 1] += sums[at]
        for at in range(2, N_NODES):
            parent = at >> 1
            trust = max(0.0, 1.0 - NOISE_GAIN / max(gain[parent], 1e-9))
            above = sums[parent].real / (sums[parent].imag + ridge)
            here = sums[at].real / (sums[at].imag + ridge)
            steps[output, at] = steps[output, parent] + LEARNING_RATE * trust * (here - above)
        steps[output, 0] = LEARNING_RATE * sums[1].real / (sums[1].imag + ridge)


@subkernel
def _apply(
    node: NDArray[np.uint8],
    column: NDArray[np.uint32],
    steps: Floats,
    held_out: NDArray[np.int64],
    margins: Floats,
    credits: NDArray[np.float32],
) -> None:
    for output, by_node in enumerate(steps):
        for row in range(len(node)):
            margins[row, output] += by_node[0] + by_node[node[row]]
        for place in range(len(held_out)):
            leaf = node[np.uint64(held_out[place])]
            for height in range(DEPTH):
                at, parent = np.uint8(leaf >> height), np.uint8(leaf >> (height + 1))
                credits[place, column[parent], output] += by_node[at] - by_node[parent]
