"""The Gaussian process and the networks: their fits, their explanations and their load checks."""

from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge

from woodlot.blend import gaussian_process, length_scales
from woodlot.blend.boosted import try_boosting
from woodlot.blend.gaussian_process import ProcessSettings, try_process
from woodlot.blend.network import NetworkSettings, try_network
from woodlot.blend.problem import Declined, Problem, Rows
from woodlot.blend.terms import choose_ranked_terms
from woodlot.blend.weighting import choose_weights
from woodlot.data.folds import make_folds
from woodlot.runtime.layers import apply_layers, width_after
from woodlot.runtime.neighbours import Space
from woodlot.runtime.shapley import sampled_shapley
from woodlot.trees.boosting.booster import Settings

QUICK = ProcessSettings(n_steps=30, batch_rows=120)
IN_CELLS = replace(QUICK, cell_rows=150)
LEARNERS = {
    "process": lambda problem: try_process(problem, QUICK),
    "process in cells": lambda problem: try_process(problem, IN_CELLS),
    "network": lambda problem: try_network(problem, NetworkSettings((16, 16), max_steps=300)),
}


def table(n_rows, seed):
    """Column 0 acts smoothly, 1 by being missing, 2 as a category, and 3 not at all."""
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(n_rows, 4))
    matrix[rng.random(n_rows) < 0.3, 1], matrix[:, 2] = np.nan, rng.integers(5, size=n_rows)
    signal = np.sin(2 * matrix[:, 0]) + np.isnan(matrix[:, 1]) + matrix[:, 2] % 2
    return matrix, signal + 0.1 * rng.normal(size=n_rows)


def problem_of(n_classes=0, n_rows=500):
    matrix, y = table(n_rows, 0)
    y = np.digitize(y, [0.5, 1.5][: n_classes - 1]) if n_classes else y
    rows, folds = Rows(matrix, y, np.ones(n_rows)), make_folds(y, 4, stratify=bool(n_classes))
    return Problem(rows, np.array([0, 0, 5, 0]), n_classes, folds, importances=np.ones(4))


@cache
def fitted(name, n_classes=0):
    return LEARNERS[name](problem_of(n_classes))


def covariances(space, points):
    gaps = np.abs(points.T[:, None] - points.T)
    squares = np.where(
        space.mismatch > 0, space.mismatch * (gaps > 0), gaps**2 + space.manhattan * gaps
    )
    distances = np.sqrt(squares.sum(axis=2))
    return np.exp(-distances) * (1 + space.smoothness * distances)


@pytest.mark.parametrize(("smoothness", "nu", "length"), [(0.0, 0.5, 2), (1.0, 1.5, 2 * 3**0.5)])
def test_the_kernel_runs_from_laplace_to_matern(smoothness, nu, length):
    points = np.random.default_rng(0).normal(size=(3, 20))
    space = Space(None, np.zeros(3), 2.0, smoothness=smoothness)
    found = space.decay(space.squared_distances(points, points))
    np.testing.assert_allclose(found, Matern(length, nu=nu)(points.T))


def test_the_gradient_is_that_of_the_marginal_likelihood():
    problem, rng = problem_of(n_rows=40), np.random.default_rng(1)
    observed = length_scales.Observations(rng.normal(size=(40, 2)), rng.uniform(0.5, 2, 40))
    unit, shares = length_scales._unit_space(problem)
    likelihood = length_scales.MarginalLikelihood(unit, shares, observed)
    likelihood.parameters += rng.normal(0, 0.5, len(likelihood.parameters))
    found = likelihood.gradient(unit.locate(problem.rows.matrix), np.arange(40))

    def deviance(parameters):
        likelihood.parameters = parameters
        space, noise = likelihood.space, np.diag(likelihood.noise(slice(None)))
        matrix = covariances(space, space.locate(problem.rows.matrix)) + noise
        normal = multivariate_normal(cov=np.exp(parameters[-3]) * matrix)
        return -2 * normal.logpdf(observed.values.T).sum()

    expected = approx_fprime(likelihood.parameters, deviance, 1e-6)
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)


