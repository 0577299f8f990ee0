"""Fitting the learners of a line-up within a time limit, and blending those that earn a weight."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from woodlot.arrays import Floats
from woodlot.blend.lineup import Learner, Lineup
from woodlot.blend.problem import Declined, OutOfFold, Problem
from woodlot.blend.weighting import choose_weights, climb
from woodlot.budget import Budget, OutOfTime
from woodlot.errors import notify
from woodlot.evaluation.metrics import Metric
from woodlot.parallel import map_jobs, one_blas_thread
from woodlot.runtime.layers import Blend, Member

# On a short table, much of a member's held-out error is the luck of its folds and seeds.
_MAX_REPEATS = 3
_ROWS_OVER_REPEATS = 30_000


def fit_blend(
    problem: Problem, lineup: Lineup, metric: Metric
) -> tuple[Blend, dict[str, OutOfFold], Floats]:
    """Return the blend, every learner's result and the blend's held-out predictions.

    The first learner always finishes, so a time limit leaves a model.
    """
    results: dict[str, OutOfFold] = {}
    for learner in lineup.in_turn:
        share = 1.0 if learner is lineup.in_turn[-1] else learner.time_share
        has_time = not results or problem.budget.left
        result = _try(learner, problem, problem.budget.share(share)) if has_time else None
        if result is None:
            if learner.is_extra:
                notify(f"The time limit was too short for the extra member {learner.name!r}.")
            continue
        results[learner.name] = result
        stacked = np.array([result.held_out for result in results.values()])
        blended = np.tensordot(choose_weights(problem, stacked), stacked, 1)
        importances = result.importances if problem.importances is None else problem.importances
        problem = replace(problem, best_so_far=blended, importances=importances)
    added = _fit_side_by_side(problem, lineup.side_by_side)
    results |= added

    stacked = np.array([result.held_out for result in results.values()])
    weights = choose_weights(problem, stacked, is_fine=bool(added))
    if metric.name == "roc_auc":
        weights = climb(problem, stacked, weights, metric)
    members = tuple(
        Member(name, result.layers, float(weight))
        for (name, result), weight in zip(results.items(), weights, strict=True)
        if weight
    )
    return Blend(members), results, np.tensordot(weights, stacked, 1)


def _try(learner: Learner, problem: Problem, budget: Budget) -> OutOfFold | None:
    try:
        return learner.fit(replace(problem, budget=budget))
    except (Declined, OutOfTime):
        return None


def _fit_side_by_side(problem: Problem, learners: list[Learner]) -> dict[str, OutOfFold]:
    """Give each learner a thread, or a worker of the cluster, and its own of the repeats."""
    if not (learners and problem.budget.left):
        return {}
    # Machines share the time of day, but not a monotonic clock.
    fit = partial(
        _fit_alone, replace(problem, more_rows=(), n_jobs=1), time.time() + problem.budget.left
    )
    outcomes = map_jobs(fit, enumerate(learners), problem.n_jobs)
    return {one.name: result for one, result in zip(learners, outcomes, strict=True) if result}


def _fit_alone(problem: Problem, ends_at: float, job: tuple[int, Learner]) -> OutOfFold | None:
    (position, learner), budget = job, Budget.of(ends_at - time.time())
    if not budget.left:
        return None
    repeats = problem.repeats or [problem.folds]
    n_repeats = min(_MAX_REPEATS, _ROWS_OVER_REPEATS // len(problem.rows.y), len(repeats))
    turns = range(position, position + (max(n_repeats, 1) if learner.averages_repeats else 1))
    own = problem.refolded([fold for turn in turns for fold in repeats[turn % len(repeats)]])
    with one_blas_thread():
        result = _try(learner, replace(own, seed=problem.seed + 100 * (position + 1)), budget)
    return result and replace(result, held_out=problem.reordered(result.held_out, own))
