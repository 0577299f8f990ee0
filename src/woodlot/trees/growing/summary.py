"""A node's weight, prediction and impurity."""

import math

import numpy as np

from woodlot.trees.growing.state import ABSOLUTE_ERROR, GINI, POISSON, Sample, Scratch
from woodlot.trees.jit import Array, Record, subkernel

_ONE, _TWO, _THREE, _FOUR = np.arange(1, 5, dtype=np.uint64)


@subkernel
def summarise(sample: Sample, scratch: Scratch, rules: Record, node: Record) -> None:
    """Describe the node's rows. `risk` is what pruning counts: errors or the summed loss."""
    stop = node.start + node.n_rows
    weights, targets = sample.weights[node.start : stop], sample.targets[node.start : stop]
    if rules.n_classes:
        _summarise_classes(weights, targets, scratch.part_starts, scratch.part_weights, rules, node)
        return
    node.n_parts = 1
    _summarise_numbers(weights, targets, node)
    if rules.criterion == POISSON and node.impurity > 0.0:
        node.impurity = _half_poisson_deviance(weights, targets, node.centre) / node.weight
    if rules.criterion == ABSOLUTE_ERROR:
        _summarise_by_median(weights, targets, node)
    node.risk = node.impurity * node.weight


@subkernel
def _summarise_classes(
    weights: Array, targets: Array, starts: Array, part_weights: Array, rules: Record, node: Record
) -> None:
    n_parts, weight, squares, heaviest = 0, 0.0, 0.0, 0.0
    i, n_rows = np.uint64(0), np.uint64(len(weights))
    while i < n_rows:
        starts[n_parts], label, part_weight = i, targets[i], 0.0
        # Four at a time, since each addition to a running sum waits for the last.
        while i + _FOUR <= n_rows and targets[i + _THREE] == label:
            a, b, c, d = weights[i], weights[i + _ONE], weights[i + _TWO], weights[i + _THREE]
            part_weight += (a + b) + (c + d)
            squares += (a * a + b * b) + (c * c + d * d)
            i += _FOUR
        while i < n_rows and targets[i] == label:
            part_weight += weights[i]
            squares += weights[i] * weights[i]
            i += _ONE
        part_weights[n_parts] = part_weight
        weight += part_weight
        heaviest = max(heaviest, part_weight)
        n_parts += 1
    starts[n_parts] = n_rows
    impurity = 0.0
    for part in range(n_parts if n_parts > 1 else 0):
        share = part_weights[part] / weight
        impurity += share * (1.0 - share if rules.criterion == GINI else -math.log2(share))
    node.n_parts, node.weight, node.squares = n_parts, weight, squares
    node.impurity, node.risk = impurity, weight - heaviest


@subkernel
def _summarise_numbers(weights: Array, targets: Array, node: Record) -> None:
    # Sums about a member of the node keep their digits when the target is far from zero.
    origin = targets[0]
    weight = squares = first = second = 0.0
    for i in range(len(weights)):
        gap = targets[i] - origin
        weight += weights[i]
        squares += weights[i] * weights[i]
        first += weights[i] * gap
        second += weights[i] * gap * gap
    shift = first / weight
    node.weight, node.squares, node.centre = weight, squares, origin + shift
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
