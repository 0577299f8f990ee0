"""A node's weight, prediction and impurity."""

import math

from woodlot.trees.growing.state import ABSOLUTE_ERROR, GINI, POISSON, Sample, Scratch
from woodlot.trees.jit import Array, Record, subkernel
from woodlot.trees.simd import (
    WIDTH,
    count_bits,
    float_total,
    load,
    positions,
    to_bits,
    where,
    zeros,
)


@subkernel
def summarise(sample: Sample, scratch: Scratch, rules: Record, node: Record) -> None:
    """Describe the node's rows. `risk` is what pruning counts: errors or the summed loss."""
    if rules.n_classes:
        _summarise_classes(sample, scratch.part_starts, scratch.part_weights, rules, node)
        return
    node.n_parts, scratch.part_starts[0], scratch.part_starts[1] = 1, 0, node.n_rows
    _summarise_numbers(sample, node)
    stop = node.start + node.n_rows
    weights, targets = sample.weights[node.start : stop], sample.targets[node.start : stop]
    if rules.criterion == POISSON and node.impurity > 0.0:
        node.impurity = _half_poisson_deviance(weights, targets, node.centre) / node.weight
    if rules.criterion == ABSOLUTE_ERROR:
        _summarise_by_median(weights, targets, node)
    node.risk = node.impurity * node.weight


@subkernel
def _summarise_classes(
    sample: Sample, starts: Array, part_weights: Array, rules: Record, node: Record
) -> None:
    n_parts, weight, squares, heaviest = 0, 0.0, zeros(), 0.0
    i, first, n_rows = 0, node.start, node.n_rows
    while i < n_rows:
        starts[n_parts], label, sums = i, sample.targets[first + i], zeros()
        while True:
            is_own = (load(sample.targets, first + i) == label) & (n_rows - i > positions())
            own = where(is_own, load(sample.weights, first + i), 0.0)
            sums, squares, count = sums + own, squares + own * own, count_bits(to_bits(is_own))
            if count < WIDTH:
                break
            i += WIDTH
        i += count
        part_weight = part_weights[n_parts] = float_total(sums)
        weight += part_weight
        heaviest = max(heaviest, part_weight)
        n_parts += 1
    starts[n_parts] = n_rows
    impurity = 0.0
    for part in range(n_parts if n_parts > 1 else 0):
        share = part_weights[part] / weight
        impurity += share * (1.0 - share if rules.criterion == GINI else -math.log2(share))
    node.n_parts, node.weight, node.squares = n_parts, weight, float_total(squares)
    node.impurity, node.risk = impurity, weight - heaviest


@subkernel
def _summarise_numbers(sample: Sample, node: Record) -> None:
    # Sums about a member of the node keep their digits when the target is far from zero.
    origin = sample.targets[node.start]
    weights = squares = firsts = seconds = zeros()
    for i in range(0, node.n_rows, WIDTH):
        own = where(node.n_rows - i > positions(), load(sample.weights, node.start + i), 0.0)
        gaps = load(sample.targets, node.start + i) - origin
        weights, squares = weights + own, squares + own * own
        firsts, seconds = firsts + own * gaps, seconds + own * gaps * gaps
    weight, first, second = float_total(weights), float_total(firsts), float_total(seconds)
    shift = first / weight
    node.weight, node.squares, node.centre = weight, float_total(squares), origin + shift
    node.variance = node.impurity = max(second - first * shift, second * 1e-15) / weight


@subkernel
def _half_poisson_deviance(weights: Array, targets: Array, mean: float) -> float:
    deviance = 0.0
    for i in range(len(weights)):
        if targets[i] > 0.0:
            deviance += weights[i] * targets[i] * math.log(targets[i] / mean)
    return deviance


@subkernel
def _summarise_by_median(weights: Array, targets: Array, node: Record) -> None:
    """Needs the rows in order of their targets."""
    middle, below = 0, weights[0]
    while 2.0 * below < node.weight:
        middle += 1
        below += weights[middle]
    is_between = 2.0 * below == node.weight and middle + 1 < len(weights)
    node.centre = (targets[middle] + targets[middle + is_between]) / 2.0
    loss = 0.0
    for i in range(len(weights)):
        loss += weights[i] * abs(targets[i] - node.centre)
    node.impurity = loss / node.weight
