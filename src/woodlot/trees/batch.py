"""Predicting a large batch with small trees: the rows become bytes, and the trees become moves.

The sums have the same bits as those of `woodlot.trees.walking`.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from woodlot.trees.binning import codes_from_edges, padded_edges
from woodlot.trees.jit import Array, kernel
from woodlot.trees.nodes import (
    COLUMN_SHIFT,
    LEVEL_LIST,
    LEVEL_MASK,
    LOW_HALF,
    MASK_LEVELS,
    MISSING_RIGHT,
    Packed,
    leaf_values,
    listed_pairs,
)
from woodlot.trees.routing import MOVE, N_CODES, ROUTED_ROWS, route
from woodlot.trees.simd import aligned_zeros

# A column with more thresholds than a byte can count is coded several times, window by window.
# Each window also has the last threshold of the one before, and codes for missing and for above.
_WINDOW = N_CODES - 3
_TREES_AT_ONCE = 4


@dataclass(frozen=True)
class Router:
    """An ensemble whose trees have at most 256 leaves, as moves.

    Attributes:
        columns, edges, n_edges: Each window's column of the matrix, and its thresholds.
        values: (outputs, trees, leaves), with the trees padded to whole groups.
    """

    columns: Array
    edges: Array
    n_edges: Array
    moves: Array
    move_starts: Array
    values: Array

    @classmethod
    def of(cls, packed: Packed) -> "Router":
        """Convert an ensemble's arrays."""
        links, n_trees = packed.nodes["link"], len(packed.node_starts) - 1
        trees = np.repeat(np.arange(n_trees), np.diff(packed.node_starts))
        labels = _label_nodes(links, packed.node_starts[trees])
        n_padded, leaves = n_trees + -n_trees % _TREES_AT_ONCE, np.flatnonzero(links == 0)
        values = np.zeros((packed.values.shape[1], n_padded, labels.max() + 1))
        values[:, trees[leaves], labels[leaves]] = leaf_values(packed, trees[leaves], leaves).T

        owners, is_level, tops = _left_sides(packed)
        windows, codes, columns, edges = _rank(links[owners] >> COLUMN_SHIFT, is_level, tops)
        takes_missing = links[owners] & MISSING_RIGHT == 0
        lows = np.where(np.isnan(tops), 0, np.where(is_level, codes, ~takes_missing))
        # Neighbouring levels move together.
        is_first = np.ones(len(owners), np.bool_)
        is_first[1:] = (
            (np.diff(owners) != 0) | (np.diff(windows) != 0) | (lows[1:] != codes[:-1] + 1)
        )
        owners, moves = owners[is_first], np.empty(is_first.sum(), MOVE)
        moves["column"], moves["low"] = windows[is_first], lows[is_first]
        moves["span"] = codes[np.roll(is_first, -1)] - lows[is_first]
        moves["source"] = labels[owners]
        moves["target"] = labels[owners + (links[owners] & LOW_HALF)]
        move_starts = np.searchsorted(trees[owners], np.arange(n_padded + 1))
        return cls(columns, *padded_edges(edges), moves, move_starts, values)

    def sum_values(self, matrix: Array) -> Array:
        """Return (n_rows, n_outputs): the sums of the trees' values."""
        n_rows, n_padded = len(matrix), len(matrix) + -len(matrix) % ROUTED_ROWS
        codes = aligned_zeros(len(self.columns) * n_padded, np.uint8).reshape(-1, n_padded)
        codes[:, :n_rows] = codes_from_edges(matrix.T[self.columns], self.edges, self.n_edges)
        sums = np.zeros((len(self.values), n_padded))
        leaves = aligned_zeros(_TREES_AT_ONCE * ROUTED_ROWS, np.uint8)
        _add_trees(codes, self.moves, self.move_starts, self.values, leaves, sums)
        return sums[:, :n_rows].T


