"""Turning a category into a number for one node, by ranking its levels by their mean target.

For regression and two classes, the best subset of levels is a cut in that ranking. With many
levels, that cut also fits noise very well, so two guards act beyond `rules.free_levels`: levels
with too few rows move as one pool, with those the node has not seen; and the gain is scaled down
to the share of the levels' spread that chance does not explain.
"""

import numpy as np

from woodlot.trees.growing.exact import class_gain, leaves_enough_weight, sort_pairs
from woodlot.trees.growing.state import MAX_ENUMERATED_LEVELS, NO_SPLIT, Exact, Sample, Scratch
from woodlot.trees.jit import Array, Record, signed, subkernel, trailing_zeros
from woodlot.trees.nodes import LOW_HALF, MASK_LEVELS
from woodlot.trees.sampling import random_fraction

_MIN_LEVEL_ROWS = 3
_RANK_RESOLUTION = 2.0**28 - 1


@subkernel
def rank_levels(
    sample: Sample,
    scratch: Scratch,
    exact: Exact | None,
    rules: Record,
    node: Record,
    keys: Array,
    part: int,
    n_levels: int,
) -> tuple[int, int, float]:
    """Replace the levels in `keys` with ranks from 1, by the mean target or share of class `part`.

    Return the last rank, the pool's rank (0 if there is none) and the factor for the gain.
    """
    levels, present = scratch.levels, scratch.present
    n_present, variance = _sum_levels(sample, scratch, rules, node, keys, part)
    pool = len(levels) - 1
    n_ranked, trust = n_present, 1.0
    if n_present > rules.free_levels or n_levels > MASK_LEVELS:
        n_ranked, n_present = _pool_rare_levels(levels, present, n_present)
        trust = _trust(levels, present[:n_ranked], variance, rules.free_levels)
    if exact is not None and node.n_parts > 2 and n_ranked <= MAX_ENUMERATED_LEVELS:
        last_rank = _rank_by_best_subset(
            sample, scratch, exact.left_weights, rules, node, keys, n_ranked
        )
    else:
        last_rank = _rank_by_mean(scratch, n_ranked, rules.is_random)
    pool_rank = levels[pool].rank
    for i in range(n_ranked, n_present):
        levels[present[i]].rank = pool_rank
    for i in range(len(keys)):
        keys[i] = levels[keys[i]].rank
    for i in range(n_present):
        level = levels[present[i]]
        level.rank = level.n_rows = 0
        level.weight = level.squares = level.amount = 0.0
    return last_rank, pool_rank, trust


@subkernel
def _sum_levels(
    sample: Sample, scratch: Scratch, rules: Record, node: Record, keys: Array, part: int
) -> tuple[int, float]:
    """List the levels present, with their sums about the node's mean. Return the variance too."""
    levels, present = scratch.levels, scratch.present
    weights, targets = sample.weights[node.start :], sample.targets[node.start :]
    mean, variance, label = node.centre, node.variance, -1.0
    if rules.n_classes:
        mean, label = scratch.part_weights[part] / node.weight, targets[scratch.part_starts[part]]
        variance = mean * (1.0 - mean)
    n_present = 0
    for i in range(len(keys)):
        level, weight = levels[keys[i]], weights[i]
        present[np.uint64(n_present)] = keys[i]
        n_present += level.n_rows == 0
        level.n_rows += 1
        level.weight += weight
        level.squares += weight * weight
        level.amount += weight * ((targets[i] if label < 0.0 else targets[i] == label) - mean)
    return n_present, variance


@subkernel
def _pool_rare_levels(levels: Array, present: Array, n_present: int) -> tuple[int, int]:
    """Move rare levels to the end of `present`, after their pool. Return both new lengths."""
    pool, n_common = levels[len(levels) - 1], 0
    for i in range(n_present):
        level = levels[present[i]]
        if level.n_rows >= _MIN_LEVEL_ROWS:
            present[i], present[n_common] = present[n_common], present[i]
            n_common += 1
        else:
            pool.n_rows += level.n_rows
            pool.weight += level.weight
            pool.squares += level.squares
            pool.amount += level.amount
    if n_common == n_present:
        return n_present, n_present
    present[n_present] = present[n_common]
    present[n_common] = len(levels) - 1
    return n_common + 1, n_present + 1


@subkernel
def _trust(levels: Array, ranked: Array, variance: float, free_levels: int) -> float:
    if len(ranked) <= free_levels:
        return 1.0
    seen = expected = 0.0
    for code in ranked:
        level = levels[code]
        seen += level.amount * level.amount / level.weight
        expected += variance * level.squares / level.weight
    return trust_in(seen, expected, len(ranked), free_levels)


@subkernel
def trust_in(seen: float, expected: float, n_levels: int, free_levels: int) -> float:
    """Return the James-Stein factor, from the levels' spread and that expected of noise."""
    return 1.0 - expected * (1.0 - free_levels / n_levels) / seen


@subkernel
def _rank_by_mean(scratch: Scratch, n_ranked: int, at_random: bool) -> int:
    levels, present, pairs = scratch.levels, scratch.present, scratch.pairs
    low, high = np.inf, -np.inf
    for i in range(n_ranked):
        level = levels[present[i]]
        level.amount = random_fraction(scratch.stream) if at_random else level.amount / level.weight
        low, high = min(low, level.amount), max(high, level.amount)
    scale = _RANK_RESOLUTION / max(high - low, 1e-290)
    for i in range(n_ranked):
        pairs[i] = int((levels[present[i]].amount - low) * scale) << 32 | signed(present[i])
    start = sort_pairs(pairs, n_ranked, int(_RANK_RESOLUTION), scratch.digits)
    for i in range(n_ranked):
        levels[pairs[start + i] & LOW_HALF].rank = i + 1
    return n_ranked


@subkernel
def _rank_by_best_subset(
    sample: Sample,
    scratch: Scratch,
    table: Array,
    rules: Record,
    node: Record,
    keys: Array,
    n_ranked: int,
) -> int:
    """No ranking suits three classes or more: try every subset, and rank it 1 and the rest 2."""
    levels, present = scratch.levels, scratch.present
    for row in range(n_ranked + 1):
        for part in range(node.n_parts):
            table[row, part] = 0.0
    for i in range(n_ranked):
        levels[present[i]].rank = i + 1
    for part in range(node.n_parts):
        for i in range(signed(scratch.part_starts[part]), scratch.part_starts[part + 1]):
            # A pooled level has no rank, and the pool is last.
            table[levels[keys[i]].rank or n_ranked, part] += sample.weights[node.start + i]
    best_gain, best_subset, subset, n_left, left = NO_SPLIT, 0, 0, 0, 0.0
    for step in range(1, 1 << (n_ranked - 1)):
        # In Gray code order, each subset differs from the last by one level.
        moved = trailing_zeros(step)
        subset ^= 1 << moved
        sign = 1 if subset >> moved & 1 else -1
        n_left += sign * levels[present[moved]].n_rows
        left += sign * levels[present[moved]].weight
        for part in range(node.n_parts):
            table[0, part] += sign * table[moved + 1, part]
        if min(n_left, len(keys) - n_left) >= rules.min_leaf and leaves_enough_weight(left, node):
            gain = class_gain(table[0], left, scratch.part_weights, rules.criterion, node)
            if gain > best_gain:
                best_gain, best_subset = gain, subset
    for i in range(n_ranked):
        levels[present[i]].rank = 2 - (best_subset >> i & 1)
    return 2
