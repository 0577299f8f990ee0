"""Converting trees between plain arrays and packed nodes, and checking packed nodes."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from woodlot.trees.jit import Array, kernel
from woodlot.trees.nodes import (
    CENTRE,
    COLUMN_SHIFT,
    COVER,
    IMPURITY,
    LEAF,
    LEVEL_LIST,
    LEVEL_MASK,
    LOW_HALF,
    MASK_LEVELS,
    MISSING_RIGHT,
    N_ROWS,
    Packed,
    leaf_values,
    pure_slots,
)
from woodlot.trees.tree import Tree

_NODES_CHECKED_AT_ONCE = 1 << 18


def pack(trees: Sequence[Tree], n_levels: Array) -> list[Array]:
    """Return an ensemble's nodes, stats, values, listed levels, node starts and value starts."""
    sizes = [tree.n_nodes for tree in trees]
    starts = np.cumsum([0, *sizes])
    roots, tree = np.repeat(starts[:-1], sizes), _side_by_side(trees, starts)
    is_leaf, parents = tree.is_leaf, np.flatnonzero(~tree.is_leaf)
    # After each root, pairs of children follow in their parents' order.
    order = np.arange(tree.n_nodes)
    order[order != roots] = (np.column_stack([tree.left, tree.right]) + roots[:, None])[
        parents
    ].flat
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    nodes = np.zeros((tree.n_nodes, 2), np.int64)
    nodes[:, 0] = tree.threshold.astype(np.float64).view(np.int64)
    nodes[parents, 1] = (
        tree.feature[parents].astype(np.int64) << COLUMN_SHIFT
        | np.where(tree.missing_left[parents], 0, MISSING_RIGHT)
        | places[tree.left[parents] + roots[parents]] - places[parents]
    )
    askers = np.fromiter(tree.left_levels, np.int64)
    owners = np.repeat(askers, [len(codes) for codes in tree.left_levels.values()])
    codes = np.concatenate([[], *tree.left_levels.values()]).astype(np.int64)
    listed = pack_levels(nodes, askers, owners, codes, n_levels)
    values = tree.value[is_leaf].astype(np.float64)
    leaves_before = np.concatenate([[0], np.cumsum(is_leaf)])
    slots = leaves_before[:-1] - leaves_before[roots] + pure_slots(values.shape[1])
    nodes[is_leaf, 0] = LEAF | slots[is_leaf]
    stats: list[Array] = [tree.cover]
    if tree.n_rows is not None and tree.impurity is not None:
        stats += [tree.n_rows, tree.impurity] + [tree.value[:, 0]] * (values.shape[1] == 1)
    table = np.column_stack(stats).astype(np.float64)
    return [nodes[order], table[order], values, listed, starts, leaves_before[starts]]


def _side_by_side(trees: Sequence[Tree], starts: Array) -> Tree:
    """Concatenate the trees' arrays. Children stay numbered within their own tree."""
    joined: dict[str, Any] = {}
    for name in (field.name for field in fields(Tree) if field.name != "left_levels"):
        arrays = [getattr(tree, name) for tree in trees]
        joined[name] = None if any(array is None for array in arrays) else np.concatenate(arrays)
    left_levels = {
        start + node: codes
        for start, tree in zip(starts.tolist(), trees, strict=False)
        for node, codes in tree.left_levels.items()
    }
    return Tree(**joined, left_levels=left_levels)


def pack_levels(nodes: Array, askers: Array, owners: Array, codes: Array, n_levels: Array) -> Array:
    """Write the tests and flags of the category nodes `askers`, and return the levels they list.

    Each of `codes` goes left at its node in `owners`.
    """
    own_levels = n_levels[nodes[:, 1] >> COLUMN_SHIFT]
    is_known = (codes >= 0) & (codes < own_levels[owners])
    pairs = np.sort(owners[is_known] << 32 | codes[is_known])
    owners, codes, is_small = pairs >> 32, pairs & LOW_HALF, own_levels <= MASK_LEVELS
    nodes[askers, 0] = 0
    nodes[askers, 1] |= LEVEL_MASK
    is_masked = is_small[owners]
    np.bitwise_or.at(nodes[:, 0], owners[is_masked], 1 << codes[is_masked])
    listers, firsts, sizes = np.unique(owners[~is_masked], return_index=True, return_counts=True)
    nodes[listers, 0] = firsts << 32 | sizes
    nodes[listers, 1] ^= LEVEL_MASK | LEVEL_LIST
    return codes[~is_masked].astype(np.uint32)


