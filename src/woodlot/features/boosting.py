"""The probe's kernel: shallow boosted trees on bins, of which only the predictions are kept.

It differs from the tree engine where judging features calls for it. Held-out rows ride along, and
each split credits its column with how far it moved them. A split's step shrinks to nothing as
its gain nears that of noise, so no held-out row has to say when to stop.
"""

import numpy as np
from numpy.typing import NDArray

from woodlot.trees.jit import kernel, subkernel

DEPTH = 5
N_NODES = 2 << DEPTH
N_BINS = 256
LEARNING_RATE = 0.25
# A split's gain, as a chi-square, up to which it is taken for noise.
NOISE_GAIN = 5.0
# In rows of average curvature.
MIN_LEAF = 4.0
RIDGE = 4.0

Floats = NDArray[np.float64]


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
    slopes = np.empty((n_rows, n_outputs, 2))
    node = np.empty(n_rows, np.uint32)
    histograms = np.zeros((N_NODES // 4, N_BINS, 2))
    order, ratios = np.empty(N_BINS, np.int64), np.empty(N_BINS)
    column, gain = np.zeros(N_NODES, np.uint32), np.zeros(N_NODES)
    goes_right = np.zeros((N_NODES, N_BINS), np.uint8)
    sums, steps = np.zeros((N_NODES, n_outputs, 2)), np.zeros((N_NODES, n_outputs))
    for tree in range(len(drawn_rows)):
        n_drawn = 0
        for row in range(n_rows):
            node[row] = 1
            rows[n_drawn] = row
            n_drawn += drawn_rows[tree, row] & (weights[row] > 0)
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
            for candidate in range(len(bins)):
                if not drawn_columns[candidate, tree]:
                    continue
                codes = bins[candidate]
                for place in range(n_drawn):
                    row = rows[place]
                    slot, level = np.uint32(node[row] - first), codes[row]
                    histograms[slot, level, 0] += slopes[place, lead, 0]
                    histograms[slot, level, 1] += slopes[place, lead, 1]
                for parent in range(first, 2 * first):
                    better = _split(
                        histograms[parent - first], n_bins[candidate], is_category[candidate],
                        curvature, spread, gain[parent], order, ratios, goes_right[parent],
                    )  # fmt: skip
                    if better > gain[parent]:
                        gain[parent], column[parent] = better, candidate
            for row in range(n_rows):
                at = node[row]
                node[row] = 2 * at + goes_right[at, bins[column[at], row]]
        _steps(rows[:n_drawn], node, slopes, gain, curvature, sums, steps)
        _apply(node, column, steps, held_out, margins, credits)


@subkernel
def _slopes(
    rows: NDArray[np.uint32],
    outcomes: Floats,
    weights: Floats,
    margins: Floats,
    is_logistic: bool,
    lead: int,
    slopes: Floats,
) -> tuple[float, float]:
    """Fill in residuals and curvatures. Return the lead output's mean curvature and noise."""
    curvature, squares = 1e-12, 1e-12
    for place in range(len(rows)):
        row = rows[place]
        for output in range(outcomes.shape[1]):
            expected, bend = margins[row, output], 1.0
            if is_logistic:
                expected = 1.0 / (1.0 + np.exp(-expected))
                bend = expected * (1.0 - expected)
            slopes[place, output, 0] = weights[row] * (outcomes[row, output] - expected)
            slopes[place, output, 1] = weights[row] * bend
        squares += slopes[place, lead, 0] ** 2
        curvature += slopes[place, lead, 1]
    return curvature / max(len(rows), 1), squares / curvature


@subkernel
def _split(
    histogram: Floats,
    n_bins: int,
    is_category: bool,
    curvature: float,
    spread: float,
    to_beat: float,
    order: NDArray[np.int64],
    ratios: Floats,
    goes_right: NDArray[np.uint8],
) -> float:
    """Return the best gain and clear the histogram. If it beats `to_beat`, fill `goes_right`."""
    total, bend, n_used = 0.0, 0.0, 0
    for level in range(n_bins):
        total += histogram[level, 0]
        bend += histogram[level, 1]
        order[n_used] = level
        n_used += histogram[level, 1] > 0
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
            left += histogram[order[cut], 0]
            left_bend += histogram[order[cut], 1]
            if min(left_bend, bend - left_bend) >= least:
                score = (left - mean * left_bend) ** 2 / (left_bend * (bend - left_bend))
                if score > best:
                    best, best_cut, best_skip = score, cut, skip
    best = best * bend / spread - handicap
    if best > to_beat:
        middle = (order[best_cut] + order[best_cut + 1]) // 2
        for level in range(n_bins):
            goes_right[level] = ratios[best_cut] < 0 if is_category else level > middle
        for place in range(n_used):
            goes_right[order[place]] = place > best_cut or place < best_skip
    for level in range(n_bins):
        histogram[level, 0] = histogram[level, 1] = 0.0
    return best


@subkernel
def _sort_levels(
    histogram: Floats,
    mean: float,
    ridge: float,
    n_used: int,
    order: NDArray[np.int64],
    ratios: Floats,
) -> None:
    for end in range(n_used):
        level, place = order[end], end
        ratio = (histogram[level, 0] - mean * histogram[level, 1]) / (histogram[level, 1] + ridge)
        while place > 0 and ratios[place - 1] > ratio:
            order[place], ratios[place] = order[place - 1], ratios[place - 1]
            place -= 1
        order[place], ratios[place] = level, ratio


@subkernel
def _steps(
    rows: NDArray[np.uint32],
    node: NDArray[np.uint32],
    slopes: Floats,
    gain: Floats,
    curvature: float,
    sums: Floats,
    steps: Floats,
) -> None:
    """Set each node's step, which is its parent's plus the trusted share of their difference."""
    ridge = RIDGE * curvature
    for output in range(steps.shape[1]):
        for at in range(N_NODES):
            sums[at, output, 0] = sums[at, output, 1] = 0.0
        for place in range(len(rows)):
            sums[node[rows[place]], output, 0] += slopes[place, output, 0]
            sums[node[rows[place]], output, 1] += slopes[place, output, 1]
        for at in range(N_NODES - 1, 1, -1):
            sums[at >> 1, output, 0] += sums[at, output, 0]
            sums[at >> 1, output, 1] += sums[at, output, 1]
        for at in range(2, N_NODES):
            parent = at >> 1
            trust = max(0.0, 1.0 - NOISE_GAIN / max(gain[parent], 1e-9))
            above = sums[parent, output, 0] / (sums[parent, output, 1] + ridge)
            here = sums[at, output, 0] / (sums[at, output, 1] + ridge)
            steps[at, output] = steps[parent, output] + LEARNING_RATE * trust * (here - above)
        shift = LEARNING_RATE * sums[1, output, 0] / (sums[1, output, 1] + ridge)
        steps[0, output] = shift


@subkernel
def _apply(
    node: NDArray[np.uint32],
    column: NDArray[np.uint32],
    steps: Floats,
    held_out: NDArray[np.int64],
    margins: Floats,
    credits: NDArray[np.float32],
) -> None:
    for row in range(len(node)):
        for output in range(margins.shape[1]):
            margins[row, output] += steps[0, output] + steps[node[row], output]
    for place in range(len(held_out)):
        at = np.int64(node[held_out[place]])
        while at > 1:
            for output in range(margins.shape[1]):
                credits[place, column[at >> 1], output] += (
                    steps[at, output] - steps[at >> 1, output]
                )
            at >>= 1
