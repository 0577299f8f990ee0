"""What each column adds to a prediction: exact TreeSHAP, or a cheaper walk down the row's path.

Leaving a column out means following both sides of its splits, weighted by their training cover.
On the path to a leaf, let z be the product of those weights for one column, and o be 1 if the row
meets all of that column's conditions, else 0. With f(t) = z (1 - t) + o t, the column's Shapley
value from that leaf is the integral over t in [0, 1] of

    leaf value * (product of f over the path's columns) * (o - z) / f.

That is a polynomial, so Gauss-Legendre points, half as many as the path has columns, give it
exactly. The products are built going down and summed coming up, which makes the cost linear in
depth where the original algorithm's is quadratic.
"""

import functools
from typing import Literal, NamedTuple

import numpy as np

from woodlot.errors import WoodlotError
from woodlot.parallel import map_threads
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.jit import Array, frozen, kernel, subkernel
from woodlot.trees.nodes import COLUMN_SHIFT, COVER, LOW_HALF, Packed, leaf_place
from woodlot.trees.walking import child_for

EXACT = "exact TreeSHAP"
BY_PATH = "path attribution (Saabas)"

# Nodes x rows x outputs x integration points: some seconds of work.
MAX_EXACT_STEPS = 10**10
# Rows go through a tree side by side, so that the inner loops use vector instructions.
_LANES = 32
_LEAVES_AT_ONCE = 4_000_000


class Attribution(NamedTuple):
    """`values` is (rows, columns, outputs asked for); `base` has the mean of every output.

    An output's base plus the sum of a row's values is its prediction.
    """

    base: Array
    values: Array
    method: str


