from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woodlot.errors import WoodlotError
from woodlot.trees import Ensemble, Tree, attribution
from woodlot.trees.attribution import BY_PATH, EXACT, attribute

# Numbers, a small category and one too large for a bit mask.
N_LEVELS = np.array([0, 0, 0, 4, 70])


def random_tree(rng, n_splits, n_outputs, n_levels=N_LEVELS, chain=False):
    n_nodes = 2 * n_splits + 1
    left, feature = np.full(n_nodes, -1), np.full(n_nodes, -1)
    threshold, left_levels, leaves = np.full(n_nodes, np.nan), {}, [0]
    for child in range(1, n_nodes, 2):
        node = leaves.pop(-1 if chain else rng.integers(len(leaves)))
        left[node], feature[node] = child, rng.integers(len(n_levels))
        if count := n_levels[feature[node]]:
            left_levels[node] = np.flatnonzero(rng.random(count) < 0.5)
        else:
            threshold[node] = rng.integers(-2, 3)
        leaves += [child, child + 1]
    cover = rng.integers(1, 50, n_nodes).astype(float)
    for node in np.flatnonzero(left >= 0)[::-1]:
        cover[node] = cover[left[node]] + cover[left[node] + 1]
    right = np.where(left < 0, -1, left + 1)
    value = rng.normal(size=(n_nodes, n_outputs))
    missing_left = rng.random(n_nodes) < 0.5
    return Tree(left, right, feature, threshold, missing_left, value, cover, left_levels)


def random_rows(rng, n_rows, n_levels=N_LEVELS):
    columns = [rng.integers(0, n, n_rows) if n else rng.integers(-3, 4, n_rows) for n in n_levels]
    matrix = np.column_stack(columns).astype(float)
    return np.where(rng.random(matrix.shape) < 0.2, np.nan, matrix)


def taken_child(tree, node, row):
    value = row[tree.feature[node]]
    if np.isnan(value):
        goes_left = tree.missing_left[node]
    elif node in tree.left_levels:
        goes_left = value in tree.left_levels[node]
    else:
        goes_left = value <= tree.threshold[node]
    return tree.left[node] if goes_left else tree.right[node]


def expectation(tree, row, known, node=0):
    if tree.left[node] < 0:
        return tree.value[node]
    if tree.feature[node] in known:
        return expectation(tree, row, known, taken_child(tree, node, row))
    sides = (tree.left[node], tree.right[node])
    parts = (tree.cover[side] * expectation(tree, row, known, side) for side in sides)
    return sum(parts) / tree.cover[node]


def shapley_by_definition(tree, row):
    n = len(row)
    subsets = [frozenset(known) for size in range(n + 1) for known in combinations(range(n), size)]
    worth = {known: expectation(tree, row, known) for known in subsets}
    return [
        sum(
            (worth[known | {column}] - worth[known]) / (n * comb(n - 1, len(known)))
            for known in subsets
            if column not in known
        )
        for column in range(n)
    ]


@given(st.integers(0, 10_000), st.integers(0, 16), st.sampled_from([1, 3]), st.booleans())
def test_exact_values_are_the_shapley_values(seed, n_splits, n_outputs, average):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, n_splits, n_outputs, chain=chain) for chain in (False, True)]
    rows = random_rows(rng, 3)

    result = attribute(Ensemble.from_trees(trees, N_LEVELS, average), rows, method="exact")

    combine = np.mean if average else np.sum
    expected = combine([[shapley_by_definition(tree, row) for row in rows] for tree in trees], 0)
    base = combine([expectation(tree, rows[0], ()) for tree in trees], axis=0)
    np.testing.assert_allclose(result.values, expected, atol=1e-12)
    np.testing.assert_allclose(result.base, base, atol=1e-12)


def test_path_values_are_the_changes_in_the_mean_along_the_path():
    rng = np.random.default_rng(0)
    tree, rows = random_tree(rng, 20, 2), random_rows(rng, 10)
    expected = np.zeros((10, len(N_LEVELS), 2))
    for row, changes in zip(rows, expected, strict=True):
        node = 0
        while tree.left[node] >= 0:
            child = taken_child(tree, node, row)
            means = [expectation(tree, row, (), at) for at in (node, child)]
            changes[tree.feature[node]] += means[1] - means[0]
            node = child

    result = attribute(Ensemble.from_trees([tree], N_LEVELS, True), rows, method="path")

    np.testing.assert_allclose(result.values, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["exact", "path"])
def test_values_add_up_in_a_very_deep_tree_with_empty_leaves(method):
    rng = np.random.default_rng(0)
    n_levels = np.zeros(120, int)
    tree = random_tree(rng, 300, 1, n_levels, chain=True)
    tree.cover[tree.is_leaf & (rng.random(tree.n_nodes) < 0.1)] = 0
    tree.missing_left[:] = False
    ensemble = Ensemble.from_trees([tree], n_levels, True)
    rows = np.vstack([random_rows(rng, 5, n_levels), np.full(120, np.nan)])

    base, values, _ = attribute(ensemble, rows, method=method)

    np.testing.assert_allclose(base + values.sum(axis=1), ensemble.predict(rows), atol=1e-9)


def test_a_row_gets_the_same_bits_alone_in_a_batch_and_for_one_output():
    rng = np.random.default_rng(0)
    ensemble = Ensemble.from_trees([random_tree(rng, 30, 3) for _ in range(4)], N_LEVELS, True)
    rows, outputs = random_rows(rng, 50), rng.integers(0, 3, 50)

    batch = attribute(ensemble, rows, n_jobs=3).values

    assert (attribute(ensemble, rows[41:42]).values == batch[41]).all()
    chosen = attribute(ensemble, rows, outputs, n_jobs=1).values
    assert (chosen[:, :, 0] == batch[np.arange(50), :, outputs]).all()


def test_too_much_work_falls_back_to_the_path_and_says_so(monkeypatch):
    rng = np.random.default_rng(0)
    ensemble = Ensemble.from_trees([random_tree(rng, 10, 1)], N_LEVELS, True)
    monkeypatch.setattr(attribution, "MAX_EXACT_STEPS", 1000)
    assert attribute(ensemble, random_rows(rng, 1)).method == EXACT
    assert attribute(ensemble, random_rows(rng, 100)).method == BY_PATH


def test_a_wrong_shape_or_output_never_reaches_a_kernel():
    rng = np.random.default_rng(0)
    ensemble = Ensemble.from_trees([random_tree(rng, 3, 2)], N_LEVELS, True)
    with pytest.raises(WoodlotError, match="5 columns"):
        attribute(ensemble, np.zeros((1, 4)))
    with pytest.raises(WoodlotError, match="2 outputs"):
        attribute(ensemble, np.zeros((1, 5)), np.array([2]))
