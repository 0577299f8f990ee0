"""The forest's search for a cut: sixteen cuts at a time, with no sorting.

A *plane* is a cumulative histogram. For each cut on trial, it holds a sum over the rows at or below
it: of their weights, their number, their targets or the weights of one class. The first cut is
always 0, so a plane starts with the sum over missing values.

Every cut is tried in a node of under 16 rows or with few codes. Otherwise the node's own range of
codes is divided into buckets, which get finer as the range narrows down the tree. Sums are whole
numbers, so that the right side is exactly the total less the left.
"""

import math

import numpy as np

from woodlot.trees.growing.state import (
    COPIES,
    ENTROPY,
    GAIN_RATIO,
    MAX_BUCKETS,
    NO_SPLIT,
    Sample,
    Scratch,
)
from woodlot.trees.jit import Array, Record, signed, subkernel
from woodlot.trees.simd import (
    WIDTH,
    Lanes,
    largest,
    load,
    positions,
    reinterpret,
    repeat,
    repeat_last,
    running_sum,
    shift_in,
    smallest,
    store,
    to_bits,
    to_floats,
    to_ints,
    total,
    where,
)

WEIGHT_PLANE, COUNT_PLANE, FIRST_PART_PLANE = range(3)
_ROWS_A_PART_FOR_COPIES = 128
_COPY_STRIDE = 2 * MAX_BUCKETS + WIDTH
_TOTAL_UNITS = 2.0**30
_FRACTION_BITS = 22
_ONE = 1 << _FRACTION_BITS


@subkernel
def quantise(sample: Sample, scratch: Scratch, rules: Record, node: Record) -> None:
    """Turn the node's weights and targets into whole numbers whose sums fit in 31 bits."""
    totals, first = scratch.plane_totals, node.start
    scale = node.weight_scale = _TOTAL_UNITS / node.weight
    node.gain_scale, weight = 1.0 / scale, 0
    for part in range(node.n_parts):
        sums, stop = repeat(0), signed(scratch.part_starts[part + 1])
        for i in range(signed(scratch.part_starts[part]), stop, WIDTH):
            units = to_ints(load(sample.weights, first + i) * scale + 1.0)
            units = where(stop - i > positions(), units, 0)
            store(scratch.units, i, units)
            sums += units
        totals[FIRST_PART_PLANE + part] = total(sums)
        weight += total(sums)
    totals[WEIGHT_PLANE], totals[COUNT_PLANE] = weight, node.n_rows
    if rules.n_classes:
        return
    sums, centre, per_deviation = repeat(0), node.centre, scale / math.sqrt(node.variance)
    for i in range(0, node.n_rows, WIDTH):
        gaps = load(sample.targets, first + i) - centre
        amounts = to_ints(load(sample.weights, first + i) * gaps * per_deviation)
        amounts = where(node.n_rows - i > positions(), amounts, 0)
        store(scratch.amounts, i, amounts)
        sums += amounts
    totals[FIRST_PART_PLANE] = total(sums)
    node.gain_scale *= node.variance


