"""The exact search for a cut: sort the node's rows and try every gap, in float64."""

import math

import numpy as np

from woodlot.trees.growing.state import (
    ABSOLUTE_ERROR,
    GAIN_RATIO,
    GINI,
    NO_SPLIT,
    POISSON,
    RADIX_BITS,
    Cut,
    Exact,
    Keys,
    Sample,
    Scratch,
)
from woodlot.trees.jit import Array, Record, signed, subkernel
from woodlot.trees.nodes import LOW_HALF

# Gains closer than this share of the node's impurity differ by rounding only, and count as a tie.
TIE = 1e-11
_INSERTION_SORT_ROWS = 40


@subkernel
def sort_pairs(pairs: Array, count: int, largest_key: int, digits: Array) -> int:
    """Sort `pairs[:count]`, each `key << 32 | item`, by key. Return where the result starts."""
    source, spare, start = pairs[:count], pairs[count : 2 * count], 0
    if count <= _INSERTION_SORT_ROWS:
        for i in range(1, count):
            pair, place = source[i], i
            while place > 0 and source[place - 1] > pair:
                source[place] = source[place - 1]
                place -= 1
            source[place] = pair
        return start
    n_bits = RADIX_BITS if count > 1024 else 7
    mask, shift = (1 << n_bits) - 1, 32
    while largest_key >> (shift - 32):
        n_digits = min(mask, largest_key >> (shift - 32)) + 1
        for digit in range(n_digits):
            digits[digit] = 0
        for i in range(count):
            digits[np.uint64(source[i] >> shift & mask)] += 1
        before = 0
        for digit in range(n_digits):
            digits[digit], before = before, before + digits[digit]
        for i in range(count):
            own = np.uint64(source[i] >> shift & mask)
            spare[digits[own]] = source[i]
            digits[own] += 1
        source, spare, start, shift = spare, source, count - start, shift + n_bits
    return start


@subkernel
def exact_cut(
    sample: Sample,
    scratch: Scratch,
    exact: Exact,
    rules: Record,
    node: Record,
    extent: Keys,
    trust: float,
) -> Cut:
    """Return the best cut, its gain times `trust`, if it beats the node's. Ties go to the lower."""
    (offset, low, high), n_rows, n_missing = extent, node.n_rows, 0
    keys = scratch.keys[offset : offset + n_rows]
    for i in range(n_rows):
        n_missing += keys[i] == 0
        scratch.pairs[i] = max(signed(keys[i]) - low + 1, 0) << 32 | i
    start = sort_pairs(scratch.pairs, n_rows, high - low + 1, scratch.digits)
    ordered = scratch.pairs[start : start + n_rows]
    weights, targets = sample.weights[node.start :], sample.targets[node.start :]
    for part in range(node.n_parts if rules.n_classes else 0):
        for i in range(scratch.part_starts[part], scratch.part_starts[part + 1]):
            scratch.buckets[i] = part
    best, tie = (NO_SPLIT, 0, True), TIE * node.impurity * node.weight
    for side in range(1 + (n_missing > 0)):
        # Missing values sort first; to try them on the right, start after them and wrap around.
        gain, row = _sweep(ordered, side * n_missing, weights, targets, scratch, exact, rules, node)
        to_beat = max(best[0], node.gain)
        if gain >= 0.0 and (to_beat < 0.0 or gain * trust > to_beat + tie):
            best = gain * trust, signed(keys[row]), side == 0
    return best


@subkernel
def _pair_at(ordered: Array, place: int) -> int:
    return ordered[np.uint64(place if place < len(ordered) else place - len(ordered))]


@subkernel
def _sweep(
    ordered: Array,
    skip: int,
    weights: Array,
    targets: Array,
    scratch: Scratch,
    exact: Exact,
    rules: Record,
    node: Record,
) -> tuple[float, int]:
    """Move rows to the left one by one. Return the best gain and the last row moved for it."""
    n_rows, min_leaf, criterion = len(ordered), rules.min_leaf, rules.criterion
    left_weights, savings = exact.left_weights[0], exact.losses[0]
    for part in range(node.n_parts):
        left_weights[part] = 0.0
    if criterion == ABSOLUTE_ERROR:
        _median_savings(ordered, skip, weights, targets, exact.losses, node)
    origin = 0.0 if criterion == POISSON else node.centre
    tie = TIE * node.impurity * node.weight
    best_gain, best_row, to_beat = NO_SPLIT, 0, NO_SPLIT
    left = amount = 0.0
    for n_left in range(1, n_rows - min_leaf + 1):
        pair = _pair_at(ordered, skip + n_left - 1)
        row = np.uint64(pair & LOW_HALF)
        left += weights[row]
        if rules.n_classes:
            left_weights[scratch.buckets[row]] += weights[row]
        else:
            amount += weights[row] * (targets[row] - origin)
        if pair >> 32 == _pair_at(ordered, skip + n_left) >> 32 or n_left < min_leaf:
            continue
        if not leaves_enough_weight(left, node):
            continue
        if rules.n_classes:
            gain = class_gain(left_weights, left, scratch.part_weights, criterion, node)
        elif criterion == POISSON:
            gain = _poisson_gain(amount, left, node)
        elif criterion == ABSOLUTE_ERROR:
            gain = max(savings[n_left], 0.0)
        else:
            gain = amount * amount * node.weight / (left * (node.weight - left))
        if gain > to_beat:
            best_gain, best_row, to_beat = gain, pair & LOW_HALF, gain + tie
    return best_gain, best_row


