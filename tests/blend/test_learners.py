"""The blend's learners, each against an oracle that shares no code with it."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from woodlot.blend import bagged, linear
from woodlot.blend.boosted import try_boosting
from woodlot.blend.design import Design
from woodlot.blend.penalised import fit_logistic
from woodlot.blend.problem import Problem, Rows
from woodlot.blend.terms import choose_terms
from woodlot.data.folds import make_folds
from woodlot.runtime.layers import apply_layers, apply_link
from woodlot.trees.boosting.booster import Settings

N_LEVELS = np.array([0, 0, 40, 3])
BOOSTING = Settings(max_leaves=8, min_leaf=3)


def table(n_rows, seed, missing=True):
    rng = np.random.default_rng(seed)
    columns = [rng.normal(size=n_rows), rng.normal(size=n_rows)]
    matrix = np.column_stack([*columns, *(rng.integers(k, size=n_rows) for k in N_LEVELS[2:])])
    y = np.sin(2 * matrix[:, 0]) + matrix[:, 2] % 3 + 0.1 * rng.normal(size=n_rows)
    if missing:
        gaps = rng.random(matrix.shape) < 0.1
        y += 2 * gaps[:, 1]
        matrix[gaps] = np.nan
    return matrix, y


def problem_of(matrix, y, n_classes=0):
    folds = make_folds(y, 4, stratify=bool(n_classes))
    return Problem(Rows(matrix, y, np.ones(len(y))), N_LEVELS, n_classes, folds)


def test_boosting_sees_small_differences_in_a_huge_target():
    matrix, y = table(600, 0, missing=False)
    model = try_boosting(problem_of(matrix, y + 1e9), BOOSTING).layers
    assert np.std(apply_layers(model, matrix)[:, 0] - 1e9 - y) < 0.3


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_fit_matches_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    design, weights = rng.normal(size=(300, 4)), rng.uniform(0.5, 1.5, 300)
    y = (design[:, :n_classes] + rng.normal(size=(300, n_classes))).argmax(axis=1)
    terms = fit_logistic(Design(design), y, weights, n_classes, penalty=2.0)
    ours = apply_link(design @ terms[:-1] + terms[-1], "logit" if n_classes == 2 else "softmax")
    oracle = LogisticRegression(C=0.5).fit(design, y, weights)
    np.testing.assert_allclose(ours, oracle.predict_proba(design), atol=5e-3)


def test_ridge_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(linear, "_PENALTIES", (2.0,))
    matrix, y = table(400, 0)
    model = linear.try_linear(problem_of(matrix, y)).layers
    terms = choose_terms(matrix, N_LEVELS, linear._N_SEGMENTS, linear._MAX_TERMS)
    design = terms.each(matrix)[:, :, 0]
    expected = Ridge(alpha=2.0).fit(design, y).predict(design).clip(y.min(), y.max())
    np.testing.assert_allclose(apply_layers(model, matrix)[:, 0], expected, atol=1e-4)


def test_a_wild_number_counts_no_more_than_a_large_one():
    matrix, y = table(400, 0, missing=False)
    model = linear.try_linear(problem_of(matrix, y + matrix[:, 1])).layers
    large, wild = np.array([[0, 10, 1, 1], [0, 1e15, 1, 1]])
    assert apply_layers(model, wild[None]) == apply_layers(model, large[None])


def test_a_forest_keeps_to_its_size_budget(monkeypatch):
    monkeypatch.setattr(bagged, "MAX_FOREST_BYTES", 300_000)
    ensemble = bagged.try_forest(problem_of(*table(3000, 0)), 20).layers[0].ensembles[0]
    size = sum(array.nbytes for array in (ensemble.nodes, ensemble.stats, ensemble.values))
    assert 50_000 < size <= 300_000


def test_the_lone_tree_is_pruned_to_the_structure_that_is_there():
    matrix, _ = table(800, 0, missing=False)
    y = (matrix[:, 0] > 0) ^ (np.random.default_rng(1).random(800) < 0.15)
    tree = bagged.try_tree(problem_of(matrix, y.astype(int), 2)).layers[0].ensembles[0].tree(0)
    assert tree.feature.tolist() == [0, -1, -1]
