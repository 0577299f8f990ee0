"""Each row's gradient and hessian, and the sample of rows that a tree is grown on."""

import math

import numpy as np

from woodlot.trees.boosting.state import LOGISTIC, QUANTILE, SOFTMAX, TWEEDIE
from woodlot.trees.jit import Array, Record, signed, subkernel, trailing_zeros
from woodlot.trees.simd import (
    WIDTH,
    Lanes,
    clip,
    count_bits,
    float_total,
    load,
    magnitude,
    positions,
    reinterpret,
    repeat,
    store,
    to_bits,
    to_floats,
    where,
)

_TINY = 1e-30
# The rest of a row's chance of being sampled comes from its hessian.
_GRADIENT_SHARE = 0.7
_BITS = 64
# Adding this to a float32 rounds it to a whole number, which is left in the lowest bits.
_ROUNDER = 1.5 * 2**23
_E1, _E2, _E3, _E4, _E5 = (math.log(2) ** n / math.factorial(n) for n in range(1, 6))


@subkernel
def _exp(x: Lanes) -> Lanes:
    """Return e ** x to five digits, with x kept to where sums of squares stay finite."""
    power = clip(x, -30.0, 30.0) * (1 / math.log(2))
    rounded = power + _ROUNDER
    f = power - (rounded - _ROUNDER)
    series = 1.0 + f * (_E1 + f * (_E2 + f * (_E3 + f * (_E4 + f * _E5))))
    return reinterpret(reinterpret(series) + reinterpret(rounded) * (1 << 23))


@subkernel
def find_gradients(
    targets: Array, scores: Array, terms: Array, rules: Record, start: int, stop: int
) -> None:
    """Write the weighted gradients, signed as residuals are, and hessians of a single output."""
    n_rows, loss, shape, spread = len(targets), rules.loss, rules.shape, rules.spread
    for i in range(start, stop, WIDTH):
        target, score = load(targets, i), load(scores, i)
        gradient, hessian = target - score, repeat(1.0)
        if loss == LOGISTIC:
            odds = _exp(score)
            against = 1.0 / (1.0 + odds)
            gradient = where(target > 0.5, against, 0.0 - odds * against)
            hessian = odds * against * against
        elif loss == TWEEDIE:
            seen, expected = target * _exp(score * (1.0 - shape)), _exp(score * (2.0 - shape))
            gradient, hessian = seen - expected, seen * (shape - 1.0) + expected * (2.0 - shape)
        elif loss == QUANTILE:
            # The loss has no curvature. Reweighted least squares has the same minimum, and steps
            # of about the residuals' size.
            hessian = 0.5 / clip(magnitude(gradient), spread, np.inf)
            gradient = clip(gradient * (100.0 / spread), shape - 1.0, shape)
        weight = load(terms, i)
        store(terms, n_rows + i, gradient * weight)
        store(terms, 2 * n_rows + i, hessian * weight)


@subkernel
def find_class_gradients(
    targets: Array, scores: Array, terms: Array, direction: Array, start: int, stop: int
) -> None:
    """Write the softmax gradients and hessians of each class, then of a step along `direction`."""
    n_rows, n_classes = len(targets), len(direction)
    for i in range(start, stop, WIDTH):
        top, total = load(scores, i), repeat(0.0)
        for label in range(1, n_classes):
            top = clip(load(scores, label * n_rows + i), top, np.inf)
        for label in range(n_classes):
            odds = _exp(load(scores, label * n_rows + i) - top)
            store(terms, (1 + 2 * label) * n_rows + i, odds)
            total += odds
        target, weight, scale = load(targets, i), load(terms, i), 1.0 / total
        mixed = mean = square = repeat(0.0)
        for label in range(n_classes):
            place, share = (1 + 2 * label) * n_rows + i, direction[label]
            chance = load(terms, place) * scale
            gradient = (where(target == label, repeat(1.0), 0.0) - chance) * weight
            store(terms, place, gradient)
            store(terms, place + n_rows, chance * (1.0 - chance) * weight)
            mixed += gradient * share
            mean += chance * share
            square += chance * (share * share)
        store(terms, (1 + 2 * n_classes) * n_rows + i, mixed)
        hessian = clip(square - mean * mean, 1e-7, np.inf)
        store(terms, (2 + 2 * n_classes) * n_rows + i, hessian * weight)


@subkernel
def draw_rows(
    terms: Array,
    drawn: Array,
    drawn_terms: Array,
    rules: Record,
    block: Record,
    seed: int,
    start: int,
    stop: int,
) -> None:
    """Sample a block's rows, with chances that grow with their gradients and hessians.

    A sampled row's terms are divided by its chance, so that sums stay unbiased.
    """
    n_rows = len(drawn)
    gradients = n_rows * (1 + 2 * rules.n_outputs * (rules.loss == SOFTMAX))
    hessians, n_active = gradients + n_rows, 0
    magnitudes = curvatures = squares = repeat(0.0)
    for i in range(start, stop, WIDTH):
        magnitudes += magnitude(load(terms, gradients + i))
        curvatures += load(terms, hessians + i)
        n_active += count_bits(to_bits(load(terms, i) > 0.0))
    wanted, floor = rules.row_share * n_active, 1.0 if rules.row_share >= 1.0 else _TINY
    per_gradient = _GRADIENT_SHARE * wanted / (float_total(magnitudes) + _TINY)
    per_hessian = (1.0 - _GRADIENT_SHARE) * wanted / (float_total(curvatures) + _TINY)
    magnitudes = curvatures = repeat(0.0)
    # Multiply-shift hashing: any two rows are drawn independently.
    factor, shift, count = seed >> 31 | 1, seed, np.uint64(start)
    for first in range(start, stop, _BITS):
        bits, window = 0, signed(count)
        for i in range(first, first + _BITS, WIDTH):
            gradient, hessian = load(terms, gradients + i), load(terms, hessians + i)
            chance = clip(magnitude(gradient) * per_gradient + hessian * per_hessian, floor, 1.0)
            point = to_floats((positions() + i) * factor + shift >> 8) * 2.0**-24 + 0.5
            is_drawn = (chance > point) & (hessian > 0.0) & (chance > _TINY)
            scale = where(is_drawn, 1.0 / chance, 0.0)
            gradient, hessian = gradient * scale, hessian * scale
            store(drawn_terms, window + i - first, gradient)
            store(drawn_terms, n_rows + window + i - first, hessian)
            magnitudes += magnitude(gradient)
            curvatures += hessian
            squares += gradient * gradient
            bits |= to_bits(is_drawn) << (i - first)
        while bits:
            bit = trailing_zeros(bits)
            place = np.uint64(window + bit)
            drawn[count], drawn_terms[count] = first + bit, drawn_terms[place]
            drawn_terms[np.uint64(n_rows) + count] = drawn_terms[np.uint64(n_rows) + place]
            count += np.uint64(1)
            bits &= bits - 1
    block.n_sampled, block.squares = count - np.uint64(start), float_total(squares)
    block.magnitude, block.hessian = float_total(magnitudes), float_total(curvatures)


@subkernel
def copy_codes(codes: Array, columns: Array, rows: Array, copies: Array) -> None:
    """Copy the sampled rows' codes together, so that they stay in the cache as a tree grows."""
    for j in range(len(columns)):
        own = codes[columns[j]]
        for i in range(len(rows)):
            copies[i, j] = own[rows[i]]
