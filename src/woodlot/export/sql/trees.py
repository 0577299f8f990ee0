"""Trees in SQL: small ensembles as nested CASE, and large ones as a table of nodes."""

from collections import defaultdict

import numpy as np
import polars as pl

from woodlot.export.sql.script import Query, Script, Value, total
from woodlot.trees.ensemble import Ensemble
from woodlot.trees.tree import Tree

MAX_NESTED_NODES = 50_000
"""Beyond this, planning the CASEs takes a database longer than walking a table does."""
_MAX_NESTED_DEPTH = 60
_MASK_LEVELS = 62


def ensemble_outputs(script: Script, ensemble: Ensemble, cells: list[Value]) -> list[Value]:
    """Return the sum or the mean of the trees' values."""
    trees = list(ensemble.trees())
    is_small = len(ensemble.nodes) <= MAX_NESTED_NODES
    if is_small and max(tree.depth.max() for tree in trees) <= _MAX_NESTED_DEPTH:
        sums = _nested(script, trees, cells)
    else:
        sums = _walked(script, trees, cells)
    if not ensemble.average:
        return sums
    return [script.let(f"{one} / {script.constant(len(trees))}") for one in sums]


def _nested(script: Script, trees: list[Tree], cells: list[Value]) -> list[Value]:
    if trees[0].value.shape[1] == 1:
        cases = [
            _case(script, one, cells, list(map(script.constant, one.value[:, 0]))) for one in trees
        ]
        return [script.let(total(cases))]
    cases, first = [], 0
    for tree in trees:
        cases.append(_case(script, tree, cells, list(map(str, first + tree.is_leaf.cumsum() - 1))))
        first += tree.is_leaf.sum()
    values = np.concatenate([tree.value[tree.is_leaf] for tree in trees])
    columns = {f"value{at}": one for at, one in enumerate(values.T)}
    table = script.table("leaves", pl.DataFrame({"id": np.arange(first)} | columns), "id")
    leaves = script.let(f"ARRAY[{', '.join(cases)}]", "integers")
    query = Query(f"unnest({leaves}) AS leaves(leaf), {table}", ("id = leaf",), is_aggregate=True)
    return script.select([(f"sum({one})", "number") for one in columns], query)


def _case(script: Script, tree: Tree, cells: list[Value], leaves: list[str], node: int = 0) -> str:
    """A comparison with NULL is never true, so the side of missing values is the ELSE."""
    branches = ""
    while tree.left[node] >= 0:
        goes_right = bool(tree.missing_left[node])
        then, otherwise = (tree.left[node], tree.right[node])[:: -1 if goes_right else 1]
        test = _test(script, tree, node, cells[tree.feature[node]], goes_right)
        branches += f"WHEN {test} THEN {_case(script, tree, cells, leaves, then)} "
        node = otherwise
    return f"CASE {branches}ELSE {leaves[node]} END" if branches else leaves[node]


def _test(script: Script, tree: Tree, node: int, cell: Value, goes_right: bool) -> str:
    if node not in tree.left_levels:
        return f"{cell} {'>' if goes_right else '<='} {script.constant(tree.threshold[node])}"
    codes = tree.left_levels[node].tolist()
    if len(codes) == 1:
        return f"{cell} {'<>' if goes_right else '='} {script.constant(codes[0])}"
    # DuckDB takes a time that is quadratic in the number of lists, and makes a long IN a join.
    masks: dict[int, int] = defaultdict(int)
    for code in codes:
        masks[code // _MASK_LEVELS] |= 1 << code % _MASK_LEVELS
    hits = (f"({_bit(script, cell, word)} & {mask})" for word, mask in (masks or {0: 0}).items())
    return f"({' | '.join(hits)}) {'=' if goes_right else '<>'} 0"


def _bit(script: Script, cell: Value, word: int) -> Value:
    """Return a code's bit if it lies in this word of a long mask, or else 0."""
    place = script.let(f"CAST({cell} - {word * _MASK_LEVELS} AS INTEGER)", "integer")
    bit = f"CAST(1 AS BIGINT) << CAST({place} AS INTEGER)"
    is_within = f"{place} BETWEEN 0 AND {_MASK_LEVELS - 1}"
    return script.let(f"CASE WHEN {is_within} THEN {bit} ELSE 0 * {place} END", "integer")


def _walked(script: Script, trees: list[Tree], cells: list[Value]) -> list[Value]:
    frames, first = [], len(trees)
    for root, tree in enumerate(trees):
        ids = np.append(root, first + np.arange(tree.n_nodes - 1))
        frames.append(_nodes(tree, ids))
        first += tree.n_nodes - 1
    nodes = pl.concat(frames)
    table = script.table("nodes", nodes, "id")
    is_listed = script.is_among("CAST(cell AS INTEGER)", "left_levels")
    child = (
        "CASE WHEN CASE WHEN cell IS NULL THEN missing_left "
        f"WHEN left_levels IS NULL THEN cell <= threshold ELSE {is_listed} END "
        "THEN left_id ELSE right_id END"
    )
    query = script.walk(table, len(trees), script.let(script.array(cells), "numbers"), child)
    outputs = range(trees[0].value.shape[1])
    return script.select([(f"sum(value{output})", "number") for output in outputs], query)


def _nodes(tree: Tree, ids: np.ndarray) -> pl.DataFrame:
    """A leaf has only values, and the other nodes all but those. Features count from 1."""
    levels = [tree.left_levels.get(node) for node in range(tree.n_nodes)]
    splits = pl.DataFrame(
        {
            "feature": pl.Series(tree.feature + 1, dtype=pl.Int32),
            "threshold": pl.Series(tree.threshold, nan_to_null=True),
            "left_levels": pl.Series(
                [None if one is None else one.tolist() for one in levels], dtype=pl.List(pl.Int32)
            ),
            "missing_left": tree.missing_left,
            "left_id": pl.Series(ids[tree.left], dtype=pl.Int32),
            "right_id": pl.Series(ids[tree.right], dtype=pl.Int32),
        }
    )
    values = np.where(tree.is_leaf[:, None], tree.value, np.nan)
    return splits.select(
        pl.Series("id", ids, dtype=pl.Int32),
        pl.when(pl.col("feature") > 0).then(pl.all()).name.keep(),
        *(pl.Series(f"value{at}", one, nan_to_null=True) for at, one in enumerate(values.T)),
    )
