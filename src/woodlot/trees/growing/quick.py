"""The forest's search for a cut: sixteen cuts at a time, with no sorting.

A *plane* holds, for each cut on trial, the sum of something over the rows at or below it: their
weights, their number, their targets or the weights of one class. The first cut is always 0, so a
plane starts with the sum over missing values.

Every cut is tried in a node of under 16 rows or with few codes. Otherwise the node's own range of
codes is divided into buckets, which get finer as the range narrows down the tree. Sums are whole
numbers, so that the right side is exactly the total less the left.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from woodlot.trees.growing.lanes import (
    WIDTH,
    Lanes,
    largest,
    load,
    positions,
    reinterpret,
    repeat,
    repeat_last,
    running_sum,
    store,
    to_bits,
    to_floats,
    where,
)
from woodlot.trees.growing.state import (
    ENTROPY,
    GAIN_RATIO,
    MAX_BUCKETS,
    NO_SPLIT,
    Sample,
    Scratch,
)
from woodlot.trees.jit import Array, Record, subkernel

WEIGHT_PLANE, COUNT_PLANE, FIRST_PART_PLANE = range(3)
_TOTAL_UNITS = 2.0**30
_FRACTION_BITS = 22


@subkernel
def quantise(sample: Sample, scratch: Scratch, rules: Record, node: Record) -> None:
    """Turn the node's weights and targets into whole numbers whose sums fit in 31 bits."""
    stop = node.start + node.n_rows
    weights, targets = sample.weights[node.start : stop], sample.targets[node.start : stop]
    units, amounts, totals = scratch.units, scratch.amounts, scratch.plane_totals
    scale = node.weight_scale = _TOTAL_UNITS / node.weight
    node.gain_scale = 1.0 / scale
    for i in range(len(weights)):
        units[i] = np.int32(weights[i] * scale + 1.0)
    totals[WEIGHT_PLANE], totals[COUNT_PLANE] = 0, node.n_rows
    if rules.n_classes:
        for part in range(node.n_parts):
            part_total = _sum(units, scratch.part_starts[part], scratch.part_starts[part + 1])
            totals[FIRST_PART_PLANE + part] = part_total
            totals[WEIGHT_PLANE] += part_total
        return
    centre, per_deviation = node.centre, scale / math.sqrt(node.variance)
    for i in range(len(weights)):
        amounts[i] = np.int32(weights[i] * (targets[i] - centre) * per_deviation)
    scratch.part_starts[0], scratch.part_starts[1] = 0, node.n_rows
    totals[WEIGHT_PLANE] = _sum(units, scratch.part_starts[0], scratch.part_starts[1])
    totals[FIRST_PART_PLANE] = _sum(amounts, scratch.part_starts[0], scratch.part_starts[1])
    node.gain_scale *= node.variance


@subkernel
def _sum(values: Array, start: int, stop: int) -> np.int32:
    result = np.int32(0)
    for i in range(np.uint64(start), np.uint64(stop)):
        result = np.int32(result + values[i])
    return result


