"""Random numbers and bootstrap samples. Tree i's depend on (seed, i) alone."""

from typing import NamedTuple

import numpy as np

from woodlot.trees.jit import Array, frozen, kernel, signed, subkernel


class Bag(NamedTuple):
    """How each tree's rows are drawn.

    Attributes:
        seed: The forest's seed.
        n_rows: The rows to draw from.
        n_draws: Draws with replacement for each tree; 0 takes every row once.
        cumulative: Running sums of the rows' chances; empty if they are equal.
    """

    seed: int
    n_rows: int
    n_draws: int
    cumulative: Array

    @classmethod
    def of(cls, seed: int, n_rows: int, n_draws: int, chances: Array | None) -> "Bag":
        """Describe a bootstrap in which rows are drawn in proportion to `chances`."""
        cumulative = np.empty(0) if chances is None or not n_draws else np.cumsum(chances)
        return cls(int(seed), int(n_rows), int(n_draws), frozen(cumulative, np.float64))


@subkernel
def random_bits(stream: Array) -> np.uint64:
    """Advance the SplitMix64 generator whose state is `stream[0]`."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@subkernel
def random_fraction(stream: Array) -> float:
    """Return a number from [0, 1)."""
    return float(signed(random_bits(stream) >> np.uint64(11)) * 2.0**-53)


@subkernel
def random_below(stream: Array, limit: int) -> int:
    """Return one of 0, ..., limit - 1."""
    return int(random_fraction(stream) * limit)


@subkernel
def seed_stream(stream: Array, seed: int, tree: int) -> None:
    """Start the generator of one tree."""
    stream[0] = seed
    stream[0] = random_bits(stream) ^ np.uint64(tree)
    stream[0] = random_bits(stream)


@subkernel
def draw_row(bag: Bag, stream: Array) -> np.uint64:
    """Draw one row."""
    cumulative = bag.cumulative
    if len(cumulative) == 0:
        return np.uint64(random_below(stream, bag.n_rows))
    point = random_fraction(stream) * cumulative[-1]
    first, size = 0, len(cumulative)
    while size > 1:
        half = size >> 1
        first += half * (cumulative[np.uint64(first + half - 1)] <= point)
        size -= half
    return np.uint64(first)


@kernel
def list_draws(bag: Bag, tree: int, stream: Array, rows: Array) -> None:
    """Fill `rows` with the rows that `tree` drew, repeats included."""
    seed_stream(stream, bag.seed, tree)
    for draw in range(bag.n_draws):
        rows[draw] = draw_row(bag, stream)


def drawn_rows(bag: Bag, tree: int) -> Array:
    """Return the rows that `tree` was grown on, repeats included."""
    if bag.n_draws == 0:
        return np.arange(bag.n_rows)
    rows = np.empty(bag.n_draws, np.intp)
    list_draws(bag, tree, np.empty(1, np.uint64), rows)
    return rows
