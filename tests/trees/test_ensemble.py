from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woodlot.trees import Ensemble, Tree, packing
from woodlot.trees.binning import bin_matrix
from woodlot.trees.growing import state
from woodlot.trees.growth import Plan, Settings, grow_batch, grow_forest
from woodlot.trees.nodes import LOW_HALF
from woodlot.trees.out_of_bag import predict_out_of_bag
from woodlot.trees.sampling import Bag, drawn_rows
from woodlot.trees.walking import walk_uncompiled

N_LEVELS = np.array([0, 0, 2, 63, 64, 500])
ARRAYS = ["nodes", "stats", "values", "listed_levels", "node_starts", "value_starts"]


def random_rows(rng, n_rows):
    X = np.column_stack([rng.integers(count or 9, size=n_rows) for count in N_LEVELS]).astype(float)
    X[rng.random(X.shape) < 0.15] = np.nan
    return X


def random_tree(rng, n_splits, n_outputs):
    """Children are numbered in no useful order, as another library's might be."""
    size = 2 * n_splits + 1
    left, right, feature = np.full((3, size), -1)
    threshold, levels = np.full(size, np.nan), {}
    for split in range(n_splits):
        node = rng.choice(np.flatnonzero(left[: 2 * split + 1] < 0))
        left[node], right[node] = 2 * split + 1 + rng.permutation(2)
        feature[node] = rng.integers(len(N_LEVELS))
        if count := N_LEVELS[feature[node]]:
            levels[node] = np.flatnonzero(rng.random(count) < rng.choice([0, 0.5, 0.5, 1]))
        else:
            threshold[node] = rng.choice([3, 4.5, np.inf, -np.inf])
    value = rng.normal(size=(size, n_outputs))
    return Tree(
        left, right, feature, threshold, rng.random(size) < 0.5, value, np.ones(size), levels
    )


def follow(tree, row):
    node = 0
    while tree.left[node] >= 0:
        x = row[tree.feature[node]]
        if np.isnan(x):
            goes_left = tree.missing_left[node]
        elif node in tree.left_levels:
            goes_left = x in tree.left_levels[node]
        else:
            goes_left = x <= tree.threshold[node]
        node = tree.left[node] if goes_left else tree.right[node]
    return tree.value[node]


@pytest.mark.parametrize("n_listed", [1, 15, 16, 17, 33, 400])
def test_a_list_of_any_length_sends_only_its_own_levels_left(n_listed):
    rng = np.random.default_rng(n_listed)
    listed, tree = np.sort(rng.permutation(500)[:n_listed]), random_tree(rng, 1, 1)
    tree = replace(tree, feature=np.array([5, -1, -1]), left_levels={0: listed})
    X = np.zeros((503, len(N_LEVELS)))
    X[:, 5] = *range(500), -1, 2**32 + listed[0], np.nan
    predicted = Ensemble.from_trees([tree], N_LEVELS, average=False).predict(X)
    np.testing.assert_array_equal(predicted, [follow(tree, row) for row in X])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = random_rows(rng, 2000)
    return X, (np.nansum(X[:, 4:] % 2, axis=1) + (rng.random(2000) < 0.2)).astype(int)


@pytest.fixture(scope="module")
def plan(table):
    binned = bin_matrix(table[0], N_LEVELS, exact=False, n_jobs=1)
    settings = Settings("gini", 4, max_features=3, exact=False, free_levels=4, min_samples_leaf=2)
    return Plan.of(binned, Bag.of(7, 2000, 2000, None), settings, table[1], None)


@pytest.fixture(scope="module")
def forest(plan):
    return grow_forest(plan, range(50), 1)


def assert_same(first, second):
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)


@given(seed=st.integers(0, 2**32), n_outputs=st.integers(1, 3), average=st.booleans())
def test_packed_trees_predict_as_plain_ones_do(seed, n_outputs, average):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, rng.integers(12), n_outputs) for _ in range(4)]
    X = random_rows(rng, 20)
    X[0], X[1], X[2] = -1, 1e300, np.inf
    expected = np.array([sum(follow(tree, row) for tree in trees) for row in X])
    expected /= 4 if average else 1

    whole = Ensemble.from_trees(trees, N_LEVELS, average)

    whole.check_loaded()
    np.testing.assert_array_equal(whole.predict(X), expected)
    ends = walk_uncompiled(whole.packed, X).T - whole.node_starts[:-1]
    np.testing.assert_array_equal(ends, whole.apply(X))
    again = Ensemble.from_trees(whole.trees(), N_LEVELS, average)
    np.testing.assert_array_equal(again.predict(X), expected)
    halves = [Ensemble.from_trees(half, N_LEVELS, average) for half in (trees[:1], trees[1:])]
    assert_same(Ensemble.merge(halves), whole)