def unpack(packed: Packed, stats: Array, n_levels: Array) -> Tree:
    """Return one tree as plain arrays. An inner node's value is the weighted mean of its leaves."""
    tests, links, listed = packed.nodes["test"], packed.nodes["link"], packed.listed_levels
    is_leaf = links == 0
    left = np.where(is_leaf, -1, np.arange(len(links)) + (links & LOW_HALF))
    feature = np.where(is_leaf, -1, links >> COLUMN_SHIFT)
    threshold = tests.copy().view(np.float64)
    is_category = ~is_leaf & (n_levels[feature] > 0)
    left_levels = {
        int(node): _left_levels(int(tests[node]), int(links[node]), listed, n_levels[feature[node]])
        for node in np.flatnonzero(is_category)
    }
    threshold[is_leaf | is_category] = np.nan
    value = np.zeros((len(links), packed.values.shape[1]))
    value[is_leaf] = leaf_values(packed, 0, np.flatnonzero(is_leaf))
    cover = stats[:, COVER].astype(np.float64)
    _fill_inner_nodes(left, cover, value)
    if stats.shape[1] > CENTRE:
        value[~is_leaf, 0] = stats[~is_leaf, CENTRE]
    has_details = stats.shape[1] > IMPURITY
    return Tree(
        left=left,
        right=np.where(is_leaf, -1, left + 1),
        feature=feature,
        threshold=threshold,
        missing_left=~is_leaf & (links & MISSING_RIGHT == 0),
        value=value,
        cover=cover,
        left_levels=left_levels,
        n_rows=stats[:, N_ROWS].astype(np.int64) if has_details else None,
        impurity=stats[:, IMPURITY].astype(np.float64) if has_details else None,
    )


def _left_levels(test: int, link: int, listed: Array, n_levels: int) -> Array:
    if link & LEVEL_LIST:
        return listed[test >> 32 :][: test & LOW_HALF].astype(np.int64)
    levels = np.arange(min(n_levels, MASK_LEVELS))
    if link & LEVEL_MASK:
        return levels[test >> levels & 1 == 1]
    # The grower treats two levels as a number.
    return levels[levels <= np.int64(test).view(np.float64)]


@kernel
def _fill_inner_nodes(left: Array, cover: Array, value: Array) -> None:
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child >= 0:
            cover[node] = cover[child] + cover[child + 1]
            share = cover[child + 1] / cover[node] if cover[node] > 0.0 else 0.5
            for output in range(value.shape[1]):
                first = value[child, output]
                value[node, output] = first + share * (value[child + 1, output] - first)


def are_sound(packed: Packed, n_levels: Array) -> bool:
    """Whether the nodes form trees and each index in them is in range. Needs sound starts."""
    starts, n_nodes = packed.node_starts, len(packed.nodes)
    n_slots = np.diff(packed.value_starts) + pure_slots(packed.values.shape[1])
    is_reached, n_ways = np.zeros(n_nodes, np.bool_), len(starts) - 1
    is_reached[starts[:-1]] = True
    for first in range(0, n_nodes, _NODES_CHECKED_AT_ONCE):
        nodes = packed.nodes[first : first + _NODES_CHECKED_AT_ONCE]
        tests, links = nodes["test"], nodes["link"]
        trees = np.repeat(np.arange(len(n_slots)), np.diff(starts.clip(first, first + len(nodes))))
        leaves, inner = np.flatnonzero(links == 0), np.flatnonzero(links)
        slots, jumps = tests[leaves] ^ LEAF, links[inner] & LOW_HALF
        lefts, columns = first + inner + jumps, links[inner] >> COLUMN_SHIFT
        if not (
            ((slots >= 0) & (slots < n_slots[trees[leaves]])).all()
            and ((jumps > 0) & (lefts + 1 < starts[trees[inner] + 1])).all()
            and ((columns >= 0) & (columns < len(n_levels))).all()
            and _are_levels_sound(tests[inner], links[inner], n_levels[columns], packed)
        ):
            return False
        is_reached[lefts] = is_reached[lefts + 1] = True
        n_ways += 2 * len(inner)
    # With as many ways in as nodes, none has two parents.
    return n_ways == n_nodes and bool(is_reached.all())


def _are_levels_sound(tests: Array, links: Array, n_levels: Array, packed: Packed) -> bool:
    has_mask, has_list = links & LEVEL_MASK != 0, links & LEVEL_LIST != 0
    firsts, sizes = tests[has_list] >> 32, tests[has_list] & LOW_HALF
    is_inside = (firsts >= 0) & (firsts + sizes <= len(packed.listed_levels))
    if (has_mask & has_list).any() or not (is_inside & (sizes > 0) & (sizes < 2**31)).all():
        return False
    # In a damaged file the lists may overlap, so they are not copied out one by one.
    order = np.argsort(firsts)
    runs = np.column_stack([firsts, firsts + sizes])[order].ravel()
    listed = np.append(packed.listed_levels[: runs.max(initial=0)], np.uint32(0))
    largest, limits = np.maximum.reduceat(listed, runs)[::2], n_levels[has_list][order]
    return bool(n_levels[has_mask].all() and (largest < limits).all())
