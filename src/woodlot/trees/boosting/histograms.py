"""Summing a leaf's gradients and hessians by bin, and finding its best split in those sums.

Sums are whole numbers, so a leaf's histogram is exactly its parent's less its sibling's. A number's
bins hold running sums, and a category's hold each level's own.
"""

import numpy as np

from woodlot.trees.jit import Array, Record, signed, subkernel
from woodlot.trees.nodes import LOW_HALF
from woodlot.trees.sampling import random_fraction
from woodlot.trees.simd import (
    WIDTH,
    Lanes,
    clip,
    count_bits,
    largest,
    load,
    load_pairs,
    magnitude,
    positions,
    reinterpret,
    repeat,
    repeat_last,
    running_sum,
    smallest,
    store,
    to_bits,
    to_floats,
    where,
)

# A split's place is its bin, with one of these flags.
SENDS_MISSING_RIGHT, GROUPS_LEVELS = 1 << 29, 1 << 30
# A level is ranked as if it had this many more rows, of the leaf's mean.
_SMOOTHING_ROWS = 10.0
_ONE, _TWO, _THREE, _FOUR = np.arange(1, 5, dtype=np.uint64)


@subkernel
def fill_histogram(
    codes: Array, rows: Array, pairs: Array, starts: Array, histogram: Array
) -> None:
    """Add each row's pair to its bin of each column. Four rows at a time shorten the loop."""
    n_rows, i = np.uint64(len(rows)), np.uint64(0)
    while i < n_rows:
        last = n_rows - _ONE
        a, b = codes[rows[i]], codes[rows[min(i + _ONE, last)]]
        c, d = codes[rows[min(i + _TWO, last)]], codes[rows[min(i + _THREE, last)]]
        pair_a, pair_b = pairs[i], pairs[i + _ONE] if i + _ONE < n_rows else 0
        pair_c = pairs[i + _TWO] if i + _TWO < n_rows else 0
        pair_d = pairs[i + _THREE] if i + _THREE < n_rows else 0
        for column in range(codes.shape[1]):
            start = starts[column]
            bin_a, bin_b = start + a[column], start + b[column]
            bin_c, bin_d = start + c[column], start + d[column]
            histogram[bin_a] += pair_a
            histogram[bin_b] += pair_b
            histogram[bin_c] += pair_c
            histogram[bin_d] += pair_d
        i += _FOUR


@subkernel
def store_histogram(
    histogram: Array,
    planes: Array,
    kinds: Array,
    starts: Array,
    slots: tuple[int, int],
) -> None:
    """Move `histogram` to the first slot and, if the second differs, subtract it from that."""
    n_bins, halves = signed(starts[len(kinds)]), histogram.view(np.int32)
    own, other = 2 * n_bins * slots[0], 2 * n_bins * slots[1]
    for j in range(len(kinds)):
        is_number = not kinds[j].is_category
        gradients_below = hessians_below = repeat(0)
        for first in range(signed(starts[j]), signed(starts[j + 1]), WIDTH):
            hessians, gradients = load_pairs(histogram, first)
            store(halves, 2 * first, repeat(0))
            store(halves, 2 * first + WIDTH, repeat(0))
            if is_number:
                gradients, hessians = running_sum(gradients), running_sum(hessians)
                gradients, hessians = gradients + gradients_below, hessians + hessians_below
                gradients_below, hessians_below = repeat_last(gradients), repeat_last(hessians)
            store(planes, other + first, load(planes, other + first) - gradients)
            store(planes, other + n_bins + first, load(planes, other + n_bins + first) - hessians)
            store(planes, own + first, gradients)
            store(planes, own + n_bins + first, hessians)