def test_a_fold_of_the_process_is_kernel_ridge_on_its_training_rows():
    problem, [layer] = problem_of(), fitted("process").layers
    observed = gaussian_process._observe(problem, False)
    _, noise = length_scales.learn_kernel(problem, observed, QUICK.n_steps, QUICK.batch_rows)
    kernel, y = covariances(layer.space, layer.points), problem.rows.y
    train, test = problem.folds[0]
    oracle = KernelRidge(alpha=noise[0], kernel="precomputed")
    oracle.fit(kernel[train][:, train], y[train] - y.mean())
    expected = oracle.predict(kernel[test][:, train]) + y.mean()
    np.testing.assert_allclose(fitted("process").held_out[: len(test), 0], expected, atol=5e-3)


@pytest.mark.parametrize("name", LEARNERS)
def test_new_rows_are_predicted_nearly_down_to_the_noise(name):
    matrix, y = table(500, 1)
    assert np.std(apply_layers(fitted(name).layers, matrix)[:, 0] - y) < 0.2


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("name", LEARNERS)
def test_held_out_rows_are_predicted_the_same_again(name, n_classes):
    problem, result = problem_of(n_classes), fitted(name, n_classes)
    again = result.predict(problem.rows.matrix[problem.tested], problem.tested)
    np.testing.assert_allclose(again, result.held_out, atol=5e-3)
    assert problem.loss(again) < 0.4


@pytest.mark.parametrize("name", LEARNERS)
def test_noise_is_not_learned_out_of_fold(name):
    problem = problem_of()
    y = np.random.default_rng(2).normal(size=500)
    problem = replace(problem, rows=replace(problem.rows, y=y))
    assert problem.loss(LEARNERS[name](problem).held_out) > 0.97 * y.var()


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("name", LEARNERS)
def test_contributions_add_up_and_spare_the_idle_column(name, n_classes):
    layer, matrix = fitted(name, n_classes).layers[0], table(200, 1)[0]
    base, values, _ = layer.contributions(matrix, 1)
    np.testing.assert_allclose(base + values.sum(axis=1), layer.apply(matrix), atol=1e-8)
    sizes = np.abs(values).mean(axis=(0, 2))
    assert sizes[3] < 0.4 * sizes[:3].min()


@pytest.mark.parametrize("name", LEARNERS)
def test_contributions_follow_a_known_effect(name):
    matrix = table(200, 1)[0]
    _, values, _ = fitted(name).layers[0].contributions(matrix, 1)
    assert np.corrcoef(values[:, 0, 0], np.sin(2 * matrix[:, 0]))[0, 1] > 0.9


@pytest.mark.parametrize("name", LEARNERS)
def test_a_row_is_predicted_the_same_alone_and_wild_values_stay_finite(name):
    layers, matrix = fitted(name).layers, table(70, 1)[0]
    matrix[:3] = np.array([np.nan, 1e300, -np.inf])[:, None]
    alone = np.vstack([apply_layers(layers, row[None]) for row in matrix])
    np.testing.assert_allclose(alone, apply_layers(layers, matrix), atol=1e-10, equal_nan=False)


def test_a_process_that_cannot_help_gives_up_after_a_few_cells(monkeypatch):
    monkeypatch.setattr(gaussian_process, "_ROWS_TO_JUDGE", 100)
    problem = problem_of()
    with pytest.raises(Declined):
        try_process(replace(problem, best_so_far=problem.rows.y[problem.tested, None]), IN_CELLS)


def test_damaged_layers_are_refused():
    kernel, networks = fitted("process in cells").layers[0], fitted("network").layers[0]
    damaged = [
        replace(kernel, centres=kernel.centres[1:]),
        replace(kernel, centres=kernel.centres[:, :0]),
        replace(kernel, points=kernel.points[:, 1:], coefficients=kernel.coefficients[1:]),
        replace(kernel, space=replace(kernel.space, manhattan=kernel.space.manhattan[1:])),
        replace(networks, heads=networks.heads[1:]),
        replace(networks, heads=(), embeddings=()),
    ]
    assert width_after([kernel], 4) == width_after([networks], 4) == 1
    for layer, width in [(kernel, 3), (networks, 3), *((one, 4) for one in damaged)]:
        with pytest.raises(ValueError):  # noqa: PT011
            layer.width_after(width)


def test_a_boosted_member_is_the_mean_of_its_folds():
    problem = problem_of()
    result = try_boosting(problem, Settings(max_leaves=4), spares_trees=False)
    matrix = table(20, 1)[0]
    by_fold = [result.predict(matrix, test[:20]) for _, test in problem.folds]
    np.testing.assert_allclose(apply_layers(result.layers, matrix), np.mean(by_fold, axis=0))


