"""The boosting kernel against brute force, scikit-learn and the predictor."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from woodlot.trees.boosting import booster as booster_module
from woodlot.trees.boosting.booster import Booster, Settings
from woodlot.trees.boosting.codes import CodedMatrix
from woodlot.trees.boosting.losses import Loss

N_LEVELS = np.array([0, 0, 0, 2, 6, 70, 400])


def boosted(matrix, y, n_rounds, loss=None, n_levels=None, weights=None, n_jobs=1, **chosen):
    n_levels = np.zeros(matrix.shape[1], int) if n_levels is None else n_levels
    weights = np.ones(len(y)) if weights is None else weights
    codes = CodedMatrix.of(matrix, n_levels, 1)
    booster = Booster(codes, y, weights, loss or Loss(), Settings(**chosen), seed=0)
    booster.advance(n_rounds, n_jobs)
    return booster


def mixed_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    matrix = np.column_stack(
        [rng.integers(k, size=n_rows) if k else rng.normal(size=n_rows) for k in N_LEVELS]
    )
    y = np.sin(2 * matrix[:, 0]) + (matrix[:, 3:] % 3).sum(axis=1) + rng.normal(size=n_rows)
    is_missing = rng.random(matrix.shape) < 0.1
    matrix[is_missing] = np.nan
    matrix[:, 2] = rng.choice([-np.inf, -1e308, 0, 5e-324, 1e308, np.inf, np.nan], n_rows)
    return matrix, y + 2 * is_missing[:, 1] + np.isnan(matrix[:, 2]) + (matrix[:, 2] > 0)


def every_split(column, is_category):
    values = np.unique(column[~np.isnan(column)])
    if is_category:
        sets = [own for size in range(len(values) + 1) for own in combinations(values, size)]
    else:
        sets = [values[:count] for count in range(len(values) + 1)]
    for own in sets:
        yield np.isin(column, own)
        yield np.isin(column, own) | np.isnan(column)


def gain_of(goes_left, gradients, hessians, l2):
    sides = goes_left, ~goes_left, slice(None)
    left, right, whole = (gradients[s].sum() ** 2 / (hessians[s].sum() + l2) for s in sides)
    return left + right - whole


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([0.0, 5.0]), st.sampled_from([1, 15]), st.booleans())
def test_each_split_is_the_best_of_any_leaf_by_brute_force(seed, l2, min_leaf, is_weighted):
    rng = np.random.default_rng(seed)
    n_levels, n_rows = np.array([0, 0, 2]), 120
    matrix = np.column_stack([rng.integers(k, size=n_rows) for k in (40, 3, 2)]).astype(float)
    matrix[rng.random(matrix.shape) < rng.choice([0, 0.2], 3)] = np.nan
    y = rng.normal(size=n_rows) + np.isnan(matrix[:, 0])
    is_weighted = is_weighted and min_leaf == 1
    weights = rng.uniform(0.8, 1.2, n_rows) if is_weighted else np.ones(n_rows)
    gradients = weights * (y - np.average(y, weights=weights))
    least = 0.5 if is_weighted else min_leaf
    chosen = {"l2": l2, "min_leaf": least, "n_levels": n_levels, "weights": weights}

    before = np.zeros(n_rows)
    for n_leaves in range(2, 6):
        after = boosted(matrix, y, 1, max_leaves=n_leaves, **chosen).ensemble(1).apply(matrix)[:, 0]
        best = found = 0.0
        for rows in (before == leaf for leaf in np.unique(before)):
            terms = gradients[rows], weights[rows], l2
            for column, levels in zip(matrix[rows].T, n_levels, strict=True):
                for goes_left in every_split(column, levels > 0):
                    if min(goes_left.sum(), (~goes_left).sum()) >= min_leaf:
                        best = max(best, gain_of(goes_left, *terms))
            if np.ptp(after[rows]):
                found += gain_of(after[rows] == after[rows].min(), *terms)
        assert found == pytest.approx(best, rel=1e-4, abs=1e-4)
        before = after


@pytest.mark.parametrize("seed", range(5))
def test_a_group_of_levels_is_the_best_subset(seed):
    rng = np.random.default_rng(seed)
    # Smoothing keeps the order of levels of equal size.
    column = np.repeat([*range(7), np.nan], 30)
    y = np.repeat(rng.normal(size=8), 30) + rng.normal(size=240)
    booster = boosted(column[:, None], y, 1, n_levels=np.array([7]), max_leaves=2, group_penalty=0)
    leaves, terms = booster.ensemble(1).apply(column[:, None])[:, 0], (y, np.ones(240), 0)
    best = max(gain_of(own, *terms) for own in every_split(column, True) if 0 < own.sum() < 240)
    assert gain_of(leaves == 1, *terms) == pytest.approx(best)


@pytest.mark.parametrize("name", ["squared_error", "poisson", "gamma", "log_loss"])
def test_rounds_match_scikit_learn(name):
    rng = np.random.default_rng(0)
    matrix = rng.integers(30, size=(2000, 4)).astype(float)
    signal = np.sin(matrix[:, 0] / 5) + matrix[:, 1] * matrix[:, 2] / 500 + rng.normal(size=2000)
    matrix[rng.random(matrix.shape) < 0.1] = np.nan
    y = (signal > 0.8) * 1.0 if name == "log_loss" else np.exp(signal / 3)
    losses = {"poisson": Loss.tweedie(1), "gamma": Loss.tweedie(2), "log_loss": Loss.of_classes(2)}
    ours = boosted(matrix, y, 8, losses.get(name), max_leaves=5, min_leaf=0.01).ensemble(8)
    kind = HistGradientBoostingClassifier if name == "log_loss" else HistGradientBoostingRegressor
    oracle = kind(name, max_iter=8, max_leaf_nodes=5, min_samples_leaf=1).fit(matrix, y)
    np.testing.assert_allclose(ours.predict(matrix), oracle._raw_predict(matrix), atol=1e-4)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
def test_quantile_loss_finds_each_groups_quantile(share):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=3000)
    y = rng.exponential(1 + group) + 50 * (rng.random(3000) < 0.02)
    booster = boosted(group[:, None] * 1.0, y, 10, Loss.quantile(share))
    for _ in range(20):
        booster.advance(10)
    predicted = booster.ensemble(210).predict(np.arange(3.0)[:, None])[:, 0]
    covered = [np.mean(y[group == own] <= predicted[own]) for own in range(3)]
    np.testing.assert_allclose(covered, share, atol=0.02)


def test_many_classes_reach_each_groups_weighted_shares():
    rng = np.random.default_rng(0)
    group, weights = rng.integers(4, size=2000), rng.uniform(0, 2, 2000)
    y = (group + rng.geometric(0.5, 2000)) % 5
    booster = boosted(group[:, None] * 1.0, y, 150, Loss.of_classes(5), weights=weights)
    totals = np.array([np.bincount(y, weights * (group == own)) for own in range(4)])
    scores = booster.ensemble(150).predict(np.arange(4.0)[:, None])
    np.testing.assert_allclose(softmax(scores, 1), totals / totals.sum(1)[:, None], atol=1e-3)


def test_sampled_rows_find_a_rare_class():
    matrix = np.random.default_rng(0).normal(size=(20_000, 3))
    y = (matrix[:, 1] > 2.3) * 1.0
    trees = boosted(matrix, y, 40, Loss.of_classes(2), row_share=0.03, l2=1).ensemble(40)
    assert np.mean((expit(trees.predict(matrix)[:, 0]) > 0.5) != y) < y.mean() / 4


@pytest.mark.parametrize("n_rows", [1, 2, 40, 2500])
@pytest.mark.parametrize("random_cuts", [False, True])
def test_stored_trees_give_the_scores_that_training_kept(n_rows, random_cuts):
    matrix, y = mixed_table(n_rows, 0)
    weights = (np.arange(n_rows) % 4 < 3) * 1.0
    chosen = {"random_cuts": random_cuts, "min_leaf": 1, "row_share": 0.7, "group_penalty": 0.1}
    booster = boosted(matrix, y, 30, None, N_LEVELS, weights, **chosen)
    trees = booster.ensemble(30)
    trees.check_loaded()
    np.testing.assert_allclose(trees.predict(matrix).T, booster.scores(slice(None)), atol=1e-4)
    first, leaves = trees.tree(0), trees.apply(matrix)[:, 0]
    covers = np.bincount(leaves, weights, first.n_nodes)
    np.testing.assert_allclose(first.cover[first.is_leaf], covers[first.is_leaf])
    assert trees.stats[0, 0] == weights.sum()


def test_held_out_targets_change_nothing():
    matrix, y = mixed_table(600, 0)
    weights = (np.arange(600) < 400) * 1.0
    first, second = (
        boosted(matrix, own, 20, None, N_LEVELS, weights, row_share=0.5).ensemble(20)
        for own in (y, np.where(weights, y, 1e100))
    )
    np.testing.assert_array_equal(first.predict(matrix), second.predict(matrix))


@pytest.mark.parametrize("running_share", [0.0, 2.0], ids=["idle machine", "busy machine"])
def test_threads_and_pauses_change_nothing(monkeypatch, running_share):
    monkeypatch.setattr(booster_module, "_LEAST_RUNNING_SHARE", running_share)
    monkeypatch.setattr(booster_module, "_BLOCKS_WORTH_A_THREAD", 1)
    matrix, y = mixed_table(50_000, 0)
    chosen = {"n_levels": N_LEVELS, "row_share": 0.1, "column_share": 0.6, "random_cuts": True}
    alone, shared = boosted(matrix, y, 6, **chosen), boosted(matrix, y, 2, n_jobs=3, **chosen)
    shared.advance(4, 2)
    np.testing.assert_array_equal(alone.ensemble(6).nodes, shared.ensemble(6).nodes)
    np.testing.assert_array_equal(alone.ensemble(6).values, shared.ensemble(6).values)


def test_a_fit_that_is_held_up_goes_on_alone_and_later_shares_again(monkeypatch):
    clocks, shared = {"elapsed": 0.0, "running": 0.0}, []

    def share(work, tasks, n_jobs):
        shared.append(booster.n_rounds)
        clocks["elapsed"] += 1.0 * (len(shared) == 1)
        return list(map(work, tasks))

    def read(name):
        clocks[name] += 0.2
        return clocks[name]

    matrix, y = mixed_table(20_000, 0)
    booster = boosted(matrix, y, 1, n_levels=N_LEVELS)
    fake = SimpleNamespace(
        perf_counter=lambda: read("elapsed"), thread_time=lambda: read("running")
    )
    monkeypatch.setattr(booster_module, "_BLOCKS_WORTH_A_THREAD", 1)
    monkeypatch.setattr(booster_module, "share_tasks", share)
    monkeypatch.setattr(booster_module, "time", fake)
    for _ in range(20):
        booster.advance(1, 2)
    assert set(shared) & {1, 2, 20} == {1, 20}


def test_depth_and_left_out_columns_are_kept_to():
    matrix, y = mixed_table(1000, 0)
    trees = list(
        boosted(matrix, y, 9, None, N_LEVELS, max_depth=3, left_out=(0, 4)).ensemble(9).trees()
    )
    assert max(tree.depth.max() for tree in trees) == 3
    assert not np.isin([0, 4], np.concatenate([tree.feature for tree in trees])).any()


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_large_batch_has_the_bits_of_small_ones(n_classes):
    """Merged runs have more thresholds in a column, and more levels, than one byte can count."""
    parts = []
    for seed in range(4):
        matrix, y = mixed_table(2000, seed)
        y, loss = (y.round() % 3, Loss.of_classes(3)) if n_classes else (y, Loss())
        chosen = {"min_leaf": 1, "max_leaves": 256, "group_penalty": 0.2 * seed}
        parts.append(boosted(matrix, y, 7, loss, N_LEVELS, **chosen).ensemble(7 - seed % 2))
    trees = type(parts[0]).merge(parts)
    matrix, _ = mixed_table(3000, 9)
    matrix[:9, 3:] = np.array([-1, 2, 62, 63, 64, 70, 400, 1e30, np.inf])[:, None]
    thresholds = np.concatenate([tree.threshold[tree.feature == 0] for tree in trees.trees()])
    assert len(np.unique(thresholds)) > 256
    matrix[:, 0][: len(thresholds)] = thresholds[:3000]
    by_parts = np.vstack([trees.predict(part) for part in np.split(matrix, 10)])
    np.testing.assert_array_equal(trees.predict(matrix), by_parts)


def test_a_large_batch_through_trees_without_splits():
    trees = boosted(np.ones((50, 2)), np.arange(50.0), 3).ensemble(3)
    np.testing.assert_allclose(trees.predict(np.zeros((5000, 2))), 24.5, rtol=1e-6)


def test_a_split_steps_by_the_share_of_its_gain_that_is_beyond_noise():
    rng = np.random.default_rng(0)
    flag = rng.integers(2, size=400)
    y = 0.3 * flag + rng.normal(size=400)
    chi_square = gain_of(flag == 1, y, np.ones(400), 0) / y.var()
    trees = boosted(flag[:, None] * 1.0, y, 1, learning_rate=1, noise_gain=4).ensemble(1)
    gaps = np.bincount(flag, y) / np.bincount(flag) - y.mean()
    expected = y.mean() + (1 - 4 / chi_square) * gaps
    np.testing.assert_allclose(trees.predict(np.array([[0.0], [1.0]]))[:, 0], expected, rtol=1e-4)


def test_only_clear_splits_go_beyond_the_free_leaves():
    rng = np.random.default_rng(0)
    matrix, noise = rng.integers(6, size=(2000, 1)) * 1.0, rng.normal(size=2000)
    trees = (
        boosted(matrix, y, 1, free_leaves=3).ensemble(1) for y in (noise, noise + matrix[:, 0])
    )
    assert [len(one.values) for one in trees] == [3, 6]


def test_with_every_column_left_out_the_trees_are_single_leaves():
    matrix, y = mixed_table(300, 0)
    trees = boosted(matrix, y, 3, None, N_LEVELS, left_out=tuple(range(7))).ensemble(3)
    np.testing.assert_allclose(trees.predict(matrix), y.mean(), rtol=1e-6)


def test_a_cut_lies_midway_between_its_leafs_values_and_new_values_are_not_missing():
    group, x = np.repeat([0.0, 0, 1, 2, 2], 30), np.repeat([0, 9, 0, 3, np.nan], 30)
    x[60:90] = np.arange(30) % 10
    y = np.repeat([0.0, 1, 100, 200, 202], 30)
    chosen = {"learning_rate": 1, "min_leaf": 5, "max_leaves": 5}
    trees = boosted(np.column_stack([group, x]), y, 1, **chosen).ensemble(1)
    new = np.array([[0, 4], [0, 5], [2, 99], [2, np.nan]])
    np.testing.assert_allclose(trees.predict(new)[:, 0], [0, 1, 200, 202], atol=1e-3)
