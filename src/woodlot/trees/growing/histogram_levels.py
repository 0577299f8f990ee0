"""The histogram search for a category of few levels, which ranks them from the same sums."""

import numpy as np

from woodlot.trees.growing.categories import trust_in
from woodlot.trees.growing.histogram import COUNT_PLANE, FIRST_PART_PLANE, WEIGHT_PLANE
from woodlot.trees.growing.state import MAX_BUCKETS, Scratch
from woodlot.trees.jit import Array, Record, subkernel, trailing_zeros
from woodlot.trees.simd import (
    WIDTH,
    count_bits,
    load,
    repeat,
    shift_in,
    store,
    to_bits,
    to_floats,
    where,
)

# Where in a plane each level's own sum is kept while the plane is put in another order.
_OWN = MAX_BUCKETS // 2


@subkernel
def order_planes_by_mean(
    scratch: Scratch, rules: Record, node: Record, n_cuts: int, part: int
) -> float:
    """Turn sums up to each level into sums over the levels whose mean is no higher.

    Return the factor for the gain.
    """
    planes, means = scratch.planes, scratch.means
    n_planes, ranked = FIRST_PART_PLANE + node.n_parts, (FIRST_PART_PLANE + part) * MAX_BUCKETS
    for plane in range(n_planes):
        for first in range(plane * MAX_BUCKETS, plane * MAX_BUCKETS + n_cuts, WIDTH):
            sums = load(planes, first)
            before = planes[first - 1] if first % MAX_BUCKETS else np.int32(0)
            store(planes, first + _OWN, sums - shift_in(sums, before))
    present = 0
    for first in range(0, n_cuts, WIDTH):
        weights = load(planes, _OWN + first)
        store(means, first, to_floats(load(planes, ranked + _OWN + first)) / to_floats(weights))
        present |= to_bits(weights > 0) << first
    for plane in range(n_planes):
        if plane != COUNT_PLANE or rules.min_leaf > 1:
            _sum_by_mean(planes, plane * MAX_BUCKETS, means, present, n_cuts)
    return _trust(scratch, rules, node, present, part)


@subkernel
def _sum_by_mean(planes: Array, start: int, means: Array, present: int, n_cuts: int) -> None:
    """An absent level's mean is NaN, so nothing is summed for it and its cut is never allowed."""
    for first in range(0, n_cuts, WIDTH):
        cuts, sums, left = load(means, first), repeat(0), present
        while left:
            level = np.uint64(trailing_zeros(left))
            sums = where(cuts >= means[level], sums + planes[np.uint64(start + _OWN) + level], sums)
            left &= left - 1
        store(planes, start + first, sums)


@subkernel
def _trust(scratch: Scratch, rules: Record, node: Record, present: int, part: int) -> float:
    n_present = count_bits(present)
    if n_present <= rules.free_levels:
        return 1.0
    totals, seen = scratch.plane_totals, 0.0
    mean = totals[FIRST_PART_PLANE + part] / totals[WEIGHT_PLANE]
    while present:
        level = trailing_zeros(present)
        seen += scratch.planes[_OWN + level] * (scratch.means[level] - mean) ** 2
        present &= present - 1
    # A regression's targets are in standard deviations.
    variance = mean * (1.0 - mean) if rules.n_classes else 1.0
    expected = n_present * variance * node.squares / node.weight * node.weight_scale
    return trust_in(seen, expected, n_present, rules.free_levels)


@subkernel
def rank_in_two(keys: Array, offset: int, n_rows: int, means: Array, last_left: int) -> None:
    """Replace each level with 1 if its mean is at most that of `last_left`, and otherwise 2."""
    left = 0
    for first in range(0, len(means), WIDTH):
        left |= to_bits(load(means, first) <= means[last_left]) << first
    for i in range(offset, offset + n_rows, WIDTH):
        levels = load(keys, i)
        # A lane holds only half of the 64 bits.
        half = where(levels > 31, repeat(left >> 32), left)
        store(keys, i, 2 - (half >> (levels & 31) & 1))
