"""The grower's splits against brute force."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woodlot.trees.binning import FOREST_BINS, bin_matrix
from woodlot.trees.growth import Plan, Settings, grow_forest
from woodlot.trees.sampling import Bag

CLASS_CRITERIA = ["gini", "entropy", "gain_ratio"]
NUMBER_CRITERIA = ["squared_error", "poisson", "absolute_error"]


def entropy(weights):
    shares = weights[weights > 0] / weights.sum()
    return -(shares * np.log2(shares)).sum()


def impurity(criterion, y, w):
    if criterion in CLASS_CRITERIA:
        totals = np.bincount(y, w)
        return 1 - ((totals / w.sum()) ** 2).sum() if criterion == "gini" else entropy(totals)
    if criterion == "absolute_error":
        return min(np.average(abs(y - centre), weights=w) for centre in y)
    mean = np.average(y, weights=w)
    losses = y * np.log(y / mean) if criterion == "poisson" else (y - mean) ** 2
    return np.average(losses, weights=w)


def score(criterion, y, w, left):
    sizes = np.array([w[left].sum(), w[~left].sum()])
    children = [impurity(criterion, y[side], w[side]) for side in (left, ~left)]
    gain = impurity(criterion, y, w) - np.average(children, weights=sizes)
    return gain / entropy(sizes) if criterion == "gain_ratio" else gain


def every_split(x, is_category):
    if is_category:
        codes = np.nan_to_num(x, nan=-1)
        levels = np.unique(codes)
        for size in range(1, len(levels) // 2 + 1):
            yield from (np.isin(codes, chosen) for chosen in combinations(levels, size))
    else:
        for threshold in np.unique(x[~np.isnan(x)]):
            yield from (x <= threshold, (x <= threshold) | np.isnan(x))


def grow(X, y, w, n_levels, criterion, exact, **more):
    n_classes = int(y.max()) + 1 if criterion in CLASS_CRITERIA else 0
    settings = Settings(criterion, n_classes, X.shape[1], exact, free_levels=32, **more)
    binned = bin_matrix(X, np.array(n_levels), exact=exact, n_jobs=1)
    return grow_forest(Plan.of(binned, Bag.of(0, len(X), 0, None), settings, y, w), range(1), 1)


def assert_best_stump(X, y, w, n_levels, criterion, exact, min_leaf=1):
    stump = grow(X, y, w, n_levels, criterion, exact, max_depth=1, min_samples_leaf=min_leaf)
    scores = [
        score(criterion, y, w, left)
        for x, count in zip(X.T, n_levels, strict=True)
        for left in every_split(x, count > 0)
        if min_leaf <= left.sum() <= len(y) - min_leaf
    ]
    left = stump.apply(X)[:, 0] == 1
    if not scores or np.ptp(y) == 0:
        assert len(stump.nodes) == 1
        return
    assert min_leaf <= left.sum() <= len(y) - min_leaf
    assert stump.tree(0).cover[1] == pytest.approx(w[left].sum(), rel=1e-6)
    assert score(criterion, y, w, left) == pytest.approx(max(scores), abs=1e-9 if exact else 2e-5)


@st.composite
def tables(draw, criterion, most_rows, most_values, most_classes=4):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.integers(2, most_rows))
    X = rng.integers(draw(st.integers(1, most_values)), size=(n_rows, 2)).astype(float)
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0.3]))] = np.nan
    w = rng.uniform(0.1, 3, n_rows) if draw(st.booleans()) else np.ones(n_rows)
    if criterion in CLASS_CRITERIA:
        return X, rng.integers(draw(st.integers(2, most_classes)), size=n_rows), w
    return X, rng.uniform(0.1, 3, n_rows), w


@pytest.mark.parametrize("criterion", CLASS_CRITERIA + NUMBER_CRITERIA)
@given(data=st.data(), min_leaf=st.sampled_from([1, 1, 3]))
def test_the_exact_search_finds_the_best_cut(criterion, data, min_leaf):
    most_rows = 12 if criterion == "absolute_error" else 50
    X, y, w = data.draw(tables(criterion, most_rows, 12))
    assert_best_stump(X, y, w, [0, 0], criterion, True, min_leaf)


@pytest.mark.parametrize("criterion", [*CLASS_CRITERIA, "squared_error"])
@pytest.mark.parametrize(("most_rows", "most_values"), [(15, 1000), (300, 2), (300, 20)])
@given(data=st.data(), min_leaf=st.sampled_from([1, 1, 3]))
def test_the_quick_search_does_too_with_few_rows_or_few_values(
    criterion, most_rows, most_values, data, min_leaf
):
    X, y, w = data.draw(tables(criterion, most_rows, most_values))
    assert_best_stump(X, y, w, [0, 0], criterion, False, min_leaf)


@pytest.mark.parametrize("criterion", [*CLASS_CRITERIA, "squared_error", "poisson"])
@given(data=st.data(), exact=st.booleans())
def test_the_best_subset_of_levels_is_found(criterion, data, exact):
    X, y, w = data.draw(tables(criterion, 60, 5, most_classes=4 if exact else 2))
    n_levels = data.draw(st.sampled_from([5, 63]))
    assert_best_stump(X * ((n_levels - 1) // 4), y, w, [n_levels] * 2, criterion, exact)


@pytest.mark.parametrize("n_rows", [40, 300, 5000])
def test_buckets_lose_little_against_the_exact_search(n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.lognormal(size=(n_rows, 1))
    y, w = np.log(X[:, 0]) + rng.normal(size=n_rows), np.ones(n_rows)
    quick, exact = (
        score("squared_error", y, w, stump.apply(X)[:, 0] == 1)
        for stump in (grow(X, y, w, [0], "squared_error", e, max_depth=1) for e in (False, True))
    )
    assert 0.95 * exact <= quick <= exact + 1e-12


@given(
    seed=st.integers(0, 2**32),
    criterion=st.sampled_from(CLASS_CRITERIA + NUMBER_CRITERIA),
    exact=st.booleans(),
    random_cuts=st.booleans(),
    max_leaf_nodes=st.sampled_from([None, 9]),
)
def test_rows_are_predicted_into_the_leaves_that_they_were_grown_into(
    seed, criterion, exact, random_cuts, max_leaf_nodes
):
    rng = np.random.default_rng(seed)
    n_levels = [0, 0, 2, 7, 40, 90]
    X = np.column_stack([rng.integers(count or 300, size=400) for count in n_levels]).astype(float)
    X[:, 1] = rng.choice([-np.inf, -1e300, 0, 5e-324, 1, np.nextafter(1, 2), np.inf], 400)
    y = rng.integers(3, size=400) // 2 + X[:, 5].astype(int) % 3 + 1
    X[rng.random(X.shape) < 0.1] = np.nan
    w = rng.uniform(0.5, 2, 400)

    one = grow(
        X, y, w, n_levels, criterion, exact, random_cuts=random_cuts, max_leaf_nodes=max_leaf_nodes
    )

    one.check_loaded()
    tree, leaves = one.tree(0), one.apply(X)[:, 0]
    counts = np.bincount(leaves, minlength=tree.n_nodes)
    np.testing.assert_array_equal(counts, tree.n_rows * tree.is_leaf)
    np.testing.assert_allclose(np.bincount(leaves, w), tree.cover * tree.is_leaf, rtol=1e-6)
    assert tree.is_leaf.sum() == max_leaf_nodes or max_leaf_nodes is None


@pytest.mark.parametrize("random_cuts", [False, True])
def test_thresholds_on_quantile_bins_send_rows_where_their_codes_went(random_cuts):
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(5 * FOREST_BINS, 2)), rng.integers(2, size=5 * FOREST_BINS)
    one = grow(X, y, None, [0, 0], "gini", False, random_cuts=random_cuts)
    tree = one.tree(0)
    counts = np.bincount(one.apply(X)[:, 0], minlength=tree.n_nodes)
    np.testing.assert_array_equal(counts, tree.n_rows * tree.is_leaf)