def _label_nodes(links: Array, roots: Array) -> Array:
    """Number each tree's nodes: a left child gets a new number, and a right one its parent's."""
    inner, n_splits = np.flatnonzero(links), np.cumsum(links != 0)
    lefts, heirs = inner + (links[inner] & LOW_HALF), np.arange(len(links))
    labels = np.zeros(len(links), np.int64)
    labels[lefts], heirs[lefts + 1] = n_splits[inner] - n_splits[roots[inner]] + 1, inner
    for _ in range(8):
        heirs = heirs[heirs]
    return labels[heirs]


def _left_sides(packed: Packed) -> tuple[Array, Array, Array]:
    """List, node by node, what goes left: all up to a threshold, or else levels and NaN.

    Return each item's node, whether it is a level, and the top of its range.
    """
    tests, links = packed.nodes["test"], packed.nodes["link"]
    is_category = links & (LEVEL_MASK | LEVEL_LIST) != 0
    numbers = np.flatnonzero((links != 0) & ~is_category)
    missing = np.flatnonzero(is_category & (links & MISSING_RIGHT == 0))
    maskers = np.flatnonzero(links & LEVEL_MASK)
    bits = np.unpackbits(tests[maskers].view(np.uint8), bitorder="little").view(np.bool_)
    masks, masked = np.divmod(np.flatnonzero(bits), MASK_LEVELS + 1)
    listers, listed = listed_pairs(tests, links, packed.listed_levels)
    owners = np.concatenate([numbers, missing, maskers[masks], listers])
    thresholds = np.fmin(tests[numbers].view(np.float64), np.inf)
    tops = np.concatenate([thresholds, np.full(len(missing), np.nan), masked + 0.5, listed + 0.5])
    order = np.argsort(owners, kind="stable")
    return owners[order], order >= len(numbers), tops[order]


def _rank(columns: Array, is_level: Array, tops: Array) -> tuple[Array, Array, Array, list[Array]]:
    """Return each item's window and code, and each window's column and thresholds."""
    windows, codes = np.empty(len(tops), np.int64), np.empty(len(tops), np.int64)
    order = np.argsort(columns.astype(np.min_scalar_type(columns.max(initial=0))), kind="stable")
    sources: list[int] = []
    edges: list[Array] = []
    for items in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1) if len(order) else ():
        own, is_missing = tops[items], np.isnan(tops[items])
        bounds = np.concatenate([own, own[is_level[items]] - 1])
        bounds = np.unique(bounds[bounds < np.inf])
        ranks = np.searchsorted(bounds, own) * ~is_missing
        window = np.maximum(np.minimum(ranks, len(bounds) - 1) - 1, 0) // _WINDOW
        windows[items], codes[items] = (
            len(edges) + window,
            (ranks - window * _WINDOW + 1) * ~is_missing,
        )
        for first in range(0, (window.max() + 1) * _WINDOW, _WINDOW):
            sources.append(columns[items[0]])
            edges.append(bounds[first : first + _WINDOW + 1])
    return windows, codes, np.array(sources, np.intp), edges


@partial(kernel, allocates=False)
def _add_trees(
    codes: Array, moves: Array, move_starts: Array, values: Array, leaves: Array, sums: Array
) -> None:
    """Four trees share each load and store of a row's sum."""
    for start in range(0, sums.shape[1], ROUTED_ROWS):
        for tree in range(0, values.shape[1], _TREES_AT_ONCE):
            for turn in range(_TREES_AT_ONCE):
                own = moves[move_starts[tree + turn] : move_starts[tree + turn + 1]]
                route(codes, start, own, leaves[turn * ROUTED_ROWS :])
            for output in range(len(sums)):
                totals, tables = sums[output, start:], values[output, tree:]
                for i in range(ROUTED_ROWS):
                    total = totals[i]
                    for turn in range(_TREES_AT_ONCE):
                        total += tables[turn, leaves[turn * ROUTED_ROWS + i]]
                    totals[i] = total