@subkernel
def leaves_enough_weight(left: float, node: Record) -> bool:
    """Whether both children would be heavy enough."""
    lighter = min(left, node.weight - left)
    return bool(lighter >= node.min_weight and lighter > 0.0)


@subkernel
def class_gain(
    left_weights: Array, left: float, part_weights: Array, criterion: int, node: Record
) -> float:
    """Return the node's weight times its drop in impurity, or times its gain ratio."""
    weight, gain = node.weight, 0.0
    right, left_share = weight - left, left / weight
    if criterion == GINI:
        for part in range(node.n_parts):
            excess = left_weights[part] - left_share * part_weights[part]
            gain += excess * excess
        return gain / (left_share * right)
    for part in range(node.n_parts):
        whole = part_weights[part]
        gain += _kl_term(left_weights[part], whole * left_share)
        gain += _kl_term(whole - left_weights[part], whole * right / weight)
    gain = max(gain, 0.0) / math.log(2.0)
    return gain / split_entropy(left_share) if criterion == GAIN_RATIO else gain


@subkernel
def split_entropy(left_share: float) -> float:
    """Return the entropy of the children's shares, in bits."""
    return -(_kl_term(left_share, 1.0) + _kl_term(1.0 - left_share, 1.0)) / math.log(2.0)


@subkernel
def _kl_term(seen: float, expected: float) -> float:
    return seen * math.log(seen / expected) if seen > 0.0 else 0.0


@subkernel
def _poisson_gain(left_sum: float, left: float, node: Record) -> float:
    whole = node.centre * node.weight
    # A child that predicts zero would have an infinite deviance on any new positive count.
    if min(left_sum, whole - left_sum) <= 1e-12 * whole:
        return NO_SPLIT
    expected = left * node.centre
    return max(
        _kl_term(left_sum, expected) + _kl_term(whole - left_sum, whole - expected),
        0.0,
    )


@subkernel
def _median_savings(
    ordered: Array, skip: int, weights: Array, targets: Array, losses: Array, node: Record
) -> None:
    """Set `losses[0, k]` to the absolute error saved by sending k rows left.

    A row's place in the node is its target's rank, so Fenwick trees over places find each side's
    weighted median in logarithmic time.
    """
    n_rows = len(ordered)
    savings, weight_tree, amount_tree = losses[0], losses[1], losses[2]
    for n_left in range(n_rows + 1):
        savings[n_left] = node.impurity * node.weight
    for from_right in range(2):
        for place in range(n_rows + 1):
            weight_tree[place] = amount_tree[place] = 0.0
        weight = amount = 0.0
        for count in range(1, n_rows):
            row = _pair_at(ordered, skip + (n_rows - count if from_right else count - 1)) & LOW_HALF
            own = weights[row] * (targets[row] - node.centre)
            weight, amount, place = weight + weights[row], amount + own, row + 1
            while place <= n_rows:
                weight_tree[place] += weights[row]
                amount_tree[place] += own
                place += place & -place
            middle, weight_below, amount_below = _lower_half(losses, n_rows, weight / 2.0)
            median = targets[middle] - node.centre
            loss = amount - 2.0 * amount_below - median * (weight - 2.0 * weight_below)
            savings[n_rows - count if from_right else count] -= loss


@subkernel
def _lower_half(losses: Array, n_rows: int, half: float) -> tuple[int, float, float]:
    """Return the median's place, and the weight and amount before it."""
    place, weight, amount, step = 0, 0.0, 0.0, 1
    while 2 * step < n_rows:
        step *= 2
    while step:
        if place + step < n_rows and weight + losses[1, place + step] < half:
            place += step
            weight += losses[1, place]
            amount += losses[2, place]
        step >>= 1
    return place, weight, amount