def test_a_tree_depends_on_its_number_and_not_on_its_batch_or_thread(plan, forest):
    assert len(forest.listed_levels)
    assert_same(grow_forest(plan, range(50), 3), forest)
    batches = [grow_batch(plan, trees) for trees in (range(1), range(1, 31), range(31, 50))]
    assert_same(Ensemble.merge(batches), forest)


def test_copying_a_subtrees_codes_does_not_change_it(plan, forest, monkeypatch):
    monkeypatch.setattr(state, "_LOCAL_BYTES", 3000)
    assert state.new_scratch(plan.binned, 2000, 4).local_codes.size
    assert_same(grow_forest(plan, range(50), 1), forest)


def test_a_row_has_the_same_bits_alone_and_in_any_batch(table, forest):
    X = table[0]
    together = forest.predict(X, 1)
    np.testing.assert_array_equal(forest.predict(np.asfortranarray(X, np.float32), 3), together)
    np.testing.assert_array_equal([forest.predict(row[None])[0] for row in X[:40]], together[:40])
    assert forest.predict(X[:0]).shape == (0, 4)


@pytest.mark.parametrize("n_draws", [100, 2000])
def test_out_of_bag_means_are_over_the_trees_that_did_not_draw_the_row(table, plan, n_draws):
    X, bag = table[0], plan.bag._replace(n_draws=n_draws)
    forest = grow_forest(replace(plan, bag=bag), range(30), 1)
    each = np.array([forest.single(tree).predict(X) for tree in range(30)])
    for tree in range(30):
        rows = drawn_rows(bag, tree)
        each[tree, rows] = np.nan
        shares = np.bincount(table[1][rows], minlength=4) / n_draws
        np.testing.assert_allclose(forest.tree(tree).value[0], shares, atol=1e-12)

    np.testing.assert_allclose(predict_out_of_bag(forest, X, bag, 2), np.nanmean(each, axis=0))


def test_rows_are_drawn_by_their_chances():
    rows = drawn_rows(Bag.of(0, 5, 40_000, np.array([0, 1, 0, 3, 0.0])), 0)
    np.testing.assert_allclose(np.bincount(rows) / 40_000, [0, 0.25, 0, 0.75], atol=0.01)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("nodes", lambda nodes: nodes[:-1]),
        ("nodes", lambda nodes: nodes.astype(float)),
        ("nodes", lambda nodes: nodes + np.array([0, 1]) * (nodes[:, 1:] != 0)),
        ("nodes", lambda nodes: nodes + np.array([0, 6 << 35]) * (nodes[:, 1:] != 0)),
        ("nodes", lambda nodes: nodes + np.array([10_000, 0]) * (nodes[:, 1:] == 0)),
        ("values", lambda values: values * np.nan),
        ("values", lambda values: values[:, :0]),
        ("listed_levels", lambda levels: levels[:-1]),
        ("listed_levels", lambda levels: levels + 500),
        ("node_starts", lambda starts: starts[::-1]),
        ("value_starts", lambda starts: starts + 1),
        ("stats", lambda stats: -stats),
        ("n_levels", list),
    ],
)
def test_damage_is_refused(forest, name, damage):
    with pytest.raises(ValueError, match="damaged"):
        replace(forest, **{name: damage(getattr(forest, name))}).check_loaded()


def test_a_node_with_two_parents_is_refused_in_any_slice_of_the_check(forest, monkeypatch):
    monkeypatch.setattr(packing, "_NODES_CHECKED_AT_ONCE", 97)
    forest.check_loaded()
    nodes = forest.nodes.copy()
    first, second = np.flatnonzero(nodes[:, 1])[-2:]
    jumps = nodes[:, 1] & LOW_HALF
    nodes[first, 1] += second + jumps[second] - first - jumps[first]
    with pytest.raises(ValueError, match="damaged"):
        replace(forest, nodes=nodes).check_loaded()


def test_a_flipped_bit_is_refused_or_harmless(table, plan):
    """With bounds checks on, an index that slipped through would raise."""
    rng, one, n_passed = np.random.default_rng(0), grow_batch(plan, range(1)), 0
    for _ in range(400):
        damaged = replace(one, nodes=one.nodes.copy())
        damaged.nodes[rng.integers(40), rng.integers(2)] ^= 1 << rng.integers(64)
        with suppress(ValueError):
            damaged.check_loaded()
            n_passed += 1
            np.testing.assert_allclose(damaged.predict(table[0][:200]).sum(axis=1), 1)
    assert 0 < n_passed < 400