@subkernel
def sum_up_to_cuts(
    scratch: Scratch, rules: Record, node: Record, offset: int, low: int, high: int, per_key: bool
) -> tuple[int, int]:
    """Fill the planes from the keys at `offset`, which are 0 (missing) or from `low` to `high`.

    With `per_key`, each key has a cut of its own. Return the number of cuts and `stretch`, the
    buckets per key in fixed point, or 0 if the rows' own keys are the cuts.
    """
    n_rows, n_cuts, stretch = node.n_rows, WIDTH, _ONE
    cuts = where(positions() > 0, positions() + (low - 1), 0)
    if n_rows < WIDTH and not per_key:
        cuts, stretch = shift_in(load(scratch.keys, offset), 0), 0
    elif high - low <= 1 and n_rows >= 2 * WIDTH:
        _fill_for_two_keys(scratch, rules, node, offset, low)
        return n_cuts, stretch
    elif high - low >= WIDTH - 1:
        n_cuts = (high - low + 1 + WIDTH) & -WIDTH
        if n_cuts > _bucket_count(n_rows) and not per_key:
            n_cuts = _bucket_count(n_rows)
            stretch = signed(np.uint32((n_cuts - 1) * _ONE) // np.uint32(high - low + 1))
        has_copies = n_rows > _ROWS_A_PART_FOR_COPIES * node.n_parts
        _assign_buckets(scratch, offset, n_rows, low, stretch, has_copies)
        _fill_by_buckets(scratch, rules, node, n_cuts, has_copies)
        return n_cuts, stretch
    _fill_by_comparing(scratch, rules, node, scratch.keys[offset:], cuts)
    return n_cuts, stretch


@subkernel
def key_at(place: int, keys: Array, offset: int, low: int, stretch: int) -> int:
    """Return the last key that the cut at `place` sends left."""
    if stretch == 0:
        return signed(keys[offset - 1 + place])
    return int(low + signed(np.uint32(place * _ONE - 1) // np.uint32(stretch))) if place else 0


@subkernel
def _bucket_count(n_rows: int) -> int:
    return 32 if n_rows <= 48 else 64 if n_rows <= 256 else 128 if n_rows <= 1024 else MAX_BUCKETS


@subkernel
def _assign_buckets(
    scratch: Scratch, offset: int, n_rows: int, low: int, stretch: int, has_copies: bool
) -> None:
    # Neighbouring rows add to different copies of the histogram, so that the additions overlap.
    copies = (positions() & (COPIES - 1 if has_copies else 0)) * _COPY_STRIDE
    for i in range(0, n_rows, WIDTH):
        some = load(scratch.keys, offset + i)
        own = where(some > 0, ((some - low) * stretch >> _FRACTION_BITS) + 1, 0)
        store(scratch.buckets, i, own + copies)


@subkernel
def _fill_by_comparing(
    scratch: Scratch, rules: Record, node: Record, keys: Array, cuts: Lanes
) -> None:
    planes, units, amounts = scratch.planes, scratch.units, scratch.amounts
    # Two rows at a time, since each addition to a running sum waits for the last.
    weights = sums = other_weights = other_sums = repeat(0)
    if rules.n_classes:
        for part in range(node.n_parts):
            start, stop = signed(scratch.part_starts[part]), signed(scratch.part_starts[part + 1])
            first, is_odd = np.uint64(start), stop - start & 1
            sums, other_sums = (
                where(cuts >= keys[first], repeat(units[first] * is_odd), 0),
                repeat(0),
            )
            for row in range(start + is_odd, stop, 2):
                i, j = np.uint64(row), np.uint64(row + 1)
                sums = where(cuts >= keys[i], sums + units[i], sums)
                other_sums = where(cuts >= keys[j], other_sums + units[j], other_sums)
            store(planes, (FIRST_PART_PLANE + part) * MAX_BUCKETS, sums + other_sums)
            weights += sums + other_sums
    else:
        # `quantise` leaves zeros after the last row.
        for row in range(0, node.n_rows, 2):
            i, j = np.uint64(row), np.uint64(row + 1)
            is_left, is_other_left = cuts >= keys[i], cuts >= keys[j]
            weights = where(is_left, weights + units[i], weights)
            sums = where(is_left, sums + amounts[i], sums)
            other_weights = where(is_other_left, other_weights + units[j], other_weights)
            other_sums = where(is_other_left, other_sums + amounts[j], other_sums)
        store(planes, FIRST_PART_PLANE * MAX_BUCKETS, sums + other_sums)
        weights += other_weights
    store(planes, WEIGHT_PLANE * MAX_BUCKETS, weights)
    if rules.min_leaf > 1:
        counts = repeat(0)
        for row in range(node.n_rows):
            counts = where(cuts >= keys[row], counts + 1, counts)
        store(planes, COUNT_PLANE * MAX_BUCKETS, counts)


@subkernel
def _fill_for_two_keys(
    scratch: Scratch, rules: Record, node: Record, offset: int, low: int
) -> None:
    """With one cut to try, as for a flag or a random threshold, vectorise over the rows."""
    weights = repeat(0)
    for plane in range(WEIGHT_PLANE + (rules.n_classes > 0), FIRST_PART_PLANE + node.n_parts):
        if plane == COUNT_PLANE and rules.min_leaf == 1:
            continue
        values = scratch.units if rules.n_classes or plane == WEIGHT_PLANE else scratch.amounts
        start, stop, part = 0, node.n_rows, plane - FIRST_PART_PLANE
        if part >= 0:
            start, stop = signed(scratch.part_starts[part]), signed(scratch.part_starts[part + 1])
        missing = left = repeat(0)
        for i in range(start, stop, WIDTH):
            keys = where(stop - i > positions(), load(scratch.keys, offset + i), low + 1)
            some = repeat(1) if plane == COUNT_PLANE else load(values, i)
            missing, left = missing + where(keys == 0, some, 0), left + where(keys <= low, some, 0)
        sums = where(positions() > 0, repeat(total(left)), total(missing))
        sums = where(positions() > 1, repeat(scratch.plane_totals[plane]), sums)
        store(scratch.planes, plane * MAX_BUCKETS, sums)
        weights = weights + sums if part >= 0 else weights
    if rules.n_classes:
        store(scratch.planes, WEIGHT_PLANE * MAX_BUCKETS, weights)


@subkernel
def _fill_by_buckets(
    scratch: Scratch, rules: Record, node: Record, n_cuts: int, has_copies: bool
) -> None:
    planes, histogram, buckets = scratch.planes, scratch.histogram, scratch.buckets
    units, amounts, n_rows = scratch.units, scratch.amounts, node.n_rows
    if rules.min_leaf > 1:
        for i in range(n_rows):
            histogram[buckets[i]] += 1
        _cumulate(histogram, has_copies, n_cuts, planes, COUNT_PLANE)
    if not rules.n_classes:
        second = histogram[MAX_BUCKETS:]
        for i in range(n_rows):
            bucket = buckets[i]
            histogram[bucket] += units[i]
            second[bucket] += amounts[i]
        _cumulate(histogram, has_copies, n_cuts, planes, WEIGHT_PLANE)
        _cumulate(second, has_copies, n_cuts, planes, FIRST_PART_PLANE)
        return
    for part in range(node.n_parts):
        for i in range(
            np.uint64(scratch.part_starts[part]), np.uint64(scratch.part_starts[part + 1])
        ):
            histogram[buckets[i]] += units[i]
        _cumulate(histogram, has_copies, n_cuts, planes, FIRST_PART_PLANE + part)
    for first in range(0, n_cuts, WIDTH):
        weights = repeat(0)
        for part in range(node.n_parts):
            weights += load(planes, (FIRST_PART_PLANE + part) * MAX_BUCKETS + first)
        store(planes, WEIGHT_PLANE * MAX_BUCKETS + first, weights)


@subkernel
def _cumulate(histogram: Array, has_copies: bool, n_cuts: int, planes: Array, plane: int) -> None:
    """Write the histogram's running sums to `plane`, and clear it."""
    sums = repeat(0)
    for first in range(0, n_cuts, WIDTH):
        own = load(histogram, first)
        store(histogram, first, repeat(0))
        if has_copies:
            for copy in range(1, COPIES):
                own += load(histogram, copy * _COPY_STRIDE + first)
                store(histogram, copy * _COPY_STRIDE + first, repeat(0))
        sums = running_sum(own) + repeat_last(sums)
        store(planes, plane * MAX_BUCKETS + first, sums)


@subkernel
def best_place(
    scratch: Scratch, rules: Record, node: Record, n_cuts: int, has_zero: bool, trust: float
) -> tuple[float, int, bool]:
    """Return the planes' best gain, with its place and missing side, if it beats the node's."""
    # Floats that are not negative order as their bits do, which leaves -1 for "not allowed".
    best, places = repeat(-1), repeat(0)
    n_sides = 1 + (has_zero and scratch.planes[0] > 0)
    for missing_right in range(n_sides):
        for first in range(0, n_cuts, WIDTH):
            gains = _gains(scratch.planes, scratch.plane_totals, rules, node, first, missing_right)
            is_better = gains > best
            best = where(is_better, gains, best)
            places = where(is_better, positions() + (first + missing_right * MAX_BUCKETS), places)
    # Most columns lose, which one comparison tells sooner than finding the largest gain.
    to_beat = np.float32(node.gain / (node.gain_scale * trust)).view(np.int32)
    if not to_bits(best > (to_beat if node.gain >= 0.0 else -1)):
        return NO_SPLIT, 0, True
    bits = largest(best)
    gain = np.int32(bits).view(np.float32) * node.gain_scale * trust
    place = smallest(where(best == bits, places, 2 * MAX_BUCKETS))
    return gain, place % MAX_BUCKETS, place < MAX_BUCKETS


@subkernel
def _gains(
    planes: Array, totals: Array, rules: Record, node: Record, first: int, missing_right: int
) -> Lanes:
    """Return the bits of sixteen cuts' gains, or -1 for those that the rules forbid."""
    left_units = _left_sums(planes, WEIGHT_PLANE, first, missing_right)
    right_units = totals[WEIGHT_PLANE] - left_units
    least = max(1, int(node.min_weight * node.weight_scale))
    is_allowed = (left_units >= least) & (right_units >= least)
    if rules.min_leaf > 1:
        n_left = _left_sums(planes, COUNT_PLANE, first, missing_right)
        is_allowed &= (n_left >= rules.min_leaf) & (n_left <= node.n_rows - rules.min_leaf)
    left, right = to_floats(left_units), to_floats(right_units)
    weight = np.float32(totals[WEIGHT_PLANE])
    per_weight = np.float32(1.0) / weight
    gains = repeat(0.0)
    if rules.criterion == ENTROPY or rules.criterion == GAIN_RATIO:
        for plane in range(FIRST_PART_PLANE, FIRST_PART_PLANE + node.n_parts):
            sums = _left_sums(planes, plane, first, missing_right)
            share = np.float32(totals[plane]) * per_weight
            gains += _kl_term(to_floats(sums), left * share)
            gains += _kl_term(to_floats(totals[plane] - sums), right * share)
        gains = where(gains > 0.0, gains, 0.0)
        if rules.criterion == GAIN_RATIO:
            spread = _kl_term(left, repeat(weight)) + _kl_term(right, repeat(weight))
            gains = gains * weight / (0.0 - spread)
    else:
        for plane in range(FIRST_PART_PLANE, FIRST_PART_PLANE + node.n_parts):
            sums = _left_sums(planes, plane, first, missing_right)
            excess = to_floats(sums) - left * (np.float32(totals[plane]) * per_weight)
            gains += excess * excess
        gains = gains * weight / (left * right)
    return where(is_allowed, reinterpret(gains), -1)


@subkernel
def _left_sums(planes: Array, plane: int, first: int, missing_right: int) -> Lanes:
    start = plane * MAX_BUCKETS
    sums = load(planes, start + first)
    return sums - planes[np.uint64(start)] if missing_right else sums


@subkernel
def _kl_term(seen: Lanes, expected: Lanes) -> Lanes:
    """Return seen * log2(seen / expected), and 0 where nothing is seen."""
    bits = reinterpret(seen / expected)
    # Split off a power of two, leaving a factor within sqrt(2) of 1, where the series is quick.
    exponent = (bits - 0x3F3504F3) >> 23
    factor = reinterpret(bits - exponent * (1 << 23))
    z = (factor - 1.0) / (factor + 1.0)
    square = z * z
    series = z * (1.0 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7))))
    return seen * (to_floats(exponent) + series * (2.0 / math.log(2.0)))