def test_several_cuts_into_folds_give_each_row_the_mean_of_its_held_out_predictions():
    problem = problem_of()
    order = np.random.default_rng(0).permutation(500)
    twice = problem.refolded(problem.folds + [(order[a], order[b]) for a, b in problem.folds])
    result = try_boosting(twice, Settings(max_leaves=4), spares_trees=False)
    expected = [result.held_out[twice.tested == row].mean(axis=0) for row in problem.tested]
    again = result.predict(problem.rows.matrix[problem.tested], problem.tested)
    np.testing.assert_allclose(problem.reordered(result.held_out, twice), expected)
    np.testing.assert_allclose(again, expected, atol=1e-4)


def test_refits_learn_from_all_the_rows_and_leave_the_held_out_predictions_alone():
    problem, settings = problem_of(), Settings(max_leaves=8, min_leaf=3, random_cuts=True)
    folds, refits = (try_boosting(problem, settings, "identity", False, n) for n in (0, 2))
    fits = [
        apply_layers(one.layers, problem.rows.matrix[problem.tested]) for one in (refits, folds)
    ]
    np.testing.assert_array_equal(refits.held_out, folds.held_out)
    assert problem.loss(fits[0]) < problem.loss(fits[1])


def test_only_fine_weights_of_amounts_go_below_zero_to_cancel_a_shared_error():
    problem, rng = problem_of(n_rows=5_000), np.random.default_rng(3)
    shared, own = rng.normal(size=(2, 2, 5_000))
    errors = np.r_[shared[0] + 0.1 * own, 3 * shared[:1]]
    stacked = (problem.rows.y[problem.tested] + errors)[:, :, None]
    fine = choose_weights(problem, stacked, is_fine=True)
    assert (fine[2], fine.sum()) == pytest.approx((-0.05, 1))
    assert choose_weights(problem, stacked)[2] == 0
    assert choose_weights(replace(problem, forward=True), stacked, is_fine=True)[2] == 0


def test_a_long_regression_run_is_kept_as_one_booster_that_is_nearly_as_good():
    problem, (matrix, y) = problem_of(), table(2_000, 1)
    slow = Settings(learning_rate=0.02, max_leaves=4, min_leaf=3)
    mean, one = (try_boosting(problem, slow, spares_trees=flag).layers for flag in (False, True))
    assert one[0].ensembles[0].n_trees < 0.4 * mean[0].ensembles[0].n_trees
    errors = [np.std(apply_layers(layers, matrix)[:, 0] - y) for layers in (one, mean)]
    assert errors[0] < 1.1 * errors[1]


def test_the_lasso_silences_the_idle_column():
    def idle_share(lasso):
        settings = NetworkSettings((16, 16), lasso=lasso, max_steps=300)
        layer = try_network(problem_of(), settings).layers[0]
        sizes = np.abs(layer.contributions(table(200, 1)[0], 1).values).mean(axis=(0, 2))
        return sizes[3] / sizes.sum()

    assert idle_share(0.2) < 0.3 * idle_share(0.0)


def test_ranked_terms_keep_a_long_tail_from_squashing_the_other_rows():
    values = np.exp(3 * np.random.default_rng(0).normal(size=(2_000, 1)))
    line = choose_ranked_terms(values, np.zeros(1), 1, 10).total(np.sort(values, axis=0))[:, 0]
    assert (np.diff(line) >= 0).all()
    assert line[1_500] - line[500] > line.std()


def test_sampled_shapley_values_are_exact_for_interactions_of_two_columns():
    def function(rows):
        return (rows[:, 0] * rows[:, 1] + rows[:, 1] * np.sin(rows[:, 2]))[:, None]

    row, start = np.random.default_rng(0).normal(size=(2, 4))
    expected = np.zeros(4)
    for order in permutations(range(4)):
        steps = [np.where(np.isin(range(4), order[:n]), row, start) for n in range(5)]
        expected[list(order)] += np.diff(function(np.array(steps))[:, 0]) / 24
    found = sampled_shapley(function, row[None], np.array([start, start]))
    np.testing.assert_allclose(found.values[0, :, 0], expected, atol=1e-12)