@subkernel
def quick_cut(
    scratch: Scratch, rules: Record, node: Record, offset: int, low: int, high: int, floor: float
) -> tuple[float, int, bool]:
    """Return the best cut's gain, its last key on the left, and whether missing goes left.

    The keys start at `offset` and, 0 apart, run from `low` to `high`. The cut is only worked out
    if the gain exceeds `floor`.
    """
    n_rows = node.n_rows
    keys = scratch.keys[offset : offset + n_rows]
    stretch, n_cuts = 0, WIDTH
    if n_rows < WIDTH:
        cuts = load(scratch.keys, offset - 1)
    else:
        cuts = where(positions() > 0, positions() + (low - 1), 0)
        if high - low >= WIDTH - 1:
            n_cuts = min(_bucket_count(n_rows), (high - low + 1 + WIDTH) & -WIDTH)
            stretch = min(((n_cuts - 1) << _FRACTION_BITS) // (high - low + 1), 1 << _FRACTION_BITS)
            _assign_buckets(scratch.keys, offset, n_rows, low, stretch, scratch.buckets)
    _fill_planes(scratch, rules, node, keys, cuts, n_cuts, stretch > 0)
    gain, place, missing_left = best_place(scratch, rules, node, n_cuts, True, floor)
    if gain <= floor or place == 0:
        return gain, 0, missing_left
    if n_rows < WIDTH:
        return gain, np.int64(scratch.keys[offset - 1 + place]), missing_left
    last = ((place << _FRACTION_BITS) - 1) // stretch if stretch else place - 1
    return gain, low + last, missing_left


@subkernel
def _bucket_count(n_rows: int) -> int:
    return 32 if n_rows <= 32 else 64 if n_rows <= 256 else 128 if n_rows <= 1024 else MAX_BUCKETS


@subkernel
def _assign_buckets(
    keys: Array, offset: int, n_rows: int, low: int, stretch: int, buckets: Array
) -> None:
    for i in range(0, n_rows, WIDTH):
        some = load(keys, offset + i)
        store(buckets, i, where(some > 0, ((some - low) * stretch >> _FRACTION_BITS) + 1, 0))


@subkernel
def _fill_planes(
    scratch: Scratch,
    rules: Record,
    node: Record,
    keys: Array,
    cuts: Lanes,
    n_cuts: int,
    by_buckets: bool,
) -> None:
    planes, histogram, buckets = scratch.planes, scratch.histogram, scratch.buckets
    n_classes = rules.n_classes
    for plane in range(WEIGHT_PLANE + (n_classes > 0), FIRST_PART_PLANE + node.n_parts):
        if plane == COUNT_PLANE and rules.min_leaf == 1:
            continue
        values = scratch.units if n_classes or plane == WEIGHT_PLANE else scratch.amounts
        start, stop = np.uint64(0), np.uint64(len(keys))
        if plane >= FIRST_PART_PLANE:
            start = np.uint64(scratch.part_starts[plane - FIRST_PART_PLANE])
            stop = np.uint64(scratch.part_starts[plane - FIRST_PART_PLANE + 1])
        sums = repeat(0)
        if by_buckets:
            if plane == COUNT_PLANE:
                for i in range(start, stop):
                    histogram[buckets[i]] += 1
            else:
                for i in range(start, stop):
                    histogram[buckets[i]] += values[i]
            for first in range(0, n_cuts, WIDTH):
                sums = running_sum(load(histogram, first)) + repeat_last(sums)
                store(planes, plane * MAX_BUCKETS + first, sums)
                store(histogram, first, repeat(0))
            continue
        if plane == COUNT_PLANE:
            for i in range(start, stop):
                sums = where(cuts >= keys[i], sums + 1, sums)
        else:
            for i in range(start, stop):
                sums = where(cuts >= keys[i], sums + values[i], sums)
        store(planes, plane * MAX_BUCKETS, sums)
    if n_classes:
        for first in range(0, n_cuts, WIDTH):
            sums = repeat(0)
            for part in range(node.n_parts):
                sums += load(planes, (FIRST_PART_PLANE + part) * MAX_BUCKETS + first)
            store(planes, first, sums)


@subkernel
def best_place(
    scratch: Scratch, rules: Record, node: Record, n_cuts: int, has_zero: bool, floor: float
) -> tuple[float, int, bool]:
    """Return the best gain in the planes, its place, and whether missing goes left."""
    # Gains are not negative, so their bits order as they do, and below them is room for "none".
    best, places = repeat(-1), repeat(0)
    n_sides = 1 + (has_zero and scratch.planes[0] > 0)
    for missing_right in range(n_sides):
        for first in range(0, n_cuts, WIDTH):
            gains = _gains(scratch.planes, scratch.plane_totals, rules, node, first, missing_right)
            is_better = gains > best
            best = where(is_better, gains, best)
            places = where(is_better, positions() + (first + missing_right * MAX_BUCKETS), places)
    bits = largest(best)
    gain = np.int32(bits).view(np.float32) * node.gain_scale if bits >= 0 else NO_SPLIT
    if gain <= floor:
        return gain, 0, True
    lane = trailing_zeros(to_bits(best == bits))
    place = largest(where(positions() == lane, places, 0))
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
            gains += _surprise(to_floats(sums), left * share)
            gains += _surprise(to_floats(totals[plane] - sums), right * share)
        gains = where(gains > 0.0, gains, 0.0)
        if rules.criterion == GAIN_RATIO:
            spread = _surprise(left, repeat(weight)) + _surprise(right, repeat(weight))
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
def _surprise(seen: Lanes, expected: Lanes) -> Lanes:
    """Return seen * log2(seen / expected), and 0 where nothing is seen."""
    bits = reinterpret(seen / expected)
    # Split off a power of two, leaving a factor within sqrt(2) of 1, where the series is quick.
    exponent = (bits - 0x3F3504F3) >> 23
    factor = reinterpret(bits - exponent * (1 << 23))
    z = (factor - 1.0) / (factor + 1.0)
    square = z * z
    series = z * (1.0 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7))))
    return seen * (to_floats(exponent) + series * (2.0 / math.log(2.0)))
