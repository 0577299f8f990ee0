"""Backtesting the members of a forecast, and weighting them."""

from dataclasses import replace
from functools import partial

import numpy as np

from woodlot.arrays import Floats
from woodlot.blend.problem import OutOfFold, Problem
from woodlot.forecast import learners
from woodlot.forecast.learners import Learner
from woodlot.forecast.training import Training
from woodlot.runtime.layers import Blend, Member

MIX, CORRECTING, FROM_LEVEL = "mix of naive forecasts", "trees on the mix", "trees on history"
CALENDAR, SMOOTH = "trees on calendar", "randomised trees on calendar"

# Trees that see the history learn from few independent origins, and so err furthest when they do.
_PRIORS = {CALENDAR: 1.0, SMOOTH: 1.0, MIX: 1.0, CORRECTING: 0.4, FROM_LEVEL: 0.6}
_NAIVE_PRIOR = 0.15
_MIN_WEIGHT = 0.04
# A member with 15% more error than another gets half its weight.
_SHARPNESS = 5.0


def backtest(learner: Learner, trainings: list[Training], time_share: float) -> OutOfFold:
    """Fit up to each backtest's origin and lastly on all rows, in a share of the time left."""
    problem = trainings[0].problem
    seconds = time_share * problem.budget.left / len(trainings)
    models = [learner(replace(one, budget=problem.budget.of(seconds))) for one in trainings]
    return problem.out_of_fold(models[-1], problem.by_fold(models))


def backtest_calendar(trainings: list[Training]) -> OutOfFold:
    """Backtest the member that judges the features which are known in advance."""
    return backtest(partial(learners.calendar_trees, random_cuts=True), trainings, 0.2)


def fit_blend(
    trainings: list[Training], naive: dict[str, int], calendar: OutOfFold
) -> tuple[Blend, dict[str, OutOfFold], Floats]:
    """Return the blend, every member's result and the blend's backtest forecasts."""
    # The sets of rows are nested, so their sizes tell them apart.
    mixes = {len(one.used): learners.mixed_naive(one, one.layout.forecasts) for one in trainings}
    lineup: dict[str, tuple[Learner, float]] = {
        MIX: (lambda one: (mixes[len(one.used)],), 0.0),
        CALENDAR: (learners.calendar_trees, 0.25),
        CORRECTING: (lambda one: learners.correcting_trees(one, mixes[len(one.used)]), 0.35),
    }
    # They must learn the season from last year's values, and would miss a peak that they never
    # saw repeat. No backtest would show it.
    if trainings[0].layout.repeats_year:
        lineup[FROM_LEVEL] = learners.level_trees, 0.5
    lineup |= {name: (learners.naive(column), 0.0) for name, column in naive.items()}
    results = {SMOOTH: calendar}
    results |= {name: backtest(one, trainings, share) for name, (one, share) in lineup.items()}
    stacked = np.array([result.held_out for result in results.values()])
    priors = _PRIORS if FROM_LEVEL in results else _PRIORS | {CORRECTING: 1.0}
    prior = np.array([priors.get(name, _NAIVE_PRIOR) for name in results])
    weights = choose_weights(trainings[0].problem, stacked, prior)
    members = [
        Member(name, result.layers, float(weight))
        for (name, result), weight in zip(results.items(), weights, strict=True)
        if weight
    ]
    return Blend(tuple(members)), results, np.tensordot(weights, stacked, 1)


def choose_weights(problem: Problem, stacked: Floats, prior: Floats) -> Floats:
    """Weight each member by a power of its error, not by a fit: a few backtests mislead.

    The error is a geometric mean over the backtests, so that no one shock decides. It is of MAE,
    which is steadier, and of RMSE, since MAE alone favours zeros in sparse counts.
    """
    errors = np.abs(stacked[:, :, 0] - problem.rows.y[problem.tested])
    errors = errors / (errors.mean() or 1.0) + 1e-9
    ends = np.cumsum([len(test) for _, test in problem.folds])[:-1]
    sizes = [
        np.average(part**power, axis=1, weights=problem.rows.weights[test]) ** (1 / power)
        for part, (_, test) in zip(np.split(errors, ends, axis=1), problem.folds, strict=True)
        for power in ((1,) if problem.absolute_error else (1, 2))
    ]
    logs = np.log(sizes).mean(axis=0)
    weights = prior * np.exp(_SHARPNESS * (logs.min() - logs))
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
