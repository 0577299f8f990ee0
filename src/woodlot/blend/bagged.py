"""The forest, extra trees and the lone tree as learners on an encoded table."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.problem import OutOfFold, PredictAgain, Problem, Rows
from woodlot.budget import Cost
from woodlot.parallel import map_parts
from woodlot.runtime.layers import Trees
from woodlot.trees import Ensemble
from woodlot.trees.binning import bin_matrix
from woodlot.trees.growth import Plan, Settings, grow_forest
from woodlot.trees.out_of_bag import predict_out_of_bag
from woodlot.trees.pruning import impurity_risks, prune
from woodlot.trees.sampling import Bag

MAX_ROWS_A_TREE = 250_000
MAX_FOREST_BYTES = 100_000_000
_PROBE_TREES = 12
_PROBE_ROWS = 20_000
_LEAF_SIZES = (1, 2, 4, 8, 16, 32)
_MAX_TREE_DEPTH = 8


@dataclass(frozen=True)
class BinnedRows:
    """Rows that are binned once, to grow any number of forests from."""

    rows: Rows
    binned: Any
    seed: int
    n_jobs: int | None

    @classmethod
    def of(cls, rows: Rows, n_levels: NDArray[Any], seed: int, n_jobs: int | None) -> "BinnedRows":
        """Bin `rows`."""
        return cls(
            rows, bin_matrix(rows.matrix, n_levels, exact=False, n_jobs=n_jobs), seed, n_jobs
        )

    def plan(self, settings: Settings, train: NDArray[np.intp] | None = None) -> Plan:
        """Plan a forest on the `train` rows, by default all."""
        weights: Floats | None = self.rows.weights
        if train is not None:
            weights = self.rows.weights * np.bincount(train, minlength=len(self.rows.y))
        elif not np.ptp(self.rows.weights):
            weights = None
        n_draws = min(len(self.rows.y if train is None else train), MAX_ROWS_A_TREE)
        bag = Bag.of(self.seed, len(self.rows.y), n_draws, weights)
        return Plan.of(self.binned, bag, settings, self.rows.y, weights)

    def grow(self, plan: Plan, trees: range, seconds: float = math.inf) -> Ensemble:
        """Grow these trees, or as many as fit into `seconds`, and at least one."""
        if seconds == math.inf:
            return grow_forest(plan, trees, self.n_jobs)
        started = time.monotonic()
        parts, done, step = [], 0, 2
        while step > 0 and done < len(trees):
            parts.append(grow_forest(plan, trees[done : done + step], self.n_jobs))
            done += step
            spent = time.monotonic() - started
            step = min(3 * done, int((seconds - spent) * done / max(spent, 1e-6)))
        return Ensemble.merge(parts)


def try_forest(
    problem: Problem, n_trees: int, *, tune: bool = False, random_cuts: bool = False
) -> OutOfFold:
    """Grow a forest within the size budget. `tune` chooses its leaf size and `max_features`."""
    n_columns = len(problem.n_levels)
    settings = Settings(
        criterion="entropy" if problem.n_classes else "squared_error",
        n_classes=problem.n_classes,
        max_features=max(round(n_columns**0.5), round(n_columns * (0.6 if random_cuts else 0.25))),
        exact=False,
        random_cuts=random_cuts,
        min_samples_leaf=_least_leaf(problem, n_trees),
    )
    binned = BinnedRows.of(problem.rows, problem.n_levels, problem.seed, problem.n_jobs)
    if tune:
        settings = _tune(problem, binned, settings)
    n_parts = 1 + len(problem.more_rows)
    trees = range(-(-n_trees // n_parts))
    # Half of a time limit is kept for scoring the trees.
    seconds = problem.budget.left / (2 * n_parts)
    on_holdout = not problem.is_small and (not problem.forward or n_parts > 1)
    if on_holdout or problem.independent:
        plan = binned.plan(settings, problem.folds[0][0] if on_holdout else None)
        own = binned.grow(plan, trees, seconds)
        ensemble = Ensemble.merge([own, *_grow_on_more_rows(problem, settings, own.n_trees)])
        predict = (
            _by_fold(problem, [ensemble])
            if on_holdout
            else _out_of_bag(problem, ensemble, plan.bag)
        )
    else:
        fewer, each = trees[: max(len(trees) // 3, 1)], seconds / (len(problem.folds) + 3)
        plans = (binned.plan(settings, train) for train, _ in problem.folds)
        predict = _by_fold(problem, [binned.grow(plan, fewer, each) for plan in plans])
        ensemble = binned.grow(binned.plan(settings), trees, 3 * each)
    result = problem.out_of_fold((Trees((ensemble,)),), predict)
    return replace(result, importances=ensemble.impurity_importances())


def _least_leaf(problem: Problem, n_trees: int) -> int:
    """The smallest leaf at which the forest keeps to `MAX_FOREST_BYTES`."""
    distinct_rows = min(0.64 * len(problem.rows.y), MAX_ROWS_A_TREE)
    bytes_a_leaf = 56 + 8 * max(problem.n_classes, 1)
    return math.ceil(n_trees * distinct_rows * bytes_a_leaf / MAX_FOREST_BYTES)


def _grow_on_more_rows(problem: Problem, settings: Settings, n_trees: int) -> list[Ensemble]:
    grow = partial(_grow_on_part, problem.n_levels, problem.seed, problem.n_jobs, settings, n_trees)
    return map_parts(grow, problem.more_rows, problem.budget.deadline)


def _grow_on_part(
    n_levels: NDArray[Any],
    seed: int,
    n_jobs: int | None,
    settings: Settings,
    n_trees: int,
    position: int,
    rows: Rows,
) -> Ensemble:
    binned = BinnedRows.of(rows, n_levels, seed, n_jobs)
    trees = range(n_trees * (position + 1), n_trees * (position + 2))
    return binned.grow(binned.plan(settings), trees)


def _by_fold(problem: Problem, ensembles: list[Ensemble]) -> PredictAgain:
    return problem.by_fold([(Trees((ensemble,)),) for ensemble in ensembles])


def _out_of_bag(problem: Problem, ensemble: Ensemble, bag: Bag) -> PredictAgain:
    def predict(matrix: Floats, rows: NDArray[np.intp]) -> Floats:
        predicted = predict_out_of_bag(ensemble, matrix, bag, problem.n_jobs, rows)
        # A row that every tree drew gets the prediction that needs no tree.
        return np.where(np.isnan(predicted), _truth(problem).mean(axis=0), predicted)

    return predict


def _truth(problem: Problem) -> Floats:
    y = problem.rows.y
    return np.eye(problem.n_classes)[y] if problem.n_classes else y[:, None]


def _tune(problem: Problem, binned: BinnedRows, settings: Settings) -> Settings:
    """Climb over leaf sizes, then `max_features`, while a large forest's error would fall."""
    budget = problem.budget.share(0.3)
    train, test = problem.folds[-1]
    out_of_bag = problem.independent and problem.is_small
    test = np.arange(len(problem.rows.y)) if out_of_bag else test[:_PROBE_ROWS]
    matrix, truth = problem.rows.matrix[test], _truth(problem)[test]
    n_trees = _PROBE_TREES * (3 if len(test) < 2_000 else 1)

    def error(settings: Settings) -> float:
        """Estimate a large forest's squared error by the product of two small ones' errors."""
        errors = []
        for seed in (binned.seed + 1, binned.seed + 2):
            plan = replace(binned, seed=seed).plan(settings, None if out_of_bag else train)
            forest = binned.grow(plan, range(n_trees))
            if out_of_bag:
                errors.append(predict_out_of_bag(forest, matrix, plan.bag, binned.n_jobs) - truth)
            else:
                errors.append(forest.predict(matrix, binned.n_jobs) - truth)
        products = (errors[0] * errors[1]).sum(axis=1) * problem.rows.weights[test]
        return float(np.nansum(products) / max(np.isfinite(products).sum(), 1))

    if problem.budget.left < Cost.TREE_ROW * len(train) * n_trees:
        return settings
    best = error(settings)
    n_columns, least = len(problem.n_levels), settings.min_samples_leaf
    wider = [round(share * n_columns) for share in (0.45, 0.7)]
    for name, values in (
        ("min_samples_leaf", [size * least for size in _LEAF_SIZES[1:]]),
        ("max_features", [count for count in wider if count > settings.max_features]),
    ):
        for value in values:
            if not budget.left:
                return settings
            option = replace(settings, **{name: value})  # type: ignore[arg-type]
            if (found := error(option)) >= best:
                break
            best, settings = found, option
    return settings