@subkernel
def find_split(
    planes: Array,
    kinds: Array,
    starts: Array,
    ratios: Array,
    stream: Array,
    rules: Record,
    tree: Record,
    leaf: Record,
) -> None:
    """Set the leaf's best `gain` (0 if no split helps), its `place` and a group's `ratio`."""
    n_bins = tree.n_bins
    gradients, hessians = planes[2 * n_bins * leaf.slot :], planes[n_bins * (2 * leaf.slot + 1) :]
    gradient, hessian = leaf.pair >> 32, leaf.pair & LOW_HALF
    # Rows are not counted by bin: a child's share of the hessian stands for its share of them.
    least = max(1, int(tree.min_leaf * hessian / leaf.n_rows))
    whole = (
        gradient,
        hessian,
        least,
        tree.l2,
        (1.0 + 1e-6) * gradient * gradient / (hessian + tree.l2),
    )
    best, places, best_cuts = repeat(0.0), repeat(0), repeat(0.0)
    for j in range(len(kinds)):
        start, stop, kind = signed(starts[j]), signed(starts[j + 1]), kinds[j]
        low, high, n_sides = start, stop, 1
        if not kind.is_category:
            n_sides += hessians[np.uint64(start)] > 0
            if rules.random_cuts:
                # Try the two cuts around a random quantile of the leaf's rows.
                point, high = (
                    least + int(random_fraction(stream) * (hessian - 2 * least)),
                    start + 1,
                )
                for first in range(start, stop, WIDTH):
                    high += count_bits(to_bits(load(hessians, first) <= point))
                low, high = max(high - 2, start), min(high, stop)
        for side in range(n_sides):
            moved = side * gradients[np.uint64(start)], side * hessians[np.uint64(start)]
            for first in range(low, high, WIDTH):
                left = load(gradients, first) - moved[0], load(hessians, first) - moved[1]
                gains = _gains(left[0], left[1], whole)
                is_better = (gains > best) & (high - first > positions())
                best = where(is_better, gains, best)
                places = where(
                    is_better, positions() + (first + side * SENDS_MISSING_RIGHT), places
                )
        if kind.is_category and kind.n_codes > 4 and rules.group_penalty < np.inf:
            cuts, n_present = rank_levels(gradients, hessians, start, stop, ratios, leaf)
            left_gradients = left_hessians = repeat(0)
            for code in range(np.uint64(kind.n_codes)):
                is_left, place = cuts >= ratios[code], np.uint64(start) + code
                left_gradients = where(is_left, left_gradients + gradients[place], left_gradients)
                left_hessians = where(is_left, left_hessians + hessians[place], left_hessians)
            # The best group of many levels shows some gain even in pure noise.
            handicap = rules.group_penalty * max(n_present - 2, 0) * tree.noise
            gains = _gains(left_gradients, left_hessians, whole) - handicap
            is_better = gains > best
            best, best_cuts = where(is_better, gains, best), where(is_better, cuts, best_cuts)
            places = where(is_better, repeat(start + GROUPS_LEVELS), places)
    # No gain here is negative, so their bits order as they do.
    bits = largest(reinterpret(best))
    is_best = reinterpret(best) == bits
    leaf.gain, leaf.place = (
        np.int32(bits).view(np.float32),
        smallest(where(is_best, places, 2**31 - 1)),
    )
    cut = smallest(where(is_best & (places == leaf.place), reinterpret(best_cuts), 2**31 - 1))
    leaf.ratio = np.int32(cut).view(np.float32)


@subkernel
def _gains(gradients: Lanes, hessians: Lanes, whole: tuple[int, int, int, float, float]) -> Lanes:
    """Return the gains of sixteen splits from their left sums, or 0 where a child is too small."""
    gradient, hessian, least, l2, unsplit = whole
    other_hessians = hessian - hessians
    left, right = to_floats(gradients), to_floats(gradient - gradients)
    left_weight, right_weight = to_floats(hessians) + l2, to_floats(other_hessians) + l2
    gains = (left * left * right_weight + right * right * left_weight) / (
        left_weight * right_weight
    )
    return where((hessians >= least) & (other_hessians >= least), gains - unsplit, 0.0)


@subkernel
def rank_levels(
    gradients: Array, hessians: Array, start: int, stop: int, ratios: Array, leaf: Record
) -> tuple[Lanes, int]:
    """Write each level's smoothed step to `ratios`. Return cuts among them, and the levels seen."""
    hessian = leaf.pair & LOW_HALF
    mean, smoothing = (leaf.pair >> 32) / hessian, _SMOOTHING_ROWS * hessian / leaf.n_rows
    reach, n_present = repeat(0.0), 0
    for first in range(start, stop, WIDTH):
        weights = to_floats(load(hessians, first))
        own = (to_floats(load(gradients, first)) - weights * mean) / (weights + smoothing)
        store(ratios, first - start, own)
        reach = clip(magnitude(own), reach, np.inf)
        n_present += count_bits(to_bits(weights > 0.0))
    if stop - start == WIDTH:
        return load(ratios, 0), n_present
    step = np.int32(largest(reinterpret(reach))).view(np.float32) / 10.0
    return (to_floats(positions()) - 7.5) * step, n_present