def attribute(
    ensemble: Ensemble,
    matrix: Array,
    outputs: Array | None = None,
    method: Literal["auto", "exact", "path"] = "auto",
    n_jobs: int | None = None,
) -> Attribution:
    """Share each row's prediction among the columns.

    `outputs` picks one output for each row; by default all are explained. "auto" is exact up to
    `MAX_EXACT_STEPS`, and beyond that credits each split on the row's own path with the change in
    the mean value. That also adds up, but favours splits near the leaves.
    """
    n_rows, n_columns = len(matrix), len(ensemble.n_levels)
    every_output = np.broadcast_to(np.arange(ensemble.n_outputs), (n_rows, ensemble.n_outputs))
    wanted = every_output if outputs is None else np.reshape(outputs, (n_rows, 1))
    if matrix.shape != (n_rows, n_columns) or not np.isin(wanted, range(ensemble.n_outputs)).all():
        raise WoodlotError(
            f"The trees have {n_columns} columns and {ensemble.n_outputs} outputs, no others."
        )
    packed, cells = ensemble.packed, frozen(matrix, np.float64)
    shares, base = np.ones(len(ensemble.nodes)), np.zeros(ensemble.n_outputs)
    depth = _survey(packed, frozen(ensemble.stats[:, COVER], np.float64), shares, base)
    rule = _gauss_legendre(max(1, (min(depth, n_columns) + 1) // 2))
    lanes = np.column_stack([np.arange(n_rows).repeat(wanted.shape[1]), wanted.ravel()])
    lanes, sums = frozen(lanes, np.int64), np.zeros((wanted.size, n_columns))

    def integrate(start: int) -> None:
        block = slice(start, start + _LANES)
        _add_shapley_values(packed, shares, depth, rule, cells, lanes[block], sums[block])

    affordable = len(shares) * wanted.size * rule.shape[1] <= MAX_EXACT_STEPS
    is_exact = method == "exact" or (method == "auto" and affordable)
    if is_exact:
        map_threads(integrate, range(0, wanted.size, _LANES), n_jobs)
    else:
        step, by_row = (
            _LEAVES_AT_ONCE // ensemble.n_trees + 1,
            sums.reshape(*wanted.shape, n_columns),
        )
        for rows in (slice(start, start + step) for start in range(0, n_rows, step)):
            leaves = ensemble.apply(cells[rows], n_jobs)
            _add_path_changes(packed, shares, leaves, frozen(wanted[rows], np.int64), by_row[rows])
    scale = 1 / ensemble.n_trees if ensemble.average else 1.0
    values = sums.reshape(*wanted.shape, n_columns).transpose(0, 2, 1)
    return Attribution(scale * base, scale * values, EXACT if is_exact else BY_PATH)


@functools.cache
def _gauss_legendre(n_points: int) -> Array:
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return frozen(np.array([(points + 1) / 2, weights / 2]))


@subkernel
def _leaf_value(packed: Packed, tree: int, leaf: int, output: int) -> float:
    place = leaf_place(packed, tree, leaf)
    return float(packed.values[place, output]) if place >= 0 else 1.0 * (~place == output)


@kernel
def _survey(packed: Packed, cover: Array, shares: Array, base: Array) -> int:
    """Note each node's share of its parent's cover, sum the trees' means, and return the depth."""
    deepest = 0
    for tree in range(len(packed.node_starts) - 1):
        root, stop = packed.node_starts[tree], packed.node_starts[tree + 1]
        depths, reach = np.zeros(stop - root, np.int64), np.ones(stop - root)
        for node in range(root, stop):
            jump = packed.nodes[node].link & LOW_HALF
            if jump == 0:
                deepest = max(deepest, depths[node - root])
                for output in range(len(base)):
                    base[output] += reach[node - root] * _leaf_value(packed, tree, node, output)
                continue
            total = cover[node + jump] + cover[node + jump + 1]
            for child in range(node + jump, node + jump + 2):
                shares[child] = cover[child] / total if total > 0.0 else 0.5
                depths[child - root] = depths[node - root] + 1
                reach[child - root] = reach[node - root] * shares[child]
    return deepest


@kernel
def _add_path_changes(
    packed: Packed, shares: Array, leaves: Array, wanted: Array, sums: Array
) -> None:
    """Climb from each row's leaves, and credit each split with the change in the mean value."""
    nodes, n_outputs = packed.nodes, packed.values.shape[1]
    for tree in range(len(packed.node_starts) - 1):
        root, stop = packed.node_starts[tree], packed.node_starts[tree + 1]
        # A node's mean, until its parent's is known and taken from it.
        changes = np.empty((stop - root, n_outputs))
        parents, columns = np.empty(stop - root, np.uint64), np.empty(stop - root, np.uint64)
        for node in range(stop - root - 1, -1, -1):
            link = nodes[root + node].link
            left = node + (link & LOW_HALF)
            if link:
                parents[left] = parents[left + 1] = node
                columns[left] = columns[left + 1] = link >> COLUMN_SHIFT
            for output in range(n_outputs):
                if link == 0:
                    changes[node, output] = _leaf_value(packed, tree, root + node, output)
                    continue
                mean = shares[root + left] * changes[left, output]
                mean += shares[root + left + 1] * changes[left + 1, output]
                changes[node, output] = mean
                changes[left, output] -= mean
                changes[left + 1, output] -= mean
        for row in range(len(leaves)):
            at = np.uint64(leaves[row, tree])
            while at:
                for turn in range(wanted.shape[1]):
                    sums[row, turn, columns[at]] += changes[at, np.uint64(wanted[row, turn])]
                at = parents[at]


class _Path(NamedTuple):
    """The state of a walk through a tree. A lane is one row with one output."""

    rule: Array  # (2, points): the integration points and their weights
    trail: Array  # (depth): the nodes from the root to the current one
    leaf: Array  # (lanes): the current leaf's value
    cover: Array  # (columns): z so far
    meets: Array  # (columns, lanes): o so far
    products: Array  # (depth, points, lanes): of f, from the root down
    totals: Array  # (depth, points, lanes): of the finished leaves below
    cover_before: Array  # (depth): z above the edge
    turns: Array  # (depth, 3, lanes): rows that meet the edge, first fail at it, or go right
    values: Array  # (columns, lanes): the result


_MEETS, _FAILS, _GOES_RIGHT = range(3)


@kernel
def _add_shapley_values(
    packed: Packed, shares: Array, depth: int, rule: Array, cells: Array, lanes: Array, sums: Array
) -> None:
    """Add to `sums` the values for `lanes`, each of which is a row of `cells` and an output."""
    n_lanes, n_columns = sums.shape
    by_depth = (depth + 1, rule.shape[1], n_lanes)
    path = _Path(
        rule,
        np.zeros(depth + 1, np.int64),
        np.zeros(n_lanes),
        np.ones(n_columns),
        np.ones((n_columns, n_lanes)),
        np.ones(by_depth),
        np.zeros(by_depth),
        np.zeros(depth + 1),
        np.zeros((depth + 1, 3, n_lanes)),
        np.zeros((n_columns, n_lanes)),
    )
    for tree in range(len(packed.node_starts) - 1):
        # With the constant, a lone row is compiled without the loops over lanes.
        if n_lanes == 1:
            _visit_tree(packed, tree, shares, cells, lanes, path, 1)
        else:
            _visit_tree(packed, tree, shares, cells, lanes, path, n_lanes)
    for lane in range(n_lanes):
        for column in range(n_columns):
            sums[lane, column] += path.values[column, lane]


@subkernel
def _visit_tree(
    packed: Packed, tree: int, shares: Array, cells: Array, lanes: Array, path: _Path, width: int
) -> None:
    """Walk one tree depth first, with `width` lanes."""
    nodes, trail, level = packed.nodes, path.trail, 0
    trail[0] = packed.node_starts[tree]
    while True:
        node = nodes[trail[level]]
        if node.link != 0:
            column, left = node.link >> COLUMN_SHIFT, trail[level] + (node.link & LOW_HALF)
            level += 1
            for lane in range(width):
                value = cells[lanes[lane, 0], column]
                child = child_for(node, trail[level - 1], value, packed.listed_levels)
                path.turns[level, _GOES_RIGHT, lane] = child - left
            trail[level] = left
            _descend(path, level, column, 0.0, shares[left], width)
            continue
        for lane in range(width):
            path.leaf[lane] = _leaf_value(packed, tree, trail[level], lanes[lane, 1])
        for point in range(path.rule.shape[1]):
            for lane in range(width):
                value = path.products[level, point, lane] * path.leaf[lane]
                path.totals[level, point, lane] = value
        while level > 0:
            link = nodes[trail[level - 1]].link
            was_left = trail[level] == trail[level - 1] + (link & LOW_HALF)
            _ascend(path, level, link >> COLUMN_SHIFT, was_left, width)
            if was_left:
                trail[level] += 1
                _descend(path, level, link >> COLUMN_SHIFT, 1.0, shares[trail[level]], width)
                break
            level -= 1
        if level == 0:
            return


@subkernel
def _descend(path: _Path, level: int, column: int, side: float, share: float, width: int) -> None:
    """Take an edge: in the product, replace the column's f by one with the edge's condition."""
    before = path.cover_before[level] = path.cover[column]
    after = path.cover[column] = before * share
    meets, fails = path.turns[level, _MEETS], path.turns[level, _FAILS]
    for lane in range(width):
        meets[lane] = path.meets[column, lane] * (path.turns[level, _GOES_RIGHT, lane] == side)
        fails[lane] = path.meets[column, lane] - meets[lane]
        path.meets[column, lane] = meets[lane]
    for point in range(path.rule.shape[1]):
        t = path.rule[0, point]
        undo = 1.0 / (before * (1.0 - t) + t)
        # A row that failed this column higher up has its factor scaled by the share alone.
        if_fails = after * (1.0 - t) * undo - share
        if_meets = if_fails + t * undo
        above, below = path.products[level - 1, point], path.products[level, point]
        for lane in range(width):
            below[lane] = above[lane] * (share + meets[lane] * if_meets + fails[lane] * if_fails)


@subkernel
def _ascend(path: _Path, level: int, column: int, is_first: bool, width: int) -> None:
    """Leave an edge: credit its change in (o - z) / f for all the leaves below it."""
    before, after = path.cover_before[level], path.cover[column]
    meets, fails = path.turns[level, _MEETS], path.turns[level, _FAILS]
    values = path.values[column]
    for point in range(path.rule.shape[1]):
        t, weight = path.rule[0, point], path.rule[1, point]
        credited = (1.0 - before) / (before * (1.0 - t) + t)
        if_meets = weight * ((1.0 - after) / (after * (1.0 - t) + t) - credited)
        if_fails = weight * (-1.0 / (1.0 - t) - credited)
        above, below = path.totals[level - 1, point], path.totals[level, point]
        for lane in range(width):
            values[lane] += below[lane] * (meets[lane] * if_meets + fails[lane] * if_fails)
            above[lane] = below[lane] if is_first else above[lane] + below[lane]
    path.cover[column] = before
    for lane in range(width):
        path.meets[column, lane] = meets[lane] + fails[lane]