def try_tree(problem: Problem) -> OutOfFold:
    """Grow one tree, pruned to the smallest that is within a standard error of the best."""
    rows = problem.rows
    settings = Settings(
        criterion="gini" if problem.n_classes else "squared_error",
        n_classes=problem.n_classes,
        max_features=len(problem.n_levels),
        exact=True,
        shuffle_columns=False,
        max_depth=_MAX_TREE_DEPTH,
        min_samples_leaf=min(max(len(rows.y) // 20, 1), 7),
    )
    binned = bin_matrix(rows.matrix, problem.n_levels, exact=True, n_jobs=problem.n_jobs)
    grown = []
    for train in [*(train for train, _ in problem.folds), np.arange(len(rows.y))]:
        weights = rows.weights * np.bincount(train, minlength=len(rows.y))
        plan = Plan.of(
            binned, Bag.of(problem.seed, len(rows.y), 0, None), settings, rows.y, weights
        )
        grown.append(grow_forest(plan, range(1), 1).tree(0))

    def pruned(fold: int, cp: float) -> Ensemble:
        risks = impurity_risks(grown[fold])
        return Ensemble.from_trees(
            [prune(grown[fold], risks, cp * risks[0])], problem.n_levels, True
        )

    cps = np.geomspace(0.1, 1e-4, 13)
    folds = range(len(problem.folds))
    predictors = [_by_fold(problem, [pruned(fold, cp) for fold in folds]) for cp in cps]
    options = [problem.out_of_fold((), predict).held_out for predict in predictors]
    truth, weights = _truth(problem)[problem.tested], rows.weights[problem.tested]
    errors = np.array([((option - truth) ** 2).sum(axis=1) * weights for option in options])
    excess = errors - errors[errors.mean(axis=1).argmin()]
    choice = int(np.argmax(excess.mean(axis=1) <= excess.std(axis=1) / len(weights) ** 0.5))
    ensemble = pruned(-1, cps[choice])
    return OutOfFold(options[choice], (Trees((ensemble,)),), predictors[choice])
